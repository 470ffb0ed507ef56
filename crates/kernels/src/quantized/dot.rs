//! The instructions that multiply a word of activations by a word of weights in each lane, behind one trait.
//!
//! AVX2's `vpmaddubsw` is not among them, because it saturates. Moving the weights that could make it do so to steps of
//! their own costs all that it gains.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;

#[cfg(target_arch = "aarch64")]
use crate::simd::neon::Neon;
use crate::simd::portable::Portable;
#[cfg(target_arch = "x86_64")]
use crate::simd::x86::{Avx2, Avx512};
use crate::simd::{Simd, intrinsics};

/// How an activation is stored for the instruction that reads it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell {
    /// The quantized byte itself.
    Unsigned,
    /// The quantized byte less 128.
    Signed,
    /// The quantized byte as an `i16`.
    Wide,
    Bf16,
    /// No [`Dot`] takes these.
    Float,
}

impl Cell {
    pub const fn size(self) -> usize {
        match self {
            Self::Unsigned | Self::Signed => 1,
            Self::Wide | Self::Bf16 => 2,
            Self::Float => 4,
        }
    }

    /// The cells in a word of 32 bits, and so the depth that one instruction covers.
    pub const fn per_word(self) -> usize {
        4 / self.size()
    }

    pub const fn weight_size(self) -> usize {
        if matches!(self, Self::Bf16) { 2 } else { 1 }
    }
}

/// A vector of 32-bit lanes: sums, or the words that go into them. The rules of [`Simd`] hold for its methods.
pub(super) trait Dot: Copy {
    type Floats: Simd;
    const CELL: Cell;

    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;
    unsafe fn splat(word: i32) -> Self;
    unsafe fn load(from: *const i32) -> Self;
    /// Reads a word's depth of weights for each lane.
    unsafe fn load_weights(from: *const u8) -> Self;
    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    /// Adds to each lane the products of its cells and its weights.
    unsafe fn add_dot(self, cells: Self, weights: Self) -> Self;
    unsafe fn to_floats(self) -> Self::Floats;
    /// The same bits.
    unsafe fn as_floats(self) -> Self::Floats;
}

#[derive(Clone, Copy)]
pub(super) struct PortableDot([i32; Portable::LANES]);

impl Dot for PortableDot {
    type Floats = Portable;
    const CELL: Cell = Cell::Unsigned;

    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn load(from: *const i32) -> Self { Self(from.cast::<[i32; Portable::LANES]>().read_unaligned()) }
        fn load_weights(from: *const u8) -> Self { Self::load(from.cast()) }
        fn to_floats(self) -> Portable { Portable::load(self.0.map(|sum| sum as f32).as_ptr()) }
        fn as_floats(self) -> Portable { Portable::load(self.0.as_ptr().cast()) }
    }

    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        Self([word; Portable::LANES])
    }

    #[inline(always)]
    unsafe fn plus(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].wrapping_add(other.0[lane])))
    }

    #[inline(always)]
    unsafe fn times(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].wrapping_mul(other.0[lane])))
    }

    #[inline(always)]
    unsafe fn add_dot(self, cells: Self, weights: Self) -> Self {
        Self(from_fn(|lane| {
            let pairs = cells.0[lane].to_ne_bytes().into_iter().zip(weights.0[lane].to_ne_bytes());
            pairs.fold(self.0[lane], |sum, (cell, weight)| sum.wrapping_add(i32::from(cell) * i32::from(weight as i8)))
        }))
    }
}

/// Defines a [`Dot`] from the methods that it has in common with others of its width, and from its own.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! dot {
    ($name:ident($vector:ty): $floats:ty, $cell:ident, $features:literal, $common:ident; $($own:tt)*) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name($vector);

        impl Dot for $name {
            type Floats = $floats;
            const CELL: Cell = Cell::$cell;

            #[target_feature(enable = $features)]
            unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }

            $common!();
            intrinsics! { $($own)* }
        }
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! of_256_bits {
    () => {
        intrinsics! {
            fn splat(word: i32) -> Self { Self(_mm256_set1_epi32(word)) }
            fn load(from: *const i32) -> Self { Self(_mm256_loadu_si256(from.cast())) }
            fn plus(self, other: Self) -> Self { Self(_mm256_add_epi32(self.0, other.0)) }
            fn times(self, other: Self) -> Self { Self(_mm256_mullo_epi32(self.0, other.0)) }
            fn to_floats(self) -> Avx2 { Avx2(_mm256_cvtepi32_ps(self.0)) }
            fn as_floats(self) -> Avx2 { Avx2(_mm256_castsi256_ps(self.0)) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! of_512_bits {
    () => {
        intrinsics! {
            fn splat(word: i32) -> Self { Self(_mm512_set1_epi32(word)) }
            fn load(from: *const i32) -> Self { Self(_mm512_loadu_si512(from.cast())) }
            fn plus(self, other: Self) -> Self { Self(_mm512_add_epi32(self.0, other.0)) }
            fn times(self, other: Self) -> Self { Self(_mm512_mullo_epi32(self.0, other.0)) }
            fn to_floats(self) -> Avx512 { Avx512(_mm512_cvtepi32_ps(self.0)) }
            fn as_floats(self) -> Avx512 { Avx512(_mm512_castsi512_ps(self.0)) }
        }
    };
}

#[cfg(target_arch = "x86_64")]
dot! {
    Avx2Pairs(__m256i): Avx2, Wide, "avx2,fma", of_256_bits;
    fn load_weights(from: *const u8) -> Self { Self(_mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()))) }
    fn add_dot(self, cells: Self, weights: Self) -> Self {
        Self(_mm256_add_epi32(self.0, _mm256_madd_epi16(cells.0, weights.0)))
    }
}

#[cfg(target_arch = "x86_64")]
dot! {
    Avx2Vnni(__m256i): Avx2, Unsigned, "avx2,fma,avxvnni", of_256_bits;
    fn load_weights(from: *const u8) -> Self { Self::load(from.cast()) }
    fn add_dot(self, cells: Self, weights: Self) -> Self { Self(_mm256_dpbusd_avx_epi32(self.0, cells.0, weights.0)) }
}

#[cfg(target_arch = "x86_64")]
dot! {
    Avx512Pairs(__m512i): Avx512, Wide, "avx2,fma,avx512f,avx512vl,avx512bw,avx512dq", of_512_bits;
    fn load_weights(from: *const u8) -> Self { Self(_mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast()))) }
    fn add_dot(self, cells: Self, weights: Self) -> Self {
        Self(_mm512_add_epi32(self.0, _mm512_madd_epi16(cells.0, weights.0)))
    }
}

