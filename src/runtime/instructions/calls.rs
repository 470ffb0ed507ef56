//! Calls and branches.

use crate::runtime::code::FunctionId;
use crate::runtime::{Sink, StepContext, StepResult};

/// How a step calls its callee.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linkage {
    /// The callee runs to its end within the step, on the thread's own stack.
    Direct,
    /// The callee gets a frame, and the step is pending until that has ended.
    Deferred,
}

/// Calls a function with the operands from `first_argument` on. Its results are the step's.
#[inline]
pub(crate) fn call(
    cx: &mut StepContext<'_>,
    linkage: Linkage,
    function: FunctionId,
    first_argument: usize,
) -> StepResult {
    match linkage {
        Linkage::Direct => cx.call_directly(function, first_argument),
        Linkage::Deferred => {
            let arguments = cx.operands.take_from(first_argument);
            cx.defer().call(function, arguments, Sink::Forward, cx.scheduler);
        }
    }
    Ok(())
}
