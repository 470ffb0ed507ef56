//! Giving each node a device, and each value that crosses to another a copy.

use chainrt_core::kernel::placement::destination;
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::Device;
use crate::plan::graph::{Action, BackEnd, Graph, Node, Use, Value, ValueId};
use crate::plan::placement::Assignment;

/// Makes a graph that has just been built one for a GPU. An op on the host loses its primitive, so no rewrite takes it.
pub(in crate::plan) fn retarget(graph: &mut Graph, assignment: &Assignment) {
    graph.back_end = BackEnd::Cuda;
    for node in &mut graph.nodes {
        if let Action::Op { primitive, .. } = &mut node.action {
            primitive.take_if(|_| assignment.sites[node.sites[0]] != assignment.gpu);
        }
    }
}

impl Assignment {
    /// The device on which a node gives its results.
    pub(super) fn device_of(&self, node: &Node) -> Device {
        match node.action {
            Action::Op { .. } => self.sites[node.sites[0]],
            Action::Copy(to) => to,
            _ => self.gpu,
        }
    }

    /// Where a node needs each of its operands. `found` says where a value is.
    pub(super) fn destinations(&self, node: &Node, found: impl Fn(ValueId) -> Device) -> SmallVec<[Device; 4]> {
        let of_operand = |(index, input): (usize, &Use)| match &node.action {
            Action::Op { kernel, .. } => {
                destination(kernel.def, [index, node.inputs.len()], found(input.value), self.device_of(node))
            }
            Action::Copy(_) => found(input.value),
            _ => self.gpu,
        };
        node.inputs.iter().enumerate().map(of_operand).collect()
    }
}

/// The device of each value. Those that no node makes and that are no inputs are on the host.
pub(super) fn devices(assignment: &Assignment, value_count: usize, nodes: &[Node]) -> Vec<Device> {
    let mut devices = assignment.inputs.clone();
    devices.resize(value_count, Device::HOST);
    for node in nodes.iter().filter(|node| !matches!(node.action, Action::Removed)) {
        node.outputs.iter().for_each(|&output| devices[output] = assignment.device_of(node));
    }
    devices
}

/// Adds a copy before the first node that needs a value on another device. A value that is the same in every call gets
/// none, since it is copied only once.
pub(super) fn insert(graph: &mut Graph, assignment: &Assignment) {
    graph.nodes.retain(|node| !matches!(node.action, Action::Removed));
    let devices = devices(assignment, graph.values.len(), &graph.nodes);
    let mut copies = HashMap::<(ValueId, Device), ValueId>::default();
    let mut bring = |graph: &mut Graph, used: &mut Use, to: Device, site: usize| {
        let value = &graph.values[used.value];
        let never_moves = value.ty.as_ref().is_some_and(|ty| ty.dtype().size().is_none());
        if devices[used.value] == to || value.is_fixed() || never_moves {
            return;
        }
        used.value = *copies.entry((used.value, to)).or_insert_with(|| {
            let copy = graph.add_value(Value::of_type(graph.values[used.value].ty.clone()));
            let inputs = smallvec![Use { value: used.value, ..copy }];
            graph.push(Node {
                action: Action::Copy(to),
                inputs,
                outputs: smallvec![copy.value],
                sites: smallvec![site],
            });
            copy.value
        });
    };
    graph.rebuild(|graph, _, node| {
        let destinations = assignment.destinations(node, |value| devices[value]);
        for (input, to) in node.inputs.iter_mut().zip(destinations) {
            bring(graph, input, to, node.sites[0]);
        }
    });
    let mut outputs = std::mem::take(&mut graph.outputs);
    for (output, &to) in outputs.iter_mut().zip(&assignment.outputs) {
        let site = graph.producer(output).map_or(0, |producer| producer.sites[0]);
        bring(graph, output, to, site);
    }
    graph.outputs = outputs;
}
