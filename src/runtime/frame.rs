//! One call of a function, on the heap: the values on their way to its streams, and where its results go.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use parking_lot::Mutex;

use super::code::{Function, FunctionId, Target};
use super::scheduler::{Scheduler, Work};
use super::{Deferred, Run, Value};

pub(super) struct Frame {
    pub run: Arc<Run>,
    function: FunctionId,
    /// How many calls enclose this one.
    pub depth: u32,
    inboxes: Box<[Mutex<Inbox>]>,
    /// Its streams that have not ended, and its steps that are pending. A call is pending until its frame has ended.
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
}

impl Sink {
    pub fn collect(then: impl FnOnce(Vec<Value>, &mut Scheduler) + Send + 'static) -> Self {
        Self::Collect(Vec::new(), Box::new(then))
    }
}

impl Frame {
    pub fn start(
        run: &Arc<Run>,
        id: FunctionId,
        arguments: Vec<Value>,
        depth: u32,
        mut sink: Sink,
        scheduler: &mut Scheduler,
    ) {
        let function = &run.state.code.functions[id.0];
        if let Sink::Collect(results, _) = &mut sink {
            results.resize(function.result_count, Value::Chain);
        }
        let inboxes = function.streams.iter().map(|_| Mutex::default()).collect();
        // Streams that become ready here only run later, so nothing can end the frame meanwhile.
        let unfinished = AtomicUsize::new(function.streams.len());
        let frame = Arc::new(Self {
            run: Arc::clone(run),
            function: id,
            depth,
            inboxes,
            unfinished,
            sink: Mutex::new(Some(sink)),
        });
        for (argument, targets) in arguments.into_iter().zip(&function.arguments) {
            frame.send(targets, argument, scheduler);
        }
        for (constant, targets) in &function.returned_constants {
            frame.send(targets, function.constants[*constant].clone(), scheduler);
        }
        for (stream, _) in (0..).zip(&function.streams).filter(|stream| stream.1.import_count == 0) {
            scheduler.push(Work::Stream { frame: Arc::clone(&frame), stream, next_step: 0, registers: Vec::new() });
        }
        if function.streams.is_empty() {
            frame.unfinished.store(1, Relaxed);
            scheduler.push(Work::Finish(frame));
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
                inbox.registers.resize_with(code.register_count, Value::default);
                inbox.registers[register as usize] = value;
                inbox.arrived += 1;
                if inbox.arrived == code.import_count {
                    let registers = std::mem::take(&mut inbox.registers);
                    scheduler.push(Work::Stream { frame: Arc::clone(self), stream, next_step: 0, registers });
                }
            }
            Target::Result(index) => match &mut *self.sink.lock() {
                Some(Sink::Forward(deferred)) => deferred.give(index as usize, value, scheduler),
                Some(Sink::Collect(results, _)) => results[index as usize] = value,
                None => unreachable!("whatever sends a result counts as unfinished"),
            },
        }
    }

    /// One more thing that the frame must not end before.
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
            None => unreachable!("a frame ends once"),
        }
    }
}
