//! Convolution, pooling and normalization.

mod batch_norm;
mod convolution;
mod cross_entropy;
mod geometry;
mod pooling;
mod softmax;

pub(super) use geometry::{DataFormat, Motion};

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] =
    &[batch_norm::KERNELS, convolution::KERNELS, cross_entropy::KERNELS, pooling::KERNELS, softmax::KERNELS];
