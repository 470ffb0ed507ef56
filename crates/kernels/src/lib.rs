//! SIMD numerics on plain slices, the thread pool that runs them, and their counterparts for CUDA.
//!
//! This crate knows no IR, no TensorFlow and no tensors. Its functions are safe: they panic if the slices do not fit
//! the sizes given. No result depends on the number of threads. It is an implementation detail of the `chainrt`
//! crate, which is the supported interface.

pub mod attention;
mod cpu;
pub mod cuda;
pub mod denormals;
pub mod depthwise;
pub mod elementwise;
pub mod first_fit;
pub mod formula;
pub mod gemm;
pub mod joined;
pub mod math;
mod pool;
mod process;
pub mod quantized;
pub mod reduce;
pub mod scalar;
mod scratch;
mod simd;
pub mod softmax;
pub mod strided;
pub mod transpose;
pub mod window;
pub mod winograd;

pub use cpu::{Cpu, Interrupt, Interrupted};
pub use pool::{Lane, Pool};
pub use process::PerProcess;
pub use simd::Level;
