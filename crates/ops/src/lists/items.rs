//! Reading and writing one item of a list. These take constant time, since loops do them on every iteration.

use chainrt_core::kernel::ListOp;

use super::element::{common_type, full_shape, never_empty, stated_type, type_of};
use super::list::TensorList;
use super::{ELEMENT_SHAPE, I32, LIST, TENSOR, list_op, list_type};
use crate::arrays::assemble;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<TensorListGetItem>(),
    portable_entry::<TensorListPopBack>(),
    portable_entry::<TensorListPushBack>(),
    portable_entry::<TensorListSetItem>(),
];

const INDEX: Input = Input::of("index", I32).steering();

/// What an item that was never set reads as.
fn zeros(cx: &Context<'_>, element: &TensorType) -> KernelResult<Tensor> {
    let mut zeros = cx.allocate(element.dtype(), full_shape(element)?)?;
    assemble(cx, &[], &mut zeros)?;
    Ok(zeros)
}

/// The shape rule has promised the stated type, so an item of another cannot be given.
fn as_stated(cx: &Context<'_>, item: Tensor, stated: &TensorType) -> KernelResult<Tensor> {
    ensure!(stated.admits(&item), "the item is {}, but is asked for as {stated}", type_of(&item));
    if item.device() == cx.device() { Ok(item) } else { cx.fetch(&item) }
}

struct TensorListGetItem(DType);

impl Kernel for TensorListGetItem {
    const DEF: KernelDef = list_op("tf.TensorListGetItem", "One item of a list.").inputs(&[LIST, INDEX, ELEMENT_SHAPE]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("element_dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].check_scalar()?;
        Ok(never_empty(stated_type(self.0, args[2])?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (list, stated) = (TensorList::of(&args[0])?, stated_type(self.0, args.fact(2))?);
        if let Some(item) = list.get(list.position(args[1].values()[0])?) {
            return Ok(as_stated(cx, item.clone(), &stated)?.into());
        }
        let mut element = list.element_as(&stated)?;
        if element.sizes().is_err() {
            element = common_type(element, list.items())?;
        }
        Ok(zeros(cx, &element)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::List(ListOp::Item))
    }
}

struct TensorListSetItem {
    may_grow: bool,
}

impl Kernel for TensorListSetItem {
    const DEF: KernelDef =
        list_op("tf.TensorListSetItem", "A list with one item replaced.").inputs(&[LIST, INDEX, Input::main("item")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { may_grow: attrs.get_or("resize_if_index_out_of_bounds", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].check_scalar()?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (index, item) = (args[1].values::<i32>()[0], args.take(2));
        let set = |list: &mut TensorList| {
            list.check_item(&item)?;
            let position = if self.may_grow && index >= 0 { index as usize } else { list.position(index)? };
            list.set(position, item)
        };
        Ok(TensorList::changed(cx, args.take(0), set)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        (!self.may_grow).then_some(Primitive::List(ListOp::SetItem))
    }
}

struct TensorListPushBack;

impl Kernel for TensorListPushBack {
    const DEF: KernelDef =
        list_op("tf.TensorListPushBack", "A list with one more item at its end.").inputs(&[LIST, TENSOR]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let item = args.take(1);
        let push = |list: &mut TensorList| {
            list.check_item(&item)?;
            if let Some(capacity) = list.capacity {
                ensure!(list.len() < capacity, "the list is full: its max_num_elements is {capacity}");
            }
            list.set(list.len(), item)
        };
        Ok(TensorList::changed(cx, args.take(0), push)?.into())
    }
}

struct TensorListPopBack(DType);

impl Kernel for TensorListPopBack {
    const DEF: KernelDef = list_op("tf.TensorListPopBack", "A list without its last item, and that item.")
        .inputs(&[LIST, ELEMENT_SHAPE])
        .outputs(&[Output::one("output_handle"), Output::one("tensor")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("element_dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok([list_type(), stated_type(self.0, args[1])?].into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (stated, mut last) = (stated_type(self.0, args.fact(1))?, None);
        let shorter = TensorList::changed(cx, args.take(0), |list| list.pop().map(|item| last = item))?;
        let last = match last {
            Some(item) => as_stated(cx, item, &stated)?,
            None => zeros(cx, &TensorList::of(&shorter)?.element_as(&stated)?)?,
        };
        Ok([shorter, last].into())
    }
}
