//! Reading and writing some rows of a variable.

use super::variables::{HANDLE, Variable};
use crate::ops::arrays::{Gather, checked_indices};
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<ResourceGather>(), entry::<ResourceScatterAdd>(), entry::<ResourceScatterUpdate>()];

struct ResourceGather {
    dtype: DType,
    batch_dims: i64,
}

impl Kernel for ResourceGather {
    const DEF: KernelDef = KernelDef::stateful("tf.ResourceGather", "Picks rows of a variable.")
        .inputs(&[HANDLE, Input::index("indices")])
        .dtype_attribute("dtype")
        .effect(Effect::Reads);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { dtype: attrs.get("dtype")?, batch_dims: attrs.get_or("batch_dims", 0)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::unranked(self.dtype).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let value = Variable::of(&args[0])?.read(self.dtype)?;
        let (params, indices) = (Fact::of(&value).named("the variable"), args.fact(1));
        let gather = Gather::new(params, indices, None, self.batch_dims)?;
        let mut out = cx.allocate(self.dtype, gather.result(params, indices)?.sizes()?)?;
        gather.fill(cx, &value, &args[1], &mut out)?;
        Ok(out.into())
    }
}

/// Combines each indexed row of `value` with its row of `updates`, or with a scalar. A bad index changes nothing.
fn scatter<T: Element>(
    cx: &Context<'_>,
    value: &mut Tensor,
    args: &Args<'_>,
    combine: impl Fn(&mut T, &T),
) -> KernelResult<()> {
    let (indices, updates) = (&args[1], &args[2]);
    let Some((&rows, row_shape)) = value.shape().split_first() else { bail!("the variable must have at least rank 1") };
    let wanted = [indices.shape(), row_shape].concat();
    ensure!(
        updates.rank() == 0 || updates.shape() == wanted,
        "{} must be a scalar or have the shape {}",
        args.fact(2),
        Bracketed(&wanted)
    );
    let (row_len, indices) = (row_shape.iter().product::<usize>(), checked_indices(cx, indices, rows)?);
    let (target, mut updates) = (value.slots_mut::<T>(), updates.slots::<T>().iter().cycle());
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
                .inputs(&[HANDLE, Input::index("indices"), Input::main("updates")])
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
}
