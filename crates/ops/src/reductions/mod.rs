//! Reductions over any set of axes, and their relatives along one axis.

mod in_top_k;
mod scans;
mod statistics;
mod top_k;

use chainrt_core::kernel::{self, AxisMask};
use chainrt_kernels::Cpu;
use chainrt_kernels::cuda::{Extreme, Fold};
use chainrt_kernels::elementwise::Plain;
use chainrt_kernels::reduce::{self, Reducer};

use super::arrays::{around, transposed};
use super::elementwise::plain_ops;
use super::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] =
    &[KERNELS, in_top_k::KERNELS, scans::KERNELS, statistics::KERNELS, top_k::KERNELS];

const KERNELS: &[Entry] = &[
    cuda_entry::<All>(),
    cuda_entry::<Any>(),
    cuda_entry::<ArgMax>(),
    cuda_entry::<ArgMin>(),
    entry::<L2Loss>(),
    cuda_entry::<Max>(),
    cuda_entry::<Min>(),
    cuda_entry::<Mean>(),
    cuda_entry::<Prod>(),
    cuda_entry::<Sum>(),
];

/// Which axes of `input` the operand `axes` names.
fn reduced_axes(input: Fact<'_>, axes: Fact<'_>) -> KernelResult<AxisMask> {
    ensure!(axes.rank()? <= 1, "{axes} must be a scalar or a vector");
    let (mut mask, listed) = (AxisMask::from_elem(false, input.rank()?), axes.ints()?);
    for &axis in &listed {
        ensure!(
            !std::mem::replace(&mut mask[input.axis(axis)?], true),
            "the axes {} name one axis of {input} twice",
            Bracketed(&listed)
        );
    }
    Ok(mask)
}

/// The sizes `[reduced, inner]` with which a shape is `[outer, reduced, inner]`, if the masked axes are neighbours.
fn adjacent_sizes(shape: &[usize], mask: &[bool]) -> Option<[usize; 2]> {
    let axes = |is_reduced| (0..shape.len()).filter(move |&axis| mask[axis] == is_reduced && shape[axis] != 1);
    let (first, last) = axes(true).next().zip(axes(true).next_back()).unwrap_or_default();
    if axes(false).any(|axis| first < axis && axis < last) {
        return None;
    }
    let reduced = axes(true).map(|axis| shape[axis]).product();
    let inner_axes = if reduced == 1 { shape } else { &shape[last + 1..] };
    Some([reduced, inner_axes.iter().product()])
}

