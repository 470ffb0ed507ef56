//! AVX2 with FMA, and AVX-512. Their `max` and `min` give the second operand when either is NaN.

use std::arch::x86_64::*;

use super::{Simd, first_bytes, intrinsics, store_first_bytes};

#[inline(always)]
fn prefetch<const HINT: i32>(address: *const f32) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe { _mm_prefetch::<HINT>(address.cast()) }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(pub __m256);

#[inline(always)]
unsafe fn first_lanes(count: usize) -> __m256i {
    // SAFETY: the callers require AVX2.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

/// Combines the eight lanes of a vector.
macro_rules! across {
    ($vector:expr, $combine:ident) => {{
        let four = $combine(_mm256_castps256_ps128($vector), _mm256_extractf128_ps::<1>($vector));
        let two = $combine(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32($combine(two, _mm_movehdup_ps(two)))
    }};
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        fn load(from: *const f32) -> Self { Self(_mm256_loadu_ps(from)) }
        fn store(self, to: *mut f32) { _mm256_storeu_ps(to, self.0) }
        fn load_first(from: *const f32, count: usize) -> Self { Self(_mm256_maskload_ps(from, first_lanes(count))) }
        fn store_first(self, to: *mut f32, count: usize) { _mm256_maskstore_ps(to, first_lanes(count), self.0) }
        fn plus(self, other: Self) -> Self { Self(_mm256_add_ps(self.0, other.0)) }
        fn minus(self, other: Self) -> Self { Self(_mm256_sub_ps(self.0, other.0)) }
        fn times(self, other: Self) -> Self { Self(_mm256_mul_ps(self.0, other.0)) }
        fn divided_by(self, other: Self) -> Self { Self(_mm256_div_ps(self.0, other.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm256_fmadd_ps(a.0, b.0, self.0)) }
        fn clamp(self, low: Self, high: Self) -> Self {
            Self(_mm256_blendv_ps(_mm256_min_ps(high.0, self.0), low.0, _mm256_cmp_ps::<_CMP_LE_OQ>(self.0, low.0)))
        }
        fn raised_to(self, other: Self) -> Self { Self(_mm256_max_ps(other.0, self.0)) }
        fn lowered_to(self, other: Self) -> Self { Self(_mm256_min_ps(other.0, self.0)) }
        fn load_bytes(from: *const u8, count: usize) -> Self {
            Self(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(first_bytes::<8>(from, count) as i64))))
        }
        fn store_bytes(self, to: *mut u8, count: usize) {
            let halves = _mm256_shuffle_epi8(_mm256_castps_si256(self.0), _mm256_set1_epi32(0x0C08_0400));
            let bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves));
            store_first_bytes::<8>(_mm_cvtsi128_si64(bytes) as u64, to, count)
        }
        fn load_bf16(from: *const u16) -> Self {
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())))))
        }
        fn load_f16(from: *const u16) -> Self { Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))) }
        fn largest(self) -> f32 { across!(self.0, _mm_max_ps) }
        fn sum(self) -> f32 { across!(self.0, _mm_add_ps) }
    }

    #[inline(always)]
    fn prefetch(address: *const f32) {
        prefetch::<_MM_HINT_T1>(address);
    }

    #[inline(always)]
    fn prefetch_near(address: *const f32) {
        prefetch::<_MM_HINT_T0>(address);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512(pub __m512);

#[inline(always)]
fn first_bits(count: usize) -> u16 {
    ((1_u32 << count) - 1) as u16
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

    #[target_feature(enable = "avx2,fma,avx512f,avx512vl,avx512bw,avx512dq")]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn load(from: *const f32) -> Self { Self(_mm512_loadu_ps(from)) }
        fn store(self, to: *mut f32) { _mm512_storeu_ps(to, self.0) }
        fn load_first(from: *const f32, count: usize) -> Self { Self(_mm512_maskz_loadu_ps(first_bits(count), from)) }
        fn store_first(self, to: *mut f32, count: usize) { _mm512_mask_storeu_ps(to, first_bits(count), self.0) }
        fn load_up_to(from: *const f32, available: usize) -> Self { Self::load_first(from, available.min(16)) }
        fn store_up_to(self, to: *mut f32, available: usize) { self.store_first(to, available.min(16)) }
        fn plus(self, other: Self) -> Self { Self(_mm512_add_ps(self.0, other.0)) }
        fn minus(self, other: Self) -> Self { Self(_mm512_sub_ps(self.0, other.0)) }
        fn times(self, other: Self) -> Self { Self(_mm512_mul_ps(self.0, other.0)) }
        fn divided_by(self, other: Self) -> Self { Self(_mm512_div_ps(self.0, other.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { Self(_mm512_fmadd_ps(a.0, b.0, self.0)) }
        fn clamp(self, low: Self, high: Self) -> Self {
            Self(_mm512_mask_min_ps(low.0, _mm512_cmp_ps_mask::<_CMP_NLE_UQ>(self.0, low.0), high.0, self.0))
        }
        fn raised_to(self, other: Self) -> Self { Self(_mm512_max_ps(other.0, self.0)) }
        fn lowered_to(self, other: Self) -> Self { Self(_mm512_min_ps(other.0, self.0)) }
        fn load_bytes(from: *const u8, count: usize) -> Self {
            Self(_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_bits(count), from.cast()))))
        }
        fn store_bytes(self, to: *mut u8, count: usize) {
            _mm_mask_storeu_epi8(to.cast(), first_bits(count), _mm512_cvtepi32_epi8(_mm512_castps_si512(self.0)))
        }
        fn load_bf16(from: *const u16) -> Self {
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())))))
        }
        fn load_f16(from: *const u16) -> Self { Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
        fn largest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
    }

    #[inline(always)]
    fn prefetch(address: *const f32) {
        prefetch::<_MM_HINT_T1>(address);
    }

    #[inline(always)]
    fn prefetch_near(address: *const f32) {
        prefetch::<_MM_HINT_T0>(address);
    }
}
