//! Arrays of four floats, for processors that have nothing better. The compiler vectorises them if it can.

use std::array::from_fn;

use super::{Simd, intrinsics};

const IS_WIDE: bool = cfg!(feature = "wide-portable");
const LANES: usize = if IS_WIDE { 16 } else { 4 };

#[derive(Clone, Copy)]
pub(crate) struct Portable([f32; LANES]);

impl Simd for Portable {
    const LANES: usize = LANES;
    const TILE_VECTORS: usize = if IS_WIDE { 4 } else { 2 };

    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn load(from: *const f32) -> Self { Self(from.cast::<[f32; LANES]>().read()) }
        fn load_bytes(from: *const u8, count: usize) -> Self {
            Self(from_fn(|lane| if lane < count { (*from.add(lane)).into() } else { 0.0 }))
        }
        fn store_bytes(self, to: *mut u8, count: usize) {
            (0..count).for_each(|lane| *to.add(lane) = self.0[lane].to_bits() as u8)
        }
        fn load_bf16(from: *const u16) -> Self { Self(from_fn(|lane| f32::from_bits(u32::from(*from.add(lane)) << 16))) }
        fn load_f16(from: *const u16) -> Self { Self(from_fn(|lane| half::f16::from_bits(*from.add(lane)).to_f32())) }
        fn store(self, to: *mut f32) { to.cast::<[f32; LANES]>().write(self.0) }
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    unsafe fn plus(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] + other.0[lane]))
    }

    #[inline(always)]
    unsafe fn minus(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] - other.0[lane]))
    }

    #[inline(always)]
    unsafe fn times(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] * other.0[lane]))
    }

    #[inline(always)]
    unsafe fn divided_by(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] / other.0[lane]))
    }

    #[inline(always)]
    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] + a.0[lane] * b.0[lane]))
    }

    #[inline(always)]
    unsafe fn clamp(self, low: Self, high: Self) -> Self {
        let raised: [f32; LANES] = from_fn(|lane| if self.0[lane] <= low.0[lane] { low.0[lane] } else { self.0[lane] });
        Self(from_fn(|lane| if raised[lane] > high.0[lane] { high.0[lane] } else { raised[lane] }))
    }

    #[inline(always)]
    unsafe fn raised_to(self, other: Self) -> Self {
        Self(from_fn(|lane| if other.0[lane] > self.0[lane] { other.0[lane] } else { self.0[lane] }))
    }

    #[inline(always)]
    unsafe fn lowered_to(self, other: Self) -> Self {
        Self(from_fn(|lane| if other.0[lane] < self.0[lane] { other.0[lane] } else { self.0[lane] }))
    }

    #[inline(always)]
    unsafe fn largest(self) -> f32 {
        self.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }

    #[inline(always)]
    unsafe fn sum(self) -> f32 {
        self.0.into_iter().sum()
    }
}
