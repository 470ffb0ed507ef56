//! Copies to, from and within a GPU.

use std::{ptr, slice};

use cudarc::driver::result::{self, event};
use cudarc::driver::sys::{self, CUevent_st, CUmemorytype, CUpointer_attribute, CUstream};

use super::error::DriverResult;
use super::stream::{Handle, lock, new_event};
use super::{ALIGNMENT, Error, Gpu, Pinned, Span};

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

impl Staging {
    /// Queues a copy of as many of the bytes as fit in one stage, and returns their number.
    fn send(&mut self, gpu: &Gpu, stream: CUstream, bytes: &[u8], to: u64) -> Result<usize, Error> {
        if let Some(full) = self.stages[self.current].as_ref().filter(|_| self.used == STAGE_BYTES) {
            let next = (self.current + 1) % STAGES;
            // SAFETY: events are never destroyed.
            unsafe {
                event::record(full.drained.0, stream).of("cuEventRecord")?;
                if let Some(stage) = &self.stages[next] {
                    event::synchronize(stage.drained.0).of("cuEventSynchronize")?;
                }
            }
            self.current = next;
            self.used = 0;
        }
        let stage = match &mut self.stages[self.current] {
            Some(stage) => stage,
            vacant => vacant.insert(Stage { buffer: gpu.pinned(STAGE_BYTES)?, drained: new_event()? }),
        };
        let start = self.used;
        let len = bytes.len().min(STAGE_BYTES - start);
        self.used += len.next_multiple_of(ALIGNMENT);
        // SAFETY: this part of the buffer is not in use by any queued copy, and is left alone until it is drained.
        unsafe {
            let staged = slice::from_raw_parts_mut(stage.buffer.as_ptr().add(start).as_ptr(), len);
            staged.copy_from_slice(&bytes[..len]);
            result::memcpy_htod_async(to, staged, stream).of("cuMemcpyHtoDAsync")?;
        }
        Ok(len)
    }
}

fn is_pinned(bytes: &[u8]) -> bool {
    let mut attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    let mut kind = 0_u32;
    let mut value = ptr::from_mut(&mut kind).cast();
    // SAFETY: this attribute is one integer. Unlike the query for a single attribute, this takes ordinary memory.
    let known = unsafe { sys::cuPointerGetAttributes(1, &mut attribute, &mut value, bytes.as_ptr() as u64) };
    known.result().is_ok() && kind == CUmemorytype::CU_MEMORYTYPE_HOST as u32
}

impl Gpu {
    /// Queues a copy to the GPU. `from` may change as soon as this returns.
    pub fn upload(&self, from: &[u8], to: Span<'_>) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        let stream = self.stream_outside_graphs("copies from the host")?;
        let to = self.own(to);
        if from.len() >= DIRECT_BYTES && is_pinned(from) {
            // SAFETY: both sides have this length, and the copy ends before the borrow does.
            stream.submit(|raw| unsafe { result::memcpy_htod_async(to, from, raw) }.of("cuMemcpyHtoDAsync"))?;
            return stream.synchronize();
        }
        let mut sent = 0;
        while sent < from.len() {
            stream.submit(|raw| {
                sent += lock(&stream.staging).send(self, raw, &from[sent..], to + sent as u64)?;
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Copies to the host, and so waits for all the work that the current stream has been given.
    pub fn download(&self, from: Span<'_>, to: &mut [u8]) -> Result<(), Error> {
        self.download_joined(&[from], to)
    }

    /// The bytes of several small spans, one after the other, for which the host waits once.
    pub fn download_all(&self, spans: &[Span<'_>]) -> Result<Vec<u8>, Error> {
        // Each copy to ordinary memory would be a wait of its own.
        let pinned = self.pinned(spans.iter().map(|span| span.len()).sum())?;
        // SAFETY: the memory is initialized, and nothing else refers to it.
        let bytes = unsafe { slice::from_raw_parts_mut(pinned.as_ptr().as_ptr(), pinned.len()) };
        self.download_joined(spans, bytes)?;
        Ok(bytes.to_vec())
    }

    fn download_joined(&self, spans: &[Span<'_>], mut to: &mut [u8]) -> Result<(), Error> {
        assert_eq!(spans.iter().map(|span| span.len()).sum::<usize>(), to.len());
        let stream = self.stream_outside_graphs("copies to the host")?;
        let queued = spans.iter().filter(|span| !span.is_empty()).try_for_each(|&span| {
            let from = self.own(span);
            let part = to.split_off_mut(..span.len()).expect("the lengths have been compared");
            // SAFETY: both sides have this length, and the copy ends before the borrow does.
            stream.submit(|raw| unsafe { result::memcpy_dtoh_async(part, from, raw) }.of("cuMemcpyDtoHAsync"))
        });
        queued.and(stream.synchronize())
    }

    /// Queues a copy within this GPU. The spans are the same or do not overlap.
    pub fn copy(&self, from: Span<'_>, to: Span<'_>) -> Result<(), Error> {
        assert_eq!(from.len(), to.len());
        if self.own(from) == self.own(to) || to.is_empty() {
            return Ok(());
        }
        assert!(!from.overlaps(to), "the spans overlap");
        self.submit(|raw| {
            // SAFETY: both spans have this length.
            unsafe { result::memcpy_dtod_async(to.address(), from.address(), to.len(), raw) }.of("cuMemcpyDtoDAsync")
        })
    }
}
