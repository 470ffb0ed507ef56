//! Recording work as a CUDA graph, which is then queued by one launch.
//!
//! A graph has fixed addresses, so all that the work allocates is placed in an [`Arena`]. The work first runs as a
//! rehearsal, which queues nothing. That measures the arena, loads the kernels, and finds out whether the host takes part.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use cudarc::driver::result::{graph, stream};
use cudarc::driver::sys::{CUgraphExec_st, CUgraphInstantiate_flags_enum, CUstream, CUstreamCaptureMode};

use super::cache::Block;
use super::error::DriverResult;
use super::stream::{Handle, Streams, lock};
use super::{ALIGNMENT, Arena, Error, Gpu, Span, scope};
use crate::first_fit::FirstFit;

/// A rehearsal's arena starts here, where no memory is.
const NOWHERE: u64 = 1 << 62;

/// The work that a thread is recording.
pub(super) struct Recording {
    /// `None` in a rehearsal.
    stream: Option<CUstream>,
    arena: Range<u64>,
    layout: Arc<Mutex<FirstFit>>,
    launches: Cell<usize>,
    /// The memory outside the arena that the work uses, by its address.
    blocks: RefCell<HashMap<u64, Arc<Block>>>,
}

/// A part of an arena, which is free for later work of the same graph once this is dropped.
pub(super) struct Placed {
    pub address: u64,
    range: Range<usize>,
    layout: Arc<Mutex<FirstFit>>,
}

impl Drop for Placed {
    fn drop(&mut self) {
        lock(&self.layout).free(&self.range);
    }
}

impl Recording {
    fn new(stream: Option<CUstream>, arena: Range<u64>) -> Rc<Self> {
        let layout = Arc::new(Mutex::new(FirstFit::new(ALIGNMENT)));
        Rc::new(Self { stream, arena, layout, launches: Cell::new(0), blocks: RefCell::default() })
    }

    fn run<T>(self: &Rc<Self>, work: impl FnOnce() -> T) -> T {
        let _entered = scope::enter(|scope| scope.recording = Some(Rc::clone(self)));
        work()
    }

    pub fn add(&self, queue: impl FnOnce(CUstream) -> Result<(), Error>) -> Result<(), Error> {
        self.launches.set(self.launches.get() + 1);
        self.stream.map_or(Ok(()), queue)
    }

    pub fn place(&self, bytes: usize) -> Result<Placed, Error> {
        let range = lock(&self.layout).allocate(bytes);
        if range.len() < bytes || range.end as u64 > self.arena.end - self.arena.start {
            return Err(Error::NotCapturable("needs more memory than its arena has"));
        }
        Ok(Placed { address: self.arena.start + range.start as u64, range, layout: Arc::clone(&self.layout) })
    }

    pub fn keep(&self, block: &Arc<Block>) {
        self.blocks.borrow_mut().entry(block.address).or_insert_with(|| Arc::clone(block));
    }
}

/// What some work would take as a graph.
#[derive(Clone, Copy)]
pub struct Rehearsal {
    pub launches: usize,
    pub arena_bytes: usize,
}

impl Gpu {
    /// Calls `work` without queueing anything. What it allocates has no memory, and must be dropped before it returns.
    pub fn rehearse<E>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Rehearsal, E> {
        let recording = Recording::new(None, NOWHERE..2 * NOWHERE);
        recording.run(work)?;
        Ok(Rehearsal { launches: recording.launches.get(), arena_bytes: lock(&recording.layout).peak() })
    }
}

/// A capture in progress. It ends when it is dropped, even by a panic, so that the stream can be used again.
struct Capture(Option<CUstream>);

impl Capture {
    /// The stream is this thread's alone, and its context is current.
    fn begin(raw: CUstream) -> Result<Self, Error> {
        // In this mode other threads may go on allocating and waiting.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is never destroyed.
        unsafe { stream::begin_capture(raw, mode) }.of("cuStreamBeginCapture")?;
        Ok(Self(Some(raw)))
    }

