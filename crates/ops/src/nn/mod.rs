//! Convolution, pooling, normalization and recurrence.

mod batch_norm;
mod beam_search;
mod channels;
mod convolution;
mod convolution_gradients;
mod cross_entropy;
mod ctc;
mod fusion;
mod geometry;
mod global_norm;
mod gru;
mod local_response;
mod lstm;
mod narrow;
mod pooling;
mod pooling_gradients;
mod quantized;
mod softmax;

pub use convolution::{apply_padding, convolve_packed, pack_groups};
pub(super) use fusion::Fusion;
pub use geometry::{DataFormat, Geometry};
pub use narrow::NarrowWeights;

use chainrt_core::kernel::Entry;

pub(super) const FAMILIES: &[&[Entry]] = &[
    batch_norm::KERNELS,
    beam_search::KERNELS,
    convolution::KERNELS,
    convolution_gradients::KERNELS,
    cross_entropy::KERNELS,
    ctc::KERNELS,
    global_norm::KERNELS,
    gru::KERNELS,
    local_response::KERNELS,
    lstm::KERNELS,
    pooling::KERNELS,
    pooling_gradients::KERNELS,
    quantized::KERNELS,
    softmax::KERNELS,
];
