//! Ops that work element by element.

mod activations;
mod arithmetic;
mod bits;
mod cast;
mod comparisons;
mod compiled;
mod complex;
pub(super) mod cuda;
mod division;
mod functions;
mod gradients;
mod incomplete;
mod lin_space;
mod power;
mod rounding;
mod select;
mod special;
mod trigonometry;

use chainrt_kernels::strided::Layout;

use super::prelude::*;

pub(crate) use compiled::{Compiled, Function, compiled, routine_of};
pub use compiled::{map, zip};
pub use complex::{PARTS, ResultDType};
pub(crate) use power::by_squaring;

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
    incomplete::KERNELS,
    lin_space::KERNELS,
    power::KERNELS,
    rounding::KERNELS,
    select::KERNELS,
    special::KERNELS,
    trigonometry::KERNELS,
];

/// The cost of an arithmetic operation, and of an elementary function, for deciding when threads pay.
pub(super) const CHEAP: usize = 1;
pub(super) const EXPENSIVE: usize = 4;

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
pub(super) fn same_shapes(args: &[Fact<'_>]) -> Types {
    let mut result = args[0].to_type();
    for (arg, dims) in args.iter().filter_map(|arg| Some((arg, arg.dims().ok()?))) {
        let Some(merged) = Dim::merge_all(result.dims().unwrap_or(dims), dims) else {
            bail!("{arg} must have the shape of the operands before it, which are {result}")
        };
        result.dims = Some(merged);
    }
    Ok(result.into())
}

/// The start of the definition of an op that has no attribute but its dtype. TensorFlow declares that for its own.
pub(crate) const fn plain_def(name: &'static str, summary: &'static str) -> KernelDef {
    let def = KernelDef::pure(name, summary);
    if matches!(name.as_bytes(), [b't', b'f', b'.', ..]) { def } else { def.attributes(&["T"]) }
}

/// Defines pure ops without attributes, whose operands have one dtype. Each has a name, its operands, its results if
/// there are several, the dtypes, a summary, and functions that serve as `Kernel::shapes` and `Kernel::cpu`. Its
/// primitive may follow after `is`, the method of `KernelDef` that states its mapped axes after `maps`, and a
/// function that serves as `Kernel::routine` after `routine`. `in "chainrt.";` at the start is for ops that TensorFlow does not have.
macro_rules! plain_ops {
    (in $dialect:literal; $($name:ident($($x:ident),+) $(-> [$($y:ident),+])? $dtypes:expr,
        $summary:literal, $shapes:expr, $cpu:expr
        $(, is $primitive:expr)? $(, maps $mapping:ident $arguments:tt)? $(, routine $routine:expr)?;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = $crate::elementwise::plain_def(concat!($dialect, stringify!($name)), $summary)
                .inputs(&[$(Input::main(stringify!($x))),+])
                $(.outputs(&[$(Output::one(stringify!($y))),+]))?
                $(.$mapping $arguments)?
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

            $(fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
                Some($primitive.into())
            })?

            $(fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
                let routine: fn(&[Fact<'_>], &[usize]) -> Option<Routine> = $routine;
                routine(args, result)
            })?
        }
    )*};
    ($($lines:tt)*) => {
        $crate::elementwise::plain_ops! { in "tf."; $($lines)* }
    };
}
pub(super) use plain_ops;

/// Defines ops without attributes, each on a line: name, dtype set (see `with_type`), cost, summary, and a closure of
/// one or two elements of the type `T`. `= Unary::Abs` after the name gives the op's primitive, and `-> Bool` after the
/// set gives the result another dtype. `shapes:` at the start names a rule for operands that do not broadcast.
macro_rules! elementwise_ops {
    (in $dialect:literal; shapes: $shapes:path; $($name:ident $(= $primitive:expr,)? $set:ident $(-> $result:ident)?, $cost:expr,
        $summary:literal, |$($x:ident),+| $body:expr;)*) => {$(
        impl $name {
            fn function(dtype: DType) -> KernelResult<&'static dyn $crate::elementwise::Function> {
                use $crate::elementwise::compiled;
                with_type!($set, dtype, T => Ok(compiled!(T, $cost, |$($x),+| $body)))
            }
        }

        $crate::elementwise::plain_ops! {
            in $dialect; $name($($x),+) dtype_set!($set), $summary,
            |args| Ok($shapes(args)?[0].clone()$(.with_dtype(DType::$result))?.into()),
            |cx, args| $name::function(args[0].dtype())?.cpu(cx, args)
            $(, is $primitive)?, maps elementwise(),
            routine |args, result| $crate::elementwise::routine_of($name::function(args[0].dtype()).ok()?, args, result);
        }
    )*};
    (in $dialect:literal; $($lines:tt)*) => {
        elementwise_ops! { in $dialect; shapes: $crate::elementwise::broadcasting; $($lines)* }
    };
    ($($lines:tt)*) => {
        elementwise_ops! { in "tf."; $($lines)* }
    };
}
pub(super) use elementwise_ops;
