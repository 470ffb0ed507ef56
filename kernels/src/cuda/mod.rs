//! NVIDIA GPUs: finding them, their memory, and kernels that run on them.

mod error;
mod gpu;
mod libraries;
mod memory;
mod stream;
mod transfer;

pub use error::{Error, Unavailable};
pub use gpu::Gpu;
pub use memory::{Allocation, Pinned, Span};
