//! NVIDIA GPUs: finding them, their memory, and kernels that run on them.
//!
//! The kernels are the CUDA C in `cuda/`, and what a [`Unit`] generates. [`Cuda`] queues them, after checking that all
//! they touch lies inside the spans given. Each `#[repr(C)]` type here is the twin of the one of its name there.
//!
//! The driver is called through cudarc's `result` layer. Its `safe` layer does not serve: a `CudaSlice` records an event
//! at each use and belongs to one stream, `CudaGraph` needs that layer's own streams, and `Matmul<f32>` always computes
//! in TF32. NVRTC and cuBLASLt are called with cudarc's types but through [`libraries`], for the reason given there.

mod arena;
mod array;
mod blas;
mod cache;
mod compiler;
mod convolution;
mod copies;
mod disk_cache;
mod elementwise;
mod error;
mod generate;
mod gpu;
mod graph;
mod images;
mod indexing;
mod launch;
mod layer;
mod libraries;
mod memory;
mod modules;
mod movement;
mod optimizers;
mod positions;
mod product;
mod reduction;
mod scope;
mod segments;
mod sort;
mod status;
mod stream;
mod tiles;
mod transfer;
mod transposed_convolution;
mod walk;

pub use arena::Arena;
pub use array::{Array, Element};
pub use compiler::{Compiled, Module, Target, cross_compile};
pub use convolution::Filter;
pub use elementwise::{has_binary, has_unary};
pub use error::{Error, Unavailable};
pub use generate::{EpilogueKernels, EpilogueTerms, FusedKernel, LayerKind, Unit};
pub use gpu::Gpu;
pub use graph::{Captured, Graph, Rehearsal};
pub use images::{Pooling, Resizing};
pub use launch::{Cuda, Temporary, Workspace};
pub use layer::Epilogue;
pub use memory::{ALIGNMENT, Allocation, Pinned, Span};
pub use optimizers::Optimizer;
pub use positions::Progression;
pub use product::Matrices;
pub use reduction::{Extreme, Fold};
pub use scope::{Call, Entered, is_recording};
pub use segments::{Combiner, Segmentation};
pub use sort::Order;
pub use status::Flag;
