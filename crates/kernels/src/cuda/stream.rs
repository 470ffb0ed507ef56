//! A GPU's context, and the one queue of its work.

use std::ptr;

use cudarc::driver::sys::{CUctx_st, CUdevice, CUstream, CUstream_flags, CUstream_st};

use super::Error;
use super::error::driver;

/// An object of the driver or of cuBLAS, which lives as long as the process.
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: handles are opaque, and not tied to the thread that made them.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: the driver locks its own objects, and the cuBLAS handle is kept in a mutex.
unsafe impl<T> Sync for Handle<T> {}

pub(super) struct Stream {
    pub ordinal: usize,
    context: Handle<CUctx_st>,
    stream: Handle<CUstream_st>,
}

impl Stream {
    /// Uses the primary context, which other CUDA libraries in the process share.
    pub fn new(ordinal: usize, device: CUdevice) -> Result<Self, Error> {
        let (mut context, mut stream) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: each call writes one handle, or takes one that was just made.
        unsafe {
            driver!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            driver!(cuCtxSetCurrent(context))?;
            driver!(cuStreamCreate(&mut stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        Ok(Self { ordinal, context: Handle(context), stream: Handle(stream) })
    }

    /// Makes the context current on this thread. It is the only way to the raw stream, so that no call forgets to.
    pub fn bind(&self) -> Result<CUstream, Error> {
        // SAFETY: the context is never released.
        unsafe { driver!(cuCtxSetCurrent(self.context.0)) }?;
        Ok(self.stream.0)
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        let stream = self.bind()?;
        // SAFETY: the stream is never destroyed.
        unsafe { driver!(cuStreamSynchronize(stream)) }
    }
}
