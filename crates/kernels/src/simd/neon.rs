//! NEON, which every AArch64 processor has.

use std::arch::aarch64::*;

use super::{Simd, intrinsics};

#[derive(Clone, Copy)]
pub(crate) struct Neon(float32x4_t);

impl Simd for Neon {
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;

    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        fn load(from: *const f32) -> Self { Self(vld1q_f32(from)) }
        fn store(self, to: *mut f32) { vst1q_f32(to, self.0) }
        fn plus(self, other: Self) -> Self { Self(vaddq_f32(self.0, other.0)) }
        fn minus(self, other: Self) -> Self { Self(vsubq_f32(self.0, other.0)) }
        fn times(self, other: Self) -> Self { Self(vmulq_f32(self.0, other.0)) }
        fn divided_by(self, other: Self) -> Self { Self(vdivq_f32(self.0, other.0)) }
        fn add_product(self, a: Self, b: Self) -> Self { Self(vfmaq_f32(self.0, a.0, b.0)) }
        fn clamp(self, low: Self, high: Self) -> Self {
            Self(vbslq_f32(vcleq_f32(self.0, low.0), low.0, vminq_f32(self.0, high.0)))
        }
        fn raised_to(self, other: Self) -> Self { Self(vbslq_f32(vcgtq_f32(other.0, self.0), other.0, self.0)) }
        fn largest(self) -> f32 { vmaxvq_f32(self.0) }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
    }
}
