//! What all the schedules of one graph have in common on a GPU.

use std::sync::{Arc, OnceLock};

use chainrt_core::device::transfer::Intent;
use chainrt_core::kernel::{Environment, KernelResult};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::Tensor;
use smallvec::SmallVec;

use super::{copies, segments};
use crate::Device;
use crate::plan::graph::{Action, Fused, Graph};
use crate::plan::placement::Assignment;

pub(in crate::plan) struct Template {
    pub graph: Fused,
    pub assignment: Assignment,
    /// What has been decided for each node of the graph.
    pub nodes: Vec<PlacedNode>,
}

pub(in crate::plan) struct PlacedNode {
    pub device: Device,
    /// Where the node needs each of its operands.
    pub(super) destinations: SmallVec<[Device; 4]>,
    /// The number of the CUDA graph that the node can be part of.
    pub segment: Option<usize>,
    pub(super) layer: Option<Arc<LayerConstants>>,
}

pub(super) struct LayerConstants {
    pub weights: Uploaded,
    /// For each column op of the epilogue in turn, a value for each filter.
    pub vectors: Uploaded,
}

impl Template {
    /// Finishes a graph that has been [retargeted](super::retarget) and rewritten.
    pub fn new(mut graph: Graph, assignment: Assignment) -> Option<Self> {
        copies::insert(&mut graph, &assignment);
        let segments = segments::sort(&mut graph, &assignment);
        let graph = graph.finish(assignment.inputs.len());
        let devices = copies::devices(&assignment, graph.values.len(), &graph.nodes);
        let mut nodes = Vec::with_capacity(graph.nodes.len());
        for (node, segment) in graph.nodes.iter().zip(segments) {
            let layer = match &node.action {
                Action::Layer(layer) => {
                    let vectors = &layer.epilogue.column_operands;
                    let vectors = Uploaded::new(Tensor::new(&[vectors.len()], vectors).ok()?);
                    Some(Arc::new(LayerConstants { weights: Uploaded::new(layer.weights.clone()), vectors }))
                }
                _ => None,
            };
            let destinations = assignment.destinations(node, |value| devices[value]);
            nodes.push(PlacedNode { device: assignment.device_of(node), destinations, segment, layer });
        }
        Some(Self { graph, assignment, nodes })
    }
}

/// A constant, and its copy on a GPU once that has been needed.
pub(super) struct Uploaded {
    pub on_host: Tensor,
    copy: OnceLock<Tensor>,
}

impl Uploaded {
    fn new(on_host: Tensor) -> Self {
        Self { on_host, copy: OnceLock::new() }
    }

    /// The constant on the environment's device.
    pub fn get(&self, environment: Environment<'_>) -> KernelResult<&Tensor> {
        if let Some(copy) = self.copy.get() {
            return Ok(copy);
        }
        let copy = lasting_copy(&self.on_host, environment.device, environment)?;
        Ok(self.copy.get_or_init(|| copy))
    }
}

/// A copy that outlives the call. It is kept with the tensor too, so that other plans share it.
pub(super) fn lasting_copy(tensor: &Tensor, to: Device, environment: Environment<'_>) -> KernelResult<Tensor> {
    tensor.mark_as_weight();
    let copy = environment.transfers.copy(tensor, to, Intent::Unguarded, Metered::system())?;
    tensor.release_pages();
    Ok(copy)
}