    fn instantiate(mut self) -> Result<Handle<CUgraphExec_st>, Error> {
        let raw = self.0.take().expect("a capture ends once");
        // SAFETY: the stream is capturing, and an executable graph does not need the one that it was made from.
        unsafe {
            let captured = stream::end_capture(raw).of("cuStreamEndCapture")?;
            let executable = graph::instantiate(captured, CUgraphInstantiate_flags_enum(0));
            let _ = graph::destroy(captured);
            executable.of("cuGraphInstantiateWithFlags").map(Handle)
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        // SAFETY: the stream is capturing, and nothing else has the graph.
        let _ = self.0.map(|raw| unsafe { stream::end_capture(raw).and_then(|captured| graph::destroy(captured)) });
    }
}

/// Work that was recorded in some arena.
pub struct Graph {
    streams: &'static Streams,
    executable: Handle<CUgraphExec_st>,
    arena_id: Option<u64>,
    /// The graph keeps alive all that it uses outside the arena, except what each launch is lent.
    kept: Vec<Arc<Block>>,
    borrowed: Vec<(u64, usize)>,
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is not launched again, and the driver frees it only once its launches have finished.
        let _ = self.streams.bind().map(|()| unsafe { graph::exec_destroy(self.executable.0) });
    }
}

/// Memory that recorded work has allocated, by its place in the arena.
#[derive(Clone)]
pub struct Captured(Range<usize>);

impl Arena {
    /// Records `work`, which must do what it did in its rehearsal, and drop all that it allocates before it returns.
    /// `borrowed` are the spans that the work reads and that the graph is not to keep alive.
    pub fn capture<T, E: From<Error>>(
        &mut self,
        rehearsal: Rehearsal,
        borrowed: &[Span<'_>],
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<(Graph, T), E> {
        self.reserve(rehearsal.arena_bytes)?;
        let streams = self.gpu.streams;
        let raw = lock(&streams.for_capture);
        let memory = self.span();
        let recording = Recording::new(Some(raw.0), memory.address..memory.address + memory.len() as u64);
        streams.bind()?;
        let capture = Capture::begin(raw.0)?;
        let outcome = recording.run(|| work(self))?;
        let executable = capture.instantiate()?;
        let mut blocks = recording.blocks.take();
        for block in borrowed.iter().filter_map(|span| span.block) {
            blocks.remove(&block.address);
        }
        let kept = blocks.into_values().collect();
        let borrowed = borrowed.iter().map(|span| (span.address, span.len())).collect();
        Ok((Graph { streams, executable, arena_id: self.id(), kept, borrowed }, outcome))
    }

    /// Where a span that is being captured lies, if that is in the arena.
    pub fn locate(&self, span: Span<'_>) -> Option<Captured> {
        if span.is_empty() {
            return Some(Captured(0..0));
        }
        let start = span.address.checked_sub(self.span().address).filter(|_| span.block.is_none())? as usize;
        Some(Captured(start..start + span.len()))
    }

    /// The memory of something that was captured here.
    pub fn get(&self, captured: &Captured) -> Span<'_> {
        self.span().part(captured.0.clone())
    }

    /// Whether a graph was captured here, with what it borrows at these addresses.
    pub fn can_launch(&self, graph: &Graph, borrowed: &[Span<'_>]) -> bool {
        graph.arena_id == self.id()
            && borrowed.iter().map(|span| (span.address, span.len())).eq(graph.borrowed.iter().copied())
    }

    /// Queues a graph that [can be launched](Self::can_launch).
    pub fn launch(&self, graph: &Graph, borrowed: &[Span<'_>]) -> Result<(), Error> {
        assert!(self.can_launch(graph, borrowed), "the graph's addresses are no longer its own");
        let stream = self.gpu.streams.current();
        let lent = borrowed.iter().copied().chain([self.span()]).filter_map(|span| span.block);
        lent.chain(&graph.kept).for_each(|block| block.use_on(stream));
        // SAFETY: all the memory that the graph touches is alive, and this thread alone has its arena.
        self.gpu.submit(|raw| unsafe { graph::launch(graph.executable.0, raw) }.of("cuGraphLaunch"))
    }
}
