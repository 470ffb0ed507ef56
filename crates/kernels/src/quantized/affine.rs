//! The map between floats and the bytes that stand for them.

use crate::Cpu;
use crate::simd::{Simd, with_simd};

/// Added to a float between 0 and 255, this leaves the nearest integer in the lowest byte.
const ROUNDER: f32 = (3 << 22) as f32;

/// The byte `q` stands for `(q - zero_point) * scale`, so zero is exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    pub scale: f32,
    pub zero_point: u8,
}

impl Affine {
    /// With a scale between these, the value of every byte is finite and is quantized to that byte again.
    pub const MIN_SCALE: f32 = 1e-36;
    pub const MAX_SCALE: f32 = 1e36;

    /// The finest map that reaches both ends of a range, and zero.
    #[inline]
    pub fn covering([low, high]: [f32; 2]) -> Self {
        let low = low.min(0.0);
        let scale = (high.max(0.0) / 255.0 - low / 255.0).max(Self::MIN_SCALE);
        Self { scale, zero_point: (-low / scale + 0.5) as u8 }
    }

    /// The byte that is nearest to a value. A NaN gives 0.
    #[inline]
    pub fn quantize(self, value: f32) -> u8 {
        let zero_point = f32::from(self.zero_point);
        let steps = (value * self.scale.recip()).max(-zero_point).min(255.0 - zero_point);
        (steps + (ROUNDER + zero_point)).to_bits() as u8
    }

    #[inline]
    pub fn dequantize(self, byte: u8) -> f32 {
        (f32::from(byte) - f32::from(self.zero_point)) * self.scale
    }

    /// Writes the value of the byte that is nearest to each value.
    pub fn round(self, cpu: Cpu<'_>, values: &[f32], out: &mut [f32]) {
        assert_eq!(values.len(), out.len());
        cpu.for_rows(out, 1, 1, |first, out| {
            let pairs = out.iter_mut().zip(&values[first..]);
            cpu.vectorized(
                #[inline(always)]
                || pairs.for_each(|(to, &value)| *to = self.dequantize(self.quantize(value))),
            );
        });
    }
}

/// [`Affine::quantize`] on vectors.
#[derive(Clone, Copy)]
pub(super) struct Quantizer<S> {
    reciprocal: S,
    bounds: [S; 2],
    rounder: S,
}

impl<S: Simd> Quantizer<S> {
    /// # Safety
    /// The processor has `S`.
    #[inline(always)]
    pub unsafe fn new(affine: Affine) -> Self {
        let zero_point = f32::from(affine.zero_point);
        // SAFETY: the caller has checked the instruction set.
        unsafe {
            Self {
                reciprocal: S::splat(affine.scale.recip()),
                bounds: [S::splat(-zero_point), S::splat(255.0 - zero_point)],
                rounder: S::splat(ROUNDER + zero_point),
            }
        }
    }

    /// # Safety
    /// There is room for `count` bytes, which are at most a vector's lanes.
    #[inline(always)]
    pub unsafe fn store(&self, values: S, to: *mut u8, count: usize) {
        let [low, high] = self.bounds;
        // SAFETY: a quantizer exists only if the processor has `S`, and the caller vouches for the room.
        unsafe {
            low.raised_to(values.times(self.reciprocal)).lowered_to(high).plus(self.rounder).store_bytes(to, count)
        }
    }

    #[inline(always)]
    pub fn write(&self, values: &[f32], out: &mut [u8]) {
        assert_eq!(values.len(), out.len());
        let whole = values.len() / S::LANES * S::LANES;
        // SAFETY: a quantizer exists only if the processor has `S`, and each access lies inside both slices.
        unsafe {
            for at in (0..whole).step_by(S::LANES) {
                self.store(S::load(values.as_ptr().add(at)), out.as_mut_ptr().add(at), S::LANES);
            }
            if whole < values.len() {
                let rest = values.len() - whole;
                self.store(S::load_first(values.as_ptr().add(whole), rest), out.as_mut_ptr().add(whole), rest);
            }
        }
    }
}

/// The range of some values and of zero. It is not finite if one of them is not.
#[derive(Clone, Copy, Default)]
pub(super) struct Range {
    low: f32,
    high: f32,
    is_broken: bool,
}

impl Range {
    /// # Safety
    /// The processor has `S`.
    #[inline(always)]
    pub unsafe fn of<S: Simd>(values: &[f32]) -> Self {
        // SAFETY: the caller has checked the instruction set, and no lane past the end of `values` is read.
        unsafe {
            let zero = S::splat(0.0);
            // Each vector of a step has sums of its own, so that none waits for the last.
            let [mut low, mut high, mut poison] = [[zero; 4]; 3];
            let mut add = |part: usize, vector: S| {
                low[part] = low[part].lowered_to(vector);
                high[part] = high[part].raised_to(vector);
                poison[part] = poison[part].add_product(vector, zero);
            };
            let steps = values.chunks_exact(4 * S::LANES);
            for rest in steps.remainder().chunks(S::LANES) {
                add(0, S::load_up_to(rest.as_ptr(), rest.len()));
            }
            for step in steps {
                for part in 0..4 {
                    add(part, S::load(step.as_ptr().add(part * S::LANES)));
                }
            }
            Self {
                low: -zero.minus(low[0].lowered_to(low[1]).lowered_to(low[2].lowered_to(low[3]))).largest(),
                high: high[0].raised_to(high[1]).raised_to(high[2].raised_to(high[3])).largest(),
                is_broken: poison[0].plus(poison[1]).plus(poison[2].plus(poison[3])).sum().is_nan(),
            }
        }
    }

    /// The range of each run of `len` values.
    pub fn of_each(cpu: Cpu<'_>, values: &[f32], len: usize) -> Vec<Self> {
        let mut ranges = vec![Self::default(); values.len() / len];
        cpu.for_rows(&mut ranges, 1, len / 4, |first, ranges| {
            // SAFETY: a `Level` proves its instruction set.
            with_simd!(cpu.level(), S => unsafe {
                S::enabled(#[inline(always)] || {
                    for (range, run) in ranges.iter_mut().zip(values[first * len..].chunks(len)) {
                        *range = Self::of::<S>(run);
                    }
                })
            })
        });
        ranges
    }

    /// The largest magnitude, or a NaN.
    #[inline]
    pub fn magnitude(self) -> f32 {
        if self.is_broken { f32::NAN } else { self.high.max(-self.low) }
    }

    #[inline]
    pub fn within(self, magnitude: f32) -> Self {
        Self { low: self.low.max(-magnitude), high: self.high.min(magnitude), ..self }
    }

    pub fn joined(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            is_broken: self.is_broken || other.is_broken,
        }
    }

    /// A value that is not finite makes the scale a NaN, and so every result that shares the scale.
    #[inline]
    pub fn affine(self) -> Affine {
        if self.is_broken { Affine { scale: f32::NAN, zero_point: 0 } } else { Affine::covering([self.low, self.high]) }
    }
}
