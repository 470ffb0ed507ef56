//! Making lists without items, and the ops on a list's length and element shape.

use chainrt_core::kernel::ListOp;

use super::element::stated_type;
use super::list::TensorList;
use super::{ELEMENT_SHAPE, I32, LIST, list_op, list_type};
use crate::arrays::index_dtype;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<EmptyTensorList>(),
    entry::<TensorListElementShape>(),
    entry::<TensorListLength>(),
    portable_entry::<TensorListReserve>(),
    portable_entry::<TensorListResize>(),
];

struct EmptyTensorList(DType);

impl Kernel for EmptyTensorList {
    const DEF: KernelDef = list_op("tf.EmptyTensorList", "A list of length 0.")
        .inputs(&[ELEMENT_SHAPE, Input::of("max_num_elements", I32).steering()])
        .locality(Locality::AsContainer);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("element_dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        stated_type(self.0, args[0])?;
        args[1].of_rank::<0>()?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut list = TensorList::new(stated_type(self.0, args.fact(0))?);
        list.capacity = args[1].values::<i32>()[0].try_into().ok();
        Ok(list.into_tensor(cx)?.into())
    }
}

struct TensorListReserve(DType);

impl Kernel for TensorListReserve {
    const DEF: KernelDef = list_op("tf.TensorListReserve", "A list of items that are not set yet.")
        .inputs(&[ELEMENT_SHAPE, Input::of("num_elements", I32).steering()])
        .locality(Locality::AsContainer);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("element_dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        stated_type(self.0, args[0])?;
        args[1].of_rank::<0>()?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut list = TensorList::new(stated_type(self.0, args.fact(0))?);
        list.resize(args.fact(1).sizes()?[0].known()?)?;
        Ok(list.into_tensor(cx)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::List(ListOp::Reserve))
    }
}

struct TensorListResize;

impl Kernel for TensorListResize {
    const DEF: KernelDef = list_op("tf.TensorListResize", "A list cut short, or extended with items that are not set.")
        .inputs(&[LIST, Input::of("size", I32).steering()]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let len = args.fact(1).sizes()?[0].known()?;
        Ok(TensorList::changed(cx, args.take(0), |list| list.resize(len))?.into())
    }
}

struct TensorListLength;

impl Kernel for TensorListLength {
    const DEF: KernelDef =
        list_op("tf.TensorListLength", "The number of items in a list.").inputs(&[LIST]).locality(Locality::ShapesOnly);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        scalar_type(DType::I32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        scalar_result(cx, TensorList::of(&args[0])?.len() as i32)
    }
}

struct TensorListElementShape(DType);

impl Kernel for TensorListElementShape {
    const DEF: KernelDef =
        list_op("tf.TensorListElementShape", "The shape that a list was declared with, with -1 for what is unknown.")
            .inputs(&[LIST])
            .locality(Locality::ShapesOnly);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "shape_type").map(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::unranked(self.0).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let dims = TensorList::of(&args[0])?.element.dims();
        let mut out = cx.allocate(self.0, dims.map(<[Dim]>::len).as_slice())?;
        with_type!(INDICES, self.0, T => {
            for (slot, dim) in out.values_mut::<T>().iter_mut().zip(dims.unwrap_or(&[Dim::UNKNOWN])) {
                let size = dim.get().map_or(Ok(-1), T::try_from);
                *slot = size.map_err(|_| KernelError::new(format!("the size {dim} does not fit {}", self.0)))?;
            }
            Ok(out.into())
        })
    }
}
