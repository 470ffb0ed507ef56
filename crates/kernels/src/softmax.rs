//! Softmax along rows.

use crate::simd::{MAX_LANES, Simd, with_simd};
use crate::{Cpu, Level, math};

/// Each step of a short row would wait for the one before, so up to this many rows take each step together.
const TOGETHER: usize = 8;
/// The floats of such a group, which must stay in the first-level cache.
const GROUP: usize = 4096;

/// Replaces each row of `len` logits by its softmax.
pub fn softmax(cpu: Cpu<'_>, rows: &mut [f32], len: usize) {
    assert!(rows.len().is_multiple_of(len));
    cpu.for_rows(rows, len, 8 * len, |_, rows| {
        let (count, start) = (rows.len() / len, rows.as_mut_ptr());
        // SAFETY: the slice holds that many rows.
        unsafe { softmax_rows(cpu.level(), start, start, [count, len]) }
    });
}

/// # Safety
/// `from` and `to` hold the rows, which are not empty. The two start together or lie apart.
pub(crate) unsafe fn softmax_rows(level: Level, from: *const f32, to: *mut f32, shape: [usize; 2]) {
    // SAFETY: a `Level` proves its instruction set, and the caller vouches that both sides hold the rows.
    with_simd!(level, S => unsafe { S::enabled(#[inline(always)] move || in_groups::<S>(from, to, shape)) })
}

#[inline(always)]
unsafe fn in_groups<S: Simd>(from: *const f32, to: *mut f32, [rows, len]: [usize; 2]) {
    let (whole, rest, together) = (len - len % S::LANES, len % S::LANES, (GROUP / len).clamp(1, TOGETHER));
    let padding: [f32; MAX_LANES] = std::array::from_fn(|lane| if lane < rest { 0.0 } else { f32::NEG_INFINITY });
    // SAFETY: the caller has checked that the processor has `S`, and that both sides hold the rows.
    unsafe {
        // Added to the last, partial vector of a row, it makes the lanes beyond the row count for nothing.
        let padding = S::load(padding.as_ptr());
        let mut per_row = [0.0; TOGETHER];
        for first in (0..rows).step_by(together) {
            let (starts, per_row) = ((first * len..).step_by(len), &mut per_row[..together.min(rows - first)]);
            for (start, largest) in starts.clone().zip(&mut *per_row) {
                // A NaN is passed over here, but still reaches every result through the sum.
                let mut lanes = S::splat(f32::NEG_INFINITY);
                for at in (start..start + whole).step_by(S::LANES) {
                    lanes = lanes.raised_to(S::load(from.add(at)));
                }
                if rest > 0 {
                    lanes = lanes.raised_to(S::load_first(from.add(start + whole), rest).plus(padding));
                }
                *largest = lanes.largest();
            }
            for (start, own) in starts.clone().zip(&mut *per_row) {
                let (largest, mut sums) = (S::splat(*own), S::splat(0.0));
                for at in (start..start + whole).step_by(S::LANES) {
                    let powers = S::load(from.add(at)).minus(largest).mapped(math::quick_exp);
                    powers.store(to.add(at));
                    sums = sums.plus(powers);
                }
                if rest > 0 {
                    let logits = S::load_first(from.add(start + whole), rest).plus(padding);
                    let powers = logits.minus(largest).mapped(math::quick_exp);
                    powers.store_first(to.add(start + whole), rest);
                    sums = sums.plus(powers);
                }
                *own = 1.0 / sums.sum();
            }
            for (start, &scale) in starts.zip(&*per_row) {
                for at in (start..start + whole).step_by(S::LANES) {
                    S::load(to.add(at)).times(S::splat(scale)).store(to.add(at));
                }
                if rest > 0 {
                    let last = to.add(start + whole);
                    S::load_first(last, rest).times(S::splat(scale)).store_first(last, rest);
                }
            }
        }
    }
}
