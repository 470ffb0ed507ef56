//! Whether one node of a graph leads to another, for many pairs at once.

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};

/// Every edge leads to a later node.
pub(crate) type Dag = DiGraph<(), ()>;

/// One sweep follows a source for each bit.
type Sources = [u64; 8];
const SOURCES_PER_SWEEP: usize = 8 * size_of::<Sources>();

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Path {
    None,
    /// An edge, and no other way; or the two nodes are one.
    Direct,
    Longer,
}

/// For each pair of a source and a target. A sweep covers only the nodes between its first source and its last
/// target, so pairs that lie close together cost one pass over the graph in all.
pub(crate) fn paths(graph: &Dag, pairs: &[[NodeIndex; 2]]) -> Vec<Path> {
    let mut found: Vec<Path> =
        pairs.iter().map(|[from, to]| if from == to { Path::Direct } else { Path::None }).collect();
    let mut open: Vec<usize> = (0..pairs.len()).filter(|&pair| pairs[pair][0] < pairs[pair][1]).collect();
    open.sort_unstable_by_key(|&pair| pairs[pair][0]);
    let by_source: Vec<&[usize]> = open.chunk_by(|&a, &b| pairs[a][0] == pairs[b][0]).collect();
    // For each node of a sweep: the sources that lead to it with itself, without, and by more than one edge.
    let mut reached = Vec::<[Sources; 3]>::new();
    for sweep in by_source.chunks(SOURCES_PER_SWEEP) {
        let first = pairs[sweep[0][0]][0].index();
        let last = sweep.iter().copied().flatten().map(|&pair| pairs[pair][1].index()).max().unwrap_or(first);
        reached.clear();
        reached.resize(last + 1 - first, [Sources::default(); 3]);
        for (bit, own) in sweep.iter().enumerate() {
            reached[pairs[own[0]][0].index() - first][0][bit / 64] |= 1 << (bit % 64);
        }
        for node in first..=last {
            let [mut with_itself, mut above, mut far_above] = reached[node - first];
            for before in graph.neighbors_directed(NodeIndex::new(node), Incoming).filter(|it| it.index() >= first) {
                let [theirs, beyond, _] = &reached[before.index() - first];
                for word in 0..with_itself.len() {
                    with_itself[word] |= theirs[word];
                    above[word] |= theirs[word];
                    far_above[word] |= beyond[word];
                }
            }
            reached[node - first] = [with_itself, above, far_above];
        }
        for (bit, own) in sweep.iter().enumerate() {
            for &pair in *own {
                found[pair] = match reached[pairs[pair][1].index() - first].map(|set| set[bit / 64] >> (bit % 64) & 1) {
                    [_, _, 1] => Path::Longer,
                    [_, 1, _] => Path::Direct,
                    _ => Path::None,
                };
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use petgraph::algo::has_path_connecting;

    use super::*;

    #[test]
    fn it_agrees_with_a_search_for_each_pair() {
        let (mut rng, mut graph) = (fastrand::Rng::with_seed(1), Dag::new());
        for index in 0..1500_usize {
            let node = graph.add_node(());
            for _ in 0..rng.usize(..3).min(index) {
                graph.add_edge(NodeIndex::new(rng.usize(index.saturating_sub(6)..index)), node, ());
            }
        }
        let pair = |_| {
            let from = rng.usize(3..1480);
            [from, from + rng.usize(..20) - 3].map(NodeIndex::new)
        };
        let pairs: Vec<_> = (0..3000).map(pair).collect();
        for (&[from, to], found) in pairs.iter().zip(paths(&graph, &pairs)) {
            let leads = |from| has_path_connecting(&graph, from, to, None);
            assert_eq!(found != Path::None, leads(from));
            assert_eq!(found == Path::Longer, graph.neighbors(from).any(|next| next != to && leads(next)));
        }
    }
}
