//! Reductions over any set of axes.

use chainrt_kernels::elementwise::Plain;
use chainrt_kernels::reduce::{self, Reducer};
use smallvec::SmallVec;

use super::arrays::transposed;
use super::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<All>(), entry::<Mean>(), entry::<Prod>(), entry::<Sum>()];

type Mask = SmallVec<[bool; 8]>;

/// Which axes of `input` the operand `axes` names.
fn reduced_axes(input: Fact<'_>, axes: Fact<'_>) -> KernelResult<Mask> {
    ensure!(axes.rank()? <= 1, "{axes} must be a scalar or a vector");
    let (mut mask, listed) = (Mask::from_elem(false, input.rank()?), axes.ints()?);
    for &axis in &listed {
        ensure!(
            !std::mem::replace(&mut mask[input.axis(axis)?], true),
            "the axes {} name one axis of {input} twice",
            Bracketed(&listed)
        );
    }
    Ok(mask)
}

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
        let axes = |is_reduced| (0..shape.len()).filter(move |&axis| mask[axis] == is_reduced && shape[axis] != 1);
        let reduced = axes(true).map(|axis| shape[axis]).product();
        let (first, last) = axes(true).next().zip(axes(true).next_back()).unwrap_or_default();
        if !axes(false).any(|axis| first < axis && axis < last) {
            let inner = if reduced == 1 { input.len() } else { shape[last + 1..].iter().product() };
            return Ok(Self { input: input.clone(), reduced, inner });
        }
        let mut order: Shape = (0..shape.len()).collect();
        order.sort_by_key(|&axis| mask[axis]);
        Ok(Self { input: transposed(cx, input, &order)?, reduced, inner: 1 })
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

/// Defines reductions, each with a dtype set, a summary, a `Reducer` over the type `T`, and a finishing closure.
macro_rules! reductions {
    ($($name:ident $set:ident, $summary:literal, $reducer:expr, $finish:expr;)*) => {$(
        struct $name {
            keep_dims: bool,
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
                with_type!($set, out.dtype(), T => Ok(reduction.apply::<T, _, T>(cx, $reducer, $finish, &mut out)))?;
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

fn totalling<T: Number>() -> Reducer<T::Total, impl Fn(T) -> T::Total, impl Fn(T::Total, T::Total) -> T::Total> {
    Reducer { identity: T::Total::ZERO, lift: T::to_total, combine: T::Total::plus }
}

fn as_it_is<T>(total: T, _count: usize) -> T {
    total
}

reductions! {
    Sum NUMBERS, "The sum over some axes.", folding(T::ZERO, T::plus), as_it_is;
    Prod NUMBERS, "The product over some axes.", folding(T::ONE, T::times), as_it_is;
    Mean NUMBERS, "The mean over some axes.", totalling(), T::mean;
    All BOOL, "Whether all are true, over some axes.", folding(true, |a, b| a & b), as_it_is;
}
