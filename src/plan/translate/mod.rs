//! Translating primitives on `f32` into the nodes that fusion works with.
//!
//! A primitive that has no translation stays a call of its op's kernel.

mod layers;
mod movement;
mod rows;

use std::sync::Arc;

use chainrt_core::kernel::{Instance, Primitive};
use chainrt_core::tensor::{DType, Shape};
use chainrt_kernels::formula::RowOp;
use chainrt_kernels::scalar::{Binary, Unary};

use super::graph::{Action, Graph, Hint, Use};

/// A longer fold is faster in its own kernel than as a chain of binary nodes.
const MAX_FOLDED_OPERANDS: usize = 4;

/// An op that has passed its shape rule. Only its first result is read, which is `f32` of `shape`.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub site: usize,
    pub kernel: &'a Arc<Instance>,
    pub operands: &'a [Use],
    pub shape: &'a [usize],
}

/// Adds the nodes that compute the op's first result, and gives that result.
pub(super) fn translate(graph: &mut Graph, subject: Subject<'_>, primitive: Primitive) -> Option<Use> {
    let Subject { operands, shape, .. } = subject;
    let first = operands.first().filter(|first| graph.dtype(first) == Some(DType::F32))?;
    if shape.contains(&0) || operands.iter().any(|operand| operand.len() == 0) {
        return None;
    }
    let mut translator = Translator { graph, subject };
    if translator.keeps_elements_in_order(&primitive) {
        return Some(first.reshaped(shape));
    }
    match primitive {
        Primitive::Convert => Some(first.clone()),
        Primitive::Unary(op) if op.is_fusible() => Some(translator.unary(op, first)),
        Primitive::Binary(Binary::Pow) => translator.small_power(),
        Primitive::Binary(op) if op.is_fusible() => Some(translator.arithmetic(op)),
        Primitive::AlongAxis { op, axis } if op.is_fusible() => {
            Some(translator.binary(op, first, &operands[1].reshaped(&along_axis(shape, axis))))
        }
        Primitive::Fold(op) if op.is_fusible() && operands.len() <= MAX_FOLDED_OPERANDS => {
            Some(operands[1..].iter().fold(first.clone(), |total, operand| translator.binary(op, &total, operand)))
        }
        Primitive::Softmax { .. } => translator.along_rows(RowOp::Softmax, first, *shape.last()?, shape),
        Primitive::Reduce { reducer, axes } => translator.reduction(reducer, &axes),
        Primitive::Normalize(normalization) => translator.normalization(normalization),
        Primitive::Transpose { order } => Some(translator.transpose(&order)),
        Primitive::Pad(padding) => translator.pad(&padding),
        Primitive::Slice(ranges) => translator.slice_of_rows(&ranges),
        Primitive::SpaceToBatch(blocking) => translator.space_to_batch(&blocking),
        Primitive::BatchToSpace(blocking) => translator.batch_to_space(&blocking),
        Primitive::Concatenate { axis, count } => translator.concatenation(axis, count),
        Primitive::Convolution { window, is_depthwise } => translator.convolution(window, is_depthwise),
        Primitive::Contraction(equation) => translator.contraction(&equation),
        _ => None,
    }
}

/// The shape in which a vector broadcasts along one axis of `shape`.
fn along_axis(shape: &[usize], axis: usize) -> Shape {
    (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect()
}

struct Translator<'a> {
    graph: &'a mut Graph,
    subject: Subject<'a>,
}

impl Translator<'_> {
    fn node(&mut self, action: Action, inputs: &[Use], shape: &[usize]) -> Use {
        self.graph.add_fusible(self.subject.site, action, inputs, shape)
    }

    /// A call of the op's own kernel, with a hint by which a neighbour may take its work over.
    fn hinted(&mut self, hint: Hint) -> Use {
        let Subject { kernel, operands, shape, .. } = self.subject;
        self.node(Action::Kernel(Arc::clone(kernel), hint), operands, shape)
    }

    fn unary(&mut self, op: Unary, x: &Use) -> Use {
        self.node(Action::Unary(op), std::slice::from_ref(x), x.sizes())
    }

    fn binary(&mut self, op: Binary, x: &Use, y: &Use) -> Use {
        let (longer, shorter) = if x.sizes().len() >= y.sizes().len() { (x, y) } else { (y, x) };
        let mut shape = Shape::from_slice(longer.sizes());
        for (size, &other) in shape.iter_mut().rev().zip(shorter.sizes().iter().rev()) {
            *size = other.max(*size);
        }
        self.node(Action::Binary(op), &[x.clone(), y.clone()], &shape)
    }

    /// A binary op, unless it multiplies or divides by one, as TensorFlow's swish does with its usual beta.
    fn arithmetic(&mut self, op: Binary) -> Use {
        let Subject { operands, shape, .. } = self.subject;
        let is_one = |side: usize| matches!(self.graph.floats(&operands[side]), Some([1.0]));
        match op {
            Binary::Mul if is_one(0) => operands[1].reshaped(shape),
            Binary::Mul | Binary::Div if is_one(1) => operands[0].reshaped(shape),
            _ => self.binary(op, &operands[0], &operands[1]),
        }
    }

    fn small_power(&mut self) -> Option<Use> {
        let Subject { operands, shape, .. } = self.subject;
        let op = match self.graph.floats(&operands[1])? {
            [2.0] => Unary::Square,
            [3.0] => Unary::Cube,
            _ => return None,
        };
        Some(self.unary(op, &operands[0]).reshaped(shape))
    }
}
