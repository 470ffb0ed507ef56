//! The patches that the screen admits, computed through Winograd's transforms.
//!
//! Patches of the input and the filters are taken to the polynomials' values at 0, ±1, ±2 and infinity. There the
//! convolution is one matrix product for each of the 36 points. The error is some ten times that of the direct sum.

use super::{CHANNEL_STEP, Convolution, INPUT_SIDE, Job, MIN_PATCHES, SHARED_GROUP, SIDE};
use crate::cpu::{SharedPointer, share};
use crate::gemm::{self, Epilogue, Matrix, Output, Packed, Rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::{Cpu, Level};

const POINTS: usize = INPUT_SIDE * INPUT_SIDE;
/// The floats of a group of patches and their products, when it is one thread's own and should stay in its cache.
const OWN_GROUP: usize = 120 << 10;
/// A thread's own group must have this many patches to repay its reading all the weights.
const MIN_OWN_PATCHES: usize = 18;

const FILTER_TRANSFORM: [[f32; 3]; 6] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];

/// `shape` is the channels and the filters.
pub fn packed_len(level: Level, shape: [usize; 2]) -> usize {
    POINTS * gemm::packed_len(level, shape)
}

/// `filter` is `[3, 3, channels, filters]`.
pub fn pack(cpu: Cpu<'_>, filter: &[f32], shape: [usize; 2], out: &mut [f32]) {
    let (len, packed_len) = (shape[0] * shape[1], gemm::packed_len(cpu.level(), shape));
    assert!(filter.len() == 9 * len && out.len() == POINTS * packed_len);
    cpu.for_rows(out, packed_len, 4 * len, |first, part| {
        let mut values = vec![0.0; len];
        for (point, out) in (first..).zip(part.chunks_mut(packed_len)) {
            values.fill(0.0);
            for (tap, weights) in filter.chunks(len).enumerate() {
                let factor = FILTER_TRANSFORM[point / 6][tap / 3] * FILTER_TRANSFORM[point % 6][tap % 3];
                if factor != 0.0 {
                    values.iter_mut().zip(weights).for_each(|(value, weight)| *value += factor * weight);
                }
            }
            gemm::pack(Cpu::serial(cpu.level()), Matrix { data: &values, shape, strides: [shape[1], 1] }, out);
        }
    });
}

/// No patch is listed twice.
pub(super) fn convolve(cpu: Cpu<'_>, job: &Job<'_>, patches: &[u32], weights: &[f32]) {
    let Convolution { window, filters, .. } = *job.convolution;
    assert_eq!(weights.len(), packed_len(job.level, [window.channels, filters]));
    if patches.is_empty() {
        return;
    }
    let count = patches.len();
    let per_patch = POINTS * (window.channels + filters);
    let own_groups = count.div_ceil((OWN_GROUP / per_patch).max(1)).next_multiple_of(cpu.threads());
    if count / own_groups >= MIN_OWN_PATCHES {
        let serial = Cpu::serial(job.level);
        cpu.for_each(own_groups, |index| run(serial, job, &patches[share(count, own_groups, index)], weights));
    } else {
        let groups = count.div_ceil((SHARED_GROUP / per_patch).max(2 * MIN_PATCHES));
        (0..groups).for_each(|index| run(cpu, job, &patches[share(count, groups, index)], weights));
    }
}

