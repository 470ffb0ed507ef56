//! Which symbols of a module refer to which.

use chainrt_dialect::{Attr, AttrData, Module, Name, Op, views};
use foldhash::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};

/// A node for each op directly in a `builtin.module`, and an edge for each op inside one that names another.
pub(crate) struct CallGraph(DiGraph<Op, Op>);

impl CallGraph {
    pub fn of(module: &Module, scope: Op) -> Self {
        let mut graph = DiGraph::new();
        let nodes: Vec<NodeIndex> = module.children(scope).map(|op| graph.add_node(op)).collect();
        let by_name: HashMap<Name, NodeIndex> =
            nodes.iter().filter_map(|&node| Some((module.symbol_name(graph[node])?, node))).collect();
        let mut named = HashMap::default();
        for node in nodes {
            for op in module.walk(graph[node]) {
                for attr in module.attrs(op).iter().map(|entry| entry.1).chain(module[op].properties) {
                    for target in symbols_in(module, attr, &mut named).iter().filter_map(|name| by_name.get(name)) {
                        graph.add_edge(node, *target, op);
                    }
                }
                for target in named_by_strings(module, op).filter_map(|name| by_name.get(&name)) {
                    graph.add_edge(node, *target, op);
                }
            }
        }
        Self(graph)
    }

    /// The symbols, each after those that it refers to, unless they refer back.
    pub fn callees_first(&self) -> Vec<Op> {
        kosaraju_scc(&self.0).into_iter().flatten().map(|node| self.0[node]).collect()
    }

    /// The ops that name a symbol from which they can be reached.
    pub fn recursive_references(&self) -> HashSet<Op> {
        let mut components = vec![0; self.0.node_count()];
        for (index, component) in kosaraju_scc(&self.0).into_iter().enumerate() {
            component.into_iter().for_each(|node| components[node.index()] = index);
        }
        let within_a_cycle = self
            .0
            .edge_references()
            .filter(|edge| components[edge.source().index()] == components[edge.target().index()]);
        within_a_cycle.map(|edge| *edge.weight()).collect()
    }

    /// The ops that `is_root` accepts, and the symbols that they lead to.
    pub fn reachable(&self, is_root: impl Fn(Op) -> bool) -> HashSet<Op> {
        let mut search = Dfs::empty(&self.0);
        search.stack.extend(self.0.node_indices().filter(|&node| is_root(self.0[node])));
        std::iter::from_fn(|| search.next(&self.0)).map(|node| self.0[node]).collect()
    }

    /// The ops that `is_target` accepts, and the symbols that lead to them.
    pub fn reaching(mut self, is_target: impl Fn(Op) -> bool) -> HashSet<Op> {
        self.0.reverse();
        self.reachable(is_target)
    }

    /// The symbols that something refers to.
    pub fn referenced(&self) -> HashSet<Op> {
        self.0
            .edge_references()
            .filter(|edge| edge.source() != edge.target())
            .map(|edge| self.0[edge.target()])
            .collect()
    }
}

/// The functions of a TensorFlow op. A kernel reads both lists of attributes as one, so it finds `f` in either.
fn named_by_strings(module: &Module, op: Op) -> impl Iterator<Item = Name> {
    let misplaced = views::op_attrs(module, op).filter(|&(attribute, _)| &module[attribute] == b"f");
    views::op_func_attrs(module, op).chain(misplaced).filter_map(|(_, function)| module.as_name(function))
}

/// The outermost name of each symbol reference in an attribute. `known` remembers the answers for containers.
fn symbols_in(module: &Module, attr: Attr, known: &mut HashMap<Attr, Vec<Name>>) -> Vec<Name> {
    let parts: Vec<Attr> = match &module[attr] {
        AttrData::Symbol(path) => return path.first().copied().into_iter().collect(),
        AttrData::Array(_) | AttrData::Dictionary(_) if known.contains_key(&attr) => return known[&attr].clone(),
        AttrData::Array(items) => items.to_vec(),
        AttrData::Dictionary(entries) => entries.iter().map(|entry| entry.1).collect(),
        _ => return Vec::new(),
    };
    let mut names: Vec<Name> = parts.into_iter().flat_map(|part| symbols_in(module, part, known)).collect();
    names.sort_unstable();
    names.dedup();
    known.insert(attr, names.clone());
    names
}
