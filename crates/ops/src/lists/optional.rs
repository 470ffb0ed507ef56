//! Optional tuples of tensors, in which a branch keeps what its gradient will need.

use std::sync::Arc;

use chainrt_core::device::transfer::Intent;
use chainrt_core::tensor::Object;
use chainrt_dialect::conventions::INPUT_OR_DEFAULT;

use super::element::{never_empty, type_of};
use super::list::TensorList;
use super::{VARIANT, list_type};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<InputOrDefault>(),
    entry::<OptionalFromValue>(),
    entry::<OptionalGetValue>(),
    entry::<OptionalHasValue>(),
    entry::<OptionalNone>(),
];

const OPTIONAL: Input = Input::of("optional", VARIANT);

/// An optional value. Its components are the items of a list, whatever type that states.
pub(super) struct Optional(pub Option<TensorList>);

impl Optional {
    fn of(handle: &Tensor) -> KernelResult<&Self> {
        let optional = if let [only] = handle.values::<Object>() { only.get() } else { None };
        optional.ok_or_else(|| KernelError::new(format!("the operand ({}) is not one optional", type_of(handle))))
    }

    fn into_result(self, cx: &Context<'_>) -> Tensors {
        let mut handle = cx.output(0)?;
        handle.values_mut()[0] = self.into_object();
        Ok(handle.into())
    }

    pub fn into_object(self) -> Object {
        Object::new(Arc::new(self))
    }
}

struct OptionalNone;

impl Kernel for OptionalNone {
    const DEF: KernelDef = KernelDef::pure("tf.OptionalNone", "An optional without a value.");

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
        Optional(None).into_result(cx)
    }
}

struct OptionalFromValue;

impl Kernel for OptionalFromValue {
    const DEF: KernelDef = KernelDef::pure("tf.OptionalFromValue", "An optional that holds the operands.")
        .inputs(&[Input::of("components", DTypes::ANY).list()]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.optional::<Vec<DType>>("Toutput_types").map(|_| Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut components = TensorList::new(list_type());
        (0..args.len()).try_for_each(|index| components.set(index, args.take(index)))?;
        Optional(Some(components)).into_result(cx)
    }
}

struct OptionalHasValue;

impl Kernel for OptionalHasValue {
    const DEF: KernelDef =
        KernelDef::pure("tf.OptionalHasValue", "Whether an optional has a value.").inputs(&[OPTIONAL]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(DType::Bool, []).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(cx.scalar(Optional::of(&args[0])?.0.is_some())?.into())
    }
}

struct OptionalGetValue(Vec<TensorType>);

impl Kernel for OptionalGetValue {
    const DEF: KernelDef = KernelDef::pure("tf.OptionalGetValue", "What an optional holds.")
        .inputs(&[OPTIONAL])
        .outputs(&[Output::list("components", "output_types")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (dtypes, shapes): (Vec<DType>, Vec<Option<Vec<Dim>>>) =
            (attrs.get("output_types")?, attrs.get("output_shapes")?);
        ensure!(dtypes.len() == shapes.len(), "output_types and output_shapes must have one length");
        let stated = |(dtype, dims): (DType, Option<Vec<Dim>>)| {
            dims.map_or(TensorType::unranked(dtype), |dims| TensorType::new(dtype, dims))
        };
        Ok(Self(dtypes.into_iter().zip(shapes).map(stated).collect()))
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(self.0.iter().cloned().map(never_empty).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let Some(components) = &Optional::of(&args[0])?.0 else { bail!("the optional has no value") };
        ensure!(
            components.len() == self.0.len(),
            "the optional has {} components, not {}",
            components.len(),
            self.0.len()
        );
        let component = |(index, stated): (usize, &TensorType)| match components.get(index) {
            Some(tensor) if stated.admits(tensor) => cx.fetch(tensor),
            _ => bail!("component {index} of the optional is not {stated}"),
        };
        self.0.iter().enumerate().map(component).collect()
    }
}

/// A caller leaves an input out by passing a variant, which [`Parameter::omitted`](crate::Parameter::omitted) gives.
struct InputOrDefault;

impl Kernel for InputOrDefault {
    const DEF: KernelDef =
        KernelDef::pure(INPUT_OR_DEFAULT, "An optional argument, or `default` if the caller has left it out.")
            .inputs(&[Input::of("input", DTypes::ANY), Input::main("default")])
            .attributes(&[])
            .locality(Locality::FirstOperand);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let is_omitted = args[0].dtype() == DType::Variant;
        Ok(args[usize::from(is_omitted)].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        if args[0].dtype() == DType::Variant {
            return Ok(cx.send(&args[1], cx.device(), Intent::Unguarded)?.into());
        }
        Ok(args.take(0).into())
    }
}
