//! Why there is no GPU, and what can go wrong on one.

use std::sync::OnceLock;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

/// What is missing, and how to get it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("no usable NVIDIA driver: {reason}; install a driver for CUDA 12 or later (version 525 and up)")]
    Driver { reason: String },
    /// `cuda` is the major version of CUDA that suits the driver and the GPU.
    #[error(
        "no usable NVRTC: {reason}; run `pip install {}` in the active Python environment, or set CUDA_HOME to a \
         CUDA {cuda} toolkit",
        wheel("nvidia-cuda-nvrtc", *cuda)
    )]
    Nvrtc { reason: String, cuda: u32 },
    #[error(
        "no usable cuBLAS: {reason}; run `pip install {}` in the active Python environment, or set CUDA_HOME to a \
         CUDA {cuda} toolkit",
        wheel("nvidia-cublas", *cuda)
    )]
    Cublas { reason: String, cuda: u32 },
    #[error("no usable NVIDIA GPU: {reason}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    Gpu { reason: String },
}

fn wheel(name: &str, cuda: u32) -> String {
    if cuda == 12 { format!("{name}-cu12") } else { name.to_owned() }
}

/// A failure on a GPU. Work is queued, so a kernel's fault is reported by some later call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("out of {memory} while allocating {bytes} bytes")]
    OutOfMemory { memory: &'static str, bytes: usize },
    #[error("{call} failed: {} ({code:?})", describe(*code))]
    Driver { call: &'static str, code: CUresult },
    /// `status` is as cuBLAS names it.
    #[error("{call} failed with {status}")]
    Cublas { call: &'static str, status: String },
    #[error("NVRTC could not compile {module}: {log}")]
    Compilation { module: &'static str, log: String },
    #[error("too large for the GPU kernels: {what} exceeds 2^31 - 1")]
    TooLarge { what: &'static str },
    #[error("the work cannot be captured as a graph, since it {0}")]
    NotCapturable(&'static str),
    /// A [`Workspace`](super::Workspace) gave no memory, for a reason of its own.
    #[error("{0}")]
    Refused(String),
}

/// The first fault after which the driver refuses all work until the process ends.
static FATAL: OnceLock<Error> = OnceLock::new();

impl Error {
    /// The failure of a call to the driver. It is remembered if it is [fatal](Self::fatal).
    fn of_driver(call: &'static str, code: CUresult) -> Self {
        use CUresult::*;
        let error = Self::Driver { call, code };
        if let CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_NVLINK_UNCORRECTABLE
        | CUDA_ERROR_CONTAINED
        | CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_TENSOR_MEMORY_LEAK
        | CUDA_ERROR_EXTERNAL_DEVICE = code
        {
            FATAL.get_or_init(|| error.clone());
        }
        error
    }

    /// The fault that has left a GPU useless to this process, if there has been one.
    pub fn fatal() -> Option<&'static Self> {
        FATAL.get()
    }

    pub fn is_out_of_memory(&self) -> bool {
        match self {
            Self::Driver { code, .. } => *code == CUresult::CUDA_ERROR_OUT_OF_MEMORY,
            Self::Cublas { status, .. } => status == "CUBLAS_STATUS_ALLOC_FAILED",
            other => matches!(other, Self::OutOfMemory { .. }),
        }
    }
}

fn describe(code: CUresult) -> String {
    DriverError(code).error_string().map_or("unknown error".into(), |text| text.to_string_lossy().into_owned())
}

/// The outcome of a call to the driver, whose error does not say which function was called.
pub(super) trait DriverResult<T> {
    fn of(self, call: &'static str) -> Result<T, Error>;
}

impl<T> DriverResult<T> for Result<T, DriverError> {
    fn of(self, call: &'static str) -> Result<T, Error> {
        self.map_err(|DriverError(code)| Error::of_driver(call, code))
    }
}
