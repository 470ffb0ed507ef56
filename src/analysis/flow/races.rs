//! Which effects of a block have no order between them, and which of its results wait for each.
//!
//! Each effect is held only against the last write of its resource, and a write also against the reads since then.
//! If those pairs are in order, all are.

use std::ops::Range;

use chainrt_dialect::{Module, Op, Type, Value};
use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};
use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use smallvec::SmallVec;

use super::known::ResourceId;
use super::summary::{Access, Problem, Site, Summary, Touch};
use crate::analysis::order::Order;
use crate::analysis::reach::{self, Dag, Path};

/// An access to a tensor array is held against at most this many earlier ones, since they have no last write.
const MAX_COMPARED_ACCESSES: usize = 1024;

/// An effect within a block.
pub(super) struct Event {
    pub site: Site,
    /// If it happens in another block: the results of the op that come after it.
    pub ends: Option<SmallVec<[Value; 1]>>,
}

impl Event {
    fn end_nodes(&self, order: &Order) -> SmallVec<[NodeIndex; 1]> {
        match &self.ends {
            Some(ends) => ends.iter().filter_map(|&end| order.value(end)).collect(),
            None => smallvec::smallvec![order.start(self.site.through)],
        }
    }

    /// The value to wait for: a chain if there is a choice, and the op's own chain if nothing waits for the effect yet.
    fn end(&self, module: &Module) -> Option<Value> {
        let (ends, is_chain) =
            (self.ends.as_deref().unwrap_or_default(), |value: &Value| module[*value].ty == Type::CHAIN);
        let awaiting = ends.iter().copied().find(is_chain).or(ends.first().copied());
        let results = module[self.site.through].results;
        let own_result = if self.ends.is_none() { results.iter().next() } else { None };
        awaiting.or_else(|| results.iter().find(is_chain)).or(own_result)
    }
}

/// `events` are in the order of the text. A function that is called from outside needs no accesses.
pub(super) fn examine(module: &Module, events: &[Event], is_called: bool, summary: &mut Summary) {
    let (block, Some(&terminator), false) = (summary.block, module[summary.block].ops.last(), events.is_empty()) else {
        return;
    };
    let callers: HashSet<Op> =
        events.iter().filter(|event| event.ends.is_some()).map(|event| event.site.through).collect();
    let order = Order::of(module, block, |op| callers.contains(&op));
    let ends: Vec<_> = events.iter().map(|event| event.end_nodes(&order)).collect();

    let conflicts = [conflicts(events), array_conflicts(events)].concat();
    let mut pairs = Vec::new();
    let ask = |&[first, second]: &[usize; 2]| {
        let start = pairs.len();
        pairs.extend(ends[first].iter().map(|&end| [end, order.start(events[second].site.through)]));
        start..pairs.len()
    };
    let asked: Vec<Range<usize>> = conflicts.iter().map(ask).collect();
    let paths = reach::paths(&order.graph, &pairs);
    for (pair, own) in conflicts.into_iter().zip(asked) {
        if paths[own].iter().all(|&path| path == Path::None) {
            summary
                .problems
                .push(Problem::Race { sites: pair.map(|index| events[index].site), end: events[pair[0]].end(module) });
        }
    }

    let nodes = |values: &[Value]| values.iter().map(|&value| order.value(value)).collect::<Vec<_>>();
    let returned = &module[terminator].operands;
    let chains: Vec<Value> = returned.iter().copied().filter(|&value| module[value].ty == Type::CHAIN).collect();
    if !chains.is_empty() {
        let awaited = related(&order.graph, &nodes(&chains), Outgoing, &ends);
        let unawaited = events.iter().zip(awaited).filter(|(_, chains)| chains.is_clear());
        summary
            .problems
            .extend(unawaited.map(|(event, _)| Problem::Unawaited { site: event.site, end: event.end(module) }));
    }
    if is_called {
        let starts: Vec<_> = events.iter().map(|event| smallvec::smallvec![order.start(event.site.through)]).collect();
        let awaited = related(&order.graph, &nodes(returned), Outgoing, &ends);
        let followed = related(&order.graph, &nodes(&module[block].arguments), Incoming, &starts);
        let mut seen = HashSet::default();
        for ((event, awaited_by), follows) in events.iter().zip(awaited).zip(followed) {
            let site = Site { touch: event.site.touch.seen_from_outside(), ..event.site };
            if seen.insert((site.touch, awaited_by.clone(), follows.clone())) {
                summary.accesses.push(Access { site, awaited_by, follows });
            }
        }
    }
}

