//! Flushing denormals to zero, as TensorFlow's threads do. It changes results as well as speed.
//!
//! Rust assumes the default floating-point mode, and calls running any code in another mode undefined. chainrt relies on
//! less than that promise: the compiler may fold or move an operation as if denormals were kept, which changes a value
//! only from a denormal to zero or back. No index, length or pointer in unsafe code is computed from a float, so memory
//! safety does not depend on it. Rounding and exception masks are never changed.

use std::marker::PhantomData;

/// Flushes denormals on this thread until it is dropped, and then restores the earlier mode.
pub struct Flush {
    earlier: u64,
    this_thread: PhantomData<*const ()>,
}

impl Flush {
    pub fn begin() -> Self {
        let earlier = control::read();
        if earlier | control::FLUSH != earlier {
            control::write(earlier | control::FLUSH);
        }
        Self { earlier, this_thread: PhantomData }
    }
}

impl Drop for Flush {
    fn drop(&mut self) {
        if self.earlier | control::FLUSH != self.earlier {
            control::write(self.earlier);
        }
    }
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
mod control {
    /// Flush-to-zero and denormals-are-zero, in MXCSR.
    pub const FLUSH: u64 = 0x8040;

    pub fn read() -> u64 {
        let mut mode = 0_u32;
        // SAFETY: the instruction stores four bytes into `mode`.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode.into()
    }

    pub fn write(mode: u64) {
        // SAFETY: only flushing changes. That is outside Rust's rules, as this module's documentation explains.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack, readonly)) };
    }
}

#[cfg(all(target_arch = "aarch64", not(miri)))]
mod control {
    /// Flush-to-zero, in FPCR.
    pub const FLUSH: u64 = 1 << 24;

    pub fn read() -> u64 {
        let mode;
        // SAFETY: the instruction only reads the register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub fn write(mode: u64) {
        // SAFETY: only flushing changes. That is outside Rust's rules, as this module's documentation explains.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) mode, options(nostack, preserves_flags)) };
    }
}

/// Other processors, and Miri, keep their denormals.
#[cfg(any(miri, not(any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod control {
    pub const FLUSH: u64 = 0;

    pub fn read() -> u64 {
        0
    }

    pub fn write(_mode: u64) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use std::hint::black_box;

    #[test]
    fn flushes_and_restores() {
        let tiny = || black_box(black_box(f32::MIN_POSITIVE) / 4.0).to_bits();
        let flush = super::Flush::begin();
        assert_eq!(tiny(), 0);
        drop(flush);
        assert_ne!(tiny(), 0);
    }
}
