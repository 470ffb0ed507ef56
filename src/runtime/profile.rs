//! Recording what each op of a call took.

use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use chainrt_core::kernel::Work;
use chainrt_dialect::limits::MAX_EVENTS;
use chainrt_dialect::names::place_name;
use chainrt_dialect::{Module, Op};
use parking_lot::Mutex;

use crate::Device;

/// Collects an [`Event`] for each kernel that the calls run which are given it in their
/// [`RunOptions`](crate::RunOptions). Clones share the events, of which it holds the first four million.
///
/// ```
/// use chainrt::{Profile, Program, RunOptions, Session, Tensor};
///
/// let (profile, mut options) = (Profile::default(), RunOptions::default());
/// options.profile = Some(profile.clone());
/// let (session, side) = (Session::new(&Program::load("examples/executeop.mlir")?)?, Tensor::new(&[100], &[1.0_f32; 100])?);
/// session.call_with("hypotenuse", [side.clone(), side], &options)?;
/// assert_eq!(profile.take_events().iter().map(|event| event.op_count).sum::<usize>(), 4);
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Profile {
    origin: Instant,
    recorded: Arc<Mutex<Recorded>>,
}

#[derive(Debug, Default)]
struct Recorded {
    events: Vec<Event>,
    threads: Vec<ThreadId>,
}

/// One run of one kernel, which may stand for several ops that were fused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The op, such as `tf.MatMul`, or the fused kernel as [plans](crate::Program::plan) name it, such as `plan.matmul`.
    pub kernel: &'static str,
    /// The name of the first op's node, or else its line.
    pub place: String,
    /// How many ops it stands for.
    pub op_count: usize,
    /// When the kernel began, counted from when the profile was made.
    pub start: Duration,
    /// On a GPU, this is the time that it took to queue the work.
    pub duration: Duration,
    /// Threads are numbered as they appear. The kernel may have had help from others.
    pub thread: usize,
    /// Where it ran.
    pub device: Device,
    /// The arithmetic of the ops as they are written; one for each element of a result, if no more is known.
    pub flops: usize,
    /// The size of the operands and the results together.
    pub bytes: usize,
}

impl Default for Profile {
    fn default() -> Self {
        Self { origin: Instant::now(), recorded: Arc::default() }
    }
}

impl Profile {
    /// Removes the events so far, and gives them in the order in which they ended.
    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut self.recorded.lock().events)
    }

    /// A kernel that began at `start` has just ended.
    pub(crate) fn record(&self, module: &Module, subject: Subject, start: Instant, work: Work) {
        let duration = start.elapsed();
        let id = std::thread::current().id();
        let Subject { kernel, first_op: op, op_count, device } = subject;
        let place = place_name(module, op);
        let Recorded { events, threads } = &mut *self.recorded.lock();
        if events.len() >= MAX_EVENTS {
            return;
        }
        let thread = threads.iter().position(|&known| known == id).unwrap_or_else(|| {
            threads.push(id);
            threads.len() - 1
        });
        let start = start.saturating_duration_since(self.origin);
        let Work { flops, bytes } = work;
        events.push(Event { kernel, place, op_count, start, duration, thread, device, flops, bytes });
    }
}

/// What an [`Event`] says has run.
pub(crate) struct Subject {
    /// The name of the op, or the kind of fused kernel.
    pub kernel: &'static str,
    pub first_op: Op,
    pub op_count: usize,
    pub device: Device,
}

impl Subject {
    pub fn single(kernel: &'static str, op: Op, device: Device) -> Self {
        Self { kernel, first_op: op, op_count: 1, device }
    }
}
