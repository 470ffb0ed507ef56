//! What all the schedules of one graph have in common, so that a new shape costs as little as it can.

use std::sync::Arc;

use super::layer::Constants;
use crate::plan::graph::{Action, Fused, NodeId};

/// How many distinct kernels a node is compared with. The blocks of a model repeat within far fewer.
const MAX_CANDIDATES: usize = 32;

pub(in crate::plan) struct Template {
    pub graph: Fused,
    pub(super) shared: Vec<Shared>,
}

/// What one node need not make anew for each shape.
pub(super) enum Shared {
    Nothing,
    Layer(Arc<Constants>),
    /// An earlier node has the same description, and so the same kernel.
    KernelOf(NodeId),
}

impl Template {
    pub fn new(graph: Fused) -> Option<Self> {
        let mut distinct = Vec::<NodeId>::new();
        let mut shared = Vec::with_capacity(graph.nodes.len());
        for (id, node) in graph.nodes.iter().enumerate() {
            shared.push(match &node.action {
                Action::Layer(layer) => Shared::Layer(Arc::new(Constants::new(layer, &graph.contract.table)?)),
                action @ (Action::Elementwise(_) | Action::Attention(_)) => {
                    let mut candidates = distinct.iter().rev().take(MAX_CANDIDATES);
                    match candidates.find(|&&earlier| is_same_kernel(&graph.nodes[earlier].action, action)) {
                        Some(&earlier) => Shared::KernelOf(earlier),
                        None => {
                            distinct.push(id);
                            Shared::Nothing
                        }
                    }
                }
                _ => Shared::Nothing,
            });
        }
        Some(Self { graph, shared })
    }
}

fn is_same_kernel(a: &Action, b: &Action) -> bool {
    match (a, b) {
        (Action::Elementwise(a), Action::Elementwise(b)) => a == b,
        (Action::Attention(a), Action::Attention(b)) => a == b,
        _ => false,
    }
}
