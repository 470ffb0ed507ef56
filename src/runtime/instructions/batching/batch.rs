//! Running one batch: joining the calls' rows, padding them, and giving each call its own rows back.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use chainrt_core::Error;
use chainrt_core::tensor::{Bracketed, Tensor};

use super::{Policy, Task};
use crate::runtime::instructions::devices::on_host;
use crate::runtime::{Caller, Fault, Host, Run, Scheduler, Sink, Value, timer};

struct Batch {
    policy: Arc<Policy>,
    tasks: Vec<Task>,
    caller: Caller,
    rows: usize,
    /// How many rows the function has been given so far, and for each of its calls the results and the real rows.
    done: usize,
    outputs: Vec<(Vec<Tensor>, usize)>,
}

pub(super) fn run(policy: Arc<Policy>, tasks: Vec<Task>, scheduler: &mut Scheduler) {
    let mut live = Vec::new();
    for task in tasks {
        match task.deferred.run().cancellation() {
            Some(fault) => task.deferred.poison(fault, scheduler),
            None => live.push(task),
        }
    }
    let Some(first) = live.first().map(|task| &task.deferred) else { return };
    let caller = match first.caller() {
        Ok(caller) if live.iter().all(|task| Arc::ptr_eq(task.deferred.run(), first.run())) => caller,
        Ok(caller) => caller.within(shared_run(&live)),
        Err(error) => return live.into_iter().for_each(|task| task.deferred.fail(error.to_string(), scheduler)),
    };
    let rows = live.iter().map(Task::rows).sum();
    Batch { policy, tasks: live, caller, rows, done: 0, outputs: Vec::new() }.call_function(scheduler);
}

/// A run for the calls of several runs. No one of them can cancel it, but it is cancelled once they all are.
fn shared_run(tasks: &[Task]) -> Arc<Run> {
    let first = tasks[0].deferred.run();
    let run = Arc::new(Run::new(Arc::clone(&first.state), None, first.guard, first.watch.clone()));
    let callers: Vec<Weak<Run>> = tasks.iter().map(|task| Arc::downgrade(task.deferred.run())).collect();
    let watched = Arc::downgrade(&run);
    let is_moot = move || {
        watched.strong_count() == 0 || callers.iter().filter_map(Weak::upgrade).all(|caller| caller.is_cancelled())
    };
    let cancelled = Arc::downgrade(&run);
    timer::after_or_when(Duration::MAX, is_moot, move || {
        if let Some(run) = cancelled.upgrade() {
            run.cancel();
            run.abandonment().cancel();
        }
    });
    run
}

impl Batch {
    fn host(&self) -> &Host {
        &self.caller.run().state.host
    }

    /// Calls the function with the next rows. There is more than one call only if calls may be split.
    fn call_function(self, scheduler: &mut Scheduler) {
        let real = (self.rows - self.done).min(self.policy.full_rows);
        let padded = self.policy.padded_sizes.iter().copied().find(|&size| size >= real).unwrap_or(real);
        let input = |index: usize| {
            let parts: Vec<_> = self.tasks.iter().map(|task| (&task.inputs[index], task.rows())).collect();
            take_rows(self.host(), &parts, self.done..self.done + real, if real == 0 { 0 } else { padded })
                .map(Value::Tensor)
        };
        let inputs = match (0..self.policy.batched).map(input).collect::<Result<Vec<_>, _>>() {
            Ok(inputs) => inputs,
            Err(message) => return self.fail(&message, scheduler),
        };
        let given = inputs[0].tensor().shape()[0];
        let captured = self.tasks.last().into_iter().flat_map(|task| task.captured.iter().cloned());
        let arguments = [Value::Chain].into_iter().chain(inputs).chain(captured).collect();
        let (caller, function) = (self.caller.clone(), self.policy.function);
        caller.call(
            function,
            arguments,
            Sink::collect(move |results, scheduler| self.collect(results, real, given, scheduler)),
            scheduler,
        );
    }

    fn collect(mut self, results: Vec<Value>, real: usize, given: usize, scheduler: &mut Scheduler) {
        if let Some(fault) = Value::last_fault(&results) {
            return self.poison(&fault, scheduler);
        }
        let first = &self.tasks[0].deferred;
        let outputs = results.into_iter().skip(1).map(|output| on_host(first.run(), first.op(), output.into_tensor()));
        let outputs: Vec<Tensor> = match outputs.collect() {
            Ok(outputs) => outputs,
            Err(error) => return self.fail(&error.to_string(), scheduler),
        };
        if let Some(odd) = outputs.iter().find(|output| output.shape().first() != Some(&given)) {
            return self.fail(
                &format!(
                    "the batched function was given {given} rows, but a result has the shape {}",
                    Bracketed(odd.shape())
                ),
                scheduler,
            );
        }
        self.outputs.push((outputs, real));
        self.done += real;
        if self.done < self.rows { self.call_function(scheduler) } else { self.answer(scheduler) }
    }

    fn answer(mut self, scheduler: &mut Scheduler) {
        let mut start = 0;
        for task in std::mem::take(&mut self.tasks) {
            let rows = start..start + task.rows();
            start = rows.end;
            let output = |index: usize| {
                let parts: Vec<_> = self.outputs.iter().map(|(outputs, real)| (&outputs[index], *real)).collect();
                take_rows(self.host(), &parts, rows.clone(), rows.len()).map(Value::Tensor)
            };
            match (0..self.outputs[0].0.len()).map(output).collect::<Result<Vec<_>, _>>() {
                Ok(outputs) => task
                    .deferred
                    .resolve(self.policy.has_chain.then_some(Value::Chain).into_iter().chain(outputs), scheduler),
                Err(message) => task.deferred.fail(message.as_str(), scheduler),
            }
        }
    }

    fn fail(self, message: &str, scheduler: &mut Scheduler) {
        self.tasks.into_iter().for_each(|task| task.deferred.fail(message, scheduler));
    }

    fn poison(self, fault: &Fault, scheduler: &mut Scheduler) {
        for task in self.tasks {
            task.deferred.adopt(fault);
            task.deferred.poison(fault.clone(), scheduler);
        }
    }
}

/// Some `rows` of what joining the first so many rows of each part would give, and then copies of the first of them
/// up to `padded`.
fn take_rows(host: &Host, parts: &[(&Tensor, usize)], rows: Range<usize>, padded: usize) -> Result<Tensor, String> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for &(part, real) in parts {
        let within = |row: usize| row.saturating_sub(start).min(real);
        pieces.push((part, within(rows.start)..within(rows.end)));
        start += real;
    }
    if let Some((part, first)) = pieces.iter().find(|(_, rows)| !rows.is_empty()).cloned() {
        pieces.resize(pieces.len() + padded - rows.len(), (part, first.start..first.start + 1));
    }
    Tensor::join_rows_in(&pieces, &host.memory.host).map_err(|error| match error {
        Error::Invalid(_) => "the batched function gave results that cannot be joined".to_owned(),
        error => error.to_string(),
    })
}
