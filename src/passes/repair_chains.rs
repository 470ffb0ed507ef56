//! Ordering racing ops as the text does, with the fewest edges.
//!
//! Each race and each effect that is not awaited asks for an edge. With all of them in the graph, those are left out
//! for which there is another path.

use chainrt_dialect::{Block, Module, NewOp, Op, Type, Value};
use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};

use super::rewrite::{self, Replacements};
use crate::Device;
use crate::analysis::control::Functions;
use crate::analysis::flow::{Analysis, Problem, Resource, Site, Touch};
use crate::analysis::order::Order;
use crate::analysis::reach::{self, Path};
use crate::program::Kernels;

/// For each block: a value, and an op that must wait for it.
type Edges = IndexMap<Block, IndexSet<(Value, Op)>>;

pub(super) fn run(module: &mut Module, scope: Op) {
    let kernels = Kernels::default();
    let analyse = |module: &Module| Analysis::of(module, scope, &kernels, Device::HOST, None);
    let (first, mut unchained) = (analyse(module), IndexMap::<Block, HashSet<Op>>::new());
    for visit in first.visits() {
        for problem in &visit.summary.problems {
            if let Problem::Unchained(op) = *problem {
                unchained.entry(visit.summary.block).or_default().insert(op);
            }
        }
    }
    unchained.iter().for_each(|(&block, ops)| give_chains(module, block, ops));
    let analysis = if unchained.is_empty() { first } else { analyse(module) };
    let functions = Functions::of(module, scope);
    for (block, edges) in wanted_edges(module, &analysis) {
        let sources = fewest(module, &functions, block, &edges);
        add_edges(module, block, &sources);
    }
}

/// Turns each of `ops` into its `.seq` form.
fn give_chains(module: &mut Module, block: Block, ops: &HashSet<Op>) {
    let (mut replacements, mut start) =
        (Replacements::default(), rewrite::first_chain(module, &module[block].arguments));
    for op in std::mem::take(&mut module[block].ops) {
        let op = if ops.contains(&op) {
            let chain =
                *start.get_or_insert_with(|| rewrite::append(module, block, op, "tfrt.new.chain", &[], Type::CHAIN));
            with_chain(module, op, chain, &mut replacements)
        } else {
            op
        };
        replacements.apply_to(module, op);
        module[block].ops.push(op);
    }
}

fn with_chain(module: &mut Module, op: Op, chain: Value, replacements: &mut Replacements) -> Op {
    let name = module.text(module[op].name).replace("executeop", "executeop.seq");
    let mut new = NewOp::new(module.intern_name(&name), module[op].location);
    (new.operands, new.attributes) = (module[op].operands.clone(), module.attrs(op).to_vec());
    // An op of `corert` takes its handler first.
    new.operands.insert(name.starts_with("corert").into(), chain);
    new.result_types = [Type::CHAIN].into_iter().chain(module.result_types(op)).collect();
    let new = module.create_op(new);
    for (old, result) in module[op].results.iter().zip(module[new].results.iter().skip(1)) {
        replacements.insert(old, result);
    }
    new
}

fn wanted_edges(module: &Module, analysis: &Analysis) -> Edges {
    let (mut edges, mut overlapping) = (Edges::new(), HashSet::default());
    let terminator = |block: Block| *module[block].ops.last().expect("a block that is followed ends in a return");
    // What a caller does next can race with a read, but a slot is written only once, and before it is read.
    let is_state = |site: Site| match site.touch {
        Touch::Read(id) | Touch::Draw(id) => !matches!(analysis.resources[id], Resource::Slot(_)),
        _ => false,
    };
    for visit in analysis.visits() {
        let block = visit.summary.block;
        for problem in &visit.summary.problems {
            match *problem {
                Problem::Race { sites: [_, later], end: Some(end) } => {
                    edges.entry(block).or_default().insert((end, later.through));
                }
                Problem::Unawaited { site, end: Some(end) }
                    if site.touch.must_be_awaited() || visit.caller.is_some() && is_state(site) =>
                {
                    edges.entry(block).or_default().insert((end, terminator(block)));
                }
                Problem::RaceWithin { op, body, .. } if module.is(op, "tfrt.while") => drop(overlapping.insert(body)),
                _ => {}
            }
        }
    }
    // The effects of an iteration go between the chain that it is given and the chain that it returns.
    for summary in analysis.visits().map(|visit| visit.summary).filter(|summary| overlapping.contains(&summary.block)) {
        let Some(start) = rewrite::first_chain(module, &module[summary.block].arguments) else { continue };
        for &(op, _) in &summary.touches {
            let end = rewrite::first_chain(module, &module[op].results.iter().collect::<Vec<_>>());
            let own = end.into_iter().flat_map(|end| [(start, op), (end, terminator(summary.block))]);
            edges.entry(summary.block).or_default().extend(own);
        }
    }
    edges
}

