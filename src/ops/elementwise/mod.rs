//! Ops that work element by element, and the two loops that they share.

mod activations;
mod arithmetic;
mod cast;
mod functions;
mod select;

use chainrt_kernels::elementwise::{self, Input as Source, Plain};
use chainrt_kernels::strided::Layout;

use super::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] =
    &[activations::KERNELS, arithmetic::KERNELS, cast::KERNELS, functions::KERNELS, select::KERNELS];

/// The cost of an arithmetic operation, and of an elementary function, for deciding when threads pay.
pub(super) const CHEAP: usize = 1;
pub(super) const DEAR: usize = 4;

fn source<'a, T: Element>(args: &'a Args<'_>, index: usize, overwritten: Option<usize>) -> Source<'a, T> {
    if overwritten == Some(index) { Source::Output } else { Source::Slice(args[index].values()) }
}

/// Result 0 as `f` of each element of operand 0, written over it where possible.
#[inline]
pub(super) fn map<T: Element + Plain, O: Element + Plain>(
    cx: &Context<'_>,
    mut args: Args<'_>,
    cost: usize,
    f: impl Fn(T) -> O + Sync,
) -> Tensors {
    let (mut out, overwritten) = cx.output_over(&mut args, &[0])?;
    elementwise::map(cx.cpu, source(&args, 0, overwritten), out.values_mut(), cost, f);
    Ok(out.into())
}

/// Result 0 as `f` of operands 0 and 1, which broadcast; written over one of them where possible.
#[inline]
pub(super) fn zip<T: Element + Plain, O: Element + Plain>(
    cx: &Context<'_>,
    mut args: Args<'_>,
    cost: usize,
    f: impl Fn(T, T) -> O + Sync,
) -> Tensors {
    let layout = Layout::broadcast(cx.output_shape(0)?, [args[0].shape(), args[1].shape()]);
    let (mut out, overwritten) = cx.output_over(&mut args, &[0, 1])?;
    elementwise::zip(cx.cpu, &layout, [0, 1].map(|index| source(&args, index, overwritten)), out.values_mut(), cost, f);
    Ok(out.into())
}

/// The type that operands broadcast to, with the given dtype.
pub(super) fn broadcast_type(dtype: DType, operands: &[Fact<'_>]) -> KernelResult<TensorType> {
    let Ok(first) = operands[0].dims() else { return Ok(TensorType::unranked(dtype)) };
    let mut dims = Dims::from_slice(first);
    for (index, operand) in operands.iter().enumerate().skip(1) {
        let Ok(other) = operand.dims() else { return Ok(TensorType::unranked(dtype)) };
        let earlier = || operands[..index].iter().map(Fact::to_string).collect::<Vec<_>>().join(", ");
        dims = Dim::broadcast(&dims, other).ok_or_else(|| {
            KernelError::new(format!("incompatible shapes: {} and {operand} do not broadcast", earlier()))
        })?;
    }
    Ok(TensorType { dtype, dims: Some(dims) })
}

/// Defines ops without attributes, each on a line: name, dtype set (see `with_type`), cost, summary, and a closure of
/// one or two elements of the type `T`. `-> Bool` after the set gives the result another dtype.
macro_rules! elementwise_ops {
    ($($name:ident $set:ident $(-> $result:ident)?, $cost:expr, $summary:literal, |$($x:ident),+| $body:expr;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[$(Input::main(stringify!($x))),+])
                .computes(dtype_set!($set));

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                let result = $crate::ops::elementwise::broadcast_type(args[0].dtype(), args)?;
                Ok(result$(.with_dtype(DType::$result))?.into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                with_type!($set, args[0].dtype(), T => elementwise_ops!(@loop $($x)+)(cx, args, $cost, #[inline(always)] |$($x: T),+| $body))
            }
        }
    )*};
    (@loop $x:ident) => { $crate::ops::elementwise::map };
    (@loop $x:ident $y:ident) => { $crate::ops::elementwise::zip };
}
pub(super) use elementwise_ops;
