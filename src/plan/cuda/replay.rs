//! Replaying a segment as a CUDA graph, from its second run on.
//!
//! A graph has fixed addresses. A feed that has always been at one address, as a variable is, is read there. Any other
//! is copied into the arena before each launch, and the results are copied out after it.

use std::ops::Range;
use std::sync::Arc;

use chainrt_core::kernel::{Context, KernelResult};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Shape, Tensor};
use chainrt_kernels::cuda::{ALIGNMENT, Arena, Captured, Error, Flag, Graph, Span};
use parking_lot::Mutex;

use super::execute::Machine;
use super::segments::Boundary;
use crate::plan::Observer;

/// A segment has a graph for the arena of each stream. The oldest beyond this many are those of arenas that have gone.
const MAX_RECORDINGS: usize = 16;
/// A graph's own launch is estimated to cost as much as this many others.
const GRAPH_COST: usize = 2;
/// A GPU is estimated to copy this many bytes in the time that the host takes for a launch.
const BYTES_PER_LAUNCH: usize = 4 << 20;

pub(super) struct Replay {
    boundary: Boundary,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The addresses of the feeds in the first run that has succeeded.
    addresses: Option<Vec<u64>>,
    /// For each feed, whether it has been at another address since.
    has_moved: Vec<bool>,
    recordings: Vec<Arc<Recording>>,
    /// Whether the steps cannot be captured, or would gain nothing by it.
    is_refused: bool,
}

struct Recording {
    graph: Graph,
    places: Places,
}

/// Where in its arena a graph expects and leaves things.
struct Places {
    /// For each feed, its place if it is staged.
    feeds: Vec<Option<Captured>>,
    results: Vec<(DType, Shape, Captured)>,
    flag: Option<Captured>,
}

/// The tensors of a run that is being recorded. They have no values.
struct Traced {
    feeds: Vec<Option<Tensor>>,
    results: Vec<Tensor>,
    flag: Option<Flag>,
}

impl Replay {
    pub fn new(boundary: Boundary) -> Self {
        let history = History { has_moved: vec![false; boundary.feeds.len()], ..History::default() };
        Self { boundary, history: Mutex::new(history) }
    }

    /// Does what [`Machine::run`] does, by a graph if it can.
    pub fn run(
        &self,
        machine: &mut Machine<'_>,
        steps: &Range<usize>,
        observer: &impl Observer,
    ) -> KernelResult<Option<Flag>> {
        let addresses: Vec<u64> = self.feeds(machine).map(Span::address).collect();
        if let Some(is_staged) = self.choose_staged(&addresses) {
            let mut arena = machine.gpu.arena();
            if let Some(recording) = self.recording(machine, steps, observer, &mut arena, &is_staged) {
                return self.launch(machine, &arena, &recording);
            }
        }
        let flag = machine.run(steps, observer)?;
        // Only now are all the constants sure to have been uploaded, which a graph cannot do.
        self.history.lock().addresses.get_or_insert(addresses);
        Ok(flag)
    }

