//! The patches that the screen rejects, summed term by term. Each is copied out as a small image of its own.

use super::{Convolution, INPUT_SIDE, Job, SHARED_GROUP, SIDE};
use crate::Cpu;
use crate::gemm::{self, Epilogue, Output, Packed, Rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::window::{Slide, Window};

const OVER_A_PATCH: Slide = Slide { input: INPUT_SIDE, output: SIDE, taps: 3, stride: 1, dilation: 1, before: 0 };

/// No patch is listed twice.
pub(super) fn convolve(cpu: Cpu<'_>, job: &Job<'_>, patches: &[u32], weights: Packed<'_>) {
    let Convolution { window: &Window { channels, .. }, filters, .. } = *job.convolution;
    assert_eq!(weights.shape(), [9 * channels, filters]);
    let image_len = INPUT_SIDE * INPUT_SIDE * channels;
    let sums_len = SIDE * SIDE * filters;
    for group in patches.chunks(SHARED_GROUP / (image_len + sums_len)) {
        with_scratch(group.len() * (image_len + sums_len), |scratch| {
            let (images, sums) = scratch.split_at_mut(group.len() * image_len);
            cpu.for_rows(images, image_len, image_len, |first, images| {
                for (&patch, image) in group[first..].iter().zip(images.chunks_mut(image_len)) {
                    copy_input(job.convolution, patch, image);
                }
            });
            let window = Window { batch: group.len(), rows: OVER_A_PATCH, columns: OVER_A_PATCH, channels };
            let lhs = Rows::patches(images, &window, 0..channels);
            gemm::multiply(cpu, &lhs, weights, Epilogue::default(), Output { data: sums, stride: filters });
            cpu.for_each(group.len(), |index| {
                let sums = &sums[index * sums_len..][..sums_len];
                // SAFETY: a `Level` proves its instruction set, and each patch belongs to one task.
                with_simd!(job.level, S => unsafe {
                    S::enabled(#[inline(always)] || finish::<S>(job, group[index], sums))
                });
            });
        });
    }
}

fn copy_input(convolution: &Convolution<'_>, patch: u32, image: &mut [f32]) {
    let patch = convolution.locate(patch);
    let channels = convolution.window.channels;
    for (place, to) in image.chunks_mut(channels).enumerate() {
        match convolution.input_pixel(patch, place / INPUT_SIDE, place % INPUT_SIDE) {
            Some(pixel) => to.copy_from_slice(&convolution.input[pixel * channels..][..channels]),
            None => to.fill(0.0),
        }
    }
}

/// # Safety
/// The processor has `S`, `sums` holds all 16 pixels, and no other thread has this patch.
#[inline(always)]
unsafe fn finish<S: Simd>(job: &Job<'_>, patch: u32, sums: &[f32]) {
    let patch = job.convolution.locate(patch);
    let filters = job.convolution.filters;
    // SAFETY: the caller's conditions hold, and the filters are whole vectors.
    unsafe {
        for channel in (0..filters).step_by(S::LANES) {
            let mut tile = [[S::splat(0.0)]; SIDE * SIDE];
            for (pixel, [sum]) in tile.iter_mut().enumerate() {
                *sum = S::load(sums.as_ptr().add(pixel * filters + channel));
            }
            job.store(patch, channel, tile);
        }
        job.activate(patch);
    }
}
