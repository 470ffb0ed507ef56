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
pub struct Level(pub(crate) Kind, Extensions);

/// The instructions for narrow numbers that a level has beside its vectors of `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Extensions {
    dot_product: bool,
    bf16: bool,
}

impl Level {
    /// The levels that this processor has, from the slowest to the fastest.
    pub fn available() -> Vec<Self> {
        let mut levels = vec![Self(Kind::Portable, Extensions::default())];
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        let mut add = |kind: Kind, dot_product: bool, bf16: bool| {
            levels.push(Self(kind, Extensions::default()));
            levels.extend(dot_product.then_some(Self(kind, Extensions { dot_product, bf16 })));
        };
        #[cfg(target_arch = "x86_64")]
        {
            use std::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                add(Kind::Avx2, has!("avxvnni"), false);
                if has!("avx512f") && has!("avx512vl") && has!("avx512bw") && has!("avx512dq") {
                    add(Kind::Avx512, has!("avx512vnni"), has!("avx512bf16"));
                }
            }
        }
        #[cfg(target_arch = "aarch64")]
        add(Kind::Neon, std::arch::is_aarch64_feature_detected!("dotprod"), false);
        levels
    }

    pub fn best() -> Self {
        Self::available().pop().expect("plain Rust is always available")
    }

    /// Whether one instruction sums four products of bytes.
    pub fn has_dot_product(self) -> bool {
        self.1.dot_product
    }

    /// Whether one instruction sums two products of `bf16`.
    pub fn has_bf16(self) -> bool {
        self.1.bf16
    }

    /// The floats in a vector.
    pub fn lanes(self) -> usize {
        with_simd!(self, S => S::LANES)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 if self.has_dot_product() => "avx2-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if self.has_dot_product() => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon if self.has_dot_product() => "neon-dot",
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
    /// The smaller of each pair of lanes, likewise.
    unsafe fn lowered_to(self, other: Self) -> Self;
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

    /// The values of `count` bytes, at most a vector's lanes. The other lanes are zero.
    unsafe fn load_bytes(from: *const u8, count: usize) -> Self;
    /// Writes the lowest byte of the bits of each of `count` lanes, at most all.
    unsafe fn store_bytes(self, to: *mut u8, count: usize);
    unsafe fn load_bf16(from: *const u16) -> Self;
    unsafe fn load_f16(from: *const u16) -> Self;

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

/// Reads `count` bytes, at most `LANES`, into the low end of a word.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
unsafe fn first_bytes<const LANES: usize>(from: *const u8, count: usize) -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the caller vouches for `count` bytes. The usual count is a constant, so that it takes one instruction.
    unsafe {
        if count >= LANES {
            from.copy_to_nonoverlapping(bytes.as_mut_ptr(), LANES);
            return u64::from_le_bytes(bytes);
        }
        (0..count).fold(0, |word, at| word | u64::from(*from.add(at)) << (8 * at))
    }
}

/// The inverse of [`first_bytes`].
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
unsafe fn store_first_bytes<const LANES: usize>(word: u64, to: *mut u8, count: usize) {
    // SAFETY: the caller vouches for `count` bytes.
    unsafe {
        if count >= LANES {
            return to.copy_from_nonoverlapping(word.to_le_bytes().as_ptr(), LANES);
        }
        (0..count).for_each(|at| *to.add(at) = (word >> (8 * at)) as u8);
    }
}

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
pub(crate) use intrinsics;
