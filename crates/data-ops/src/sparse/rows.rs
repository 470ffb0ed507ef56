//! Moving rows of any dtype.

use chainrt_kernels::strided::{self, Layout};
use chainrt_ops::arrays::Gather;
use chainrt_ops::prelude::*;

/// The target of a row that goes nowhere.
pub(super) const DROPPED: i64 = -1;

/// `tensor` with its first `count` axes as one.
pub(super) fn merge_leading(tensor: &Tensor, count: usize) -> KernelResult<Tensor> {
    let (leading, row) = tensor.shape().split_at(count);
    let shape: Shape = std::iter::once(leading.iter().product()).chain(row.iter().copied()).collect();
    Ok(tensor.clone().reshaped(&shape)?)
}

/// The rows of `source` that `rows` names.
pub(super) fn take_rows(cx: &Context<'_>, source: &Tensor, rows: &Tensor) -> KernelResult<Tensor> {
    let params = Fact::of(source);
    let indices = Fact::of(rows);
    let gather = Gather::new(params, indices, None, 0)?;
    let mut out = cx.allocate(source.dtype(), gather.result(params, indices)?.sizes()?)?;
    gather.fill(cx, source, rows, &mut out)?;
    Ok(out)
}

/// Copies each row of `source` to the row of `out` that `targets` names for it. The last of several wins.
pub(super) fn put_rows(source: &Tensor, row_len: usize, targets: &[i64], out: &mut Tensor) {
    let moves = targets.iter().enumerate().filter(|pair| *pair.1 != DROPPED).map(|(from, &to)| (from, to as usize));
    with_slot!(source.dtype(), T => {
        let source = source.slots::<T>();
        let out = out.slots_mut::<T>();
        if row_len == 1 {
            moves.for_each(|(from, to)| out[to].clone_from(&source[from]));
        } else {
            moves.for_each(|(from, to)| out[to * row_len..][..row_len].clone_from_slice(&source[from * row_len..][..row_len]));
        }
    });
}

/// A new tensor of `shape`, to which `filler` must broadcast.
pub(super) fn filled(cx: &Context<'_>, shape: &[usize], filler: &Tensor) -> KernelResult<Tensor> {
    let mut out = cx.allocate(filler.dtype(), shape)?;
    let layout = Layout::broadcast(shape, [filler.shape()]);
    with_slot!(filler.dtype(), T => strided::copy::<T>(cx.cpu, filler.slots(), &layout, out.slots_mut()));
    Ok(out)
}

pub(super) fn zeros(cx: &Context<'_>, dtype: DType, shape: &[usize]) -> KernelResult<Tensor> {
    filled(cx, shape, &Tensor::zeros(dtype, &[])?)
}
