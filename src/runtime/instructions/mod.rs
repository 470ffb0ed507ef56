//! The instructions that are more than a few lines. `lower::select` chooses one for each op.

pub(crate) mod batching;
pub(crate) mod benchmark;
pub(crate) mod calls;
pub(crate) mod devices;
pub(crate) mod kernels;
pub(crate) mod lookahead;
pub(crate) mod loops;
pub(crate) mod once;
pub(crate) mod parallel;
pub(crate) mod probes;
pub(crate) mod regions;
mod state;
mod waiting;

pub(crate) use once::Once;
pub(crate) use state::{Declaration, StateSites, Stored};
