//! Telling ops apart by the pending results that they depend on, such as those of calls and of batches.
//!
//! Ops that run as one step must all depend on the same ones. Otherwise one would wait for a result that it does not
//! need, which might never come until it has run.

use chainrt_dialect::Value;
use indexmap::IndexSet;
use petgraph::Direction::Incoming;
use petgraph::visit::EdgeRef;
use smallvec::SmallVec;

use super::dependencies::Dependencies;

/// A set of pending results, by its index.
pub(crate) type Class = usize;

/// A member of such a set. A large set stands in as one member, which keeps all sets small; at worst, two equal sets
/// are then taken for different ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Source {
    Result(Value),
    Set(Class),
}

#[derive(Default)]
struct Classes(IndexSet<SmallVec<[Source; 4]>, foldhash::fast::RandomState>);

impl Classes {
    fn intern(&mut self, mut sources: SmallVec<[Source; 4]>) -> Class {
        sources.sort_unstable();
        sources.dedup();
        self.0.insert_full(sources).0
    }

    fn extend(&self, sources: &mut SmallVec<[Source; 4]>, class: Class) {
        const LARGE: usize = 16;
        if self.0[class].len() > LARGE {
            sources.push(Source::Set(class))
        } else {
            sources.extend_from_slice(&self.0[class])
        }
    }
}

/// The class of each node. `may_wait` says whether a node's results can arrive after it has returned.
pub(crate) fn classes(graph: &Dependencies, may_wait: impl Fn(usize) -> bool) -> Vec<Class> {
    let mut classes = Classes::default();
    let mut class_of = Vec::with_capacity(graph.node_count());
    for node in graph.node_indices() {
        let mut sources = SmallVec::new();
        for edge in graph.edges_directed(node, Incoming) {
            match edge.source().index() {
                producer if may_wait(producer) => sources.push(Source::Result(*edge.weight())),
                producer => classes.extend(&mut sources, class_of[producer]),
            }
        }
        class_of.push(if let [Source::Set(only)] = sources[..] { only } else { classes.intern(sources) });
    }
    class_of
}
