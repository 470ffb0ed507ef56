//! Loops whose iterations follow one another.
//!
//! An iteration starts when the last has no work left, so a loop of any length runs in constant memory. A loop's step
//! is always pending, so that independent loops can run side by side.

use std::ops::ControlFlow;

use crate::runtime::code::FunctionId;
use crate::runtime::{Deferred, Fault, Scheduler, Sink, StepContext, Value};

/// How many iterations of a direct body run before other work gets a turn.
const ITERATIONS_PER_TURN: usize = 128;

/// The functions of a loop.
#[derive(Clone, Copy)]
pub(crate) struct Bodies {
    /// The function that makes the invariant values from the first carried ones, before the first iteration.
    pub preheader: Option<FunctionId>,
    /// The function that is given the carried values, and then the invariant ones.
    pub body: FunctionId,
}

/// What decides whether there is another iteration.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    /// The last of the carried values, which each iteration gives anew and the body is not given.
    Condition,
    /// The number of iterations that are left.
    Count(i32),
}

/// A loop in progress.
struct Loop {
    /// The preheader is taken out when it runs.
    bodies: Bodies,
    bound: Bound,
    carried: Vec<Value>,
    invariants: Vec<Value>,
}

/// Why a loop has ended: because its bound says so, or with an error that becomes all its results.
type End = Result<(), Fault>;

/// Makes the step pending, and runs the loop on `carried`.
pub(crate) fn start(cx: &mut StepContext<'_>, bodies: Bodies, bound: Bound, carried: Vec<Value>) {
    let state = Loop { bodies, bound, carried, invariants: Vec::new() };
    let deferred = cx.defer();
    // The rest of the caller's stream is ready by the time that this runs, and so can be shared out.
    cx.scheduler.later(move |scheduler| state.resume(deferred, scheduler));
}

impl Loop {
    /// Runs iterations until the loop ends, has had its turn, or has called a body that needs a frame.
    fn resume(mut self, deferred: Deferred, scheduler: &mut Scheduler) {
        // A loop of no iterations does no work.
        if let Some(preheader) = self.bodies.preheader.take()
            && self.carried.last().is_some_and(|condition| !matches!(condition, Value::Error(_)) && condition.scalar())
        {
            let arguments = self.carried[..self.carried.len() - 1].to_vec();
            return call_then(deferred, preheader, arguments, scheduler, move |deferred, invariants, scheduler| {
                Self { invariants, ..self }.resume(deferred, scheduler);
            });
        }
        match self.run_directly(&deferred, scheduler) {
            Some(ControlFlow::Break(end)) => self.finish(end, deferred, scheduler),
            Some(ControlFlow::Continue(())) => {
                scheduler.after_others(move |scheduler| self.resume(deferred, scheduler))
            }
            None => self.run_in_frame(deferred, scheduler),
        }
    }

    /// Runs the iterations of one turn. `None` if the body is not direct.
    fn run_directly(&mut self, deferred: &Deferred, scheduler: &mut Scheduler) -> Option<ControlFlow<End>> {
        let mut activation = deferred.direct_callee(self.bodies.body)?;
        for _ in 0..ITERATIONS_PER_TURN {
            if let end @ ControlFlow::Break(_) = self.begin_iteration(deferred) {
                return Some(end);
            }
            activation.call(self.carried.drain(..), scheduler);
            self.carried.extend(activation.take_results());
        }
        Some(ControlFlow::Continue(()))
    }

    fn run_in_frame(mut self, deferred: Deferred, scheduler: &mut Scheduler) {
        let body = self.bodies.body;
        if let ControlFlow::Break(end) = self.begin_iteration(&deferred) {
            return self.finish(end, deferred, scheduler);
        }
        let arguments = std::mem::take(&mut self.carried);
        call_then(deferred, body, arguments, scheduler, move |deferred, carried, scheduler| {
            Self { carried, ..self }.resume(deferred, scheduler);
        });
    }

    /// Consults the bound. An error in a carried value goes round like any value; one in the condition ends the loop.
    #[inline]
    fn begin_iteration(&mut self, deferred: &Deferred) -> ControlFlow<End> {
        let goes_on = match &mut self.bound {
            Bound::Count(left) => std::mem::replace(left, left.saturating_sub(1)) > 0,
            Bound::Condition => match self.carried.pop().unwrap_or_default() {
                Value::Error(fault) => return ControlFlow::Break(Err(fault)),
                condition => condition.scalar(),
            },
        };
        if !goes_on {
            return ControlFlow::Break(Ok(()));
        }
        if let Some(fault) = deferred.run().cancellation() {
            return ControlFlow::Break(Err(fault));
        }
        self.carried.extend_from_slice(&self.invariants);
        ControlFlow::Continue(())
    }

    fn finish(mut self, end: End, deferred: Deferred, scheduler: &mut Scheduler) {
        match end {
            Ok(()) => deferred.resolve(self.carried.drain(..), scheduler),
            Err(fault) => deferred.poison(fault, scheduler),
        }
        Value::recycle(self.carried);
    }
}

/// Calls `function` in a frame, unless the run is cancelled, and goes on with all its results.
pub(crate) fn call_then(
    deferred: Deferred,
    function: FunctionId,
    arguments: Vec<Value>,
    scheduler: &mut Scheduler,
    then: impl FnOnce(Deferred, Vec<Value>, &mut Scheduler) + Send + 'static,
) {
    if let Some(fault) = deferred.run().cancellation() {
        return deferred.poison(fault, scheduler);
    }
    let sink = |deferred| Sink::collect(|results, scheduler| then(deferred, results, scheduler));
    deferred.call(function, arguments, sink, scheduler);
}
