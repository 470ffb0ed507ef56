//! Copies to, from and within a GPU.

use std::ptr;
use std::sync::PoisonError;

use cudarc::driver::sys::{CUevent_flags, CUevent_st, CUmemorytype, CUpointer_attribute};

use super::error::driver;
use super::stream::Handle;
use super::{Error, Gpu, Pinned, Span};

const STAGES: usize = 4;
const STAGE_BYTES: usize = 2 << 20;
/// From this size on, it is cheaper to wait for the GPU to read page-locked memory than to stage it.
const DIRECT_BYTES: usize = 256 << 10;

/// A ring of page-locked buffers that uploads pass through. The host fills one while the GPU reads another, and waits
/// only when it is a whole ring ahead.
#[derive(Default)]
pub(super) struct Staging {
    stages: [Option<Stage>; STAGES],
    current: usize,
    used: usize,
}

struct Stage {
    buffer: Pinned,
    /// Recorded when the buffer is full, so it passes once the GPU has read all of it.
    drained: Handle<CUevent_st>,
}

impl Stage {
    fn new(gpu: &Gpu) -> Result<Self, Error> {
        let (buffer, mut event) = (gpu.pinned(STAGE_BYTES)?, ptr::null_mut());
        // SAFETY: writes one handle.
        unsafe { driver!(cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }?;
        Ok(Self { buffer, drained: Handle(event) })
    }
}

impl Staging {
    /// Queues a copy of as many of the bytes as fit in one stage, and returns their number.
    fn send(&mut self, gpu: &Gpu, bytes: &[u8], to: u64) -> Result<usize, Error> {
        let stream = gpu.stream.bind()?;
        if let Some(full) = self.stages[self.current].as_ref().filter(|_| self.used == STAGE_BYTES) {
            let next = (self.current + 1) % STAGES;
            // SAFETY: events are never destroyed.
            unsafe {
                driver!(cuEventRecord(full.drained.0, stream))?;
                self.stages[next].iter().try_for_each(|stage| driver!(cuEventSynchronize(stage.drained.0)))?;
            }
            (self.current, self.used) = (next, 0);
        }
        let stage = match &mut self.stages[self.current] {
            Some(stage) => stage,
            vacant => vacant.insert(Stage::new(gpu)?),
        };
        let (start, len) = (self.used, bytes.len().min(STAGE_BYTES - self.used));
        self.used += len.next_multiple_of(256);
        // SAFETY: this part of the buffer is not in use by any queued copy, and is left alone until it is drained.
        unsafe {
            let staged = stage.buffer.as_ptr().add(start).as_ptr();
            staged.copy_from_nonoverlapping(bytes.as_ptr(), len);
            driver!(cuMemcpyHtoDAsync_v2(to, staged.cast(), len, stream))?;
        }
        Ok(len)
    }
}

fn is_pinned(bytes: &[u8]) -> bool {
    let (attribute, mut kind) = (CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0_u32);
    // SAFETY: this attribute is one integer. Asking about ordinary memory is a harmless error.
    let known = unsafe { driver!(cuPointerGetAttribute((&raw mut kind).cast(), attribute, bytes.as_ptr() as u64)) };
    known.is_ok() && kind == CUmemorytype::CU_MEMORYTYPE_HOST as u32
}

impl Gpu {
    /// Queues a copy to the GPU. `from` may change as soon as this returns.
    pub fn upload(&self, from: &[u8], to: Span<'_>) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        let (to, stream) = (self.own(to), self.stream.bind()?);
        if from.len() >= DIRECT_BYTES && is_pinned(from) {
            // SAFETY: both sides have this length, and the copy ends before the borrow does.
            unsafe { driver!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream)) }?;
            return self.synchronize();
        }
        let mut sent = 0;
        while sent < from.len() {
            let mut staging = self.staging.lock().unwrap_or_else(PoisonError::into_inner);
            sent += staging.send(self, &from[sent..], to + sent as u64)?;
        }
        Ok(())
    }

    /// Copies to the host, and so waits for all the work queued before.
    pub fn download(&self, from: Span<'_>, to: &mut [u8]) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        let (from, stream) = (self.own(from), self.stream.bind()?);
        if !to.is_empty() {
            // SAFETY: both sides have this length, and the copy ends before the borrow does.
            unsafe { driver!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), stream)) }?;
        }
        self.synchronize()
    }

    /// Queues a copy within this GPU. The spans are the same or do not overlap.
    pub fn copy(&self, from: Span<'_>, to: Span<'_>) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        if self.own(from) == self.own(to) || to.is_empty() {
            return Ok(());
        }
        assert!(!from.overlaps(to), "the spans overlap");
        let stream = self.stream.bind()?;
        // SAFETY: both spans have this length.
        unsafe { driver!(cuMemcpyDtoDAsync_v2(to.address(), from.address(), to.len(), stream)) }
    }

    /// Waits for all queued work, and reports its faults.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize()
    }
}
