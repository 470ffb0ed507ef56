//! Reading and writing some rows of a variable.

use chainrt_kernels::cuda::{self, Array};

use super::variables::{HANDLE, Variable};
use crate::arrays::{Gather, checked_indices, checked_on_gpu};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<ResourceGather>(),
    cuda_entry::<ResourceScatterAdd>(),
    entry::<ResourceScatterDiv>(),
    entry::<ResourceScatterMax>(),
    entry::<ResourceScatterMin>(),
    entry::<ResourceScatterMul>(),
    entry::<ResourceScatterSub>(),
    cuda_entry::<ResourceScatterUpdate>(),
];

const INDICES: Input = Input::of("indices", DTypes::INDICES);

struct ResourceGather {
    dtype: DType,
    batch_dims: i64,
}

impl Kernel for ResourceGather {
    const DEF: KernelDef = KernelDef::stateful("tf.ResourceGather", "Picks rows of a variable.")
        .inputs(&[HANDLE, INDICES])
        .dtype_attribute("dtype")
        .needs_initialized(ResourceKind::Variable)
        .effect(Effect::Reads)
        .cost(Cost::Gather);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { dtype: attrs.get("dtype")?, batch_dims: attrs.get_or("batch_dims", 0)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::unranked(self.dtype).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let value = Variable::of(&args[0])?.read(cx, self.dtype)?;
        let (params, indices) = (Fact::of(&value).named("the variable"), args.fact(1));
        let gather = Gather::new(params, indices, None, self.batch_dims)?;
        let mut out = cx.allocate(self.dtype, gather.result(params, indices)?.sizes()?)?;
        gather.fill(cx, &value, &args[1], &mut out)?;
        Ok(out.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        (self.batch_dims == 0).then_some(Primitive::Gather { axis: 0, batch_rank: 0 })
    }
}

/// The number of the variable's rows, and the length of each, if the updates fit them.
fn rows_to_update(value: &Tensor, args: &Args<'_>) -> KernelResult<(usize, usize)> {
    let Some((&rows, row_shape)) = value.shape().split_first() else { bail!("the variable must have at least rank 1") };
    let wanted = [args[1].shape(), row_shape].concat();
    ensure!(
        args[2].rank() == 0 || args[2].shape() == wanted,
        "{} must be a scalar or have the shape {}",
        args.fact(2),
        Bracketed(&wanted)
    );
    Ok((rows, row_shape.iter().product()))
}

/// Combines each indexed row of `value` with its row of `updates`, or with a scalar. A bad index changes nothing.
fn scatter<T: Element>(
    cx: &Context<'_>,
    value: &mut Tensor,
    args: &Args<'_>,
    combine: impl Fn(&mut T, &T),
) -> KernelResult<()> {
    let (rows, row_len) = rows_to_update(value, args)?;
    let indices = checked_indices(cx, &args[1], rows)?;
    let (target, mut updates) = (value.slots_mut::<T>(), args[2].slots::<T>().iter().cycle());
    for &index in indices.values::<i64>() {
        target[index as usize * row_len..][..row_len]
            .iter_mut()
            .zip(&mut updates)
            .for_each(|(element, update)| combine(element, update));
    }
    Ok(())
}

macro_rules! scatters {
    ($($name:ident $dtypes:ident $summary:literal, |$cx:ident, $value:ident, $args:ident| $scatter:expr;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::stateful(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[HANDLE, INDICES, Input::main("updates")])
                .outputs(&[])
                .dtypes(DTypes::$dtypes)
                .dtype_attribute("dtype");

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, _: &[Fact<'_>]) -> Types {
                Ok(List::default())
            }

            fn cpu(&self, $cx: &Context<'_>, $args: Args<'_>) -> Tensors {
                Variable::of(&$args[0])?.update($cx, $args[2].dtype(), |$value| $scatter)
            }
        }
    )*};
}

scatters! {
    ResourceScatterUpdate ANY "Replaces rows of a variable.",
        |cx, value, args| with_slot!(value.dtype(), T => scatter(cx, value, &args, T::clone_from));
    ResourceScatterAdd NUMBERS "Adds to rows of a variable.",
        |cx, value, args| with_type!(STORED_NUMBERS, value.dtype(), T => scatter(cx, value, &args, |sum: &mut T, term| *sum = sum.plus(*term)));
    ResourceScatterSub NUMBERS "Subtracts from rows of a variable.",
        |cx, value, args| with_type!(STORED_NUMBERS, value.dtype(), T => scatter(cx, value, &args, |old: &mut T, new| *old = old.minus(*new)));
    ResourceScatterMul NUMBERS "Multiplies rows of a variable.",
        |cx, value, args| with_type!(STORED_NUMBERS, value.dtype(), T => scatter(cx, value, &args, |old: &mut T, new| *old = old.times(*new)));
    ResourceScatterDiv FLOATS "Divides rows of a variable.",
        |cx, value, args| with_type!(STORED_FLOATS, value.dtype(), T => scatter(cx, value, &args, |old: &mut T, new| *old /= *new));
    ResourceScatterMax REALS "Raises rows of a variable to at least the updates.",
        |cx, value, args| with_type!(STORED_REALS, value.dtype(), T => scatter(cx, value, &args, |old: &mut T, new| if *new > *old { *old = *new }));
    ResourceScatterMin REALS "Lowers rows of a variable to at most the updates.",
        |cx, value, args| with_type!(STORED_REALS, value.dtype(), T => scatter(cx, value, &args, |old: &mut T, new| if *new < *old { *old = *new }));
}

impl CudaKernel for ResourceScatterUpdate {
    const CUDA_DTYPES: DTypes = DTypes::NUMBERS.or(DTypes::BOOL);

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let size = args[2].dtype().size().expect("it is a number or a bool");
        scatter_on_gpu(cx, gpu, &args, |rows, indices, table| {
            gpu.scatter(size, rows, indices, args[2].span(), table.span())
        })
    }
}

impl CudaKernel for ResourceScatterAdd {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        scatter_on_gpu(cx, gpu, &args, |rows, indices, table| {
            gpu.scatter_add(rows, indices, args[2].array(), table.array())
        })
    }
}

/// Checks the operands, and calls `scatter` with the number of rows, the indices and the variable's value.
fn scatter_on_gpu(
    cx: &Context<'_>,
    gpu: Cuda<'_>,
    args: &Args<'_>,
    scatter: impl FnOnce(usize, Array<'_>, &Tensor) -> Result<(), cuda::Error>,
) -> Tensors {
    Variable::of(&args[0])?.update(cx, args[2].dtype(), |value| {
        let (rows, _) = rows_to_update(value, args)?;
        Ok(scatter(rows, checked_on_gpu(cx, gpu, &args[1], rows)?.array(), value)?)
    })
}
