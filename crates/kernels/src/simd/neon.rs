//! NEON, which every AArch64 processor has.

use std::arch::aarch64::*;

use super::{Simd, first_bytes, intrinsics, store_first_bytes};

#[derive(Clone, Copy)]
pub(crate) struct Neon(pub float32x4_t);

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
        fn lowered_to(self, other: Self) -> Self { Self(vbslq_f32(vcltq_f32(other.0, self.0), other.0, self.0)) }
        fn load_bytes(from: *const u8, count: usize) -> Self {
            let bytes = vcreate_u8(first_bytes::<4>(from, count));
            Self(vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes)))))
        }
        fn store_bytes(self, to: *mut u8, count: usize) {
            let bytes = vqtbl1_u8(vreinterpretq_u8_f32(self.0), vcreate_u8(0x0C08_0400));
            store_first_bytes::<4>(vget_lane_u64::<0>(vreinterpret_u64_u8(bytes)), to, count)
        }
        fn load_bf16(from: *const u16) -> Self { Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from)))) }
        fn load_f16(from: *const u16) -> Self {
            let floats;
            std::arch::asm!(
                "fcvtl {0:v}.4s, {1:v}.4h",
                out(vreg) floats,
                in(vreg) vld1_u16(from),
                options(pure, nomem, nostack, preserves_flags),
            );
            Self(floats)
        }
        fn largest(self) -> f32 { vmaxvq_f32(self.0) }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
    }
}
