//! The executor: it runs lowered code, and knows no op by name.

mod activation;
mod call;
pub(crate) mod code;
mod deferred;
mod fairness;
mod frame;
pub(crate) mod instructions;
mod log;
mod memos;
pub(crate) mod profile;
mod run;
mod scheduler;
mod shuffle;
mod state;
mod step;
mod threads;
pub(crate) mod timer;
mod value;

pub(crate) use call::{Call, Outcome};
pub(crate) use deferred::{Caller, Deferred};
pub(crate) use frame::Sink;
pub(crate) use log::Log;
pub use run::Cancellation;
pub(crate) use run::{Run, Watch};
pub(crate) use scheduler::Scheduler;
pub(crate) use shuffle::Shuffle;
pub(crate) use state::{Host, Slot, SlotLayout, SlotName, State};
pub(crate) use step::{Instruction, StepContext, StepError, StepResult, Tensors};
pub use threads::ThreadPool;
pub(crate) use value::{Fault, Value};