/// The pairs of events that must be in order. Those within one op are its callee's business.
fn conflicts(events: &[Event]) -> Vec<[usize; 2]> {
    #[derive(Default)]
    struct Latest {
        writes: SmallVec<[usize; 1]>,
        reads: Vec<usize>,
    }
    let (mut latest, mut pairs, mut first) = (HashMap::<ResourceId, Latest>::default(), Vec::new(), 0);
    for own in events.chunk_by(|a, b| a.site.through == b.site.through) {
        let touches = || {
            (first..)
                .zip(own)
                .filter(|(_, event)| !matches!(event.site.touch, Touch::Cells(..)))
                .filter_map(|(index, event)| Some((index, event.site.touch.resource()?, event.site.touch)))
        };
        // The effects of an op all start after it, so one of them stands for the rest: a write, if there is one.
        let mut chosen: Vec<_> = touches().collect();
        chosen.sort_by_key(|&(_, resource, touch)| (resource, !touch.changes_all()));
        chosen.dedup_by_key(|found| found.1);
        for (index, resource, touch) in chosen {
            let Latest { writes, reads } = latest.entry(resource).or_default();
            pairs.extend(writes.iter().map(|&write| [write, index]));
            if touch.changes_all() {
                pairs.extend(reads.drain(..).map(|read| [read, index]));
                writes.clear();
            }
        }
        for (index, resource, touch) in touches() {
            let Latest { writes, reads } = latest.entry(resource).or_default();
            if touch.changes_all() { writes.push(index) } else { reads.push(index) }
        }
        first += own.len();
    }
    pairs
}

/// The pairs of accesses to one tensor array that must be in order.
fn array_conflicts(events: &[Event]) -> Vec<[usize; 2]> {
    let mut accesses = HashMap::<ResourceId, Vec<usize>>::default();
    let mut pairs = Vec::new();
    for (index, Event { site, .. }) in events.iter().enumerate() {
        let Touch::Cells(array, _) = site.touch else { continue };
        let earlier = accesses.entry(array).or_default();
        for &other in &earlier[earlier.len().saturating_sub(MAX_COMPARED_ACCESSES)..] {
            if events[other].site.through != site.through && events[other].site.touch.conflicts_with(site.touch) {
                pairs.push([other, index]);
            }
        }
        earlier.push(index);
    }
    pairs
}

/// For each group of nodes, which of the `marks` lie in that direction from one of them, or are one of them.
fn related(
    graph: &Dag,
    marks: &[Option<NodeIndex>],
    direction: Direction,
    groups: &[SmallVec<[NodeIndex; 1]>],
) -> Vec<FixedBitSet> {
    let mut found = vec![FixedBitSet::with_capacity(marks.len()); groups.len()];
    for (sweep, marks) in marks.chunks(64).enumerate() {
        let mut seen = vec![0_u64; graph.node_count()];
        marks.iter().enumerate().for_each(|(bit, mark)| mark.iter().for_each(|mark| seen[mark.index()] |= 1 << bit));
        for step in 0..seen.len() {
            let node = if direction == Incoming { step } else { seen.len() - 1 - step };
            seen[node] = graph
                .neighbors_directed(NodeIndex::new(node), direction)
                .fold(seen[node], |all, it| all | seen[it.index()]);
        }
        for (found, group) in found.iter_mut().zip(groups) {
            let all = group.iter().fold(0, |all, node| all | seen[node.index()]);
            found.extend((0..marks.len()).filter(|bit| all >> bit & 1 == 1).map(|bit| sweep * 64 + bit));
        }
    }
    found
}

/// The first pair of a loop's effects on each resource that can race when its runs of the body overlap. `is_ordered`
/// says whether an effect comes before another in the next.
pub(super) fn across_runs(accesses: &[Access], is_ordered: impl Fn(&Access, &Access) -> bool) -> Vec<[Site; 2]> {
    let mut accesses: Vec<&Access> = accesses.iter().filter(|it| it.site.touch.resource().is_some()).collect();
    accesses.sort_by_key(|access| access.site.touch.resource());
    let race = |own: &[&Access]| {
        let mut pairs = own.iter().flat_map(|&first| own.iter().map(move |&second| [first, second]));
        let races = |&[first, second]: &[&Access; 2]| {
            first.site.touch.conflicts_with(second.site.touch) && !is_ordered(first, second)
        };
        pairs.find(races).map(|pair| pair.map(|it| it.site))
    };
    accesses.chunk_by(|a, b| a.site.touch.resource() == b.site.touch.resource()).filter_map(race).collect()
}