    /// The memory of each feed. One that is on the host is the same in every call, and has none here.
    fn feeds<'a>(&'a self, machine: &'a Machine<'_>) -> impl Iterator<Item = Span<'a>> {
        self.boundary.feeds.iter().map(|place| machine.tensor(place).on_gpu().map_or(Span::EMPTY, |(_, span)| span))
    }

    /// The feeds that a graph reads where they are.
    fn borrowed<'a>(&'a self, machine: &'a Machine<'_>, is_staged: impl Iterator<Item = bool>) -> Vec<Span<'a>> {
        self.feeds(machine).zip(is_staged).filter_map(|(feed, is_staged)| (!is_staged).then_some(feed)).collect()
    }

    /// For each feed, whether it is to be staged. It gives `None` if the steps are to be queued one by one.
    fn choose_staged(&self, addresses: &[u64]) -> Option<Vec<bool>> {
        let History { addresses: first, has_moved, recordings, is_refused } = &mut *self.history.lock();
        let first = first.as_ref().filter(|_| !*is_refused)?;
        for ((has_moved, first), now) in has_moved.iter_mut().zip(first).zip(addresses) {
            if !*has_moved && first != now {
                *has_moved = true;
                recordings.clear();
            }
        }
        // Kernels are chosen by alignment, so staging must not improve it, or results would depend on earlier calls.
        let keeps_alignment =
            |(&has_moved, address): (&bool, &u64)| !has_moved || address.is_multiple_of(ALIGNMENT as u64);
        has_moved.iter().zip(addresses).all(keeps_alignment).then(|| has_moved.clone())
    }

    /// The graph for this arena, which is captured now if there is none.
    fn recording(
        &self,
        machine: &Machine<'_>,
        steps: &Range<usize>,
        observer: &impl Observer,
        arena: &mut Arena,
        is_staged: &[bool],
    ) -> Option<Arc<Recording>> {
        let borrowed = self.borrowed(machine, is_staged.iter().copied());
        let suits = |recording: &&Arc<Recording>| {
            recording.places.feeds.iter().map(Option::is_some).eq(is_staged.iter().copied())
                && arena.can_launch(&recording.graph, &borrowed)
        };
        if let Some(found) = self.history.lock().recordings.iter().find(suits) {
            return Some(Arc::clone(found));
        }
        let captured = capture(machine, arena, &borrowed, || self.trace(machine, steps, observer, is_staged));
        let mut history = self.history.lock();
        // Whatever has failed, the steps can still be queued one by one, and then fail with their own errors.
        history.is_refused |= captured.is_none();
        let recording = Arc::new(captured?);
        if history.recordings.len() == MAX_RECORDINGS {
            history.recordings.remove(0);
        }
        history.recordings.push(Arc::clone(&recording));
        Some(recording)
    }

    /// Runs the steps on a copy of the machine, while the thread is recording.
    fn trace(
        &self,
        machine: &Machine<'_>,
        steps: &Range<usize>,
        observer: &impl Observer,
        is_staged: &[bool],
    ) -> KernelResult<Traced> {
        let mut machine = machine.clone();
        // The arena belongs to no session.
        machine.on_gpu.allocator = Metered::system();
        let mut feeds = Vec::with_capacity(is_staged.len());
        for (place, &is_staged) in self.boundary.feeds.iter().zip(is_staged) {
            let feed = machine.tensor(place);
            let allocate = || Context::new(machine.on_gpu, &[]).allocate(feed.dtype(), feed.shape());
            let staged = is_staged.then(allocate).transpose()?;
            staged.iter().for_each(|staged| machine.set(place, staged.clone()));
            feeds.push(staged);
        }
        let flag = machine.run(steps, observer)?;
        let results = self.boundary.results.iter().map(|&register| machine.take(register)).collect();
        Ok(Traced { feeds, results, flag })
    }

    fn launch(&self, machine: &mut Machine<'_>, arena: &Arena, recording: &Recording) -> KernelResult<Option<Flag>> {
        let Recording { graph, places } = recording;
        let gpu = machine.gpu;
        for (feed, place) in self.feeds(machine).zip(&places.feeds) {
            place.iter().try_for_each(|place| gpu.copy(feed, arena.get(place)))?;
        }
        arena.launch(graph, &self.borrowed(machine, places.feeds.iter().map(Option::is_some)))?;
        self.boundary.released.iter().for_each(|&register| drop(machine.take(register)));
        for (&register, (dtype, shape, place)) in self.boundary.results.iter().zip(&places.results) {
            let result = Context::new(machine.on_gpu, &[]).allocate(*dtype, shape)?;
            gpu.copy(arena.get(place), result.span())?;
            machine.registers[register] = result;
        }
        Ok(places.flag.as_ref().map(|flag| Flag::copy_of(gpu, arena.get(flag))).transpose()?)
    }
}

/// Records what `trace` does, unless a rehearsal shows that the copies around a graph would cost what it saves.
fn capture(
    machine: &Machine<'_>,
    arena: &mut Arena,
    borrowed: &[Span<'_>],
    trace: impl Fn() -> KernelResult<Traced>,
) -> Option<Recording> {
    let mut cost = GRAPH_COST;
    let rehearsal = machine.gpu.rehearse(|| trace().map(|traced| cost += traced.cost_of_copies())).ok()?;
    if rehearsal.launches <= cost {
        return None;
    }
    let locate = |arena: &Arena| -> KernelResult<Places> {
        Ok(trace()?.locate(arena).ok_or(Error::NotCapturable("gives a view of what it is fed"))?)
    };
    let (graph, places) = arena.capture(rehearsal, borrowed, locate).ok()?;
    Some(Recording { graph, places })
}

impl Traced {
    /// The cost of the copies into and out of the arena, in launches.
    fn cost_of_copies(&self) -> usize {
        let tensors = self.feeds.iter().flatten().chain(&self.results).map(Tensor::span);
        tensors.chain(self.flag.as_ref().map(Flag::span)).map(|span| span.len().div_ceil(BYTES_PER_LAUNCH)).sum()
    }

    /// `None` if a result is not in the arena.
    fn locate(&self, arena: &Arena) -> Option<Places> {
        let optional = |span: Option<Span<'_>>| span.map_or(Some(None), |span| arena.locate(span).map(Some));
        let result = |result: &Tensor| Some((result.dtype(), result.shape().into(), arena.locate(result.span())?));
        Some(Places {
            feeds: self.feeds.iter().map(|feed| optional(feed.as_ref().map(Tensor::span))).collect::<Option<_>>()?,
            results: self.results.iter().map(result).collect::<Option<_>>()?,
            flag: optional(self.flag.as_ref().map(Flag::span))?,
        })
    }
}
