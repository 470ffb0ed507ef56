//! Waiting for the world outside a program: gRPC, the RPC ops, and the ops that call back into the host.
//!
//! This crate knows nothing of the executor. It is an implementation detail of the `chainrt` crate, which is the
//! supported interface.
#![forbid(unsafe_code)]

mod ops;
pub mod reactor;
pub mod rpc;

use chainrt_core::kernel::Entry;

/// The kernels of this crate.
pub fn kernels() -> impl Iterator<Item = Entry> {
    ops::FAMILIES.iter().copied().flatten().copied()
}
