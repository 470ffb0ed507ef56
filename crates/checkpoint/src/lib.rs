//! TensorFlow's checkpoints in both their formats, the ops that save and restore them, and its files of records.
//!
//! This crate knows nothing of the executor. It is an implementation detail of the `chainrt` crate, which is the
//! supported interface.
#![forbid(unsafe_code)]

mod bundle;
mod checksum;
mod folder;
mod ops;
mod pieces;
mod proto;
mod records;
mod saved;
mod slice_files;
mod slices;
mod table;

pub use bundle::Bundle;
#[cfg(fuzzing)]
pub use bundle::fuzzing::read_bundle;
pub use records::records;

/// The kernels of this crate.
pub fn kernels() -> impl Iterator<Item = chainrt_core::kernel::Entry> {
    ops::KERNELS.iter().copied()
}
