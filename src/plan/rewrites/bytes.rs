//! Passing bytes between the layers of a quantized program, in place of the floats that they stand for.
//!
//! To quantize the value of a byte gives that byte again, so each reader sees what it saw before.

use chainrt_core::kernel::{Margins, Primitive};
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::quantized::{Affine, Scaling};

use super::Rewrite;
use crate::plan::graph::{
    Action, BackEnd, Graph, Integers, Layer, Method, NodeId, Precision, Sweep, User, Users, Window,
};

pub(super) const KEEP_BYTES: Rewrite = Rewrite::new(
    "keep-bytes",
    "On a CPU, a layer of integers writes bytes if only such layers read them, with one fixed scale, or a max pooling before those.",
)
.only_for(BackEnd::Cpu);

/// `requantize(layer(x)) => layer(x)` as bytes, and the same for a layer whose readers all quantize it alike.
pub(super) fn keep_bytes(graph: &mut Graph) {
    let mut users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(&value) = graph.nodes[id].outputs.first() else { continue };
        if let Some(&Primitive::Requantize(affine)) = graph.nodes[id].primitive() {
            absorb_rounding(graph, &mut users, id, affine);
        } else if writes_floats(graph, id)
            && let Some(Role::Images(affine)) = users.agree_on(value, |user| Role::of(graph, user))
        {
            store_as_bytes(graph, &users, id, affine);
        }
    }
}

fn absorb_rounding(graph: &mut Graph, users: &mut Users, rounding: NodeId, affine: Affine) -> Option<()> {
    let source = graph.nodes[rounding].inputs[0].value;
    let writer =
        graph.values[source].producer.filter(|&node| writes_floats(graph, node) && users.only(source).is_some())?;
    let pooling = Pooling::after(graph, users, rounding);
    let last = pooling.as_ref().map_or(rounding, |pooling| pooling.node);
    let are_all_accepted =
        |user| Role::of(graph, user).map(|role| role == Role::Residual || role == Role::Images(affine));
    users.agree_on(graph.nodes[last].outputs[0], are_all_accepted).filter(|&accepts| accepts)?;

    let taken = graph.absorb(rounding, writer);
    graph.nodes[rounding].action = taken.action;
    graph.nodes[rounding].inputs = taken.inputs;
    if let Some(Pooling { pad, node, window }) = pooling {
        if let Some(pad) = pad {
            graph.nodes[node].inputs[0] = graph.absorb(node, pad).inputs.remove(0);
            users.replace_only(graph.nodes[rounding].outputs[0], User { node, operand: 0 });
        }
        let layer = Layer::new(window, Tensor::placeholder(), Method::MaxPool, window.channels);
        let precision = Precision::Int8(Integers::new(Tensor::placeholder(), Scaling::Fixed(affine)));
        graph.nodes[node].action = Action::Layer(Box::new(Layer { precision, ..layer }));
        store_as_bytes(graph, users, node, affine);
    }
    store_as_bytes(graph, users, rounding, affine);
    Some(())
}

/// `max_pool(x)`, or `max_pool(pad(x))` where the pooling has no padding of its own.
struct Pooling {
    pad: Option<NodeId>,
    node: NodeId,
    window: Window,
}

impl Pooling {
    /// The pooling that alone reads the result of a node.
    fn after(graph: &Graph, users: &Users, source: NodeId) -> Option<Self> {
        let first = users.successor(graph, source)?;
        let (pad, node, zeros) = match graph.nodes[first].primitive()? {
            Primitive::Pad(padding) => {
                let [[0, 0], rows, columns, [0, 0]] = padding[..] else { return None };
                (Some(first), users.successor(graph, first)?, [rows, columns])
            }
            _ => (None, first, [[0; 2]; 2]),
        };
        let &Primitive::MaxPool { motions, taps } = graph.nodes[node].primitive()? else { return None };
        let reads_only_zeros_beside = || {
            let has_no_margins = motions.iter().all(|motion| motion.padding == Margins::Explicit([0, 0]));
            has_no_margins && graph.shape(first) == graph.nodes[node].inputs[0].dims()
        };
        if pad.is_some() && !reads_only_zeros_beside() {
            return None;
        }
        let (images, result) = (graph.nodes[first].inputs[0].dims(), graph.shape(node));
        let sweep = |axis: usize| Sweep {
            input: images[axis + 1],
            output: result[axis + 1],
            taps: taps[axis],
            motion: motions[axis],
            zeros: zeros[axis],
        };
        Some(Self {
            pad,
            node,
            window: Window { batch: images[0], sweeps: [0, 1].map(sweep), channels: images[3].get()? },
        })
    }
}

/// What a layer of integers reads a value as, where bytes could take its place.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Images(Affine),
    Residual,
}

impl Role {
    fn of(graph: &Graph, user: User) -> Option<Self> {
        match (user.operand, graph.layer(user.node)?.integers()?.scaling) {
            (0, Scaling::Fixed(affine)) => Some(Self::Images(affine)),
            (0, _) => None,
            _ => Some(Self::Residual),
        }
    }
}

fn writes_floats(graph: &Graph, node: NodeId) -> bool {
    graph.layer(node).and_then(Layer::integers).is_some_and(|integers| integers.result.is_none())
}

fn integers_of(graph: &mut Graph, node: NodeId) -> &mut Integers {
    let Precision::Int8(integers) = &mut graph.layer_mut(node).precision else {
        unreachable!("the layer is not of integers")
    };
    integers
}

fn store_as_bytes(graph: &mut Graph, users: &Users, writer: NodeId, affine: Affine) {
    let value = graph.nodes[writer].outputs[0];
    graph.values[value].ty = graph.values[value].ty.take().map(|ty| ty.with_dtype(DType::U8));
    integers_of(graph, writer).result = Some(affine);
    for user in users.of(value).iter().flatten() {
        let reader = integers_of(graph, user.node);
        if user.operand == 0 { reader.reads_bytes = true } else { reader.residual = Some(affine) }
    }
}
