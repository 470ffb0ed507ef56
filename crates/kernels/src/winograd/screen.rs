//! Which patches Winograd's transform may compute.
//!
//! Take a filter `w` of `n` weights, scaled to the Euclidean norm 1, and a window `x` of a patch `p`. The transform's
//! error is a small multiple of `ε ‖p‖₂`. Summing in another order can give `n ε Σ|xᵢ wᵢ|`. For any threshold `τ`,
//! `|wᵢ| ≥ τ - max(τ - |wᵢ|, 0)`, so by Cauchy and Schwarz
//!
//! ```text
//! Σ|xᵢ wᵢ|  ≥  τ ‖x‖₁ - deficit(τ) ‖x‖₂      where  deficit(τ) = ‖max(τ - |w|, 0)‖₂
//! ```
//!
//! With the largest deficit of any filter, two norms of the window bound the terms of all its results from below. A
//! patch is admitted if that bound is at least `‖p‖₂ / 2n` for each of its windows. So no admitted window is all zeros,
//! none lies beside an outlier or a value that is not finite, and a sum of terms of one sign keeps its sign. Values with
//! short mantissas are left out of `‖x‖₁`, so a sum of small integers, which must be exact, is never admitted.

use std::ops::RangeInclusive;

use super::{Convolution, INPUT_SIDE, SIDE, patch_grid};
use crate::Cpu;
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};

/// The values of `τ √n` that are tried. Sparse inputs need a low threshold, and dense ones do best with a high one.
const THRESHOLDS: [f32; 5] = [1.0 / 32.0, 1.0 / 16.0, 1.0 / 8.0, 1.0 / 4.0, 1.0 / 2.0];
/// The most that `‖p‖₂` may exceed the bound by, however long the sum, so that the error never nears the terms.
const MAX_AMPLIFICATION: f32 = 4096.0;
/// The most that `√n ‖p‖₂` may exceed `‖x‖₁` by. It keeps the usual error, and not only the worst, near a direct sum's.
const MAX_CONCENTRATION: f32 = 32.0;
/// With norms in these ranges, no transformed value or product overflows, and what underflows is negligible.
const PATCH_NORMS: RangeInclusive<f32> = 1e-6..=1e12;
const FILTER_NORMS: RangeInclusive<f64> = 1e-18..=1e12;
/// A value with none of these bits has at most 16 significant ones, as every integer up to 65,536 has.
const LOW_MANTISSA: u32 = 0xff;

/// For each threshold, the largest deficit of any filter. They are infinite if no patch may be admitted.
#[derive(Clone, Copy, Debug)]
pub struct FilterBounds(pub [f32; THRESHOLDS.len()]);

impl FilterBounds {
    /// `weights` has a column for each of the `filters`.
    pub fn of(cpu: Cpu<'_>, weights: &[f32], filters: usize) -> Self {
        cpu.vectorized(
            #[inline(always)]
            || {
                let mut norms = vec![0.0; filters];
                for row in weights.chunks_exact(filters) {
                    norms.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += f64::from(weight).powi(2));
                }
                norms.iter_mut().for_each(|sum| *sum = f64::sqrt(*sum));
                if !norms.iter().all(|norm| *norm == 0.0 || FILTER_NORMS.contains(norm)) {
                    return Self([f32::INFINITY; THRESHOLDS.len()]);
                }
                let root_depth = ((weights.len() / filters) as f64).sqrt();
                let mut squares = vec![0.0; THRESHOLDS.len() * filters];
                for row in weights.chunks_exact(filters) {
                    for (squares, threshold) in squares.chunks_exact_mut(filters).zip(THRESHOLDS) {
                        let threshold = f64::from(threshold) / root_depth;
                        for ((sum, &weight), norm) in squares.iter_mut().zip(row).zip(&norms) {
                            let lack = threshold * norm - f64::from(weight.abs());
                            *sum += if lack > 0.0 { lack * lack } else { 0.0 };
                        }
                    }
                }
                // A filter of zeros gives exact zeros on either path.
                Self(std::array::from_fn(|index| {
                    let filters = squares[index * filters..].iter().zip(&norms).filter(|(_, norm)| **norm > 0.0);
                    filters.map(|(square, norm)| square.sqrt() / norm).fold(0.0, f64::max) as f32
                }))
            },
        )
    }
}

