//! Joining tensors along an axis.

use std::ops::Range;

use chainrt_kernels::strided::Layout;
use smallvec::SmallVec;

use super::copy_on_gpu;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[portable_entry::<Concat>(), portable_entry::<ConcatV2>(), portable_entry::<Pack>(), entry::<ParallelConcat>()];

/// Result 0 from some of the operands, which agree with it on the axes before `axis`.
fn join(cx: &Context<'_>, mut args: Args<'_>, parts: Range<usize>, axis: usize) -> Tensors {
    if parts.len() == 1 {
        return Ok(args.take(parts.start).reshaped(cx.output_shape(0)?)?.into());
    }
    let (parts, mut out) = (parts.map(|index| &args[index]), cx.output(0)?);
    let rows: usize = out.shape()[..axis].iter().product();
    let row_len = out.len() / rows;
    if let Some(gpu) = cx.gpu() {
        let mut start = 0;
        for part in parts {
            let len = part.len() / rows;
            let axes = [(len, [1, 1]), (rows, [len as isize, row_len as isize])];
            copy_on_gpu(gpu, part, &Layout::new([0, start], axes), &out)?;
            start += len;
        }
        return Ok(out.into());
    }
    with_slot!(out.dtype(), T => {
        let parts: SmallVec<[(&[T], usize); 4]> = parts.map(|part| (part.slots(), part.len() / rows)).collect();
        cx.for_rows(out.slots_mut::<T>(), row_len, row_len, |first, joined| {
            for (row, mut rest) in (first..).zip(joined.chunks_mut(row_len)) {
                for &(part, len) in &parts {
                    let target;
                    (target, rest) = rest.split_at_mut(len);
                    target.clone_from_slice(&part[row * len..][..len]);
                }
            }
        });
    });
    Ok(out.into())
}

fn concatenation(values: &[Fact<'_>], axis: Fact<'_>) -> Types {
    let [first, rest @ ..] = values else { bail!("there must be at least one value") };
    let axis = first.axis(axis.int()?)?;
    let mut dims = Dims::from_slice(first.dims()?);
    let mut total = std::mem::replace(&mut dims[axis], Dim::UNKNOWN);
    for value in rest {
        let Some(merged) = Dim::merge_all(&dims, value.dims()?) else {
            bail!("{first} and {value} must agree on every axis but {axis}")
        };
        dims = merged;
        total = total + std::mem::replace(&mut dims[axis], Dim::UNKNOWN);
    }
    dims[axis] = total;
    Ok(first.shaped(dims).into())
}

struct Concat;

impl Kernel for Concat {
    const DEF: KernelDef = KernelDef::pure("tf.Concat", "As ConcatV2, with the axis first.")
        .inputs(&[Input::index("concat_dim"), Input::main("values").list()])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        concatenation(&args[1..], args[0])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (parts, axis) = (1..args.len(), args.fact(1).axis(args.fact(0).int()?)?);
        join(cx, args, parts, axis)
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        query.across(args[query.operand].axis(args[0].int().ok()?).ok()?).filter(|_| query.operand > 0)
    }
}

struct ConcatV2;

impl Kernel for ConcatV2 {
    const DEF: KernelDef = KernelDef::pure("tf.ConcatV2", "Joins tensors along one of their axes.")
        .inputs(&[Input::main("values").list(), Input::index("axis")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        concatenation(&args[..args.len() - 1], args[args.len() - 1])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let count = args.len() - 1;
        let axis = args.fact(0).axis(args.fact(count).int()?)?;
        join(cx, args, 0..count, axis)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let (axis, values) = args.split_last()?;
        let axis = values.first()?.axis(axis.int().ok()?).ok()?;
        Some(Primitive::Concatenate { axis, count: values.len() })
    }
}

struct Pack {
    axis: i64,
}

impl Kernel for Pack {
    const DEF: KernelDef = KernelDef::pure("tf.Pack", "Stacks tensors of one shape along a new axis.")
        .inputs(&[Input::main("values").list()])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { axis: attrs.get_or("axis", 0)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [first, rest @ ..] = args else { bail!("there must be at least one value") };
        let mut dims = Dims::from_slice(first.dims()?);
        for value in rest {
            let Some(merged) = Dim::merge_all(&dims, value.dims()?) else {
                bail!("{first} and {value} must have the same shape")
            };
            dims = merged;
        }
        dims.insert(first.axis_among(self.axis, dims.len() + 1)?, args.len().into());
        Ok(first.shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (parts, axis) = (0..args.len(), args.fact(0).axis_among(self.axis, args[0].rank() + 1)?);
        join(cx, args, parts, axis)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let axis = args.first()?.axis_among(self.axis, args[0].rank().ok()? + 1).ok()?;
        Some(if args.len() == 1 { Primitive::View } else { Primitive::Stack { axis } })
    }
}

struct ParallelConcat;

impl Kernel for ParallelConcat {
    const DEF: KernelDef =
        KernelDef::pure("tf.ParallelConcat", "Joins tensors of one row each along their first axis.")
            .inputs(&[Input::main("values").list()]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        ensure!(!args.is_empty(), "it takes at least one operand");
        let row = crate::elementwise::same_shapes(args)?;
        let mut dims = Dims::from_slice(Fact::of_type(&row[0]).of_rank_at_least(1)?);
        ensure!(dims[0].may_be(1), "{} must have one row", args[0]);
        dims[0] = args.len().into();
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        super::assemble(cx, &(0..).step_by(args[0].len()).zip(args.iter()).collect::<Vec<_>>(), &mut out)?;
        Ok(out.into())
    }
}