/// A reduction that is compiled for one dtype. It is given its input, the sizes `[reduced, inner]`, and its output.
type ReductionLoop = fn(Cpu<'_>, &Tensor, [usize; 2], &mut Tensor);

/// A tensor arranged as `[outer, reduced, inner]`.
pub(super) struct Reduction {
    input: Tensor,
    reduced: usize,
    inner: usize,
}

impl Reduction {
    /// Copies the input only if the reduced axes are not next to each other.
    pub fn new(cx: &Context<'_>, input: &Tensor, mask: &[bool]) -> KernelResult<Self> {
        let shape = input.shape();
        if let Some([reduced, inner]) = adjacent_sizes(shape, mask) {
            return Ok(Self { input: input.clone(), reduced, inner });
        }
        let reduced = (0..shape.len()).filter(|&axis| mask[axis]).map(|axis| shape[axis]).product();
        let mut order: Shape = (0..shape.len()).collect();
        order.sort_by_key(|&axis| mask[axis]);
        Ok(Self { input: transposed(cx, input, &order)?, reduced, inner: 1 })
    }

    fn run(&self, cx: &Context<'_>, body: ReductionLoop, out: &mut Tensor) {
        body(cx.cpu, &self.input, [self.reduced, self.inner], out);
    }

    pub fn sum(&self, cx: &Context<'_>, out: &mut Tensor) -> KernelResult<()> {
        if let Some(gpu) = cx.gpu() {
            return self.on_gpu(gpu, Fold::Sum, out);
        }
        self.run(cx, Sum::compiled(out.dtype())?, out);
        Ok(())
    }

    pub fn on_gpu(&self, gpu: Cuda<'_>, fold: Fold, out: &Tensor) -> KernelResult<()> {
        let shape = [out.len().checked_div(self.inner).unwrap_or(0), self.reduced, self.inner];
        Ok(gpu.reduce(fold, shape, self.input.array(), out.array())?)
    }

    /// `finish` is given each total and the number of elements in it.
    #[inline]
    pub fn apply<T: Element + Plain, A: Plain, O: Element + Plain>(
        &self,
        cx: &Context<'_>,
        reducer: Reducer<A, impl Fn(T) -> A + Sync, impl Fn(A, A) -> A + Sync>,
        finish: impl Fn(A, usize) -> O + Sync,
        out: &mut Tensor,
    ) {
        reduce::reduce(
            cx.cpu,
            self.input.values(),
            [self.reduced, self.inner],
            reducer,
            |total| finish(total, self.reduced),
            out.values_mut(),
        );
    }
}

/// Defines reductions, each with a dtype set, a summary, a `Reducer` over the type `T` and a finishing closure; and
/// then its dtypes and its `Fold` on a GPU, and the reducer of its primitive.
macro_rules! reductions {
    ($($name:ident $set:ident, $summary:literal, $reducer:expr, $finish:expr, $cuda_dtypes:expr, $fold:ident,
        $primitive:ident;)*) => {$(
        struct $name {
            keep_dims: bool,
        }

        impl $name {
            fn compiled(dtype: DType) -> KernelResult<ReductionLoop> {
                with_type!($set, dtype, T => Ok(|cpu, input, sizes, out| {
                    let finish = |total| $finish(total, sizes[0]);
                    reduce::reduce::<T, _, T>(cpu, input.values(), sizes, $reducer, finish, out.values_mut());
                }))
            }
        }

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main("input"), Input::index("reduction_indices")])
                .computes(dtype_set!($set));

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                Ok(Self { keep_dims: attrs.get_or("keep_dims", false)? })
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                reduced_type(args, self.keep_dims)
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                let reduction = Reduction::new(cx, &args[0], &reduced_axes(args.fact(0), args.fact(1))?)?;
                let mut out = cx.output(0)?;
                reduction.run(cx, Self::compiled(out.dtype())?, &mut out);
                Ok(out.into())
            }

            fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
                let axes = reduced_axes(args[0], args[1]).ok()?;
                Some(Primitive::Reduce { reducer: kernel::Reducer::$primitive, axes })
            }

            fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
                let sizes = adjacent_sizes(args[0].shape()?, &reduced_axes(args[0], args[1]).ok()?)?;
                let body = Self::compiled(args[0].dtype()).ok()?;
                Some(Routine::new(move |cpu, operands, out| body(cpu, operands[0], sizes, out)))
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = $cuda_dtypes;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                let (mask, out) = (reduced_axes(args.fact(0), args.fact(1))?, cx.output(0)?);
                Reduction::new(cx, &args[0], &mask)?.on_gpu(gpu, Fold::$fold, &out)?;
                Ok(out.into())
            }
        }
    )*};
}

