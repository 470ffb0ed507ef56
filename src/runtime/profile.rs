//! Recording what each op of a call took.

use std::sync::Arc;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use chainrt_core::tensor::Shape;
use chainrt_dialect::limits::MAX_EVENTS;
use chainrt_dialect::names::node_name;
use chainrt_dialect::{Module, Op};
use parking_lot::Mutex;

use crate::{Device, Tensor};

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
    /// The op, such as `tf.MatMul`, or the kind of fused kernel.
    pub kernel: &'static str,
    /// The name of the first op's node, or else its line.
    pub place: String,
    /// How many ops it stands for.
    pub op_count: usize,
    /// Since the profile was made.
    pub start: Duration,
    /// On a GPU, this is the time that it took to queue the work.
    pub duration: Duration,
    /// Threads are numbered as they appear. The kernel may have had help from others.
    pub thread: usize,
    /// Where it ran.
    pub device: Device,
    /// The arithmetic of the ops as they are written; one for each element of a result, if no more is known.
    pub flops: usize,
    /// Of the operands and the results.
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
    pub(crate) fn record(
        &self,
        module: &Module,
        ops: (Op, usize),
        (kernel, device): (&'static str, Device),
        start: Instant,
        work: Work,
    ) {
        let (duration, id, (op, op_count)) = (start.elapsed(), std::thread::current().id(), ops);
        let place =
            node_name(module, op).map_or_else(|| format!("line {}", module[op].location.position.line), str::to_owned);
        let Recorded { events, threads } = &mut *self.recorded.lock();
        if events.len() >= MAX_EVENTS {
            return;
        }
        let thread = threads.iter().position(|&known| known == id).unwrap_or_else(|| {
            threads.push(id);
            threads.len() - 1
        });
        let (start, Work { flops, bytes }) = (start.saturating_duration_since(self.origin), work);
        events.push(Event { kernel, place, op_count, start, duration, thread, device, flops, bytes });
    }
}

/// The shape and the bytes of an operand or a result.
pub(crate) type Size = (Shape, usize);

pub(crate) fn size_of_tensor(tensor: &Tensor) -> Size {
    (tensor.shape().into(), tensor.len() * tensor.dtype().size().unwrap_or(0))
}

#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub flops: usize,
    pub bytes: usize,
}

impl Work {
    /// Of a kernel that has succeeded.
    pub fn of(name: &str, operands: &[Size], results: &[Size]) -> Self {
        let len = |size: &Size| size.0.iter().product::<usize>();
        let written: usize = results.iter().map(len).sum();
        let columns = results.first().and_then(|result| result.0.last()).map_or(1, |&columns| columns.max(1));
        let depth = match (name, operands) {
            ("tf.Conv2D" | "tf.Conv3D" | "tf._FusedConv2D", [_, filter, ..]) => {
                len(filter) / filter.0.last().map_or(1, |&n| n.max(1))
            }
            ("tf.Conv2DBackpropInput", [_, filter, gradient]) => {
                len(filter).saturating_mul(len(gradient)) / gradient.0.last().map_or(1, |&n| n.max(1)) / written.max(1)
            }
            ("tf.DepthwiseConv2dNative", [_, filter]) => filter.0.iter().take(2).product(),
            (_, [_, right, ..]) if name.contains("MatMul") => right.0.iter().rev().take(2).product::<usize>() / columns,
            _ => 0,
        };
        // Of a table that is gathered from, only as much is read as is written.
        let moved = |size: &Size| {
            if name.contains("Gather") { size.1.min(results.first().map_or(0, |it| it.1)) } else { size.1 }
        };
        Self {
            flops: written.saturating_mul((2 * depth).max(1)),
            bytes: operands.iter().chain(results).map(moved).sum(),
        }
    }
}
