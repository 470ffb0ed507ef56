//! Reading and writing cells of a variable, by their coordinates or by a slice.

use super::variables::{HANDLE, Variable};
use crate::arrays::{BadIndices, COORDINATES, Fold, StridedSlice, assignment_inputs};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<ResourceGatherNd>(),
    entry::<ResourceScatterNdAdd>(),
    entry::<ResourceScatterNdMax>(),
    entry::<ResourceScatterNdMin>(),
    entry::<ResourceScatterNdSub>(),
    entry::<ResourceScatterNdUpdate>(),
    entry::<ResourceStridedSliceAssign>(),
];

/// TensorFlow's name for the handle in the ops that write cells. Python passes operands by these names.
const TARGET: Input = Input::of("ref", RESOURCE);

struct ResourceGatherNd(DType);

impl Kernel for ResourceGatherNd {
    const DEF: KernelDef =
        KernelDef::stateful("tf.ResourceGatherNd", "Picks slices of a variable by their coordinates.")
            .inputs(&[HANDLE, COORDINATES])
            .dtype_attribute("dtype")
            .needs_initialized(ResourceKind::Variable)
            .effect(Effect::Reads)
            .cost(Cost::Gather);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("dtype").map(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::unranked(self.0).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(BadIndices::Refuse.gather(cx, &Variable::of(&args[0])?.read(cx, self.0)?, &args)?.into())
    }
}

macro_rules! scatters {
    ($($name:ident $dtypes:ident $summary:literal, $fold:expr;)*) => {$(
        struct $name(BadIndices);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::stateful(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[TARGET, COORDINATES, Input::main("updates")])
                .outputs(&[])
                .dtypes(DTypes::$dtypes);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                attrs.optional::<bool>("use_locking")?;
                BadIndices::read(attrs).map(Self)
            }

            fn shapes(&self, _: &[Fact<'_>]) -> Types {
                Ok(List::default())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                let operands = [args.fact(1), args.fact(2)];
                Variable::of(&args[0])?.update(cx, args[2].dtype(), |value| self.0.scatter(cx, $fold, operands, value))
            }
        }
    )*};
}

scatters! {
    ResourceScatterNdAdd NUMBERS "Adds to slices of a variable.", Some(Fold::Add);
    ResourceScatterNdMax REALS "Raises slices of a variable to at least the updates.", Some(Fold::Max);
    ResourceScatterNdMin REALS "Lowers slices of a variable to at most the updates.", Some(Fold::Min);
    ResourceScatterNdSub NUMBERS "Subtracts from slices of a variable.", Some(Fold::Subtract);
    ResourceScatterNdUpdate ANY "Replaces slices of a variable.", None;
}

struct ResourceStridedSliceAssign(StridedSlice);

impl Kernel for ResourceStridedSliceAssign {
    const DEF: KernelDef = KernelDef::stateful(
        "tf.ResourceStridedSliceAssign",
        "Replaces the cells of a variable that StridedSlice reads.",
    )
    .inputs(&assignment_inputs(TARGET))
    .outputs(&[]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        StridedSlice::create(attrs).map(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Variable::of(&args[0])?.update(cx, args[4].dtype(), |value| self.0.assign(cx, &args, value))
    }
}
