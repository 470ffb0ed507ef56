//! Reordering the cells along axes.

use super::rows::{index_tensor, take_rows};
use super::{copy_strided, strides};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<ReverseSequence>(), portable_entry::<ReverseV2>(), entry::<Roll>()];

struct ReverseV2;

fn reversed_axes(tensor: Fact<'_>, listed: Fact<'_>) -> KernelResult<Shape> {
    let mut axes = Shape::new();
    for axis in listed.vector()? {
        let axis = tensor.axis(axis)?;
        ensure!(!axes.contains(&axis), "axis {axis} is named more than once");
        axes.push(axis);
    }
    Ok(axes)
}

impl Kernel for ReverseV2 {
    const DEF: KernelDef = KernelDef::pure("tf.ReverseV2", "Reverses some axes.")
        .inputs(&[Input::main("tensor"), Input::index("axis")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if args[0].rank()? > 0 && args[1].value().is_ok() {
            reversed_axes(args[0], args[1])?;
        }
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        if args[0].len() == 1 {
            return Ok(args.take(0).into());
        }
        let (shape, reversed) = (args[0].shape(), reversed_axes(args.fact(0), args.fact(1))?);
        let (mut out, strides) = (cx.output(0)?, strides(shape));
        let start = reversed.iter().map(|&axis| (shape[axis] - 1) * strides[axis]).sum();
        let step = |axis: usize| strides[axis] as isize * if reversed.contains(&axis) { -1 } else { 1 };
        copy_strided(cx, &args[0], start, (0..shape.len()).map(|axis| (shape[axis], step(axis))), &mut out)?;
        Ok(out.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        let reversed = args[1].ints().ok()?;
        reversed.iter().try_fold(query.of(0)?.axis, |_, &axis| query.across(args[0].axis(axis).ok()?))
    }
}

struct ReverseSequence {
    batch_axis: usize,
    sequence_axis: usize,
}

impl Kernel for ReverseSequence {
    const DEF: KernelDef = KernelDef::pure("tf.ReverseSequence", "Reverses the start of each sequence of a batch.")
        .inputs(&[Input::main("input"), Input::index("seq_lengths")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (batch_axis, sequence_axis) = (attrs.get_or("batch_dim", 0)?, attrs.get("seq_dim")?);
        ensure!(batch_axis != sequence_axis, "batch_dim and seq_dim are both {batch_axis}");
        Ok(Self { batch_axis, sequence_axis })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, [count]) = (args[0], args[1].of_rank()?);
        let batch = input.of_rank_at_least(self.batch_axis.max(self.sequence_axis) + 1)?[self.batch_axis];
        ensure!(count.may_be(batch), "{} must have an entry for each of the {batch} sequences of {input}", args[1]);
        Ok(input.to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (shape, lengths) = (args[0].shape(), cx.cast(&args[1], DType::I64)?);
        let (lengths, steps) = (lengths.values::<i64>(), shape[self.sequence_axis]);
        if let Some(length) = lengths.iter().find(|&&length| length as u64 > steps as u64) {
            bail!("seq_lengths has {length}, which is not in [0, {steps}]");
        }
        let outer = &shape[..=self.batch_axis.max(self.sequence_axis)];
        let strides = strides(outer);
        let source = |row: usize| {
            let [sequence, step] = [self.batch_axis, self.sequence_axis].map(|axis| row / strides[axis] % outer[axis]);
            let (length, step) = (lengths[sequence], step as i64);
            row as i64 + if step < length { (length - 1 - 2 * step) * strides[self.sequence_axis] as i64 } else { 0 }
        };
        Ok(take_rows(cx, &args[0], index_tensor(cx, outer, (0..).map(source))?.values(), shape)?.into())
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        if query.operand == 0 { query.across(self.sequence_axis) } else { Some(self.batch_axis) }
    }
}

struct Roll;

impl Kernel for Roll {
    const DEF: KernelDef = KernelDef::pure("tf.Roll", "Shifts cells along axes, wrapping around.")
        .inputs(&[Input::main("input"), Input::index("shift"), Input::index("axis")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, shift, axes) = (args[0], args[1], args[2]);
        input.of_rank_at_least(1)?;
        let agree = shift.rank()? <= 1 && Dim::merge_all(shift.dims()?, axes.dims()?).is_some();
        ensure!(agree, "{shift} and {axes} must be scalars, or vectors of one length");
        axes.ints().unwrap_or_default().iter().try_for_each(|&axis| input.axis(axis).map(drop))?;
        Ok(input.to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = args[0].shape();
        let mut shifts = Shape::from_elem(0, shape.len());
        for (shift, axis) in args.fact(1).ints()?.into_iter().zip(args.fact(2).ints()?) {
            let axis = args.fact(0).axis(axis)?;
            shifts[axis] = (shifts[axis] + shift.rem_euclid(shape[axis] as i64) as usize) % shape[axis];
        }
        let Some(last) = shifts.iter().rposition(|&shift| shift != 0) else { return Ok(args[0].clone().into()) };
        // The last axis that moves starts a row, which is copied in two pieces.
        let (mut out, strides) = (cx.output(0)?, strides(shape));
        let (row_len, wrapped) = (shape[last] * strides[last], shifts[last] * strides[last]);
        let source_start = |start: usize| -> usize {
            let index = |axis: usize| (start / strides[axis] + shape[axis] - shifts[axis]) % shape[axis];
            (0..last).map(|axis| index(axis) * strides[axis]).sum()
        };
        with_slot!(out.dtype(), T => cx.for_rows(out.slots_mut::<T>(), row_len, row_len, |first, rows| {
            for (row, out) in (first..).zip(rows.chunks_mut(row_len)) {
                let source = &args[0].slots::<T>()[source_start(row * row_len)..][..row_len];
                out[..wrapped].clone_from_slice(&source[row_len - wrapped..]);
                out[wrapped..].clone_from_slice(&source[..row_len - wrapped]);
            }
        }));
        Ok(out.into())
    }
}
