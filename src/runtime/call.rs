//! A call from outside, from its arguments to its outcome.

use std::sync::Arc;
use std::time::Duration;

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_kernels::denormals::Flush;

use super::code::FunctionId;
use super::frame::Frame;
use super::{Run, Scheduler, Sink, Value, timer};

pub(crate) struct Call {
    frame: Arc<Frame>,
    scheduler: Scheduler,
}

pub(crate) struct Outcome {
    pub results: Vec<Value>,
    /// The errors of the ops that failed, without excerpts.
    pub failures: Vec<Diagnostic>,
    pub was_cut_short: bool,
    pub has_timed_out: bool,
}

impl Call {
    /// Makes a call, in the memory of an earlier call of the same session if it is given one.
    pub fn new(run: Run, function: FunctionId, earlier: Option<Self>) -> Self {
        let sink = Sink::Outside(Vec::new(), std::thread::current().id());
        if let Some(mut call) = earlier
            && let Some(frame) = Arc::get_mut(&mut call.frame)
            && let Some(old) = Arc::get_mut(&mut frame.run)
        {
            *old = run;
            frame.reset(function, sink);
            return call;
        }
        Self { scheduler: Scheduler::new(&run.state.host), frame: Frame::new(Arc::new(run), function, 0, sink) }
    }

    /// Works on this thread until all the function's ops are done, also those that no result needs.
    pub fn execute(&mut self, arguments: Vec<Value>, timeout: Option<Duration>) -> Result<Outcome> {
        let alarm = timeout.map(|timeout| cancel_after(&self.frame.run, timeout)).transpose()?;
        let _flush = Flush::begin();
        self.frame.start(arguments, &mut self.scheduler);
        self.scheduler.drain();
        let outcome = self.frame.run.wait();
        alarm.into_iter().for_each(timer::Alarm::cancel);
        Ok(outcome)
    }

    /// Leaves the call to the pool, which gives its outcome to `then`.
    pub fn spawn(
        run: Arc<Run>,
        (function, arguments): (FunctionId, Vec<Value>),
        timeout: Option<Duration>,
        then: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<()> {
        let host = Arc::clone(&run.state.host);
        if !host.threads.pool.stand_in_for_caller() {
            return Err(Error::Invalid("cannot start a thread for the call".to_owned()));
        }
        // A shuffled order is the same for the same seed only on one thread.
        if host.shuffle.is_none() {
            host.threads.fairness.enable();
        }
        let (alarm, ended) = (timeout.map(|timeout| cancel_after(&run, timeout)).transpose()?, Arc::clone(&run));
        let sink = Sink::collect(move |results, _| {
            alarm.into_iter().for_each(timer::Alarm::cancel);
            then(ended.outcome(results));
        });
        Scheduler::spawn(&host, move |scheduler| Frame::new(run, function, 0, sink).start(arguments, scheduler));
        Ok(())
    }
}

fn cancel_after(run: &Arc<Run>, timeout: Duration) -> Result<timer::Alarm> {
    if timeout.is_zero() {
        run.time_out();
    }
    let run = Arc::downgrade(run);
    let alarm = timer::after(timeout, move || run.upgrade().into_iter().for_each(|run| run.time_out()));
    alarm.map_err(|error| Error::Invalid(format!("cannot start the thread that keeps the time: {error}")))
}
