//! A short cut for arithmetic on a few floats, where checking the operands would take ten times as long as the op.

use chainrt_kernels::formula::Binary;

use crate::runtime::{StepContext, Value};
use crate::tensor::Tensor;

/// Whether it has given the result. It does if both operands are `f32` held inline, of one shape or one a scalar.
#[inline(always)]
pub(super) fn try_binary(cx: &mut StepContext<'_>, op: Binary) -> bool {
    let (Value::Tensor(x), Value::Tensor(y)) = (cx.operands.get(0), cx.operands.get(1)) else { return false };
    let (Some(left), Some(right)) = (x.inline_floats(), y.inline_floats()) else { return false };
    let (model, left, right) = match (x.shape(), y.shape()) {
        ([], []) => (x, *left, *right),
        (_, []) => (x, *left, [right[0]; _]),
        ([], _) => (y, [left[0]; _], *right),
        (a, b) if a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b) => (x, *left, *right),
        _ => return false,
    };
    cx.results.push(Value::Tensor(Tensor::with_inline_floats(model, op.apply_to_all(left, right))));
    true
}
