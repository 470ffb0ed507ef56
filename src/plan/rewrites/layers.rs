//! Making layers: convolutions and matmuls with constant weights, and concatenations.

use chainrt_core::kernel::{Dim, Label, Labels, Primitive, TensorType};
use chainrt_core::tensor::{DType, DTypes};
use chainrt_kernels::winograd;
use smallvec::{SmallVec, smallvec};

use super::Rewrite;
use super::expand::{Parts, become_function};
use crate::plan::assumptions::Condition;
use crate::plan::graph::{
    Action, BackEnd, Function, Graph, Integers, Layer, Layout, Method, Node, Precision, Sweep, Use, Window,
};

pub(super) const PACK_CONVOLUTION: Rewrite =
    Rewrite::new("pack-convolution", "A convolution in NHWC with constant filters becomes a layer.");
pub(super) const PACK_MATMUL: Rewrite =
    Rewrite::new("pack-matmul", "A matmul or an einsum with constant weights becomes a layer.");
pub(super) const JOIN: Rewrite = Rewrite::new(
    "join",
    "On a CPU, a concatenation of `f32`, with those that it takes, becomes a layer without weights.",
)
.only_for(BackEnd::Cpu);
pub(super) const WINOGRAD: Rewrite = Rewrite::new(
    "winograd",
    "On a CPU, a layer of 3x3 with stride 1, 32 to 1024 channels in multiples of 16 and at least 12 patches of 4x4 pixels uses \
     Winograd's F(4x4, 3x3) on the patches that pass its screen.",
).only_for(BackEnd::Cpu);

/// The most inputs of a layer. A step with up to this many lists them without allocating.
pub(in crate::plan) const MAX_INPUTS: usize = 40;

/// A wider concatenation is no layer, because each column op that it absorbs would need an operand as long.
const MAX_JOINED_ROW_LEN: usize = 1 << 14;

/// Turns each product for which `find` gives a layer into that. It is given what the op would be in `f32`.
///
/// On a CPU, an op of half precision computes in `f32` and rounds its result, so it becomes a layer between conversions.
fn replace_products(graph: &mut Graph, find: fn(&Graph, &Node, &Primitive) -> Option<Layer>) {
    graph.rebuild(|graph, _, node| {
        let Some(layer) = layer_for(graph, node, find) else { return };
        let (action, images) = (Action::Layer(Box::new(layer)), node.inputs[0].clone());
        if graph.gives_f32(node) {
            node.action = action;
            node.inputs = smallvec![images];
            return;
        }
        let ty = TensorType::new(DType::F32, graph.result_dims(node).iter().copied());
        let mut parts = Parts { graph, site: node.sites[0] };
        let widened = parts.apply(Function::Convert, std::slice::from_ref(&images), images.dims());
        let sums = graph.add_node(node.sites[0], action, &[widened], ty);
        become_function(node, Function::Convert, &[sums]);
    });
}

fn layer_for(graph: &Graph, node: &Node, find: fn(&Graph, &Node, &Primitive) -> Option<Layer>) -> Option<Layer> {
    let primitive = node.primitive()?;
    let dtype = graph.dtype(node.inputs.first()?.value).filter(|&dtype| graph.dtype(node.outputs[0]) == Some(dtype))?;
    let is_on_cpu = graph.back_end == BackEnd::Cpu;
    let Primitive::Quantized(quantized) = primitive else {
        let is_float = dtype == DType::F32 || is_on_cpu && DTypes::HALVES.contains(dtype);
        let layer = is_float.then(|| find(graph, node, primitive))??;
        return (layer.method != Method::Depthwise || takes_depthwise(graph, layer.window)).then_some(layer);
    };
    let layer = is_on_cpu.then(|| find(graph, node, &quantized.product))??;
    let precision = match quantized.scaling {
        Some(scaling) => Precision::Int8(Integers::new(graph.constant(&node.inputs[2])?, scaling)),
        None => Precision::Bf16,
    };
    Some(Layer { precision, ..layer })
}

/// `convolution(x, constant) => layer(x)`
pub(super) fn pack_convolutions(graph: &mut Graph) {
    replace_products(graph, |graph, node, product| {
        let &Primitive::Convolution { motions, is_depthwise } = product else { return None };
        let images = node.inputs[0].dims();
        let result = graph.result_dims(node);
        let filter = graph.constant(&node.inputs[1])?;
        let sweep = |axis: usize| Sweep {
            input: images[axis + 1],
            output: result[axis + 1],
            taps: filter.shape()[axis],
            motion: motions[axis],
            zeros: [0, 0],
        };
        let window = Window { batch: images[0], sweeps: [0, 1].map(sweep), channels: images[3].get()? };
        let depth = filter.shape()[2];
        let filters = result[3].get()?;
        // A grouped convolution whose groups have one channel each is depthwise too.
        let method = if !is_depthwise && (depth > 1 || window.channels == 1) {
            let shape = [filter.len() / filters, filters];
            Method::Matrix { shape, strides: [filters, 1], groups: window.channels / depth }
        } else if filters == window.channels {
            Method::Depthwise
        } else {
            return None;
        };
        Some(Layer::new(window, filter, method, filters))
    });
}

