//! The ops of TensorFlow that prepare data: strings, tokenisers, images, sound, tables, sparse and ragged tensors, and
//! `tf.Example`.
//!
//! An op knows nothing of the executor. This crate is an implementation detail of the `chainrt` crate, which is the
//! supported interface.
#![forbid(unsafe_code)]

mod image;
mod sparse;
mod spectral;
mod strings;
mod tables;
mod text;
mod tf_example;

use chainrt_core::kernel::Entry;
pub use tables::{Entries, Table};

/// The kernels of this crate.
pub fn kernels() -> impl Iterator<Item = Entry> {
    let families = [
        image::FAMILIES,
        sparse::FAMILIES,
        spectral::FAMILIES,
        strings::FAMILIES,
        tables::FAMILIES,
        text::FAMILIES,
        tf_example::FAMILIES,
    ];
    families.into_iter().flatten().copied().flatten().copied()
}
