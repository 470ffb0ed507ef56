//! Ordering racing ops as the text does, with the fewest edges.
//!
//! Each race and each effect that is not awaited asks for an edge. With all of them in the graph, an edge is left out if
//! another path does its work.

use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Block, Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use petgraph::graph::NodeIndex;

use super::rewrite::{self, Replacements};
use crate::Device;
use crate::analysis::control::Functions;
use crate::analysis::flow::{Analysis, Problem, Resource, Summary, Touch, Visit};
use crate::analysis::order::Order;
use crate::analysis::reach::{self, Path, Query};
use crate::program::Kernels;

/// Asks that `op` wait for `value`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Edge {
    value: Value,
    op: Op,
}

/// For each edge, the ops at which the problems that it mends are reported.
type Edges = IndexMap<Edge, Vec<Op>>;

/// What one op must wait for anew.
#[derive(Default)]
pub(crate) struct Wait {
    pub values: Vec<Value>,
    /// The ops at which the problems that this mends are reported.
    pub causes: Vec<Op>,
    /// Whether `values` imply the chain that the op takes now, so that they can take its place.
    pub replaces_chain: bool,
}

pub(super) fn run(module: &mut Module, scope: Op) {
    let analyze = |module: &Module| Analysis::of(module, scope, Kernels::built_in(), Device::HOST, None);
    let mut analysis = analyze(module);
    let unchained = unchained_ops(&analysis);
    if !unchained.is_empty() {
        for (&block, ops) in &unchained {
            give_chains(module, block, ops);
        }
        analysis = analyze(module);
    }
    let is_wanted = |visit: &Visit<'_>, problem: &Problem| match problem {
        Problem::Unawaited { site, .. } => should_be_awaited(&analysis, visit, site.touch),
        _ => true,
    };
    for (block, waits) in fewest_waits(module, scope, &analysis, &is_wanted) {
        add_waits(module, block, &waits);
    }
}

