//! What an op computes, in terms that know no TensorFlow, device or dtype. The optimiser works on these alone.

use std::ops::Range;

use chainrt_kernels::scalar::{Binary, Unary};
use chainrt_kernels::window::Window;
use smallvec::SmallVec;

use super::{Entry, Equation};
use crate::tensor::Shape;

/// For each axis, whether it is among some set.
pub type AxisMask = SmallVec<[bool; 8]>;

/// For each axis, the number of cells before it and after it.
pub type Padding = SmallVec<[[usize; 2]; 4]>;

/// How an op makes its first result. The result's shape comes from the op's shape rule.
pub enum Primitive {
    /// Each result is the operand of its index.
    Identity,
    /// The elements of operand 0, in their order.
    View,
    /// Operand 0, repeated along some axes.
    Broadcast,
    /// Operand 0, converted to the result's dtype.
    Convert,
    /// A function of each element of operand 0.
    Unary(Unary),
    /// A function of operands 0 and 1, which broadcast.
    Binary(Binary),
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
    /// A range of each axis of operand 0.
    Slice(Vec<Range<usize>>),
    /// The first `count` operands, joined along an axis.
    Concatenate { axis: usize, count: usize },
    /// Operand 0 is padded, and the cells of each block move to the batch.
    SpaceToBatch(Blocking),
    /// The cells of each block come from the batch, and the result is cropped.
    BatchToSpace(Blocking),
    /// A convolution of images in NHWC with a filter in HWIO. If it is depthwise, each channel has its own filters.
    Convolution { window: Window, is_depthwise: bool },
    /// Sums of products of operands 0 and 1.
    Contraction(Equation),
    /// The item of the list that is operand 0, at the index that is operand 1.
    ListItem,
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
pub struct Blocking {
    /// The size of a block along each of those axes.
    pub sizes: Shape,
    /// The cells that are added to each of those axes, or removed from it.
    pub padding: Padding,
}