/// Whether the back end's depthwise kernel takes this window. That of a GPU takes any.
pub(super) fn takes_depthwise(graph: &Graph, window: Window) -> bool {
    graph.back_end == BackEnd::Cuda || graph.holds(Condition::fits_depthwise(window))
}

/// The layouts of the operands and of the result of a contraction.
pub(super) fn contraction(graph: &Graph, node: &Node) -> Option<[Layout; 3]> {
    layouts(graph, node, node.primitive()?)
}

fn layouts(graph: &Graph, node: &Node, product: &Primitive) -> Option<[Layout; 3]> {
    let Primitive::Contraction(equation) = product else { return None };
    let terms = [&equation.operands[0], &equation.operands[1], &equation.result];
    let shapes = [node.inputs[0].dims(), node.inputs[1].dims(), graph.result_dims(node)];
    let [left, right, result] =
        [0, 1, 2].map(|side| Layout::new(&terms[side].labels(shapes[side].len()), shapes[side]));
    Some([left?, right?, result?])
}

/// `contraction(x[rows..., depth...], constant) -> [rows..., columns...] => layer(x)`
///
/// The constant has the depth and the columns, each in one run of axes, and nothing else.
pub(super) fn pack_matmuls(graph: &mut Graph) {
    replace_products(graph, |graph, node, product| {
        let [left, right, result] = layouts(graph, node, product)?;
        let weights = graph.constant(&node.inputs[1])?;
        let rows = left.select(|label| result.has(label));
        let depth = left.select(|label| !result.has(label));
        let columns = result.select(|label| !left.has(label));
        let joined = |first: &[Label], second: &[Label]| first.iter().chain(second).copied().collect::<Labels>();
        if left.labels != joined(&rows, &depth) || result.labels != joined(&rows, &columns) {
            return None;
        }
        let shape = [graph.count(&right.dims_of(&depth)).get()?, graph.count(&right.dims_of(&columns)).get()?];
        let strides = if right.labels == joined(&depth, &columns) {
            [shape[1], 1]
        } else if right.labels == joined(&columns, &depth) {
            [1, shape[0]]
        } else {
            return None;
        };
        let window = Window::over_rows(graph.count(&left.dims_of(&rows)), shape[0]);
        Some(Layer::new(window, weights, Method::Matrix { shape, strides, groups: 1 }, shape[1]))
    });
}

/// `concatenate(a, concatenate(b, c), ...) => join(a, b, c, ...)`, if the rows have a constant length.
pub(super) fn join_concatenations(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        if let Some((layer, parts)) = join_for(graph, &graph.nodes[id]) {
            graph.nodes[id].action = Action::Layer(Box::new(layer));
            graph.nodes[id].inputs = parts;
        }
    }
}

fn join_for(graph: &Graph, node: &Node) -> Option<(Layer, SmallVec<[Use; 2]>)> {
    let &Primitive::Concatenate { axis, count } = node.primitive().filter(|_| graph.gives_f32(node))? else {
        return None;
    };
    let (outer, inner) = graph.result_dims(node).split_at(axis);
    let rows = graph.count(outer);
    let width = graph.count(inner).get().filter(|&width| width <= MAX_JOINED_ROW_LEN)?;
    let given = &node.inputs[..count];
    let flattened: Vec<Use> = given.iter().flat_map(|part| parts_of(graph, part, rows)).collect();
    let parts = [&flattened, given].into_iter().find(|parts| parts.len() < MAX_INPUTS)?;
    Some((Layer::join(rows, width, parts.len(), false), parts.into()))
}

/// The parts of an operand that is itself a join of `rows` rows, or else the operand.
fn parts_of(graph: &Graph, operand: &Use, rows: Dim) -> Vec<Use> {
    if let Some(node) = graph.producer(operand)
        && let Action::Layer(inner) = &node.action
        && inner.is_join()
        && inner.window.output_pixels(graph.sizes()) == rows
    {
        return node.inputs.to_vec();
    }
    vec![operand.clone()]
}

pub(super) fn suits_winograd(graph: &Graph, layer: &Layer) -> bool {
    let has_nine_taps = layer.window.sweeps.iter().all(|sweep| sweep.taps == 3 && sweep.motion.stride == 1);
    layer.is_of_floats()
        && layer.is_dense()
        && has_nine_taps
        && winograd::suits_channels([layer.window.channels, layer.filters])
        && graph.holds(Condition::WinogradPays(layer.window, layer.filters))
}

pub(super) fn choose_winograd(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        if graph.layer(id).is_some_and(|layer| suits_winograd(graph, layer)) {
            graph.layer_mut(id).method = Method::Winograd;
        }
    }
}