/// For each op, the values that it must wait for anew, and whether the chain that it has says no more than they do.
type Sources = IndexMap<Op, (Vec<Value>, bool)>;

fn fewest(module: &Module, functions: &Functions, block: Block, edges: &IndexSet<(Value, Op)>) -> Sources {
    let mut order = Order::of(module, block, |op| functions.control(module, op).is_some());
    let own_chain = |op: Op| rewrite::first_chain(module, &module[op].operands);
    // It is the returned chain that must wait, and not just any result.
    let (terminator, returned) = (module[block].ops.last().copied(), order.graph.add_node(()));
    order.graph.extend_with_edges(
        terminator.and_then(own_chain).and_then(|chain| order.value(chain)).map(|it| (it, returned)),
    );
    let nodes = |&(value, op): &(Value, Op)| {
        Some([order.value(value)?, if Some(op) == terminator { returned } else { order.start(op) }])
    };
    let possible = edges.iter().filter(|edge| !module[edge.1].operands.is_empty());
    let (edges, pairs): (Vec<(Value, Op)>, Vec<_>) = possible.filter_map(|edge| Some((*edge, nodes(edge)?))).unzip();
    let before = reach::paths(&order.graph, &pairs);
    order.graph.extend_with_edges(pairs.iter().map(|&[from, to]| (from, to)));
    let (after, mut sources) = (reach::paths(&order.graph, &pairs), Sources::new());
    for (index, &(value, op)) in edges.iter().enumerate() {
        if before[index] == Path::None && after[index] == Path::Direct {
            sources.entry(op).or_default().0.push(value);
        }
    }
    let old_and_new = |(&op, (values, _)): (&Op, &(Vec<Value>, bool))| {
        let new = order.value(values[0]).expect("it has been found above");
        [own_chain(op).and_then(|chain| order.value(chain)).unwrap_or(returned), new]
    };
    let implied = reach::paths(&order.graph, &sources.iter().map(old_and_new).collect::<Vec<_>>());
    for ((&op, (_, is_implied)), path) in sources.iter_mut().zip(implied) {
        let is_ready =
            own_chain(op).and_then(|chain| module.defining_op(chain)).is_some_and(|it| module.is(it, "tfrt.new.chain"));
        *is_implied = is_ready || path != Path::None;
    }
    sources
}

fn add_edges(module: &mut Module, block: Block, sources: &Sources) {
    for op in std::mem::take(&mut module[block].ops) {
        if let Some((values, replaces)) = sources.get(&op) {
            let position = module.operand_types(op).position(|ty| ty == Type::CHAIN);
            let kept = position.filter(|_| !replaces).map(|position| module[op].operands[position]);
            let chain = rewrite::merge(module, block, op, &[kept.as_slice(), values].concat());
            // An op that takes no chain waits by way of its first operand.
            let (first, ty) = (module[op].operands[0], module[module[op].operands[0]].ty);
            let gate =
                |module: &mut Module| rewrite::append(module, block, op, "tfrt.alias.value", &[chain, first], ty);
            module[op].operands[position.unwrap_or(0)] = if position.is_some() { chain } else { gate(module) };
        }
        module[block].ops.push(op);
    }
    rewrite::drop_unused_chains(module, block);
}
