//! Which effects of a block have no order between them, and which of its results wait for each.

use std::ops::Range;

use chainrt_dialect::{Block, Module, Op, Type, Value};
use fixedbitset::FixedBitSet;
use foldhash::HashSet;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use smallvec::{SmallVec, smallvec};

use super::conflicts::{self, Conflict};
use super::guards::{Guard, Guards};
use super::summary::{Access, Problem, Site};
use crate::analysis::order::Order;
use crate::analysis::reach::{self, NodeGroup, Path, Query};

/// An effect within a block.
pub(super) struct Event {
    pub site: Site,
    /// For an effect in another block, the results of the op which runs that block that come after the effect. It is
    /// `None` for an op's own effect, which all its results come after.
    pub awaited_by: Option<SmallVec<[Value; 1]>>,
    /// The conditions under which the effect happens, as far as they are known.
    pub guards: Guards,
}

impl Event {
    /// The nodes at which the effect is known to be over.
    fn end_nodes(&self, order: &Order) -> NodeGroup {
        match &self.awaited_by {
            Some(results) => results.iter().filter_map(|&result| order.value(result)).collect(),
            None => smallvec![order.start(self.site.through)],
        }
    }

    /// The value that a repair should wait for in order to come after the effect, a chain if there is a choice.
    fn value_to_await(&self, module: &Module) -> Option<Value> {
        let is_chain = |value: &Value| module[*value].ty == Type::CHAIN;
        let results = module[self.site.through].results;
        let chain_result = results.iter().find(is_chain);
        match self.awaited_by.as_deref() {
            None => chain_result.or(results.iter().next()),
            // No result waits for the effect yet, but the op's chain will once the callee is repaired.
            Some([]) => chain_result,
            Some(later @ [first, ..]) => Some(later.iter().copied().find(is_chain).unwrap_or(*first)),
        }
    }
}

/// The effects of one block, placed in its dependency graph.
pub(super) struct Timeline<'a> {
    module: &'a Module,
    block: Block,
    terminator: Op,
    events: &'a [Event],
    order: Order,
    /// For each event, the nodes at which it is over.
    ends: Vec<NodeGroup>,
}

impl<'a> Timeline<'a> {
    /// `events` are in the order of the text. A block without any has no timeline.
    pub fn of(module: &'a Module, block: Block, events: &'a [Event]) -> Option<Self> {
        if events.is_empty() {
            return None;
        }
        let &terminator = module[block].ops.last()?;
        let callers: HashSet<Op> =
            events.iter().filter(|event| event.awaited_by.is_some()).map(|event| event.site.through).collect();
        let order = Order::of(module, block, |op| callers.contains(&op));
        let ends = events.iter().map(|event| event.end_nodes(&order)).collect();
        Some(Self { module, block, terminator, events, order, ends })
    }

    /// The conflicts in which no path leads from an end of the earlier effect to the start of the later one.
    pub fn races(&self) -> Vec<Problem> {
        let conflicts = conflicts::within_block(self.events);
        let mut queries = Vec::new();
        let mut queries_by_conflict = Vec::<Range<usize>>::new();
        for conflict in &conflicts {
            let first_query = queries.len();
            let to = self.start(&self.events[conflict.later]);
            queries.extend(self.ends[conflict.earlier].iter().map(|&from| Query { from, to }));
            queries_by_conflict.push(first_query..queries.len());
        }
        let paths = reach::paths(&self.order.graph, &queries);

        let mut races = Vec::new();
        for (Conflict { earlier, later }, range) in conflicts.into_iter().zip(queries_by_conflict) {
            if paths[range].iter().all(|&path| path == Path::None) {
                let sites = [self.events[earlier].site, self.events[later].site];
                races.push(Problem::Race { sites, end: self.events[earlier].value_to_await(self.module) });
            }
        }
        races
    }

    /// The effects that no returned chain waits for. A block that returns no chain promises nothing, and has none.
    pub fn unawaited_effects(&self) -> Vec<Problem> {
        let returned = self.module[self.terminator].operands.iter().copied();
        let chains: Vec<Value> = returned.filter(|&value| self.module[value].ty == Type::CHAIN).collect();
        if chains.is_empty() {
            return Vec::new();
        }
        let mut problems = Vec::new();
        for (event, later_chains) in self.events.iter().zip(self.values_after_each_event(&chains)) {
            if later_chains.is_clear() {
                problems.push(Problem::Unawaited { site: event.site, end: event.value_to_await(self.module) });
            }
        }
        problems
    }

    /// The effects as a caller sees them. Of those that it cannot tell apart, only the first is kept.
    pub fn accesses(&self) -> Vec<Access> {
        let later_results = self.values_after_each_event(&self.module[self.terminator].operands);
        let earlier_arguments = self.values_before_each_event(&self.module[self.block].arguments);
        let mut seen = HashSet::default();
        let mut accesses = Vec::new();
        for ((event, awaited_by), follows) in self.events.iter().zip(later_results).zip(earlier_arguments) {
            let site = Site { touch: event.site.touch.seen_from_outside(), ..event.site };
            let is_on_argument = |guard: &Guard| self.module.defining_op(guard.selector).is_none();
            let guards: Guards = event.guards.iter().copied().filter(is_on_argument).collect();
            if seen.insert((site.touch, awaited_by.clone(), follows.clone(), guards.clone())) {
                accesses.push(Access { site, awaited_by, follows, guards });
            }
        }
        accesses
    }

    /// For each event, the positions in `values` of those that wait for it.
    fn values_after_each_event(&self, values: &[Value]) -> Vec<FixedBitSet> {
        reach::reached_marks(&self.order.graph, &self.ends, Outgoing, &self.nodes(values))
    }

    /// For each event, the positions in `values` of those that it waits for.
    fn values_before_each_event(&self, values: &[Value]) -> Vec<FixedBitSet> {
        let starts: Vec<NodeGroup> = self.events.iter().map(|event| smallvec![self.start(event)]).collect();
        reach::reached_marks(&self.order.graph, &starts, Incoming, &self.nodes(values))
    }

    fn start(&self, event: &Event) -> NodeIndex {
        self.order.start(event.site.through)
    }

    fn nodes(&self, values: &[Value]) -> Vec<Option<NodeIndex>> {
        values.iter().map(|&value| self.order.value(value)).collect()
    }
}
