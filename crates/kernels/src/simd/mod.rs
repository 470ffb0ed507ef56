//! Vectors of `f32` for each instruction set, behind one trait, so that a micro-kernel is written once.

#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// An instruction set that this processor has. There is no way to make one for any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Level(pub(crate) Kind);

impl Level {
    /// The levels that this processor has, from the slowest to the fastest.
    pub fn available() -> Vec<Self> {
        let mut kinds = vec![Kind::Portable];
        #[cfg(target_arch = "x86_64")]
        {
            use std::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") {
                kinds.push(Kind::Avx2);
                if has!("avx512f") && has!("avx512vl") && has!("avx512bw") && has!("avx512dq") {
                    kinds.push(Kind::Avx512);
                }
            }
        }
        #[cfg(target_arch = "aarch64")]
        kinds.push(Kind::Neon);
        kinds.into_iter().map(Self).collect()
    }

    pub fn best() -> Self {
        Self::available().pop().unwrap_or(Self(Kind::Portable))
    }

    /// The floats in a vector.
    pub fn lanes(self) -> usize {
        with_simd!(self, S => S::LANES)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
        }
    }
}

/// Evaluates an expression with a type name standing for the level's [`Simd`].
macro_rules! with_simd {
    ($level:expr, $simd:ident => $body:expr) => {
        match $level.0 {
            $crate::simd::Kind::Portable => {
                type $simd = $crate::simd::portable::Portable;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Kind::Avx2 => {
                type $simd = $crate::simd::x86::Avx2;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Kind::Avx512 => {
                type $simd = $crate::simd::x86::Avx512;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Kind::Neon => {
                type $simd = $crate::simd::neon::Neon;
                $body
            }
        }
    };
}
pub(crate) use with_simd;

/// A vector of `LANES` floats.
///
/// Every method needs a processor with the instruction set, and is fast only inside [`Simd::enabled`]. A pointer
/// must be valid for the lanes that are read or written, and need not be aligned.
pub(crate) trait Simd: Copy {
    const LANES: usize;
    /// How many vectors wide a product's tile can be with its six rows still in registers.
    const TILE_VECTORS: usize;

    /// Runs `work` in a function that is compiled for the instruction set.
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;
    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);

    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn minus(self, other: Self) -> Self;
    unsafe fn times(self, other: Self) -> Self;
    unsafe fn divided_by(self, other: Self) -> Self;
    /// `self + a * b`
    unsafe fn add_product(self, a: Self, b: Self) -> Self;
    /// A NaN stays a NaN, and a zero of either sign becomes a `low` that is zero, as it does in `Relu`.
    unsafe fn clamp(self, low: Self, high: Self) -> Self;
    /// The larger of each pair of lanes. `self` has no NaN, and one in `other` is passed over.
    unsafe fn raised_to(self, other: Self) -> Self;
    /// The largest lane. No lane may be a NaN.
    unsafe fn largest(self) -> f32;
    unsafe fn sum(self) -> f32;

    /// Reads `count` lanes, at most all, and makes the rest zero.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for the instruction set and for `count` lanes, and `lanes` holds a whole vector.
        unsafe {
            std::ptr::copy_nonoverlapping(from, lanes.as_mut_ptr(), count);
            Self::load(lanes.as_ptr())
        }
    }

    /// Writes `count` lanes, at most all.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for the instruction set and for `count` lanes, and `lanes` holds a whole vector.
        unsafe {
            self.store(lanes.as_mut_ptr());
            std::ptr::copy_nonoverlapping(lanes.as_ptr(), to, count);
        }
    }

    /// A function of each lane. The compiler vectorises one that has no branches.
    #[inline(always)]
    unsafe fn mapped(self, function: impl Fn(f32) -> f32) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for the instruction set, and `lanes` holds a whole vector.
        unsafe {
            self.store(lanes.as_mut_ptr());
            for lane in &mut lanes[..Self::LANES] {
                *lane = function(*lane);
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Reads a whole vector if `available` lanes allow it, and otherwise those.
    #[inline(always)]
    unsafe fn load_up_to(from: *const f32, available: usize) -> Self {
        // SAFETY: the caller vouches for the instruction set and for `available` lanes, and no more are read.
        unsafe { if available >= Self::LANES { Self::load(from) } else { Self::load_first(from, available) } }
    }

    /// Writes a whole vector if `available` lanes allow it, and otherwise those.
    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut f32, available: usize) {
        // SAFETY: the caller vouches for the instruction set and for `available` lanes, and no more are written.
        unsafe { if available >= Self::LANES { self.store(to) } else { self.store_first(to, available) } }
    }

    /// Asks for a line to be brought into the second-level cache. Any address is allowed.
    #[inline(always)]
    fn prefetch(_address: *const f32) {}

    /// The same, into the first-level cache.
    #[inline(always)]
    fn prefetch_near(_address: *const f32) {}
}

pub(crate) const MAX_LANES: usize = 16;

/// Implements methods of [`Simd`] whose bodies are intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the trait requires the instruction set, and pointers that are valid for the lanes touched.
            unsafe { $body }
        }
    )*};
}
use intrinsics;