/// Lends `work` the indices of the admitted patches, and of the rejected ones.
pub(super) fn divide<R>(
    cpu: Cpu<'_>,
    convolution: &Convolution<'_>,
    bounds: &FilterBounds,
    work: impl FnOnce(&[u32], &[u32]) -> R,
) -> R {
    let Convolution { window, input, .. } = *convolution;
    let channels = window.channels;
    let pixels = input.len() / channels;
    let count = window.batch * patch_grid(window).iter().product::<usize>();
    with_scratch(2 * (pixels + count), |scratch| {
        let (norms, rest) = scratch.split_at_mut(2 * pixels);
        let (verdicts, order) = bytemuck::cast_slice_mut::<f32, u32>(rest).split_at_mut(count);
        let norms: &mut [PixelNorms] = bytemuck::cast_slice_mut(norms);
        cpu.for_rows(norms, 1, channels, |first, norms| {
            // SAFETY: a `Level` proves its instruction set, and the channels are whole vectors.
            with_simd!(cpu.level(), S => unsafe {
                S::enabled(#[inline(always)] || {
                    for (norms, pixel) in norms.iter_mut().zip(input[first * channels..].chunks_exact(channels)) {
                        *norms = PixelNorms::of::<S>(pixel);
                    }
                })
            });
        });
        cpu.for_rows(verdicts, 1, 256, |first, verdicts| {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (index, verdict) in (first..).zip(verdicts) {
                        *verdict = admits(convolution, index as u32, norms, bounds).into();
                    }
                },
            );
        });
        let with_verdict = |wanted: bool| {
            let verdicts = &*verdicts;
            (0..count as u32).filter(move |&index| (verdicts[index as usize] != 0) == wanted)
        };
        order.iter_mut().zip(with_verdict(true).chain(with_verdict(false))).for_each(|(slot, index)| *slot = index);
        let (admitted, rejected) = order.split_at(with_verdict(true).count());
        work(admitted, rejected)
    })
}

/// What one input pixel adds to the norms of a window.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct PixelNorms {
    /// The sum of the magnitudes of the channels that have long mantissas.
    magnitudes: f32,
    squares: f32,
}

impl PixelNorms {
    /// # Safety
    /// The processor has `S`, and `pixel` is whole vectors.
    #[inline(always)]
    unsafe fn of<S: Simd>(pixel: &[f32]) -> Self {
        // SAFETY: the caller's conditions hold.
        unsafe {
            let mut magnitudes = S::splat(0.0);
            let mut squares = S::splat(0.0);
            for vector in pixel.chunks_exact(S::LANES) {
                let values = S::load(vector.as_ptr());
                magnitudes = magnitudes.plus(values.mapped(magnitude_if_long));
                squares = squares.add_product(values, values);
            }
            Self { magnitudes: magnitudes.sum(), squares: squares.sum() }
        }
    }
}

#[inline(always)]
fn magnitude_if_long(value: f32) -> f32 {
    if value.to_bits() & LOW_MANTISSA == 0 { 0.0 } else { value.abs() }
}

/// The sum under each of a patch's windows, row by row. It only adds, so a small sum is accurate beside a large one.
#[inline(always)]
fn window_sums(cells: &[[f32; INPUT_SIDE]; INPUT_SIDE]) -> [f32; SIDE * SIDE] {
    let mut lines = [0.0; INPUT_SIDE * SIDE];
    for (at, sum) in lines.iter_mut().enumerate() {
        let line = &cells[at / SIDE][at % SIDE..];
        *sum = line[0] + line[1] + line[2];
    }
    let mut sums = [0.0; SIDE * SIDE];
    for (at, sum) in sums.iter_mut().enumerate() {
        *sum = lines[at] + lines[at + SIDE] + lines[at + 2 * SIDE];
    }
    sums
}

/// A NaN fails every comparison here, and so rejects the patch.
#[inline(always)]
fn admits(convolution: &Convolution<'_>, index: u32, norms: &[PixelNorms], bounds: &FilterBounds) -> bool {
    let patch = convolution.locate(index);
    let mut magnitudes = [[0.0; INPUT_SIDE]; INPUT_SIDE];
    let mut squares = [[0.0; INPUT_SIDE]; INPUT_SIDE];
    for down in 0..INPUT_SIDE {
        for across in 0..INPUT_SIDE {
            if let Some(pixel) = convolution.input_pixel(patch, down, across) {
                magnitudes[down][across] = norms[pixel].magnitudes;
                squares[down][across] = norms[pixel].squares;
            }
        }
    }
    let magnitudes = window_sums(&magnitudes);
    let squares = window_sums(&squares);
    // The four windows at the corners tile the patch.
    let patch_norm = (squares[0] + squares[SIDE - 1] + squares[SIDE * (SIDE - 1)] + squares[SIDE * SIDE - 1]).sqrt();
    let depth = (9 * convolution.window.channels) as f32;
    let min_terms = patch_norm / MAX_AMPLIFICATION.min(2.0 * depth);
    let per_root_depth = depth.sqrt().recip();
    let [height, width] = convolution.real_size(patch);
    let mut is_admitted = PATCH_NORMS.contains(&patch_norm);
    for at in 0..SIDE * SIDE {
        let spread = magnitudes[at] * per_root_depth;
        let norm = squares[at].sqrt();
        let mut is_bounded = false;
        for (threshold, deficit) in THRESHOLDS.into_iter().zip(bounds.0) {
            is_bounded |= threshold * spread - deficit * norm >= min_terms;
        }
        let is_real = (at / SIDE < height) & (at % SIDE < width);
        is_admitted &= !is_real | (is_bounded & (MAX_CONCENTRATION * spread >= patch_norm));
    }
    is_admitted
}