fn reduced_type(args: &[Fact<'_>], keep_dims: bool) -> Types {
    let dims = args[0].dims()?.iter().zip(reduced_axes(args[0], args[1])?);
    Ok(args[0]
        .shaped(
            dims.filter_map(|(&dim, is_reduced)| if is_reduced { keep_dims.then_some(1.into()) } else { Some(dim) }),
        )
        .into())
}

fn folding<T, C: Fn(T, T) -> T>(identity: T, combine: C) -> Reducer<T, impl Fn(T) -> T, C> {
    Reducer { identity, lift: |element| element, combine }
}

fn totalling<A: Number, T: Number<Total = A>>() -> Reducer<A, impl Fn(T) -> A, impl Fn(A, A) -> A> {
    Reducer { identity: A::ZERO, lift: T::to_total, combine: A::plus }
}

fn as_it_is<T>(total: T, _count: usize) -> T {
    total
}

reductions! {
    Sum NUMBERS, "The sum over some axes.", folding(T::ZERO, T::plus), as_it_is, CUDA_NUMBERS, Sum, Sum;
    Prod NUMBERS, "The product over some axes.", folding(T::ONE, T::times), as_it_is, CUDA_NUMBERS, Prod, Product;
    Mean NUMBERS, "The mean over some axes.", totalling(), T::mean, CUDA_FLOATS, Mean, Mean;
    All BOOL, "Whether all are true, over some axes.", folding(true, |a, b| a & b), as_it_is, DTypes::BOOL, Min, Min;
    Any BOOL, "Whether any is true, over some axes.", folding(false, |a, b| a | b), as_it_is, DTypes::BOOL, Max, Max;
    Max REALS, "The greatest over some axes.", folding(T::LOWEST, T::greater_of), as_it_is, CUDA_NUMBERS, Max, Max;
    Min REALS, "The least over some axes.", folding(T::HIGHEST, T::lesser_of), as_it_is, CUDA_NUMBERS, Min, Min;
}

plain_ops! {
    L2Loss(t) DTypes::FLOATS, "Half the sum of the squares.", |args| Ok(args[0].shaped([]).into()), l2_loss;
}

fn l2_loss(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    let (whole, mut out) = (Reduction { input: args[0].clone(), reduced: args[0].len(), inner: 1 }, cx.output(0)?);
    with_type!(FLOATS, out.dtype(), T => {
        let squares = Reducer { identity: 0.0, lift: |x: T| x * x, combine: T::plus };
        whole.apply(cx, squares, |sum, _| 0.5 * sum, &mut out);
        Ok(out.into())
    })
}

macro_rules! positions {
    ($($name:ident $summary:literal $beats:ident $extreme:ident;)*) => {$(
        struct $name(DType);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main("input"), Input::of("dimension", DTypes::SIGNED).steering()])
                .computes(DTypes::REALS.or(DTypes::BOOL));

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                let dtype = attrs.get_or("output_type", DType::I64)?;
                ensure!(DTypes::INTEGERS.contains(dtype), "output_type is {dtype}, but must be an integer");
                Ok(Self(dtype))
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                let (axis, mut dims) = (args[0].axis(args[1].int()?)?, Dims::from_slice(args[0].dims()?));
                ensure!(dims.remove(axis) != 0.into(), "axis {axis} of {} is empty", args[0]);
                Ok(TensorType::new(self.0, dims).into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                let axis = args.fact(0).axis(args.fact(1).int()?)?;
                let input = if args[0].dtype() == DType::Bool { &cx.cast(&args[0], DType::U8)? } else { &args[0] };
                let positions = with_type!(REALS, input.dtype(), T => best_positions(cx, input, axis, T::$beats))?;
                Ok(cx.cast(&positions, self.0)?.into())
            }

            fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
                query.of(0)?.removing(args[0].axis(args[1].int().ok()?).ok()?)
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                let shape = around(args[0].shape(), args.fact(0).axis(args.fact(1).int()?)?);
                let dtype = if self.0 == DType::I32 { DType::I32 } else { DType::I64 };
                let positions = cx.allocate(dtype, cx.output_shape(0)?)?;
                gpu.find(Extreme::$extreme, shape, args[0].array(), positions.array())?;
                Ok(cx.cast(&positions, self.0)?.into())
            }
        }
    )*};
}

positions! {
    ArgMax "Where the greatest lies along an axis; the first, of equals." gt Max;
    ArgMin "Where the least lies along an axis; the first, of equals." lt Min;
}

fn best_positions<T: Real>(
    cx: &Context<'_>,
    input: &Tensor,
    axis: usize,
    beats: impl Fn(&T, &T) -> bool + Sync,
) -> KernelResult<Tensor> {
    let (size, inner) = (input.shape()[axis], input.shape()[axis + 1..].iter().product::<usize>());
    let (values, mut out) = (input.values::<T>(), cx.allocate(DType::I64, cx.output_shape(0)?)?);
    cx.for_rows(out.values_mut::<i64>(), 1, size, |first, part| {
        for (index, out) in (first..).zip(part) {
            let line = values[index / inner * size * inner + index % inner..].iter().step_by(inner).take(size);
            let best = line.copied().zip(0..).reduce(|best, next| if beats(&next.0, &best.0) { next } else { best });
            *out = best.map_or(0, |best| best.1);
        }
    });
    Ok(out)
}
