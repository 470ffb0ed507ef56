//! The work that one thread has in hand, and the loop that runs a stream.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::deferred::Site;
use super::frame::Frame;
use super::step::{self, Progress};
use super::{Host, Value, fairness, shortcut};

/// Light work is kept on one thread. But a long loop of it shares what else is ready, after this many pieces.
const SHARE_EVERY: usize = 256;

pub(super) enum Work {
    Stream {
        frame: Arc<Frame>,
        stream: u32,
        next_step: u32,
        registers: Vec<Value>,
    },
    /// A result of a pending step.
    Deliver {
        site: Site,
        index: usize,
        value: Value,
    },
    /// A pending step is done.
    Finish(Arc<Frame>),
    /// Without a shuffle, this is a task of the pool.
    Task(Box<dyn FnOnce(&mut Scheduler) + Send>),
}

impl Work {
    /// Bookkeeping comes first, since it only makes streams ready. Then callees come before their callers, which
    /// keeps the number of frames small, and within a function the order is that of the text.
    fn priority(&self) -> (u32, Reverse<u32>) {
        match self {
            Self::Stream { frame, stream, .. } => (frame.depth, Reverse(*stream)),
            _ => (u32::MAX, Reverse(0)),
        }
    }
}

pub(super) struct Prioritised(pub (u32, Reverse<u32>), pub Work);

impl Ord for Prioritised {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Prioritised {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Prioritised {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Prioritised {}

pub(crate) struct Scheduler {
    host: Arc<Host>,
    ready: BinaryHeap<Prioritised>,
}

impl Scheduler {
    pub(super) fn new(host: &Arc<Host>) -> Self {
        Self { host: Arc::clone(host), ready: BinaryHeap::new() }
    }

    /// Runs `begin`, and then all the work that it leads to, as a task of the pool.
    pub fn spawn(host: &Arc<Host>, begin: impl FnOnce(&mut Self) + Send + 'static) {
        if let Some(shuffle) = &host.shuffle {
            shuffle.push(Work::Task(Box::new(begin)));
            // The call may end before the pool gets to this, and the pool must not keep its own host alive.
            let weak = Arc::downgrade(host);
            return host.pool.spawn(move || weak.upgrade().iter().for_each(|host| Self::new(host).drain()));
        }
        let mut scheduler = Self::new(host);
        host.pool.spawn(move || {
            begin(&mut scheduler);
            scheduler.drain();
        });
        fairness::watch(host);
    }

    pub(super) fn push(&mut self, work: Work) {
        match &self.host.shuffle {
            Some(shuffle) => shuffle.push(work),
            None => self.ready.push(Prioritised(work.priority(), work)),
        }
    }

    pub(super) fn drain(&mut self) {
        let mut count = 0;
        while let Some(Prioritised(_, work)) = self.ready.pop().or_else(|| self.host.shuffle.as_ref()?.pop()) {
            count += 1;
            if count % SHARE_EVERY == 0 {
                if fairness::should_yield(&self.host) {
                    self.push(work);
                    return self.queue_all();
                }
                self.share();
            }
            match work {
                Work::Stream { frame, stream, next_step, registers } => {
                    self.run_stream(frame, stream, next_step, registers)
                }
                Work::Deliver { site, index, value } => {
                    site.frame.send(&site.step().results[index].targets, value, self);
                    site.frame.finish_one(self);
                }
                Work::Finish(frame) => frame.finish_one(self),
                Work::Task(task) => task(self),
            }
        }
    }

    /// Offers everything that is ready to the other threads, if there are any.
    fn share(&mut self) {
        if self.host.pool.threads() > 1 {
            self.queue_all();
        }
    }

    /// Puts everything that is ready at the back of the pool's queue.
    fn queue_all(&mut self) {
        while let Some(Prioritised(_, work)) = self.ready.pop() {
            Self::spawn(&self.host, move |scheduler| scheduler.push(work));
        }
    }

    fn run_stream(&mut self, frame: Arc<Frame>, stream: u32, first_step: u32, mut registers: Vec<Value>) {
        let (code, constants) = (&frame.function().streams[stream as usize], &frame.function().constants[..]);
        registers.resize_with(code.register_count, Value::default);
        let mut results = step::Results::new();
        for (next_step, step) in (first_step + 1..).zip(&code.steps[first_step as usize..]) {
            let way = step.shortcut.filter(|_| shortcut::is_open(&frame.run));
            if way.is_some_and(|way| shortcut::take(way, step, &mut registers, constants)) {
                continue;
            }
            if code.is_heavy && !self.ready.is_empty() {
                self.share();
            }
            let progress = step::execute(&frame, stream, next_step - 1, &mut registers, &mut results, self);
            // What a call has made ready goes first; the rest of this stream may go to another thread meanwhile.
            if progress == Progress::Pending && (next_step as usize) < code.steps.len() {
                return self.push(Work::Stream { frame, stream, next_step, registers });
            }
        }
        Value::recycle(registers);
        frame.finish_one(self);
    }
}