#[cfg(target_arch = "x86_64")]
dot! {
    Avx512Vnni(__m512i): Avx512, Unsigned, "avx2,fma,avx512f,avx512vl,avx512bw,avx512dq,avx512vnni", of_512_bits;
    fn load_weights(from: *const u8) -> Self { Self::load(from.cast()) }
    fn add_dot(self, cells: Self, weights: Self) -> Self { Self(_mm512_dpbusd_epi32(self.0, cells.0, weights.0)) }
}

#[cfg(target_arch = "x86_64")]
dot! {
    Avx512Bf16(__m512i): Avx512, Bf16, "avx2,fma,avx512f,avx512vl,avx512bw,avx512dq,avx512bf16", of_512_bits;
    fn load_weights(from: *const u8) -> Self { Self::load(from.cast()) }
    fn add_dot(self, cells: Self, weights: Self) -> Self {
        let cells = std::mem::transmute::<__m512i, __m512bh>(cells.0);
        let weights = std::mem::transmute::<__m512i, __m512bh>(weights.0);
        Self(_mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(self.0), cells, weights)))
    }
}

#[cfg(target_arch = "aarch64")]
macro_rules! of_128_bits {
    () => {
        intrinsics! {
            fn splat(word: i32) -> Self { Self(vdupq_n_s32(word)) }
            fn load(from: *const i32) -> Self { Self(vreinterpretq_s32_u8(vld1q_u8(from.cast()))) }
            fn plus(self, other: Self) -> Self { Self(vaddq_s32(self.0, other.0)) }
            fn times(self, other: Self) -> Self { Self(vmulq_s32(self.0, other.0)) }
            fn to_floats(self) -> Neon { Neon(vcvtq_f32_s32(self.0)) }
            fn as_floats(self) -> Neon { Neon(vreinterpretq_f32_s32(self.0)) }
        }
    };
}

#[cfg(target_arch = "aarch64")]
dot! {
    NeonPairs(int32x4_t): Neon, Wide, "neon", of_128_bits;
    fn load_weights(from: *const u8) -> Self { Self(vreinterpretq_s32_s16(vmovl_s8(vld1_s8(from.cast())))) }
    fn add_dot(self, cells: Self, weights: Self) -> Self {
        // The product of a byte and a weight fits 16 bits.
        Self(vpadalq_s16(self.0, vmulq_s16(vreinterpretq_s16_s32(cells.0), vreinterpretq_s16_s32(weights.0))))
    }
}

#[cfg(target_arch = "aarch64")]
dot! {
    NeonDot(int32x4_t): Neon, Signed, "neon,dotprod", of_128_bits;
    fn load_weights(from: *const u8) -> Self { Self::load(from.cast()) }
    fn add_dot(self, cells: Self, weights: Self) -> Self { Self(signed_dot(self.0, cells.0, weights.0)) }
}

/// Stable Rust has no intrinsic for `sdot`.
#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon,dotprod")]
#[inline]
fn signed_dot(mut sums: int32x4_t, cells: int32x4_t, weights: int32x4_t) -> int32x4_t {
    // SAFETY: the function's features include the instruction, which touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {sums:v}.4s, {cells:v}.16b, {weights:v}.16b",
            sums = inout(vreg) sums,
            cells = in(vreg) cells,
            weights = in(vreg) weights,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// Evaluates an expression with a type name standing for the level's [`Dot`] of integers.
macro_rules! with_dot {
    ($level:expr, $dot:ident => $body:expr) => {{
        use $crate::quantized::dot;
        use $crate::simd::Kind;
        match ($level.0, $level.has_dot_product()) {
            (Kind::Portable, _) => with_dot!(@as dot::PortableDot, $dot => $body),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, false) => with_dot!(@as dot::Avx2Pairs, $dot => $body),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, true) => with_dot!(@as dot::Avx2Vnni, $dot => $body),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, false) => with_dot!(@as dot::Avx512Pairs, $dot => $body),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, true) => with_dot!(@as dot::Avx512Vnni, $dot => $body),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, false) => with_dot!(@as dot::NeonPairs, $dot => $body),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, true) => with_dot!(@as dot::NeonDot, $dot => $body),
        }
    }};
    (@as $ty:ty, $dot:ident => $body:expr) => {{
        type $dot = $ty;
        $body
    }};
}
pub(super) use with_dot;
