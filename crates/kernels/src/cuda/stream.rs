//! A GPU's context, and its queues of work.
//!
//! Each call in progress has a stream, so that it waits only for its own work. Memory remembers the streams that have
//! used it, and another stream waits for those before it follows them.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::result::stream::StreamKind;
use cudarc::driver::result::{ctx, event, primary_ctx, stream};
use cudarc::driver::sys::{CUctx_st, CUdevice, CUevent_flags, CUevent_st, CUevent_wait_flags, CUstream, CUstream_st};

use super::arena::Reserved;
use super::error::DriverResult;
use super::transfer::Staging;
use super::{Error, Gpu, scope};

/// Beyond this many calls in progress, calls share streams. A GPU has as many hardware queues by default.
const CALL_STREAMS: usize = 8;

/// An object of the driver or of cuBLAS.
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: handles are opaque, and not tied to the thread that made them.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: the libraries lock their own objects.
unsafe impl<T> Sync for Handle<T> {}

/// No invariant here is broken by a panic, so a poisoned lock is as good as any.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An event that is never destroyed. The context must be current.
pub(super) fn new_event() -> Result<Handle<CUevent_st>, Error> {
    event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING).of("cuEventCreate").map(Handle)
}

fn new_stream() -> Result<Handle<CUstream_st>, Error> {
    stream::create(StreamKind::NonBlocking).of("cuStreamCreate").map(Handle)
}

/// Some of a GPU's streams.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct StreamSet(u16);

impl StreamSet {
    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has(self, stream: &Stream) -> bool {
        self.0 & stream.id.0 != 0
    }
}

pub(super) struct Streams {
    pub ordinal: usize,
    context: Handle<CUctx_st>,
    /// The first stream takes the work that belongs to no call.
    pub all: Vec<Stream>,
    /// Graphs are captured on a stream that takes no other work.
    pub for_capture: Mutex<Handle<CUstream_st>>,
}

pub(super) struct Stream {
    /// The set that has only this stream.
    pub id: StreamSet,
    raw: Handle<CUstream_st>,
    /// Another stream records this, to wait for what has been queued here.
    marker: Handle<CUevent_st>,
    /// How often work has been queued, and how much of that the host has seen finish.
    queued: AtomicU64,
    finished: AtomicU64,
    /// The number of calls that have the stream.
    pub calls: AtomicUsize,
    pub staging: Mutex<Staging>,
    pub arena: Mutex<Option<Reserved>>,
}

impl Streams {
    /// Uses the primary context, which other CUDA libraries in the process share, and leaves it current.
    pub fn leaked(ordinal: usize, device: CUdevice) -> Result<&'static Self, Error> {
        // SAFETY: the device is the driver's, and the context is never released.
        let context = unsafe {
            let context = primary_ctx::retain(device).of("cuDevicePrimaryCtxRetain")?;
            ctx::set_current(context).of("cuCtxSetCurrent")?;
            Handle(context)
        };
        let all = (0..=CALL_STREAMS).map(Stream::new).collect::<Result<_, _>>()?;
        Ok(Box::leak(Box::new(Self { ordinal, context, all, for_capture: Mutex::new(new_stream()?) })))
    }

    /// Makes the context current on this thread, as every call to the driver needs.
    pub fn bind(&self) -> Result<(), Error> {
        // SAFETY: the context is never released.
        unsafe { ctx::set_current(self.context.0) }.of("cuCtxSetCurrent")
    }

    /// The stream of the call that this thread works for.
    pub fn current(&'static self) -> &'static Stream {
        scope::stream_of_call(self).unwrap_or(&self.all[0])
    }

    /// The stream for a new call: the first of those that the fewest calls have.
    pub fn least_used(&self) -> &Stream {
        self.all[1..].iter().min_by_key(|stream| stream.calls.load(Relaxed)).expect("there are streams for calls")
    }

    /// Those of some streams that may have work left.
    pub fn busy(&self, set: StreamSet) -> impl Iterator<Item = &Stream> {
        self.all.iter().filter(move |stream| set.has(stream) && !stream.is_idle())
    }

    /// Makes the work that `stream` is given from now on follow all that `earlier` have been given.
    pub fn order(&self, earlier: StreamSet, stream: &Stream) {
        for other in self.busy(earlier.without(stream.id)) {
            if self.bind().and_then(|()| stream.follow(other)).is_err() {
                // If the host cannot wait either, the GPU has a fault, and refuses the work that follows.
                let _ = other.synchronize();
            }
        }
    }
}

impl Stream {
    fn new(index: usize) -> Result<Self, Error> {
        Ok(Self {
            id: StreamSet(1 << index),
            raw: new_stream()?,
            marker: new_event()?,
            queued: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            calls: AtomicUsize::new(0),
            staging: Mutex::default(),
            arena: Mutex::default(),
        })
    }

    fn is_idle(&self) -> bool {
        self.finished.load(Acquire) >= self.queued.load(Acquire)
    }

    /// Calls `queue` with the stream. The context must be current.
    pub fn submit(&self, queue: impl FnOnce(CUstream) -> Result<(), Error>) -> Result<(), Error> {
        let outcome = queue(self.raw.0);
        // Counted any sooner, the work could be taken for finished by a wait that began before it was queued.
        self.queued.fetch_add(1, AcqRel);
        outcome
    }

    fn follow(&self, other: &Self) -> Result<(), Error> {
        // SAFETY: streams and events are never destroyed. If another thread records the event again before the wait,
        // that only makes the wait longer.
        self.submit(|raw| unsafe {
            event::record(other.marker.0, other.raw.0).of("cuEventRecord")?;
            stream::wait_event(raw, other.marker.0, CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT).of("cuStreamWaitEvent")
        })
    }

    /// Waits for the work that is left, if there is any. The context must be current.
    pub fn synchronize(&self) -> Result<(), Error> {
        let queued = self.queued.load(Acquire);
        if self.finished.load(Acquire) < queued {
            // SAFETY: the stream is never destroyed.
            unsafe { stream::synchronize(self.raw.0) }.of("cuStreamSynchronize")?;
            self.finished.fetch_max(queued, AcqRel);
        }
        Ok(())
    }
}

impl Gpu {
    /// Queues one piece of work on the current stream, or adds it to the graph that this thread is recording.
    pub(super) fn submit(&self, queue: impl FnOnce(CUstream) -> Result<(), Error>) -> Result<(), Error> {
        self.streams.bind()?;
        match scope::recording() {
            Some(recording) => recording.add(queue),
            None => self.streams.current().submit(queue),
        }
    }

    /// The current stream, for work in which the host takes part. `does` says how, should a graph be being recorded.
    pub(super) fn stream_outside_graphs(&self, does: &'static str) -> Result<&'static Stream, Error> {
        if scope::is_recording() {
            return Err(Error::NotCapturable(does));
        }
        self.streams.bind()?;
        Ok(self.streams.current())
    }

    /// Waits for all the work of the current [`Call`](super::Call), or else of no call, and reports its faults.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream_outside_graphs("waits for the GPU")?.synchronize()
    }
}
