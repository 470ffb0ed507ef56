//! Steps whose results come later: from a callee, a timer or another task.

use std::sync::Arc;
use std::time::Duration;

use chainrt_dialect::limits::MAX_CALL_DEPTH;

use super::activation::Activation;
use super::code::{FunctionId, Step};
use super::frame::Frame;
use super::scheduler::{Scheduler, Work};
use super::{Fault, Run, Sink, StepError, StepResult, Value, timer};

/// A step of a running frame.
#[derive(Clone)]
pub(super) struct Site {
    pub frame: Arc<Frame>,
    pub stream: u32,
    pub step: u32,
}

impl Site {
    pub fn step(&self) -> &Step {
        &self.frame.function().streams[self.stream as usize].steps[self.step as usize]
    }
}

/// The duty to give a pending step its results. Its frame, and so its run, does not end until that is done.
pub(crate) struct Deferred(Option<Site>);

impl Deferred {
    pub(super) fn new(site: Site) -> Self {
        site.frame.hold();
        Self(Some(site))
    }

    fn site(&self) -> &Site {
        self.0.as_ref().expect("only finishing takes the site")
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.site().frame.run
    }

    /// The stream of `function`, if that is direct, so that the step can call it in a plain loop.
    pub fn direct_callee(&self, function: FunctionId) -> Option<Activation<'_>> {
        Activation::of_callee(&self.site().frame, function)
    }

    pub fn op(&self) -> chainrt_dialect::Op {
        self.site().step().op
    }

    /// Results travel as work of their own: passed on directly, they could climb a deep recursion on the stack.
    pub(super) fn give(&self, index: usize, value: Value, scheduler: &mut Scheduler) {
        let site = self.site();
        if !site.step().results[index].targets.is_empty() {
            site.frame.hold();
            scheduler.push(Work::Deliver { site: site.clone(), index, value });
        }
    }

    pub(super) fn finish(mut self, scheduler: &mut Scheduler) {
        self.0.take().into_iter().for_each(|site| scheduler.push(Work::Finish(site.frame)));
    }

    pub fn resolve(self, results: impl IntoIterator<Item = Value>, scheduler: &mut Scheduler) {
        for (index, value) in (0..self.site().step().results.len()).zip(results) {
            self.give(index, value, scheduler);
        }
        self.finish(scheduler);
    }

    /// Makes every result an error that is already reported.
    pub fn poison(self, fault: Fault, scheduler: &mut Scheduler) {
        self.resolve(std::iter::repeat(Value::Error(fault)), scheduler);
    }

    /// Reports a failure at the step's op, and makes it every result.
    pub fn fail(self, error: impl Into<StepError>, scheduler: &mut Scheduler) {
        let fault = self.run().report(self.op(), error);
        self.poison(fault, scheduler);
    }

    /// Goes on as a task of the pool. It is also the way back from a thread that is not the pool's.
    pub fn spawn(self, then: impl FnOnce(Self, &mut Scheduler) + Send + 'static) {
        let host = Arc::clone(&self.run().state.host);
        Scheduler::spawn(&host, move |scheduler| then(self, scheduler));
    }

    /// As [`Self::spawn`], after a delay during which no thread is held. A cancelled run does not wait for it.
    pub fn after(self, delay: Duration, then: impl FnOnce(Self, &mut Scheduler) + Send + 'static) {
        if delay.is_zero() {
            return self.spawn(then);
        }
        let run = Arc::clone(self.run());
        timer::after_or_when(
            delay,
            move || run.is_cancelled(),
            || {
                self.spawn(|deferred, scheduler| match deferred.run().cancellation() {
                    Some(fault) => deferred.poison(fault, scheduler),
                    None => then(deferred, scheduler),
                });
            },
        );
    }

    /// Makes this step's run know of an error that may have come from another.
    pub fn adopt(&self, fault: &Fault) {
        match fault {
            Fault::Failed(op, error) => self.run().report(*op, (**error).clone()),
            Fault::Cancelled => self.run().cut_short(),
        };
    }

    pub fn caller(&self) -> StepResult<Caller> {
        Caller::from(&self.site().frame)
    }

    /// Calls a function from the step. `sink` says where the results go: [`Sink::Forward`] makes them the step's.
    pub fn call(
        self,
        function: FunctionId,
        arguments: Vec<Value>,
        sink: impl FnOnce(Self) -> Sink,
        scheduler: &mut Scheduler,
    ) {
        match self.caller() {
            Ok(caller) => caller.call(function, arguments, sink(self), scheduler),
            Err(error) => self.fail(error, scheduler),
        }
    }
}

impl Drop for Deferred {
    /// Without this, a duty that is lost, as in a panic, would leave its run waiting for ever.
    fn drop(&mut self) {
        if let Some(site) = self.0.take() {
            Self(Some(site)).spawn(|deferred, scheduler| deferred.fail("the op never gave its results", scheduler));
        }
    }
}

/// The right to call functions from a step, which exists only below the limit on depth.
#[derive(Clone)]
pub(crate) struct Caller {
    run: Arc<Run>,
    depth: u32,
}

impl Caller {
    pub(super) fn from(frame: &Frame) -> StepResult<Self> {
        if frame.depth >= MAX_CALL_DEPTH {
            return Err(format!("calls are nested deeper than the limit of {MAX_CALL_DEPTH}").into());
        }
        Ok(Self { run: Arc::clone(&frame.run), depth: frame.depth + 1 })
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    /// The same, for calls that belong to another run.
    pub fn within(self, run: Arc<Run>) -> Self {
        Self { run, ..self }
    }

    pub fn call(&self, function: FunctionId, arguments: Vec<Value>, sink: Sink, scheduler: &mut Scheduler) {
        Frame::new(Arc::clone(&self.run), function, self.depth, sink).start(arguments, scheduler);
    }
}
