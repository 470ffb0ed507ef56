//! From random words to samples, in the way that gives TensorFlow's numbers.

use std::f64::consts::TAU;

use half::{bf16, f16};

use super::philox::{Philox, joined};
use crate::prelude::*;

/// Roughly the simple operations in making a block, and in making its normal samples too.
const BLOCK_COST: usize = 200;
const NORMAL_COST: usize = 800;

/// Rejection uses an unknown number of blocks, so each truncated sample is set this many aside.
const BLOCKS_PER_TRUNCATED_SAMPLE: usize = 64;
/// The number of standard deviations beyond which a sample is drawn again.
const TRUNCATION: f64 = 2.0;
/// Keeps the logarithm in the Box-Muller transform finite.
const MIN_UNIFORM: f64 = 1e-7;

#[derive(Clone, Copy)]
pub(super) enum Distribution {
    Uniform,
    Normal,
    TruncatedNormal,
}

impl Distribution {
    /// Result 0, which is of a float type.
    pub fn sample(self, cx: &Context<'_>, stream: Philox, dtype: DType) -> Tensors {
        // Normal halves are rounded from `f32`, but uniform ones must not round up to 1.
        let is_rounded = DTypes::HALVES.contains(dtype) && !matches!(self, Self::Uniform);
        let mut out = cx.allocate(if is_rounded { DType::F32 } else { dtype }, cx.output_shape(0)?)?;
        let mut sampler = Sampler { cx, stream, out: &mut out };
        match (self, dtype) {
            (Self::Uniform, DType::F16) => sampler.by_block(BLOCK_COST, |words| words.map(uniform_f16)),
            (Self::Uniform, DType::BF16) => sampler.by_block(BLOCK_COST, |words| words.map(uniform_bf16)),
            (Self::Uniform, DType::F64) => sampler.by_block(BLOCK_COST, uniform_f64s),
            (Self::Uniform, _) => sampler.by_block(BLOCK_COST, |words| words.map(uniform_f32)),
            (Self::Normal, DType::F64) => sampler.by_block(NORMAL_COST, normal_f64s),
            (Self::Normal, _) => sampler.by_block(NORMAL_COST, normal_f32s),
            (Self::TruncatedNormal, DType::F64) => sampler.truncated(normal_f64s),
            (Self::TruncatedNormal, _) => sampler.truncated(normal_f32s),
        }
        Ok(if is_rounded { cx.cast(&out, dtype)? } else { out }.into())
    }
}

/// Result 0, uniform from the scalar `low` up to, but not including, the scalar `high`.
///
/// As in TensorFlow, a call with wrong bounds fails before it takes its `stream`, and so changes no later call.
pub(super) fn sample_integers(
    cx: &Context<'_>,
    stream: impl FnOnce() -> KernelResult<Philox>,
    low: &Tensor,
    high: &Tensor,
) -> Tensors {
    let mut out = cx.output(0)?;
    if out.is_empty() {
        return Ok(out.into());
    }
    let widened = |bound: &Tensor| -> KernelResult<i128> {
        with_type!([I32 i32, I64 i64, U32 u32, U64 u64], bound.dtype(), T => Ok(bound.values::<T>()[0].into()))
    };
    let (low, high) = (widened(low)?, widened(high)?);
    ensure!(low < high, "minval is {low}, but must be less than maxval, which is {high}");
    // In two's complement the signed types need no code of their own.
    let (start, span) = (low as u64, (high - low) as u64);
    let mut sampler = Sampler { cx, stream: stream()?, out: &mut out };
    if sampler.out.dtype().size() == Some(size_of::<u32>()) {
        sampler.by_block(BLOCK_COST, |words| words.map(|word| (start as u32).wrapping_add(word % span as u32)));
    } else {
        sampler.by_block(BLOCK_COST, |[a, b, c, d]| {
            [joined(a, b), joined(c, d)].map(|bits| start.wrapping_add(bits % span))
        });
    }
    Ok(out.into())
}

/// Fills a tensor in groups. Each has its own place in the stream, so the result does not depend on the threads.
struct Sampler<'a> {
    cx: &'a Context<'a>,
    stream: Philox,
    out: &'a mut Tensor,
}

impl Sampler<'_> {
    fn by_group<T: Element + Copy, const N: usize>(
        &mut self,
        blocks_per_group: usize,
        cost: usize,
        draw: impl Fn(Philox) -> [T; N] + Sync,
    ) {
        let stream = self.stream;
        self.cx.for_rows(self.out.slots_mut::<T>(), N, cost, |first, samples| {
            for (index, group) in (first..).zip(samples.chunks_mut(N)) {
                let drawn = draw(stream.skipped(index as u128 * blocks_per_group as u128));
                group.iter_mut().zip(drawn).for_each(|(slot, sample)| *slot = sample);
            }
        });
    }

    fn by_block<T: Element + Copy, const N: usize>(
        &mut self,
        cost: usize,
        convert: impl Fn([u32; 4]) -> [T; N] + Sync,
    ) {
        self.by_group(1, cost, |stream| convert(stream.block()));
    }

    fn truncated<T: Element + Copy + Into<f64>, const N: usize>(&mut self, normals: fn([u32; 4]) -> [T; N]) {
        self.by_group(N * BLOCKS_PER_TRUNCATED_SAMPLE, NORMAL_COST, |stream| {
            let candidates = (0..).flat_map(|blocks| normals(stream.skipped(blocks).block()));
            let accepted = candidates.filter(|&sample| sample.into().abs() < TRUNCATION);
            let mut group = [T::default(); N];
            group.iter_mut().zip(accepted).for_each(|(slot, sample)| *slot = sample);
            group
        });
    }
}

// Random bits in the mantissa of 1 give a number in [1, 2).

fn uniform_f16(word: u32) -> f16 {
    f16::from_bits(f16::ONE.to_bits() | word as u16 & 0x3FF) - f16::ONE
}

fn uniform_bf16(word: u32) -> bf16 {
    bf16::from_bits(bf16::ONE.to_bits() | word as u16 & 0x7F) - bf16::ONE
}

fn uniform_f32(word: u32) -> f32 {
    f32::from_bits(1_f32.to_bits() | word & 0x7F_FFFF) - 1.0
}

pub(super) fn uniform_f64s([a, b, c, d]: [u32; 4]) -> [f64; 2] {
    [joined(b, a), joined(d, c)].map(|bits| f64::from_bits(1_f64.to_bits() | bits & 0xF_FFFF_FFFF_FFFF) - 1.0)
}

fn normal_f32s(words: [u32; 4]) -> [f32; 4] {
    let box_muller = |length: f32, turn: f32| {
        let radius = (-2.0 * length.max(MIN_UNIFORM as f32).ln()).sqrt();
        let (sine, cosine) = ((TAU * f64::from(turn)) as f32).sin_cos();
        [radius * sine, radius * cosine]
    };
    let [a, b, c, d] = words.map(uniform_f32);
    bytemuck::cast([box_muller(a, b), box_muller(c, d)])
}

pub(super) fn normal_f64s(words: [u32; 4]) -> [f64; 2] {
    let [length, turn] = uniform_f64s(words);
    let radius = (-2.0 * length.max(MIN_UNIFORM).ln()).sqrt();
    let (sine, cosine) = (TAU * turn).sin_cos();
    [radius * sine, radius * cosine]
}
