//! Sums, differences, products and extremes.

use chainrt_kernels::scalar::{Binary, Unary};

use super::cuda::{combine, cuda_functions};
use super::{CHEAP, Function, broadcasting, elementwise_ops, plain_ops, same_shapes, zip_strings};
use crate::lists;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<Abs>(),
    entry::<AccumulateNV2>(),
    cuda_entry::<Add>(),
    cuda_entry::<AddN>(),
    cuda_entry::<AddV2>(),
    cuda_entry::<Maximum>(),
    cuda_entry::<Minimum>(),
    cuda_entry::<Mul>(),
    cuda_entry::<MulNoNan>(),
    cuda_entry::<Neg>(),
    cuda_entry::<Square>(),
    cuda_entry::<SquaredDifference>(),
    cuda_entry::<Sub>(),
];

elementwise_ops! {
    Abs = Unary::Abs, REALS, CHEAP, "The absolute value.", |x| x.magnitude();
    Neg = Unary::Neg, NUMBERS, CHEAP, "The negative.", |x| x.negated();
    Square = Unary::Square, NUMBERS, CHEAP, "The square.", |x| x.times(x);
    AddV2 = Binary::Add, NUMBERS, CHEAP, "Adds.", |x, y| x.plus(y);
    Sub = Binary::Sub, NUMBERS, CHEAP, "Subtracts.", |x, y| x.minus(y);
    Mul = Binary::Mul, NUMBERS, CHEAP, "Multiplies.", |x, y| x.times(y);
    MulNoNan = Binary::MulNoNan, INEXACT, CHEAP, "`x * y`, or 0 where `y` is 0.",
        |x, y| if y == T::ZERO { T::ZERO } else { x * y };
    SquaredDifference = Binary::SquaredDifference, NUMBERS, CHEAP, "The square of the difference.",
        |x, y| x.minus(y).conjugate().times(x.minus(y));
    Maximum = Binary::Max, REALS, CHEAP, "The greater of the two, or NaN if either is.", |x, y| x.greater_of(y);
    Minimum = Binary::Min, REALS, CHEAP, "The lesser of the two, or NaN if either is.", |x, y| x.lesser_of(y);
}

plain_ops! {
    Add(x, y) DTypes::NUMBERS.or(DTypes::STRING), "Adds numbers, or joins strings.", broadcasting, add, is Binary::Add,
        routine |args, result| AddV2.routine(args, result);
}

cuda_functions! {
    CUDA_FLOATS: Abs, Neg, Square, MulNoNan, SquaredDifference;
    CUDA_NUMBERS: Add, AddV2, Sub, Mul, Maximum, Minimum;
}

/// The loop that adds two tensors of a dtype, for the ops that share it.
pub(crate) fn addition(dtype: DType) -> KernelResult<&'static dyn Function> {
    AddV2::function(dtype)
}

fn add(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    match args[0].dtype() {
        DType::String => zip_strings(cx, &args, |x, y| ByteString::from(&[&x[..], &y[..]].concat()[..])),
        _ => AddV2.cpu(cx, args),
    }
}

struct AccumulateNV2;

impl Kernel for AccumulateNV2 {
    const DEF: KernelDef = KernelDef::pure("tf.AccumulateNV2", "Another name of `AddN`.")
        .inputs(&[Input::main("inputs").list()])
        .elementwise()
        .computes(DTypes::NUMBERS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        AddN.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        AddN.cpu(cx, args)
    }
}

struct AddN;

impl Kernel for AddN {
    const DEF: KernelDef = KernelDef::pure("tf.AddN", "Adds tensors of one shape.")
        .inputs(&[Input::main("inputs").list()])
        .computes(DTypes::NUMBERS.or(lists::VARIANT));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        ensure!(!args.is_empty(), "it takes at least one operand");
        same_shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        if args.len() == 1 {
            return Ok(args.take(0).into());
        }
        if args[0].dtype() == DType::Variant {
            return args
                .iter()
                .skip(1)
                .try_fold(args[0].clone(), |sum, term| lists::add(cx, &sum, term))
                .map(List::from);
        }
        with_type!(NUMBERS, args[0].dtype(), T => add_all::<T>(cx, args))
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Fold(Binary::Add))
    }

    fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        // A single operand is given back as it is.
        if args.len() < 2 {
            return None;
        }
        let routine = with_type!([F32 f32, F64 f64, I32 i32, I64 i64], args[0].dtype(), T => {
            Ok(Routine::new(|_, operands, out| {
                let sums = out.values_mut::<T>();
                sums.copy_from_slice(operands[0].values());
                for terms in &operands[1..] {
                    sums.iter_mut().zip(terms.values::<T>()).for_each(|(sum, &term)| *sum = sum.plus(term));
                }
            }))
        });
        routine.ok()
    }
}

impl CudaKernel for AddN {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS.or(lists::VARIANT);

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> Tensors {
        if args.len() == 1 || args[0].dtype() == DType::Variant {
            return self.cpu(cx, args);
        }
        let (out, overwritten) = cx.output_over(&mut args, &[0])?;
        combine(gpu, Binary::Add, [if overwritten.is_some() { &out } else { &args[0] }, &args[1]], &out)?;
        args.iter().skip(2).try_for_each(|term| combine(gpu, Binary::Add, [&out, term], &out))?;
        Ok(out.into())
    }
}

fn add_all<T: Number>(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    /// A block of sums stays in the cache while every operand is added to it.
    const BLOCK: usize = 1024;
    let (mut out, overwritten) = cx.output_over(&mut args, &[0])?;
    cx.for_rows(out.values_mut::<T>(), BLOCK, BLOCK * args.len(), |first, part| {
        for (block, sums) in (first..).zip(part.chunks_mut(BLOCK)) {
            if overwritten.is_none() {
                sums.copy_from_slice(&args[0].values()[block * BLOCK..][..sums.len()]);
            }
            for terms in args.iter().skip(1) {
                let terms = &terms.values::<T>()[block * BLOCK..];
                sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term));
            }
        }
    });
    Ok(out.into())
}
