//! Sorting the nodes into segments, each of which is either all the GPU's or needs the host.
//!
//! A segment of the first kind does the same at every call with the same shapes, and so can be a CUDA graph. Each node
//! goes into the earliest segment of its kind that follows all it reads, so there are as few as there can be.

use std::ops::Range;

use super::copies::devices;
use super::replay::Replay;
use super::template::Template;
use crate::Device;
use crate::plan::graph::{Action, Graph, Node, Value, ValueId};
use crate::plan::placement::Assignment;
use crate::plan::schedule::{Place, Step};

/// Sorts the nodes by segment. For each in its new order, it gives the number of the CUDA graph that it can be part of.
pub(super) fn sort(graph: &mut Graph, assignment: &Assignment) -> Vec<Option<usize>> {
    let devices = devices(assignment, graph.values.len(), &graph.nodes);
    // The segments with odd numbers are those that can be captured.
    let mut made_in = vec![0; graph.values.len()];
    let mut numbered = Vec::with_capacity(graph.nodes.len());
    for node in std::mem::take(&mut graph.nodes) {
        let earliest: usize = node.inputs.iter().map(|input| made_in[input.value]).max().unwrap_or(0);
        let is_capturable = is_capturable(&graph.values, assignment, &devices, &node);
        let segment = earliest + usize::from((earliest % 2 == 1) != is_capturable);
        node.outputs.iter().for_each(|&output| made_in[output] = segment);
        numbered.push((segment, node));
    }
    numbered.sort_by_key(|&(segment, _)| segment);
    let mut numbers = Vec::with_capacity(numbered.len());
    for (segment, node) in numbered {
        numbers.push((segment % 2 == 1).then_some(segment / 2));
        graph.push(node);
    }
    numbers
}

/// Whether a node runs on the GPU, on tensors of known sizes, and is steered only by values that never change.
fn is_capturable(values: &[Value], assignment: &Assignment, devices: &[Device], node: &Node) -> bool {
    let is_plain = |value: ValueId| {
        values[value].dims().is_some() && values[value].ty.as_ref().is_some_and(|ty| ty.dtype().size().is_some())
    };
    let suits = |value: ValueId| is_plain(value) && (values[value].is_fixed() || devices[value] == assignment.gpu);
    !matches!(node.action, Action::Copy(_))
        && assignment.device_of(node) == assignment.gpu
        && node.inputs.iter().all(|input| suits(input.value))
        && node.outputs.iter().all(|&output| is_plain(output) && !values[output].is_per_shape)
}

/// The steps of a schedule that are in one segment.
pub(super) struct Segment {
    pub steps: Range<usize>,
    /// `None` if the host has a part in the steps.
    pub replay: Option<Replay>,
}

/// What passes between a segment and the rest of its schedule.
#[derive(Default)]
pub(super) struct Boundary {
    /// The inputs and the registers that it reads and does not make, except constants.
    pub feeds: Vec<Place>,
    /// The registers that it leaves for later steps or for the caller.
    pub results: Vec<usize>,
    /// The registers of its feeds that nothing reads after it.
    pub released: Vec<usize>,
}

pub(super) fn split<K>(template: &Template, steps: &[Step<K>]) -> Vec<Segment> {
    let number = |step: &Step<K>| template.nodes[step.node].segment;
    let mut start = 0;
    let segment = |steps: &[Step<K>]| {
        start += steps.len();
        let replay = number(&steps[0]).map(|_| Replay::new(boundary(&template.graph.values, steps)));
        Segment { steps: start - steps.len()..start, replay }
    };
    steps.chunk_by(|a, b| number(a) == number(b)).map(segment).collect()
}

fn boundary<K>(values: &[Value], steps: &[Step<K>]) -> Boundary {
    let mut boundary = Boundary::default();
    for step in steps {
        for operand in step.operands.iter().filter(|operand| values[operand.value].constant.is_none()) {
            let is_fed = match operand.place {
                Place::Register(register) => !boundary.results.contains(&register),
                ref other => matches!(other, Place::Input(_)),
            };
            if is_fed && !boundary.feeds.contains(&operand.place) {
                boundary.feeds.push(operand.place.clone());
            }
        }
        boundary.results.extend(step.results.iter().filter_map(Place::register));
        for &register in &step.released {
            match boundary.results.iter().position(|&result| result == register) {
                Some(index) => _ = boundary.results.swap_remove(index),
                None => boundary.released.push(register),
            }
        }
    }
    boundary
}
