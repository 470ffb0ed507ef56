//! Reordering axes.

use super::{copy_strided, strides};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<ConjugateTranspose>(), portable_entry::<Transpose>()];

/// A new tensor whose axis `i` is axis `order[i]` of `input`.
pub fn transposed(cx: &Context<'_>, input: &Tensor, order: &[usize]) -> KernelResult<Tensor> {
    let (shape, strides): (Shape, _) =
        (order.iter().map(|&axis| input.shape()[axis]).collect(), strides(input.shape()));
    let mut out = cx.allocate(input.dtype(), &shape)?;
    copy_strided(cx, input, 0, order.iter().map(|&axis| (input.shape()[axis], strides[axis] as isize)), &mut out)?;
    Ok(out)
}

struct Transpose;

fn permutation(x: Fact<'_>, perm: Fact<'_>) -> KernelResult<Shape> {
    let listed = perm.vector()?;
    let order: Shape = listed.iter().map(|&axis| x.axis(axis)).collect::<KernelResult<_>>()?;
    let is_complete = order.len() == x.rank()? && (0..order.len()).all(|axis| order.contains(&axis));
    ensure!(is_complete, "perm {} must name each axis of {x} once", Bracketed(&listed));
    Ok(order)
}

impl Kernel for Transpose {
    const DEF: KernelDef = KernelDef::pure("tf.Transpose", "Reorders the axes.")
        .inputs(&[Input::main("x"), Input::index("perm")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].dims()?;
        if args[1].value().is_err() {
            return Ok(args[0].shaped(dims.iter().map(|_| Dim::UNKNOWN)).into());
        }
        Ok(args[0].shaped(permutation(args[0], args[1])?.iter().map(|&axis| dims[axis])).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let order = permutation(args.fact(0), args.fact(1))?;
        if order.iter().filter(|&&axis| args[0].shape()[axis] != 1).is_sorted() {
            return super::view(cx, args);
        }
        Ok(transposed(cx, &args[0], &order)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Transpose { order: permutation(args[0], args[1]).ok()? })
    }
}

struct ConjugateTranspose;

impl Kernel for ConjugateTranspose {
    const DEF: KernelDef = KernelDef::pure("tf.ConjugateTranspose", "Reorders the axes, and conjugates.")
        .inputs(&[Input::main("x"), Input::index("perm")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Transpose.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if !DTypes::COMPLEX.contains(args[0].dtype()) {
            return Transpose.cpu(cx, args);
        }
        let mut out = transposed(cx, &args[0], &permutation(args.fact(0), args.fact(1))?)?;
        with_type!(complex [], out.dtype(), T => {
            cx.for_rows(out.values_mut::<T>(), 64, 64, |_, part| part.iter_mut().for_each(|z| *z = z.conjugate()));
            Ok(out.into())
        })
    }
}
