//! The work that one thread has in hand, and the loop that runs a stream.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::activation::Activation;
use super::deferred::Site;
use super::frame::Frame;
use super::{Host, Value, fairness};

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
            let drain = move || weak.upgrade().iter().for_each(|host| Self::new(host).drain());
            return host.threads.pool.spawn(&host.lane, drain);
        }
        let mut scheduler = Self::new(host);
        host.threads.pool.spawn(&host.lane, move || {
            begin(&mut scheduler);
            scheduler.drain();
        });
        fairness::watch(&host.threads);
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
                self.give_way(work);
                continue;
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

    /// Runs `task` on this thread, once the current step or task has returned.
    pub fn later(&mut self, task: impl FnOnce(&mut Self) + Send + 'static) {
        self.push(Work::Task(Box::new(task)));
    }

    /// As [`Self::later`], for the rest of a loop that has had a long turn, so that other work gets one too.
    pub fn after_others(&mut self, task: impl FnOnce(&mut Self) + Send + 'static) {
        self.give_way(Work::Task(Box::new(task)));
    }

    /// Offers what is ready to the other threads, and goes on with `work`. If calls are waiting, they go first.
    fn give_way(&mut self, work: Work) {
        if fairness::should_yield(&self.host.threads) {
            self.push(work);
            self.queue_all();
        } else {
            self.share();
            self.push(work);
        }
    }

    /// Offers everything that is ready to the other threads, if there are any.
    #[inline]
    pub(super) fn share(&mut self) {
        if !self.ready.is_empty() && self.host.threads.pool.threads() > 1 {
            self.queue_all();
        }
    }

    /// Puts everything that is ready at the back of the pool's queue.
    fn queue_all(&mut self) {
        while let Some(Prioritised(_, work)) = self.ready.pop() {
            Self::spawn(&self.host, move |scheduler| scheduler.push(work));
        }
    }

    fn run_stream(&mut self, frame: Arc<Frame>, stream: u32, first_step: u32, registers: Vec<Value>) {
        let mut activation = Activation::new(&frame, frame.function(), stream, registers);
        if let Some(next_step) = activation.run_from(first_step, self) {
            // What a call has made ready goes first; the rest of this stream may go to another thread meanwhile.
            let registers = activation.into_registers();
            return self.push(Work::Stream { frame, stream, next_step, registers });
        }
        frame.send_results(activation.take_results(), self);
        drop(activation);
        frame.finish_one(self);
    }
}
