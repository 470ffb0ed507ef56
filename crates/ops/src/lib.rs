//! The numeric and stateful ops of TensorFlow, a module for each family. A file lists its kernels in `KERNELS`.
//!
//! An op knows nothing of the executor. This crate is an implementation detail of the `chainrt` crate, which is the
//! supported interface.
#![forbid(unsafe_code)]

mod analytic;
pub mod arrays;
pub mod elementwise;
mod hlo;
mod linalg;
mod lists;
pub mod matmul;
pub mod nn;
mod numbers;
pub mod prelude;
mod quantization;
mod random;
mod reductions;
mod stateful;

use chainrt_core::kernel::Entry;
pub use lists::TensorList;
pub use matmul::product::multiply_unpacked;
pub use matmul::{Axes, contraction};
pub use nn::{NarrowWeights, apply_padding, convolve_packed, pack_groups};
pub use numbers::Number;
pub use stateful::{Variable, is_tensor_array};

/// The kernels of this crate.
pub fn kernels() -> impl Iterator<Item = Entry> {
    let numeric = [
        arrays::FAMILIES,
        elementwise::FAMILIES,
        nn::FAMILIES,
        reductions::FAMILIES,
        hlo::FAMILIES,
        &[matmul::KERNELS],
    ];
    let others = [lists::FAMILIES, quantization::FAMILIES, stateful::FAMILIES, random::FAMILIES, &[linalg::KERNELS]];
    let entries = |families: &'static [&'static [Entry]]| families.iter().copied().flatten().copied();
    let numeric = numeric.into_iter().flat_map(entries).map(Entry::plannable);
    numeric.chain(others.into_iter().flat_map(entries))
}
