//! Turning ops on elements and on rows into the functions that a fused kernel is made of.

use std::sync::Arc;

use chainrt_core::kernel::{Dim, Dims, Primitive, Reducer, TensorType};
use chainrt_core::tensor::{DType, DTypes};
use chainrt_kernels::cuda;
use chainrt_kernels::formula::{MAX_ROW_LEN, RowOp};
use chainrt_kernels::scalar::{Binary, Element, Unary};
use smallvec::{SmallVec, smallvec};

use crate::plan::assumptions::Condition;
use crate::plan::graph::{Action, BackEnd, Function, Graph, Node, Use, is_one};

/// A longer fold is faster in its own kernel than as a chain of binary nodes.
const MAX_FOLDED_OPERANDS: usize = 4;

/// The type that functions of this dtype are computed in, if a fused kernel takes the dtype.
fn computed_as(dtype: DType) -> Option<Element> {
    match dtype {
        DType::F32 | DType::F16 | DType::BF16 => Some(Element::F32),
        DType::I8 | DType::U8 | DType::I32 | DType::I64 | DType::Bool => dtype.element(),
        _ => None,
    }
}

/// The shape in which a vector broadcasts along one axis of `shape`.
pub(super) fn along_axis(shape: &[Dim], axis: usize) -> Dims {
    (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1.into() }).collect()
}

/// An op along rows of this length, if a fused kernel can hold such a row.
pub(super) fn along_rows(graph: &Graph, op: RowOp, row_len: Dim) -> Option<Function> {
    graph.holds(Condition::size_within(row_len, 2..=MAX_ROW_LEN)).then_some(Function::Row { op, row_len })
}

/// Makes a node apply a function to `inputs`. It keeps its first result.
pub(super) fn become_function(node: &mut Node, function: Function, inputs: &[Use]) {
    node.action = Action::Map { function, kernel: None };
    node.inputs = inputs.into();
    node.outputs.truncate(1);
}

/// Adds the nodes that an op of `f32` is made of, before its own.
pub(super) struct Parts<'a> {
    pub graph: &'a mut Graph,
    pub site: usize,
}

impl Parts<'_> {
    pub fn apply(&mut self, function: Function, inputs: &[Use], shape: &[Dim]) -> Use {
        let ty = TensorType::new(DType::F32, shape.iter().copied());
        self.graph.add_node(self.site, Action::Map { function, kernel: None }, inputs, ty)
    }

    pub fn unary(&mut self, op: Unary, x: &Use) -> Use {
        self.apply(Function::Unary(op), std::slice::from_ref(x), x.dims())
    }

    /// The result has the shape of `x`, to which `y` broadcasts.
    pub fn binary(&mut self, op: Binary, x: &Use, y: &Use) -> Use {
        self.apply(Function::Binary(op), &[x.clone(), y.clone()], x.dims())
    }
}

pub(super) fn into_functions(graph: &mut Graph) {
    graph.rebuild(|graph, _, node| {
        let Action::Op { kernel, primitive: Some(primitive) } = &node.action else { return };
        if let Some(function) = of_elements(graph, node, primitive) {
            node.action = Action::Map { function, kernel: Some(Arc::clone(kernel)) };
        } else {
            expand_floats(graph, node);
        }
    });
}

/// The function that an op is, if it takes the op's operands as they are.
fn of_elements(graph: &Graph, node: &Node, primitive: &Primitive) -> Option<Function> {
    let operand = computed_as(graph.dtype(node.inputs.last()?.value)?)?;
    computed_as(graph.dtype(node.outputs[0])?)?;
    match *primitive {
        Primitive::Unary(op) if graph.back_end == BackEnd::Cuda && !cuda::has_unary(op, operand) => None,
        Primitive::Binary(op) if graph.back_end == BackEnd::Cuda && !cuda::has_binary(op, operand) => None,
        Primitive::Unary(op) if op.is_fusible(operand) => Some(Function::Unary(op)),
        Primitive::Binary(op @ (Binary::FloorDiv | Binary::FloorMod)) if op.is_fusible(operand) => {
            // A fused kernel has no errors, so it takes only divisors that are known to be above zero.
            let divisors = graph.constant(&node.inputs[1])?.cast(DType::I64).ok()?;
            divisors.values::<i64>().iter().all(|&divisor| divisor > 0).then_some(Function::Binary(op))
        }
        Primitive::Binary(op) if op.is_fusible(operand) => Some(Function::Binary(op)),
        Primitive::Select => Some(Function::Select),
        Primitive::Convert if graph.dtype(node.inputs[0].value) != graph.dtype(node.outputs[0]) => {
            Some(Function::Convert)
        }
        _ => None,
    }
}

/// Expands an op on floats whose operands must first be arranged.
fn expand_floats(graph: &mut Graph, node: &mut Node) -> Option<()> {
    let dtype = graph.dtype(node.outputs[0]).filter(|&dtype| dtype == DType::F32 || DTypes::HALVES.contains(dtype))?;
    let x = node.inputs.first()?.clone();
    let (function, inputs): (_, SmallVec<[Use; 2]>) = match *node.primitive()? {
        Primitive::AlongAxis { op, axis } if op.is_fusible(Element::F32) => {
            let vector = node.inputs[1].reshaped(&along_axis(x.dims(), axis));
            (Function::Binary(op), smallvec![x, vector])
        }
        // A fold of halves rounds only once, which a chain of functions would not.
        Primitive::Fold(op) if dtype == DType::F32 && (2..=MAX_FOLDED_OPERANDS).contains(&node.inputs.len()) => {
            let (last, rest) = node.inputs[1..].split_last()?;
            let mut parts = Parts { graph, site: node.sites[0] };
            let total = rest.iter().fold(x, |total, operand| parts.binary(op, &total, operand));
            (Function::Binary(op), smallvec![total, last.clone()])
        }
        Primitive::Softmax { .. } => (along_rows(graph, RowOp::Softmax, *x.dims().last()?)?, smallvec![x]),
        Primitive::Reduce { reducer, ref axes } => (reduction(graph, reducer, axes, x.dims())?, smallvec![x]),
        _ => return None,
    };
    become_function(node, function, &inputs);
    Some(())
}

/// A reduction is a function of rows if the reduced axes come last. Axes of size 1 do not matter.
fn reduction(graph: &Graph, reducer: Reducer, is_reduced: &[bool], shape: &[Dim]) -> Option<Function> {
    let op = match reducer {
        Reducer::Sum => RowOp::Sum,
        Reducer::Mean => RowOp::Mean,
        Reducer::Max => RowOp::Max,
        Reducer::Product | Reducer::Min => return None,
    };
    let axes = || is_reduced.iter().copied().zip(shape.iter().copied()).filter(|&(_, size)| !is_one(size));
    if !axes().map(|(is_reduced, _)| is_reduced).is_sorted() {
        return None;
    }
    let row: Dims = axes().filter_map(|(is_reduced, size)| is_reduced.then_some(size)).collect();
    along_rows(graph, op, graph.count(&row))
}
