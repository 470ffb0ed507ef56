//! NVIDIA GPUs: finding them, their memory, and kernels that run on them.
//!
//! The kernels are the CUDA C in `cuda/`. [`Cuda`] queues them, after checking that all they touch lies inside the
//! spans given. Each `#[repr(C)]` type here is the twin of the one of its name there.

mod array;
mod compiler;
mod convolution;
mod disk_cache;
mod elementwise;
mod error;
mod gpu;
mod images;
mod indexing;
mod launch;
mod libraries;
mod memory;
mod modules;
mod movement;
mod optimizers;
mod product;
mod reduction;
mod stream;
mod transfer;
mod walk;

pub use array::{Array, Element};
pub use compiler::{Module, Target};
pub use error::{Error, Unavailable};
pub use gpu::Gpu;
pub use images::{Pooling, Resizing};
pub use launch::{Cuda, Temporary, Workspace};
pub use memory::{Allocation, Pinned, Span};
pub use optimizers::Optimizer;
pub use product::Matrices;
pub use reduction::{Extreme, Fold};
