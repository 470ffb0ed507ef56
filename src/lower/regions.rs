//! Choosing the ops that the optimiser takes together.
//!
//! A region starts when all its inputs are there, so it must not both feed and need another step. Each op gets a stage,
//! which grows by one wherever a value leaves the ops that can be planned, and a region holds ops of one stage. They also share the
//! pending results that they depend on, for the reason that the ops of a stream do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use chainrt_core::kernel::Locality;
use chainrt_dialect::Value;
use foldhash::HashSet;
use indexmap::IndexMap;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;

use super::select::fused;
use super::{Constants, Lowering, Unit, streams};
use crate::analysis::dependencies::Dependencies;

/// `units` are single ops in the order of the text. The result is in an order in which it can run, and as near to that
/// one as it can be.
pub(super) fn form(
    lowering: &mut Lowering<'_>,
    units: Vec<Unit>,
    constants: &Constants,
    returned: &[Value],
) -> Vec<Unit> {
    if !units.iter().any(|unit| unit.selected.plannable().is_some()) {
        return units;
    }
    let graph = Unit::dependencies(&units);
    let homes = homes(&units, &graph);
    let crosses = |edge: &&petgraph::graph::Edge<Value>| homes[edge.source().index()] != homes[edge.target().index()];
    let needed: HashSet<Value> =
        graph.raw_edges().iter().filter(crosses).map(|edge| edge.weight).chain(returned.iter().copied()).collect();
    find_from_shapes(&units, constants, &mut lowering.from_shapes);
    let mut groups = IndexMap::<Home, Vec<Unit>>::new();
    units.into_iter().zip(homes).for_each(|(unit, home)| groups.entry(home).or_default().push(unit));
    let join = |mut members: Vec<Unit>| {
        let gains_from_a_plan =
            members.len() > 1 || members[0].selected.plannable().is_some_and(|it| it.def.is_planned_alone);
        if gains_from_a_plan {
            fused::region(lowering, members.iter().map(|member| member.ops[0]).collect(), constants, &needed)
        } else {
            members.remove(0)
        }
    };
    in_running_order(groups.into_values().map(join).collect())
}

/// Adds to `decided` the results that follow from constants and from the shapes of tensors alone.
fn find_from_shapes(units: &[Unit], constants: &Constants, decided: &mut HashSet<Value>) {
    for unit in units {
        let Some(kernel) = unit.selected.plannable() else { continue };
        let is_decided = |operand| constants.contains_key(operand) || decided.contains(operand);
        if kernel.def.locality == Locality::ShapesOnly || unit.operands.iter().all(is_decided) {
            decided.extend(unit.results.iter().copied());
        }
    }
}

/// The step that a unit ends up in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Home {
    /// The unit of this index stays a step of its own.
    Alone(usize),
    Region {
        stream: usize,
        stage: usize,
    },
}

fn homes(units: &[Unit], graph: &Dependencies) -> Vec<Home> {
    // With no threshold, streams are cut only where ops depend on different pending results.
    let weights: Vec<_> =
        units.iter().map(|unit| streams::Weight { cost: 1, may_wait: unit.selected.may_wait }).collect();
    let mut stream_of = vec![0; units.len()];
    for (index, stream) in streams::cut(graph, &weights, u64::MAX).iter().enumerate() {
        stream.nodes.iter().for_each(|&node| stream_of[node] = index);
    }
    let neighbours =
        |node: usize, direction| graph.neighbors_directed(NodeIndex::new(node), direction).map(NodeIndex::index);
    let mut stages = Vec::<usize>::with_capacity(units.len());
    let mut homes = Vec::with_capacity(units.len());
    for (node, unit) in units.iter().enumerate() {
        let after = |producer: usize| {
            stages[producer]
                + usize::from(units[producer].selected.plannable().is_some() && unit.selected.plannable().is_none())
        };
        let stage = neighbours(node, Incoming).map(after).max().unwrap_or(0);
        stages.push(stage);
        homes.push(if unit.selected.plannable().is_some() {
            Home::Region { stream: stream_of[node], stage }
        } else {
            Home::Alone(node)
        });
    }
    // What only one later region needs is made there, so that it knows the shapes that are computed for it.
    for node in (0..units.len()).rev().filter(|&node| units[node].selected.plannable().is_some()) {
        let mut users = neighbours(node, Outgoing).map(|user| homes[user]);
        if let Some(home @ Home::Region { stream, .. }) = users.next()
            && stream == stream_of[node]
            && users.all(|other| other == home)
        {
            homes[node] = home;
        }
    }
    homes
}

/// Sorts units so that each follows those that it reads from, and otherwise keeps their order.
fn in_running_order(units: Vec<Unit>) -> Vec<Unit> {
    let graph = Unit::dependencies(&units);
    let mut waiting: Vec<usize> =
        graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
    let mut ready: BinaryHeap<_> = (0..units.len()).filter(|&node| waiting[node] == 0).map(Reverse).collect();
    let mut units: Vec<_> = units.into_iter().map(Some).collect();
    let next = || {
        let Reverse(node) = ready.pop()?;
        for user in graph.neighbors(NodeIndex::new(node)).map(NodeIndex::index) {
            waiting[user] -= 1;
            ready.extend((waiting[user] == 0).then_some(Reverse(user)));
        }
        units[node].take()
    };
    let ordered: Vec<Unit> = std::iter::from_fn(next).collect();
    assert_eq!(ordered.len(), graph.node_count(), "regions form no cycle");
    ordered
}
