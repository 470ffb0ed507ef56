//! `tfrt.once`: a function that a session calls a single time.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::runtime::code::FunctionId;
use crate::runtime::{Deferred, Fault, Scheduler, Sink, Slot, Value};

#[derive(Default)]
pub(crate) enum Once {
    #[default]
    NotCalled,
    /// With the steps that wait for it, and their arguments.
    Running(Vec<(Deferred, Vec<Value>)>),
    Done {
        results: Vec<Value>,
        /// Whether it ran after the session's initializers, so that a new session would run it again.
        is_from_call: bool,
    },
}

/// Gives the step the results of `function`, which it calls unless another step has.
pub(crate) fn request(
    deferred: Deferred,
    arguments: Vec<Value>,
    function: FunctionId,
    slot: Slot<Mutex<Once>>,
    scheduler: &mut Scheduler,
) {
    let state = Arc::clone(&deferred.run().state);
    let mut once = state.get_or_init(slot, Mutex::default).lock();
    match &mut *once {
        Once::Done { results, .. } => give(deferred, results, scheduler),
        Once::Running(waiting) => waiting.push((deferred, arguments)),
        Once::NotCalled => {
            let start = |deferred| {
                *once = Once::Running(Vec::new());
                Sink::collect(move |results, scheduler| finish(deferred, results, function, slot, scheduler))
            };
            deferred.call(function, arguments, start, scheduler);
        }
    }
}

/// A call that was cancelled does not count, so that one caller's timeout does not fail all later ones.
fn finish(
    deferred: Deferred,
    results: Vec<Value>,
    function: FunctionId,
    slot: Slot<Mutex<Once>>,
    scheduler: &mut Scheduler,
) {
    let was_cancelled = results.iter().any(|result| matches!(result, Value::Error(Fault::Cancelled)));
    let is_from_call = deferred.run().state.resources.is_initialized();
    let next = if was_cancelled { Once::NotCalled } else { Once::Done { results: results.clone(), is_from_call } };
    let earlier = std::mem::replace(&mut *deferred.run().state.get_or_init(slot, Mutex::default).lock(), next);
    deferred.resolve(results, scheduler);
    if let Once::Running(waiting) = earlier {
        waiting.into_iter().for_each(|(deferred, arguments)| request(deferred, arguments, function, slot, scheduler));
    }
}

/// An error that another run reported is reported to this one too.
fn give(deferred: Deferred, results: &[Value], scheduler: &mut Scheduler) {
    for result in results {
        if let Value::Error(fault) = result {
            deferred.adopt(fault);
        }
    }
    deferred.resolve(results.iter().cloned(), scheduler);
}
