//! One call of a function, on the heap: the values on their way to its streams, and where its results go.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::thread::ThreadId;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::code::{Function, FunctionId, Target};
use super::scheduler::{Scheduler, Work};
use super::{Deferred, Run, Value};

pub(super) struct Frame {
    pub run: Arc<Run>,
    function: FunctionId,
    /// How many calls enclose this one.
    pub depth: u32,
    inboxes: SmallVec<[Mutex<Inbox>; 4]>,
    /// The number of streams that have not ended and of steps that are pending. A call is pending until its frame has
    /// ended.
    unfinished: AtomicUsize,
    /// Taken when the frame ends, so that a frame that has ended holds no other.
    sink: Mutex<Option<Sink>>,
}

/// The registers of a stream that is waiting to start.
#[derive(Default)]
struct Inbox {
    registers: Vec<Value>,
    arrived: usize,
}

type Continuation = Box<dyn FnOnce(Vec<Value>, &mut Scheduler) + Send>;

/// Where the results of a call go.
pub(crate) enum Sink {
    /// Each becomes a result of a pending step, as soon as it is there.
    Forward(Deferred),
    /// All go to a closure, once the callee has no work left.
    Collect(Vec<Value>, Continuation),
    /// All go to the run, for which this thread waits.
    Outside(Vec<Value>, ThreadId),
}

impl Sink {
    pub fn collect(then: impl FnOnce(Vec<Value>, &mut Scheduler) + Send + 'static) -> Self {
        Self::Collect(Vec::new(), Box::new(then))
    }
}

impl Frame {
    pub fn new(run: Arc<Run>, function: FunctionId, depth: u32, sink: Sink) -> Arc<Self> {
        let (inboxes, unfinished) = (SmallVec::new(), AtomicUsize::new(0));
        let mut frame = Self { run, function, depth, inboxes, unfinished, sink: Mutex::default() };
        frame.reset(function, sink);
        Arc::new(frame)
    }

    /// Makes it ready to start.
    pub fn reset(&mut self, function: FunctionId, mut sink: Sink) {
        let code = &self.run.state.code.functions[function.0];
        if let Sink::Collect(results, _) | Sink::Outside(results, _) = &mut sink {
            *results = Value::list();
            results.resize(code.result_count, Value::Chain);
        }
        self.inboxes.clear();
        self.inboxes.resize_with(code.streams.len(), Mutex::default);
        // Streams that become ready in `start` only run later, so nothing can end the frame meanwhile.
        (self.function, self.unfinished, self.sink) =
            (function, code.streams.len().max(1).into(), Mutex::new(Some(sink)));
    }

    pub fn start(self: &Arc<Self>, mut arguments: Vec<Value>, scheduler: &mut Scheduler) {
        let function = self.function();
        for (argument, targets) in arguments.drain(..).zip(&function.arguments) {
            self.send(targets, argument, scheduler);
        }
        Value::recycle(arguments);
        for (constant, targets) in &function.returned_constants {
            self.send(targets, function.constants[*constant].clone(), scheduler);
        }
        for (stream, _) in (0..).zip(&function.streams).filter(|stream| stream.1.import_count == 0) {
            scheduler.push(Work::Stream { frame: Arc::clone(self), stream, next_step: 0, registers: Value::list() });
        }
        if function.streams.is_empty() {
            scheduler.push(Work::Finish(Arc::clone(self)));
        }
    }

    pub fn function(&self) -> &Function {
        &self.run.state.code.functions[self.function.0]
    }

    /// The last target gets the value itself, so that it may be the only holder of its buffer.
    pub fn send(self: &Arc<Self>, targets: &[Target], value: Value, scheduler: &mut Scheduler) {
        if let Some((&last, others)) = targets.split_last() {
            others.iter().for_each(|&target| self.send_to(target, value.clone(), scheduler));
            self.send_to(last, value, scheduler);
        }
    }

    fn send_to(self: &Arc<Self>, target: Target, value: Value, scheduler: &mut Scheduler) {
        match target {
            Target::Register { stream, register } => {
                let (code, mut inbox) =
                    (&self.function().streams[stream as usize], self.inboxes[stream as usize].lock());
                if inbox.arrived == 0 {
                    inbox.registers = Value::list();
                    inbox.registers.resize_with(code.register_count, Value::default);
                }
                inbox.registers[register as usize] = value;
                inbox.arrived += 1;
                if inbox.arrived == code.import_count {
                    let registers = std::mem::take(&mut inbox.registers);
                    scheduler.push(Work::Stream { frame: Arc::clone(self), stream, next_step: 0, registers });
                }
            }
            Target::Result(index) => deliver(&mut self.sink.lock(), index as usize, value, scheduler),
        }
    }

    /// Gives all the results of a direct function at once.
    pub fn send_results(&self, results: impl Iterator<Item = Value>, scheduler: &mut Scheduler) {
        if self.function().direct_results.is_some() {
            let mut sink = self.sink.lock();
            results.enumerate().for_each(|(index, value)| deliver(&mut sink, index, value, scheduler));
        }
    }

    /// Counts one more thing that must be done before the frame ends.
    pub fn hold(&self) {
        self.unfinished.fetch_add(1, Relaxed);
    }

    /// A stream or a pending step is done.
    pub fn finish_one(&self, scheduler: &mut Scheduler) {
        if self.unfinished.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let sink = self.sink.lock().take();
        match sink {
            Some(Sink::Forward(deferred)) => deferred.finish(scheduler),
            Some(Sink::Collect(results, then)) => then(results, scheduler),
            Some(Sink::Outside(results, caller)) => self.run.finish(results, caller),
            None => unreachable!("a frame ends once"),
        }
    }
}

fn deliver(sink: &mut Option<Sink>, index: usize, value: Value, scheduler: &mut Scheduler) {
    match sink {
        Some(Sink::Forward(deferred)) => deferred.give(index, value, scheduler),
        Some(Sink::Collect(results, _) | Sink::Outside(results, _)) => results[index] = value,
        None => unreachable!("whatever sends a result counts as unfinished"),
    }
}