/// For each block, the waits that mend the problems that `is_wanted` accepts.
pub(crate) fn fewest_waits(
    module: &Module,
    scope: Op,
    analysis: &Analysis,
    is_wanted: &dyn Fn(&Visit<'_>, &Problem) -> bool,
) -> Vec<(Block, IndexMap<Op, Wait>)> {
    let functions = Functions::of(module, scope);
    let for_block = |(block, edges)| (block, BlockGraph::of(module, &functions, block).fewest_waits(&edges));
    wanted_edges(module, analysis, is_wanted).into_iter().map(for_block).collect()
}

/// For each block, its ops that have an effect but no chain.
pub(crate) fn unchained_ops(analysis: &Analysis) -> IndexMap<Block, HashSet<Op>> {
    let mut unchained = IndexMap::<Block, HashSet<Op>>::new();
    for visit in analysis.visits() {
        for problem in &visit.summary.problems {
            if let Problem::Unchained(op) = *problem {
                unchained.entry(visit.summary.block).or_default().insert(op);
            }
        }
    }
    unchained
}

/// Turns each of `ops` into its `.seq` form, which takes the block's own chain, or a new one if the block has none.
fn give_chains(module: &mut Module, block: Block, ops: &HashSet<Op>) {
    let mut replacements = Replacements::default();
    let mut start = rewrite::first_chain(module, &module[block].arguments);
    for mut op in std::mem::take(&mut module[block].ops) {
        if ops.contains(&op) {
            let chain =
                *start.get_or_insert_with(|| rewrite::append(module, block, op, "tfrt.new.chain", &[], Type::CHAIN));
            op = seq_form(module, op, chain, &mut replacements);
        }
        replacements.apply_to(module, op);
        module[block].ops.push(op);
    }
}

/// Makes the `.seq` form of the `executeop` `op`, and notes that its results replace those of `op`.
fn seq_form(module: &mut Module, op: Op, chain: Value, replacements: &mut Replacements) -> Op {
    let name = module.text(module[op].name).replace("executeop", "executeop.seq");
    // An op of `corert` takes its handler before its chain.
    let chain_position = if ExecuteOp::of(module, op).is_some_and(|execute| execute.is_corert()) { 1 } else { 0 };
    let mut new = rewrite::shallow_copy(module, op);
    new.name = module.intern_name(&name);
    new.operands.insert(chain_position, chain);
    new.result_types.insert(0, Type::CHAIN);
    let seq = module.create_op(new);
    for (old, new) in module[op].results.iter().zip(module[seq].results.iter().skip(1)) {
        replacements.insert(old, new);
    }
    seq
}

fn terminator(module: &Module, block: Block) -> Op {
    *module[block].ops.last().expect("a block that is followed ends in a return")
}

/// For each block, the edges that would mend its problems.
fn wanted_edges(
    module: &Module,
    analysis: &Analysis,
    is_wanted: &dyn Fn(&Visit<'_>, &Problem) -> bool,
) -> IndexMap<Block, Edges> {
    let mut edges = IndexMap::<Block, Edges>::new();
    let mut add =
        |block: Block, edge: Edge, cause: Op| edges.entry(block).or_default().entry(edge).or_default().push(cause);
    let mut racing_loop_bodies = HashMap::default();
    for visit in analysis.visits() {
        let block = visit.summary.block;
        for problem in visit.summary.problems.iter().filter(|problem| is_wanted(&visit, problem)) {
            match *problem {
                Problem::Race { sites: [_, later], end: Some(value) } => {
                    add(block, Edge { value, op: later.through }, later.op);
                }
                Problem::Unawaited { site, end: Some(value) } => {
                    add(block, Edge { value, op: terminator(module, block) }, site.op);
                }
                Problem::RaceWithin { op, body, sites: [_, later] } if module.is(op, "tfrt.while") => {
                    racing_loop_bodies.insert(body, later.op);
                }
                _ => {}
            }
        }
    }
    for Visit { summary, .. } in analysis.visits() {
        if let Some(&cause) = racing_loop_bodies.get(&summary.block)
            && let Some(in_chain) = rewrite::first_chain(module, &module[summary.block].arguments)
        {
            for edge in edges_between_iterations(module, summary, in_chain) {
                add(summary.block, edge, cause);
            }
        }
    }
    edges
}

/// Whether the chain that the visited block returns should wait for this effect.
fn should_be_awaited(analysis: &Analysis, visit: &Visit<'_>, touch: Touch) -> bool {
    match touch {
        // What a caller does next can race with a read, but a slot is written only once, and before it is read.
        Touch::Read(id) | Touch::Draw(id) => {
            visit.caller.is_some() && !matches!(analysis.resources[id], Resource::Slot(_))
        }
        _ => touch.must_be_awaited(),
    }
}

/// The edges that put each effect of a loop's body between the chain that the body is given and the one that it returns.
fn edges_between_iterations(module: &Module, body: &Summary, in_chain: Value) -> Vec<Edge> {
    let mut edges = Vec::new();
    for &(op, _) in &body.touches {
        if let Some(out_chain) = module[op].results.iter().find(|&result| module[result].ty == Type::CHAIN) {
            edges.push(Edge { value: in_chain, op });
            edges.push(Edge { value: out_chain, op: terminator(module, body.block) });
        }
    }
    edges
}

/// The dependency graph of a block, in which edges are tried out.
struct BlockGraph<'a> {
    module: &'a Module,
    order: Order,
    terminator: Op,
    /// An edge to the terminator ends here, since it is the returned chain that must wait, and not just any result.
    returned_chain: NodeIndex,
}

impl<'a> BlockGraph<'a> {
    fn of(module: &'a Module, functions: &Functions, block: Block) -> Self {
        let mut order = Order::of(module, block, |op| functions.control(module, op).is_some());
        let returned_chain = order.graph.add_node(());
        let mut graph = Self { module, order, terminator: terminator(module, block), returned_chain };
        if let Some(chain) = graph.chain_node(graph.terminator) {
            graph.order.graph.add_edge(chain, returned_chain, ());
        }
        graph
    }

    /// The waits that give the order of all the `wanted` edges.
    fn fewest_waits(self, wanted: &Edges) -> IndexMap<Op, Wait> {
        let mut edges = Vec::new();
        let mut queries = Vec::new();
        for &edge in wanted.keys() {
            if let Some(query) = self.query_for(edge) {
                edges.push(edge);
                queries.push(query);
            }
        }
        let paths_before = reach::paths(&self.order.graph, &queries);
        let mut extended = self.order.graph.clone();
        extended.extend_with_edges(queries.iter().map(|query| (query.from, query.to)));
        let paths_after = reach::paths(&extended, &queries);

        // An edge is needed if there was no path, and the other new edges have made none.
        let mut waits = IndexMap::<Op, Wait>::new();
        for (index, edge) in edges.iter().enumerate() {
            if paths_before[index] == Path::None && paths_after[index] == Path::Direct {
                let wait = waits.entry(edge.op).or_default();
                wait.values.push(edge.value);
                wait.causes.extend(&wanted[edge]);
            }
        }
        self.find_replaced_chains(&mut waits);
        waits
    }

    /// The nodes that `edge` would join. An op without operands cannot be made to wait.
    fn query_for(&self, edge: Edge) -> Option<Query> {
        if self.module[edge.op].operands.is_empty() {
            return None;
        }
        let to = if edge.op == self.terminator { self.returned_chain } else { self.order.start(edge.op) };
        Some(Query { from: self.order.value(edge.value)?, to })
    }

    /// An op's chain is replaced if it waits for nothing, or if the first of the new values comes after it.
    /// That must hold without the other new edges, since an editor may add just one.
    fn find_replaced_chains(&self, waits: &mut IndexMap<Op, Wait>) {
        let query = |(&op, wait): (&Op, &Wait)| Query {
            // No path leads on from the returned chain, so it stands in for a chain that the op lacks.
            from: self.chain_node(op).unwrap_or(self.returned_chain),
            to: self.order.value(wait.values[0]).expect("only an edge whose value has a node makes a wait"),
        };
        let queries: Vec<Query> = waits.iter().map(query).collect();
        for ((&op, wait), path) in waits.iter_mut().zip(reach::paths(&self.order.graph, &queries)) {
            let chain_source = self.chain_operand(op).and_then(|chain| self.module.defining_op(chain));
            let is_new_chain = chain_source.is_some_and(|source| self.module.is(source, "tfrt.new.chain"));
            wait.replaces_chain = is_new_chain || path != Path::None;
        }
    }

    fn chain_operand(&self, op: Op) -> Option<Value> {
        rewrite::first_chain(self.module, &self.module[op].operands)
    }

    fn chain_node(&self, op: Op) -> Option<NodeIndex> {
        self.order.value(self.chain_operand(op)?)
    }
}

fn add_waits(module: &mut Module, block: Block, waits: &IndexMap<Op, Wait>) {
    for op in std::mem::take(&mut module[block].ops) {
        if let Some(wait) = waits.get(&op) {
            add_wait(module, block, op, wait);
        }
        module[block].ops.push(op);
    }
    rewrite::drop_unused_chains(module, block);
}

/// Changes an operand of `op` so that it waits. The ops that this takes are appended to `block`.
fn add_wait(module: &mut Module, block: Block, op: Op, wait: &Wait) {
    let chain_position = module.operand_types(op).position(|ty| ty == Type::CHAIN);
    if let Some(position) = chain_position {
        let mut awaited = wait.values.clone();
        if !wait.replaces_chain {
            awaited.insert(0, module[op].operands[position]);
        }
        module[op].operands[position] = rewrite::merge(module, block, op, &awaited);
    } else {
        // An op that takes no chain waits by way of its first operand.
        let chain = rewrite::merge(module, block, op, &wait.values);
        let first = module[op].operands[0];
        module[op].operands[0] = rewrite::after(module, block, op, chain, first);
    }
}
