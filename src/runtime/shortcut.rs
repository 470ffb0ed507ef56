//! Arithmetic on a few floats, done in the registers. Calling the op's kernel would take ten times as long as the sum.

use std::sync::atomic::Ordering::Relaxed;

use chainrt_core::tensor::{InlineFloats, Tensor};

use super::code::{Operand, Step};
use super::{Run, Value};

/// What a step does to each pair of elements, if its operands are two tensors of `f32`.
pub(crate) type Shortcut = fn(&InlineFloats, &InlineFloats) -> InlineFloats;

/// Whether steps may take their shortcuts at all.
#[inline(always)]
pub(super) fn is_open(run: &Run) -> bool {
    !run.state.uses_devices.load(Relaxed) && !run.watch.sees_each_op() && !run.is_cancelled()
}

/// Whether it has run the step. It does if both operands hold their elements inline, and have one shape or one is a
/// scalar. Such tensors own nothing, so their registers need no releasing.
#[inline(always)]
pub(super) fn take(shortcut: Shortcut, step: &Step, registers: &mut [Value], constants: &[Value]) -> bool {
    let ([x, y], [destination]) = (&step.operands[..], &step.results[..]) else { return false };
    let operand = |operand: &Operand| match *operand {
        Operand::Read(register) | Operand::Move(register) => &registers[register as usize],
        Operand::Constant(constant) => &constants[constant as usize],
    };
    let (Value::Tensor(x), Value::Tensor(y), Some(register)) = (operand(x), operand(y), destination.register) else {
        return false;
    };
    let (Some(left), Some(right), true) = (x.inline_floats(), y.inline_floats(), destination.targets.is_empty()) else {
        return false;
    };
    let (model, elements) = match (x.rank(), y.rank()) {
        _ if has_same_shape(x, y) => (x, shortcut(left, right)),
        (_, 0) => (x, shortcut(left, &[right[0]; _])),
        (0, _) => (y, shortcut(&[left[0]; _], right)),
        _ => return false,
    };
    // The register mostly holds an earlier tensor of the same type, and then only the elements change.
    let fits = matches!(&registers[register as usize], Value::Tensor(old) if old.inline_floats().is_some() && has_same_shape(old, model));
    if !fits {
        registers[register as usize] = Value::Tensor(model.clone());
    }
    if let Value::Tensor(result) = &mut registers[register as usize] {
        result.set_inline_floats(elements);
    }
    true
}

#[inline(always)]
fn has_same_shape(x: &Tensor, y: &Tensor) -> bool {
    x.len() == y.len() && x.rank() == y.rank() && (x.rank() < 2 || x.shape() == y.shape())
}
