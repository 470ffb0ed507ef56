//! Ops that work element by element, and the two loops that they share.

mod activations;
mod arithmetic;
mod bits;
mod cast;
mod comparisons;
mod complex;
pub(super) mod cuda;
mod division;
mod functions;
mod gradients;
mod lin_space;
mod power;
mod rounding;
mod select;
mod trigonometry;

use chainrt_kernels::elementwise::{self, Input as Source, Plain};
use chainrt_kernels::strided::Layout;

use super::prelude::*;

pub use activations::leak;
pub use complex::{PARTS, ResultDType};

pub(super) const FAMILIES: &[&[Entry]] = &[
    activations::KERNELS,
    arithmetic::KERNELS,
    bits::KERNELS,
    cast::KERNELS,
    comparisons::KERNELS,
    complex::KERNELS,
    division::KERNELS,
    functions::KERNELS,
    gradients::KERNELS,
    lin_space::KERNELS,
    power::KERNELS,
    rounding::KERNELS,
    select::KERNELS,
    trigonometry::KERNELS,
];

/// The cost of an arithmetic operation, and of an elementary function, for deciding when threads pay.
pub(super) const CHEAP: usize = 1;
pub(super) const EXPENSIVE: usize = 4;

fn source<'a, T: Element>(args: &'a Args<'_>, index: usize, overwritten: Option<usize>) -> Source<'a, T> {
    if overwritten == Some(index) { Source::Output } else { Source::Slice(args[index].values()) }
}

/// Result 0 as `f` of each element of operand 0, written over it where possible.
#[inline]
pub(super) fn map<T: Element + Plain, O: Element + Plain>(
    cx: &Context<'_>,
    mut args: Args<'_>,
    cost: usize,
    f: impl Fn(T) -> O + Copy + Sync,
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
    f: impl Fn(T, T) -> O + Copy + Sync,
) -> Tensors {
    let (layout, mut out, overwritten) = prepare_zip(cx, &mut args)?;
    let sources = [source(&args, 0, overwritten), source(&args, 1, overwritten)];
    elementwise::zip(cx.cpu, &layout, sources, out.values_mut(), cost, f);
    Ok(out.into())
}

/// The part of [`zip`] that need not be compiled for every op and dtype.
fn prepare_zip(cx: &Context<'_>, args: &mut Args<'_>) -> KernelResult<(Layout<2>, Tensor, Option<usize>)> {
    let layout = Layout::broadcast(cx.output_shape(0)?, [args[0].shape(), args[1].shape()]);
    let (out, overwritten) = cx.output_over(args, &[0, 1])?;
    Ok((layout, out, overwritten))
}

/// As [`zip`], for operands of strings.
fn zip_strings<O: Element>(
    cx: &Context<'_>,
    args: &Args<'_>,
    f: impl Fn(&ByteString, &ByteString) -> O + Sync,
) -> Tensors {
    let mut out = cx.output(0)?;
    let layout = Layout::broadcast(out.shape(), [args[0].shape(), args[1].shape()]);
    let (x, y) = (args[0].values::<ByteString>(), args[1].values::<ByteString>());
    layout.for_blocks(cx.cpu, out.values_mut::<O>(), 4 * EXPENSIVE, &|block, part| {
        for (row, out) in part.chunks_mut(block.len).enumerate() {
            for (column, out) in out.iter_mut().enumerate() {
                *out = f(&x[block.index(0, row, column)], &y[block.index(1, row, column)]);
            }
        }
    });
    Ok(out.into())
}

/// The type that operands broadcast to, with the given dtype.
pub fn broadcast_type(dtype: DType, operands: &[Fact<'_>]) -> KernelResult<TensorType> {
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

/// The shape rule of operands that broadcast.
pub(super) fn broadcasting(args: &[Fact<'_>]) -> Types {
    Ok(broadcast_type(args[0].dtype(), args)?.into())
}

/// The shape rule of operands that must all have one shape.
fn same_shapes(args: &[Fact<'_>]) -> Types {
    let mut result = args[0].to_type();
    for (arg, dims) in args.iter().filter_map(|arg| Some((arg, arg.dims().ok()?))) {
        let Some(merged) = Dim::merge_all(result.dims().unwrap_or(dims), dims) else {
            bail!("{arg} must have the shape of the operands before it, which are {result}")
        };
        result.dims = Some(merged);
    }
    Ok(result.into())
}

/// Defines pure ops without attributes, whose operands have one dtype. Each has a name, its operands, its results if
/// there are several, the dtypes, a summary, and functions that serve as `Kernel::shapes` and `Kernel::cpu`.
macro_rules! plain_ops {
    ($($name:ident($($x:ident),+) $(-> [$($y:ident),+])? $dtypes:expr, $summary:literal, $shapes:expr, $cpu:expr;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[$(Input::main(stringify!($x))),+])
                $(.outputs(&[$(Output::one(stringify!($y))),+]))?
                .computes($dtypes);

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                let shapes: fn(&[Fact<'_>]) -> Types = $shapes;
                shapes(args)
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                let cpu: fn(&Context<'_>, Args<'_>) -> Tensors = $cpu;
                cpu(cx, args)
            }
        }
    )*};
}
pub(super) use plain_ops;

/// Defines ops without attributes, each on a line: name, dtype set (see `with_type`), cost, summary, and a closure of
/// one or two elements of the type `T`. `-> Bool` after the set gives the result another dtype.
macro_rules! elementwise_ops {
    ($($name:ident $set:ident $(-> $result:ident)?, $cost:expr, $summary:literal, |$($x:ident),+| $body:expr;)*) => {
        $crate::elementwise::plain_ops! {$(
            $name($($x),+) dtype_set!($set), $summary,
            |args| Ok($crate::elementwise::broadcast_type(args[0].dtype(), args)?$(.with_dtype(DType::$result))?.into()),
            |cx, args| with_type!($set, args[0].dtype(), T => {
                elementwise_ops!(@loop $($x)+)(cx, args, $cost, #[inline(always)] |$($x: T),+| $body)
            });
        )*}
    };
    (@loop $x:ident) => { $crate::elementwise::map };
    (@loop $x:ident $y:ident) => { $crate::elementwise::zip };
}
pub(super) use elementwise_ops;
