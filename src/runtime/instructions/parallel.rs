//! `tfrt.parallel_for` and `tfrt.parallel_call`: a range that is cut into blocks, which run side by side.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::runtime::code::FunctionId;
use crate::runtime::{Caller, Deferred, Fault, Scheduler, Sink, StepContext, StepResult, Value};

/// How many blocks of a parallel loop are in progress at once, unless there are more threads.
const LANES: usize = 64;

/// A parallel loop in progress. Each lane takes the next block when it has finished one.
struct Blocks {
    caller: Caller,
    body: FunctionId,
    arguments: Vec<Value>,
    size: i32,
    progress: Mutex<Progress>,
}

struct Progress {
    left: std::ops::Range<i32>,
    busy_lanes: usize,
    /// The first error that a block's chain has carried.
    fault: Option<Fault>,
    deferred: Option<Deferred>,
}

/// Starts `body` on each block of the range that the first three operands give.
pub(crate) fn start_blocks(cx: &mut StepContext<'_>, body: FunctionId) -> StepResult {
    let [start, end, size] = [0, 1, 2].map(|index| cx.operands.get(index).scalar::<i32>());
    if size <= 0 {
        return Err(format!("the block size is {size}, but must be positive").into());
    }
    if start >= end {
        return cx.give(Value::Chain);
    }
    let (caller, arguments) = (cx.caller()?, cx.operands.take_from(3));
    let lanes = (start..end).step_by(size as usize).len().min(LANES.max(cx.run.state.host.threads.pool.threads()));
    let progress =
        Mutex::new(Progress { left: start..end, busy_lanes: lanes, fault: None, deferred: Some(cx.defer()) });
    let blocks = Arc::new(Blocks { caller, body, arguments, size, progress });
    for blocks in std::iter::repeat_n(blocks, lanes) {
        Scheduler::spawn(&cx.run.state.host, move |scheduler| blocks.next(None, scheduler));
    }
    Ok(())
}

impl Blocks {
    fn next(self: Arc<Self>, finished: Option<Value>, scheduler: &mut Scheduler) {
        let mut progress = self.progress.lock();
        if let Some(Value::Error(fault)) = finished {
            progress.fault.get_or_insert(fault);
        }
        if !progress.left.is_empty()
            && let Some(fault) = self.caller.run().cancellation()
        {
            progress.left = 0..0;
            progress.fault = Some(fault);
        }
        let start = progress.left.start;
        let end = start.saturating_add(self.size).min(progress.left.end);
        if start < end {
            progress.left.start = end;
            drop(progress);
            let arguments = [start.into(), end.into()].into_iter().chain(self.arguments.iter().cloned()).collect();
            let this = Arc::clone(&self);
            return self.caller.call(
                self.body,
                arguments,
                Sink::collect(|mut results, scheduler| this.next(results.pop(), scheduler)),
                scheduler,
            );
        }
        progress.busy_lanes -= 1;
        if let Some(deferred) = (progress.busy_lanes == 0).then(|| progress.deferred.take()).flatten() {
            deferred.resolve([progress.fault.take().map_or(Value::Chain, Value::Error)], scheduler);
        }
    }
}
