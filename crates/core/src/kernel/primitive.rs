//! What an op computes, in terms that know no TensorFlow, device or dtype. The optimiser works on these alone.

use chainrt_kernels::quantized::{Affine, Scaling};
use chainrt_kernels::scalar::{Binary, Unary};
use smallvec::SmallVec;

use super::{Entry, Equation, Motion};
use crate::tensor::Shape;

/// For each axis, whether it is among some set.
pub type AxisMask = SmallVec<[bool; 8]>;

/// For each axis, the number of cells before it and after it.
pub type Padding = SmallVec<[[usize; 2]; 4]>;

/// How an op makes its first result. The result's shape comes from the op's shape rule.
#[derive(Clone)]
pub enum Primitive {
    /// Each result is the operand of its index.
    Identity,
    /// The elements of operand 0, in their order.
    View,
    /// The operand of this index, whose axes are the last of the result's, repeated along those of size 1.
    Broadcast { operand: usize },
    /// Operand 0, repeated along each axis as often as operand 1 says.
    Tile,
    /// The numbers from operand 0 up to operand 1, in steps of operand 2.
    Range,
    /// Each result tells of the shape of the operand of its index.
    Measure(Measure),
    /// Operand 0, converted to the result's dtype.
    Convert,
    /// A function of each element of operand 0.
    Unary(Unary),
    /// A function of operands 0 and 1, which broadcast.
    Binary(Binary),
    /// Operand 1 where operand 0 holds, and else operand 2. All three broadcast.
    Select,
    /// A function of operand 0 and of the vector that is operand 1, which lies along an axis.
    AlongAxis { op: Binary, axis: usize },
    /// All the operands, combined from the first to the last.
    Fold(Binary),
    /// Operand 0, reduced over some axes.
    Reduce { reducer: Reducer, axes: AxisMask },
    /// The softmax along the last axis. `logarithm` is the kernel that gives its logarithm without underflow.
    Softmax { logarithm: Entry },
    /// `(x - mean) * scale / sqrt(variance + epsilon) + offset`.
    Normalize(Normalization),
    /// Axis `i` of the result is axis `order[i]` of operand 0.
    Transpose { order: Shape },
    /// Operand 0 with zeros around it.
    Pad(Padding),
    /// A part of each axis of operand 0.
    Slice(Vec<Cut>),
    /// The results are equal parts of an operand, along an axis.
    Split { operand: usize, axis: usize },
    /// The slices of operand 0 along an axis that operand 1 lists. The first `batch_rank` axes of the two go together.
    /// Operand 0 may also be the handle of a variable, which stands for its value.
    Gather { axis: usize, batch_rank: usize },
    /// The operands, side by side along a new axis.
    Stack { axis: usize },
    /// The first `count` operands, joined along an axis.
    Concatenate { axis: usize, count: usize },
    /// Operand 0 is padded, and the cells of each block move to the batch.
    SpaceToBatch(Blocking),
    /// The cells of each block come from the batch, and the result is cropped.
    BatchToSpace(Blocking),
    /// A convolution of images in NHWC with a filter in HWIO. If it is depthwise, each channel has its own filters.
    Convolution { motions: [Motion; 2], is_depthwise: bool },
    /// The greatest of the cells under each window of so many taps, for each channel of images in NHWC.
    MaxPool { motions: [Motion; 2], taps: [usize; 2] },
    /// Sums of products of operands 0 and 1.
    Contraction(Equation),
    /// A convolution or a contraction in lower precision.
    Quantized(Box<Quantized>),
    /// The value of the byte that [`Affine::quantize`] gives for each element of operand 0.
    Requantize(Affine),
    /// Each element of operand 0, moved by a rule of the op's own to one of the values that bytes stand for.
    Snap(Affine),
    /// An op on a list of tensors.
    List(ListOp),
    /// The value of the variable that operand 0 is the handle of.
    Load,
    /// The op has no result, and makes operand 1 the value of the variable that operand 0 is the handle of.
    Store,
}

/// Operand 0 is of `f32`, and is rounded before it is multiplied by operand 1.
#[derive(Clone)]
pub struct Quantized {
    pub product: Primitive,
    /// With a scaling, operand 1 is of `i8` and operand 2 has a scale for each filter. Without, it is of `bf16`.
    pub scaling: Option<Scaling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// A vector of the size of each axis.
    Sizes,
    /// The number of elements.
    Count,
    Rank,
}

/// What a slice keeps of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// All of it, in order, as this axis of the result.
    Whole {
        axis: usize,
    },
    /// Neighbouring cells from `start` on. A negative `start` counts from the end, and is clamped.
    Run {
        start: i64,
    },
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListOp {
    /// The list of the slices of operand 0 along its first axis.
    FromTensor,
    /// A list of as many items as operand 1 says, none of which is set.
    Reserve,
    /// The item of the list that is operand 0, at the index that is operand 1.
    Item,
    /// The list that is operand 0, with operand 2 at the index that is operand 1.
    SetItem,
    /// The items of the list that is operand 0, side by side along a new first axis.
    Stack,
}

impl From<Unary> for Primitive {
    fn from(op: Unary) -> Self {
        Self::Unary(op)
    }
}

impl From<Binary> for Primitive {
    fn from(op: Binary) -> Self {
        Self::Binary(op)
    }
}

/// How a reduction combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reducer {
    Sum,
    Mean,
    Product,
    Max,
    Min,
}

/// A normalization, whose operands are `x`, and vectors of the scale, the offset, the mean and the variance.
#[derive(Clone, Copy)]
pub struct Normalization {
    /// The axis of `x` along which the vectors lie.
    pub axis: usize,
    pub epsilon: f32,
    /// Whether the mean and the variance are those of `x` over its other axes, and not the operands.
    pub uses_own_moments: bool,
}

/// The blocks into which the axes after the first are cut.
#[derive(Clone)]
pub struct Blocking {
    /// The size of a block along each of those axes.
    pub sizes: Shape,
    /// The cells that are added at the start of each of those axes, or removed there, if they are known.
    pub before: Option<Shape>,
}
