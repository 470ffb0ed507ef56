//! Choosing between two tensors, element by element.

use chainrt_kernels::Cpu;
use chainrt_kernels::strided::Layout;

use super::broadcast_type;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[portable_entry::<Select>(), portable_entry::<SelectV2>()];

const OPERANDS: &[Input] = &[Input::of("condition", DTypes::BOOL), Input::main("t"), Input::main("e")];

/// `condition_shape` is how the condition is to be broadcast.
fn select(cx: &Context<'_>, args: &Args<'_>, condition_shape: &[usize]) -> Tensors {
    let mut out = cx.output(0)?;
    let layout = Layout::broadcast(out.shape(), [condition_shape, args[1].shape(), args[2].shape()]);
    if let Some((gpu, size)) = cx.gpu().zip(out.dtype().size()) {
        gpu.select(size, &layout, [0, 1, 2].map(|index| args[index].span()), out.span())?;
        return Ok(out.into());
    }
    select_into(cx.cpu, &layout, &[&args[0], &args[1], &args[2]], &mut out);
    Ok(out.into())
}

fn routine(args: &[Fact<'_>], condition_shape: &[usize], result: &[usize]) -> Option<Routine> {
    let layout = Layout::broadcast(result, [condition_shape, args[1].shape()?, args[2].shape()?]);
    Some(Routine::new(move |cpu, operands, out| select_into(cpu, &layout, operands, out)))
}

fn select_into(cpu: Cpu<'_>, layout: &Layout<3>, args: &[&Tensor], out: &mut Tensor) {
    let condition = args[0].values::<bool>();
    with_slot!(out.dtype(), T => {
        let sources = [args[1].slots::<T>(), args[2].slots::<T>()];
        layout.for_blocks(cpu, out.slots_mut::<T>(), 2, &|block, part| {
            for (row, out) in part.chunks_mut(block.len).enumerate() {
                let (conditions, t, e) = (&condition[block.row_start(0, row)..], &sources[0][block.row_start(1, row)..], &sources[1][block.row_start(2, row)..]);
                match block.steps {
                    [1, 1, 1] => choose(out, conditions, t.iter(), e.iter()),
                    [1, 1, 0] => choose(out, conditions, t.iter(), (0..block.len).map(|_| &e[0])),
                    [1, 0, 1] => choose(out, conditions, (0..block.len).map(|_| &t[0]), e.iter()),
                    [1, ..] => choose(out, conditions, (0..block.len).map(|_| &t[0]), (0..block.len).map(|_| &e[0])),
                    [_, t_step, e_step] => match if conditions[0] { (t, t_step) } else { (e, e_step) } {
                        (chosen, 0) => out.fill(Clone::clone(&chosen[0])),
                        (chosen, _) => out.clone_from_slice(&chosen[..block.len]),
                    },
                }
            }
        });
    });
}

/// Both values are read before one is chosen, which lets the loop vectorise.
#[inline(always)]
fn choose<'a, T: Element>(
    out: &mut [T],
    conditions: &[bool],
    t: impl Iterator<Item = &'a T>,
    e: impl Iterator<Item = &'a T>,
) {
    for (((out, &condition), t), e) in out.iter_mut().zip(conditions).zip(t).zip(e) {
        *out = std::hint::select_unpredictable(condition, t.clone(), e.clone());
    }
}

struct Select;

/// The shape in which a condition broadcasts along the leading axes of a tensor of this rank.
fn along_rows(condition: &[usize], rank: usize) -> Shape {
    let mut shape = Shape::from_slice(condition);
    shape.resize(rank, 1);
    shape
}

impl Kernel for Select {
    const DEF: KernelDef =
        KernelDef::pure("tf.Select", "`t` where the condition holds, else `e`; a vector chooses whole rows.")
            .inputs(OPERANDS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let Some(dims) = Dim::merge_all(args[1].dims()?, args[2].dims()?) else {
            bail!("{} and {} must have the same shape", args[1], args[2])
        };
        let condition = args[0].dims()?;
        let leading = if condition.len() <= 1 { dims.get(..condition.len()) } else { Some(&dims[..]) };
        let fits = leading.and_then(|leading| Dim::merge_all(condition, leading)).is_some();
        ensure!(fits, "{} must be a scalar, a vector over the first axis of {}, or have its shape", args[0], args[1]);
        Ok(args[1].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        select(cx, &args, &along_rows(args[0].shape(), args[1].rank()))
    }

    fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
        routine(args, &along_rows(args[0].shape()?, result.len()), result)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        [0, args[1].rank().ok()?].contains(&args[0].rank().ok()?).then_some(Primitive::Select)
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        Some(query.axis)
    }
}

struct SelectV2;

impl Kernel for SelectV2 {
    const DEF: KernelDef =
        KernelDef::pure("tf.SelectV2", "`t` where the condition holds, else `e`; all three broadcast.")
            .inputs(OPERANDS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(broadcast_type(args[1].dtype(), args)?.into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        select(cx, &args, args[0].shape())
    }

    fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
        routine(args, args[0].shape()?, result)
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Select)
    }
}