/// No two calls are given the same patch.
fn run(cpu: Cpu<'_>, job: &Job<'_>, group: &[u32], weights: &[f32]) {
    let level = job.level;
    let count = group.len();
    let shape @ [channels, filters] = [job.convolution.window.channels, job.convolution.filters];
    // The odd line keeps the 36 values of a patch out of each other's cache sets.
    let [in_step, out_step] = shape.map(|width| ((count * width / CHANNEL_STEP) | 1) * CHANNEL_STEP);
    with_scratch(channels + POINTS * (in_step + out_step), |scratch| {
        let (zeros, rest) = scratch.split_at_mut(channels);
        let (values, products) = rest.split_at_mut(POINTS * in_step);
        zeros.fill(0.0);
        let start = SharedPointer(values.as_mut_ptr());
        cpu.for_each(count, |index| {
            let to = start.get().wrapping_add(index * channels);
            // SAFETY: the input has been checked, and each patch has its own row at each point.
            with_simd!(level, S => unsafe {
                S::enabled(#[inline(always)] || to_points::<S>(job.convolution, group[index], zeros, to, in_step))
            });
        });
        let packed_len = weights.len() / POINTS;
        cpu.for_rows(products, out_step, count * channels * filters, |first, part| {
            for (point, data) in (first..).zip(part.chunks_mut(out_step)) {
                let lhs = Rows::matrix(&values[point * in_step..], count, channels, channels);
                let rhs = Packed::new(level, &weights[point * packed_len..][..packed_len], shape);
                gemm::multiply(Cpu::serial(level), &lhs, rhs, Epilogue::default(), Output { data, stride: filters });
            }
        });
        cpu.for_each(count, |index| {
            let from = products[index * filters..].as_ptr();
            // SAFETY: the output and the epilogue have been checked, and each patch has its own pixels.
            with_simd!(level, S => unsafe {
                S::enabled(#[inline(always)] || to_pixels::<S>(job, group[index], from, out_step))
            });
        });
    });
}

/// Writes the channels of a patch at each point, `step` apart.
///
/// # Safety
/// The processor has `S`, `zeros` is as long as a pixel, and `to` is valid for all the points.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the values in registers")]
unsafe fn to_points<S: Simd>(convolution: &Convolution<'_>, patch: u32, zeros: &[f32], to: *mut f32, step: usize) {
    let patch = convolution.locate(patch);
    let channels = convolution.window.channels;
    let mut pixels = [[zeros.as_ptr(); 6]; 6];
    for down in 0..6 {
        for across in 0..6 {
            if let Some(pixel) = convolution.input_pixel(patch, down, across) {
                pixels[down][across] = convolution.input[pixel * channels..].as_ptr();
            }
        }
    }
    // SAFETY: the caller's conditions hold, and every pixel has `channels` values, which are whole vectors.
    unsafe {
        for channel in (0..channels).step_by(S::LANES) {
            let mut halfway = [[S::splat(0.0); 6]; 6];
            for down in 0..6 {
                let mut line = [S::splat(0.0); 6];
                for across in 0..6 {
                    line[across] = S::load(pixels[down][across].add(channel));
                }
                halfway[down] = evaluate(line);
            }
            for across in 0..6 {
                let values = evaluate(column(&halfway, across));
                for down in 0..6 {
                    values[down].store(to.add((down * 6 + across) * step + channel));
                }
            }
        }
    }
}

/// Writes a patch of the output from its products at each point, which lie `step` apart.
///
/// # Safety
/// The processor has `S`, `from` is valid for all the points, and no other thread has this patch.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the values in registers")]
unsafe fn to_pixels<S: Simd>(job: &Job<'_>, patch: u32, from: *const f32, step: usize) {
    let patch = job.convolution.locate(patch);
    // SAFETY: the caller's conditions hold, and the filters are whole vectors.
    unsafe {
        for channel in (0..job.convolution.filters).step_by(S::LANES) {
            let mut halfway = [[S::splat(0.0); SIDE]; 6];
            for down in 0..6 {
                let mut line = [S::splat(0.0); 6];
                for across in 0..6 {
                    line[across] = S::load(from.add((down * 6 + across) * step + channel));
                }
                halfway[down] = interpolate(line);
            }
            let mut tile = [[S::splat(0.0)]; SIDE * SIDE];
            for across in 0..SIDE {
                let sums = interpolate(column(&halfway, across));
                for down in 0..SIDE {
                    tile[down * SIDE + across] = [sums[down]];
                }
            }
            job.store(patch, channel, tile);
        }
        job.activate(patch);
    }
}

#[inline(always)]
fn column<S: Copy, const N: usize>(rows: &[[S; N]; 6], at: usize) -> [S; 6] {
    [rows[0][at], rows[1][at], rows[2][at], rows[3][at], rows[4][at], rows[5][at]]
}

/// Six cells of the input, at the six points.
#[inline(always)]
unsafe fn evaluate<S: Simd>([a, b, c, d, e, f]: [S; 6]) -> [S; 6] {
    // SAFETY: the caller has checked that the processor has `S`.
    unsafe {
        let (two, four) = (S::splat(2.0), S::splat(4.0));
        let (even_at_one, odd_at_one) = (e.add_product(c, S::splat(-4.0)), d.add_product(b, S::splat(-4.0)));
        let (even_at_two, odd_at_two) = (e.minus(c), d.minus(b));
        [
            even_at_two.add_product(a.minus(c), four),
            even_at_one.plus(odd_at_one),
            even_at_one.minus(odd_at_one),
            even_at_two.add_product(odd_at_two, two),
            even_at_two.add_product(odd_at_two, S::splat(-2.0)),
            f.minus(d).add_product(odd_at_two, S::splat(-4.0)),
        ]
    }
}

/// Four cells of the output, from the products at the six points.
#[inline(always)]
unsafe fn interpolate<S: Simd>([zero, one, minus_one, two, minus_two, infinity]: [S; 6]) -> [S; SIDE] {
    // SAFETY: the caller has checked that the processor has `S`.
    unsafe {
        let (even_near, odd_near) = (one.plus(minus_one), one.minus(minus_one));
        let (even_far, odd_far) = (two.plus(minus_two), two.minus(minus_two));
        [
            zero.plus(even_near).plus(even_far),
            odd_near.add_product(odd_far, S::splat(2.0)),
            even_near.add_product(even_far, S::splat(4.0)),
            odd_near.add_product(odd_far, S::splat(8.0)).plus(infinity),
        ]
    }
}
