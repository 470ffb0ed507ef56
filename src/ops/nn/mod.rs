//! Convolution, pooling and normalization.

mod batch_norm;
mod channels;
mod convolution;
mod convolution_gradients;
mod cross_entropy;
mod fusion;
mod geometry;
mod local_response;
mod pooling;
mod pooling_gradients;
mod softmax;

pub(crate) use convolution::{convolve_packed, pack_groups};
pub(super) use fusion::Fusion;
pub(crate) use geometry::{DataFormat, Geometry, Motion};

use crate::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[
    batch_norm::KERNELS,
    convolution::KERNELS,
    convolution_gradients::KERNELS,
    cross_entropy::KERNELS,
    local_response::KERNELS,
    pooling::KERNELS,
    pooling_gradients::KERNELS,
    softmax::KERNELS,
];
