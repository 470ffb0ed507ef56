//! Ops that give back what they are given.

use crate::lists;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<DeepCopy>(),
    portable_entry::<EnsureShape>(),
    cuda_entry::<Identity>(),
    portable_entry::<IdentityN>(),
    portable_entry::<NoOp>(),
    cuda_entry::<PlaceholderWithDefault>(),
    cuda_entry::<PreventGradient>(),
    cuda_entry::<Snapshot>(),
    cuda_entry::<StopGradient>(),
];

macro_rules! identities {
    ($($name:ident $summary:literal, $dtype:literal;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main("input")])
                .dtype_attribute($dtype).only_moves_elements();

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Ok(args[0].to_type().into())
            }

            fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
                Ok(args.take(0).into())
            }

            fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
                Some(Primitive::Identity)
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = lists::ON_GPU;
        }
    )*};
}

identities! {
    DeepCopy "Its operand, which nothing can change.", "T";
    Identity "Its operand.", "T";
    PlaceholderWithDefault "Its operand, which stands for an input that was not fed.", "dtype";
    PreventGradient "Its operand, whose gradient must not be asked for.", "T";
    Snapshot "Its operand, as tensors never change.", "T";
    StopGradient "Its operand, through which no gradient flows.", "T";
}

struct IdentityN;

impl Kernel for IdentityN {
    const DEF: KernelDef = KernelDef::pure("tf.IdentityN", "Its operands.")
        .inputs(&[Input::of("input", DTypes::ANY).list()])
        .outputs(&[Output::list("output", "T")])
        .forwards_operands();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args.iter().map(Fact::to_type).collect())
    }

    fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
        Ok((0..args.len()).map(|index| args.take(index)).collect())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Identity)
    }
}

struct EnsureShape(Option<Vec<Dim>>);

impl Kernel for EnsureShape {
    const DEF: KernelDef = KernelDef::pure("tf.EnsureShape", "Its operand, which must fit the attribute `shape`.")
        .inputs(&[Input::main("input")])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("shape").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, Some(wanted)) = (args[0], &self.0) else { return Ok(args[0].to_type().into()) };
        let Some(dims) = Dim::merge_all(input.dims().unwrap_or(wanted), wanted) else {
            bail!("{input} must have the shape {}", Bracketed(wanted))
        };
        Ok(input.shaped(dims).into())
    }

    fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
        Ok(args.take(0).into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::View)
    }
}

struct NoOp;

impl Kernel for NoOp {
    const DEF: KernelDef = KernelDef::pure("tf.NoOp", "Does nothing.").outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, _: &Context<'_>, _: Args<'_>) -> Tensors {
        Ok(List::default())
    }
}
