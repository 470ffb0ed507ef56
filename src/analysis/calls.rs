//! Which symbols of a module refer to which.

use chainrt_dialect::{Attr, AttrData, Module, Name, NamedAttr, Op, ops, views};
use foldhash::{HashMap, HashSet};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};

/// Each `builtin.module`, which is the scope of the symbols in it.
pub(crate) fn scopes(module: &Module) -> Vec<Op> {
    module.walk(module.root).filter(|&op| module.is(op, ops::MODULE)).collect()
}

/// The graph has a node for each op directly in a `builtin.module`, which is usually a function. An edge is a reference
/// from inside one to another, and holds the op that makes the reference.
pub(crate) struct CallGraph(DiGraph<Op, Op>);

impl CallGraph {
    pub fn of(module: &Module, scope: Op) -> Self {
        let mut graph = DiGraph::new();
        let nodes: Vec<NodeIndex> = module.children(scope).map(|op| graph.add_node(op)).collect();
        let by_name: HashMap<Name, NodeIndex> =
            nodes.iter().filter_map(|&node| Some((module.symbol_name(graph[node])?, node))).collect();
        let mut cache = HashMap::default();
        for node in nodes {
            for op in module.walk(graph[node]) {
                let mut names = Vec::new();
                for attr in module.attrs(op).iter().map(|&(_, attr)| attr).chain(module[op].properties) {
                    names.extend(symbols_in(module, attr, &mut cache));
                }
                names.extend(kernel_functions(module, op).filter_map(|(_, function)| module.as_name(function)));
                for &target in names.iter().filter_map(|name| by_name.get(name)) {
                    graph.add_edge(node, target, op);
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
            for node in component {
                components[node.index()] = index;
            }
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

    /// The symbols that another symbol refers to.
    pub fn referenced(&self) -> HashSet<Op> {
        self.0
            .edge_references()
            .filter(|edge| edge.source() != edge.target())
            .map(|edge| self.0[edge.target()])
            .collect()
    }
}

/// The attributes of a kernel that name functions, as strings. A kernel reads both lists as one, so `f` may be in either.
pub(crate) fn kernel_functions(module: &Module, op: Op) -> impl Iterator<Item = NamedAttr> {
    let misplaced = views::op_attrs(module, op).filter(|&(attribute, _)| &module[attribute] == b"f");
    views::op_func_attrs(module, op).chain(misplaced)
}

/// The outermost name of each symbol reference in an attribute. `cache` holds the answers for arrays and dictionaries.
fn symbols_in(module: &Module, attr: Attr, cache: &mut HashMap<Attr, Vec<Name>>) -> Vec<Name> {
    let parts: Vec<Attr> = match &module[attr] {
        AttrData::Symbol(path) => return path.first().copied().into_iter().collect(),
        AttrData::Array(_) | AttrData::Dictionary(_) if cache.contains_key(&attr) => return cache[&attr].clone(),
        AttrData::Array(items) => items.to_vec(),
        AttrData::Dictionary(entries) => entries.iter().map(|&(_, value)| value).collect(),
        _ => return Vec::new(),
    };
    let mut names: Vec<Name> = parts.into_iter().flat_map(|part| symbols_in(module, part, cache)).collect();
    names.sort_unstable();
    names.dedup();
    cache.insert(attr, names.clone());
    names
}
