//! What a thread's GPU work is part of: a call, and perhaps a plan and a graph.
//!
//! This is kept for each thread, as the driver keeps the context, so that no op has to pass it on.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::graph::Recording;
use super::status::Status;
use super::stream::{Stream, Streams, lock};

#[derive(Clone, Default)]
pub(super) struct Scope {
    call: Option<Call>,
    pub recording: Option<Rc<Recording>>,
    pub status: Option<Rc<Status>>,
}

thread_local! {
    static SCOPE: RefCell<Scope> = const { RefCell::new(Scope { call: None, recording: None, status: None }) };
}

/// Puts the thread back in its earlier scope when it is dropped.
#[must_use]
pub struct Entered {
    earlier: Scope,
    thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // The scope that ends may hold memory, whose release looks at the scope again.
        drop(SCOPE.replace(std::mem::take(&mut self.earlier)));
    }
}

/// Enters a scope that is the current one with a change.
pub(super) fn enter(change: impl FnOnce(&mut Scope)) -> Entered {
    let mut scope = SCOPE.with_borrow(Scope::clone);
    change(&mut scope);
    Entered { earlier: SCOPE.replace(scope), thread: PhantomData }
}

/// A thread that is ending is in no scope.
fn read<T>(part: impl FnOnce(&Scope) -> Option<T>) -> Option<T> {
    SCOPE.try_with(|scope| part(&scope.borrow())).ok().flatten()
}

pub(super) fn recording() -> Option<Rc<Recording>> {
    read(|scope| scope.recording.clone())
}

/// Whether this thread's work goes into a graph. What it computes then has no value yet, and must not be kept.
pub fn is_recording() -> bool {
    recording().is_some()
}

pub(super) fn status() -> Option<Rc<Status>> {
    read(|scope| scope.status.clone())
}

pub(super) fn stream_of_call(streams: &'static Streams) -> Option<&'static Stream> {
    read(|scope| Some(scope.call.as_ref()?.stream(streams)))
}

/// A call in progress, which has a stream of each GPU that it uses.
#[derive(Clone, Default)]
pub struct Call(Arc<Mutex<SmallVec<[Lease; 1]>>>);

struct Lease {
    ordinal: usize,
    stream: &'static Stream,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stream.calls.fetch_sub(1, Relaxed);
    }
}

impl Call {
    /// Queues this thread's work on the call's streams, until the result is dropped.
    pub fn enter(&self) -> Entered {
        enter(|scope| *scope = Scope { call: Some(self.clone()), ..Scope::default() })
    }

    /// Gives the streams back, for the next calls.
    pub fn end(&self) {
        lock(&self.0).clear();
    }

    fn stream(&self, streams: &'static Streams) -> &'static Stream {
        let mut leases = lock(&self.0);
        if let Some(lease) = leases.iter().find(|lease| lease.ordinal == streams.ordinal) {
            return lease.stream;
        }
        let stream = streams.least_used();
        stream.calls.fetch_add(1, Relaxed);
        leases.push(Lease { ordinal: streams.ordinal, stream });
        stream
    }
}
