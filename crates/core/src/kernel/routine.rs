//! A kernel's typed entry point for small operands of known types.
//!
//! On a few elements, most of a call goes on work that the types alone decide: the shape rule, the choice of a loop
//! for the dtype, and the strides of a broadcast. A routine has all that done, and only computes.

use std::sync::Arc;

use chainrt_kernels::{Cpu, Level};

use crate::memory::Metered;
use crate::tensor::{Template, Tensor};

/// The most elements that an operand or the result of a routine may have. On more, a kernel's overhead is small beside
/// its arithmetic, and it may use threads or write over an operand.
pub(super) const MAX_ROUTINE_LEN: usize = 1024;

/// The most operands that a routine takes.
pub const MAX_ROUTINE_OPERANDS: usize = 4;

type Compute = dyn Fn(Cpu<'_>, &[&Tensor], &mut Tensor) -> bool + Send + Sync;

/// A function that writes every element of an op's one result, with exactly the bits that the op's kernel gives.
///
/// It is made for the shapes of its operands, and must read only their elements: a plan may pass them in other shapes.
///
/// The routine of an op on a resource is given no memory. It replaces the result as a whole, if the op has one, and
/// changes nothing if it leaves the call to the kernel.
pub struct Routine(Box<Compute>);

impl Routine {
    /// A routine that serves all operands of its types.
    pub fn new(compute: impl Fn(Cpu<'_>, &[&Tensor], &mut Tensor) + Send + Sync + 'static) -> Self {
        Self::partial(move |cpu, operands, out| {
            compute(cpu, operands, out);
            true
        })
    }

    /// A routine that gives `false` for the elements that it leaves to the kernel, such as a divisor of zero.
    pub fn partial(compute: impl Fn(Cpu<'_>, &[&Tensor], &mut Tensor) -> bool + Send + Sync + 'static) -> Self {
        Self(Box::new(compute))
    }
}

/// A routine with the type of its result.
pub struct BoundRoutine {
    pub(super) routine: Routine,
    /// The type of the result, unless the routine supplies the whole tensor.
    pub(super) result: Option<Template>,
    /// Whether the kernel may give an operand's memory as its result, and so ask no allocator for any.
    pub(super) kernel_may_share: bool,
}

impl BoundRoutine {
    /// Makes `out` the result, in its old memory if that will do. On `false`, the kernel must run after all.
    ///
    /// The operands are on the host, and have the types and the values that the routine was made for.
    #[inline(always)]
    pub fn run(&self, level: Level, operands: &[&Tensor], allocator: &Arc<Metered>, out: &mut Tensor) -> bool {
        // An explicit allocator must be asked for just what the kernel would ask.
        !(self.kernel_may_share && allocator.is_explicit)
            && self.result.as_ref().is_none_or(|result| out.reuse_for(result, allocator).is_ok())
            && (self.routine.0)(Cpu::serial(level), operands, out)
    }
}
