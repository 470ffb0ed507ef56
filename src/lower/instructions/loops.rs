//! The loops of the `tfrt` dialect.
//!
//! An iteration starts when the last has no work left, so a loop of any length runs in constant memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Choice, Subject, waiting_step};
use crate::lower::Lowering;
use crate::runtime::code::FunctionId;
use crate::runtime::{Caller, Deferred, Fault, Scheduler, Sink, StepContext, StepResult, Value};

/// How many blocks of a parallel loop are in progress at once, unless there are more threads.
const LANES: usize = 64;

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    let region = |lowering: &mut Lowering<'_>| lowering.region(subject.module[subject.op].regions[0]);
    let body = match subject.name {
        "tfrt.while" => lowering.callee(subject.attr("body_fn"))?,
        "tfrt.parallel_call.i32" => lowering.callee(subject.attr("callee"))?,
        "tfrt.repeat.i32" | "tfrt.parallel_for.i32" => region(lowering),
        _ => return Ok(None),
    };
    match subject.name {
        "tfrt.while" => {
            let iterations = lowering.iterations(body);
            waiting_step(move |cx| {
                let (condition, carried) = (cx.operands.take(0), cx.operands.take_from(1));
                while_iteration(cx.defer(), iterations, condition, carried, cx.scheduler);
                Ok(())
            })
        }
        "tfrt.repeat.i32" => waiting_step(move |cx| {
            let (iterations, carried) = (cx.operands.get(0).scalar(), cx.operands.take_from(1));
            repeat_iteration(cx.defer(), body, iterations, carried, cx.scheduler);
            Ok(())
        }),
        _ => waiting_step(move |cx| start_blocks(cx, body)),
    }
}

/// Calls `function`, unless the run is cancelled, and goes on with all its results.
pub(super) fn iteration(
    deferred: Deferred,
    function: FunctionId,
    arguments: Vec<Value>,
    scheduler: &mut Scheduler,
    then: impl FnOnce(Deferred, Vec<Value>, &mut Scheduler) + Send + 'static,
) {
    match deferred.run().cancellation() {
        Some(fault) => deferred.poison(fault, scheduler),
        None => deferred.call(
            function,
            arguments,
            |deferred| Sink::collect(|results, scheduler| then(deferred, results, scheduler)),
            scheduler,
        ),
    }
}

/// An error in a carried value goes round like any value; one in the condition ends the loop.
fn while_iteration(
    deferred: Deferred,
    [body, later]: [FunctionId; 2],
    condition: Value,
    carried: Vec<Value>,
    scheduler: &mut Scheduler,
) {
    match condition {
        Value::Error(fault) => deferred.poison(fault, scheduler),
        _ if !condition.scalar::<bool>() => deferred.resolve(carried, scheduler),
        _ => iteration(deferred, body, carried, scheduler, move |deferred, mut results, scheduler| {
            while_iteration(deferred, [later; 2], results.pop().unwrap_or_default(), results, scheduler);
        }),
    }
}

fn repeat_iteration(deferred: Deferred, body: FunctionId, left: i32, carried: Vec<Value>, scheduler: &mut Scheduler) {
    if left <= 0 {
        return deferred.resolve(carried, scheduler);
    }
    iteration(deferred, body, carried, scheduler, move |deferred, results, scheduler| {
        repeat_iteration(deferred, body, left - 1, results, scheduler)
    });
}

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

fn start_blocks(cx: &mut StepContext<'_>, body: FunctionId) -> StepResult {
    let [start, end, size] = [0, 1, 2].map(|index| cx.operands.get(index).scalar::<i32>());
    if size <= 0 {
        return Err(format!("the block size is {size}, but must be positive").into());
    }
    if start >= end {
        return cx.give(Value::Chain);
    }
    let (caller, arguments) = (cx.caller()?, cx.operands.take_from(3));
    let lanes = (start..end).step_by(size as usize).len().min(LANES.max(cx.run.state.host.pool.threads()));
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
        if let Some(fault) =
            Some(&progress.left).filter(|left| !left.is_empty()).and_then(|_| self.caller.run().cancellation())
        {
            (progress.left, progress.fault) = (0..0, Some(fault));
        }
        let (start, end) = (progress.left.start, progress.left.start.saturating_add(self.size).min(progress.left.end));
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
