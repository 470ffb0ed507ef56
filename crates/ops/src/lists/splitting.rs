//! Cutting a tensor into the items of a list.

use std::iter::repeat_n;

use chainrt_core::kernel::ListOp;

use super::element::{merged, row_type, stated_type};
use super::list::TensorList;
use super::{ELEMENT_SHAPE, I32, I64, INDICES, LIST, TENSOR, list_op, list_type};
use crate::arrays::cut_up;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<TensorListFromTensor>(),
    portable_entry::<TensorListScatterIntoExistingList>(),
    portable_entry::<TensorListScatterV2>(),
    portable_entry::<TensorListSplit>(),
];

/// Sets the item at each of `indices` to its row of `tensor`. Of two rows for one item, the later stays.
fn scatter(cx: &Context<'_>, list: &mut TensorList, tensor: &Tensor, indices: &[i32]) -> KernelResult<()> {
    list.reserve(indices.len())?;
    cut_up(cx, tensor, repeat_n(&tensor.shape()[1..], indices.len()), |row, item| {
        let index = indices[row];
        ensure!(index >= 0, "the index {index} is negative");
        list.set(index as usize, item)
    })
}

fn check_rows_fit(tensor: Fact<'_>, element_shape: Fact<'_>) -> KernelResult<()> {
    merged(&stated_type(tensor.dtype(), element_shape)?, &row_type(&tensor.to_type())?).map(drop)
}

fn check_row_for_each(tensor: Fact<'_>, indices: Fact<'_>) -> KernelResult<()> {
    let [count] = indices.of_rank()?;
    let has_rows = |dims: &[Dim]| dims.first().is_some_and(|rows| rows.may_be(count));
    ensure!(tensor.dims().ok().is_none_or(has_rows), "{tensor} must have a row for each of {indices}");
    Ok(())
}

struct TensorListFromTensor;

impl Kernel for TensorListFromTensor {
    const DEF: KernelDef =
        list_op("tf.TensorListFromTensor", "A list of the rows of a tensor.").inputs(&[TENSOR, ELEMENT_SHAPE]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_rows_fit(args[0], args[1])?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (tensor, count) = (&args[0], args[0].shape()[0]);
        let mut list = TensorList::new(stated_type(tensor.dtype(), args.fact(1))?);
        list.reserve(count)?;
        cut_up(cx, tensor, repeat_n(&tensor.shape()[1..], count), |row, item| list.set(row, item))?;
        Ok(list.into_tensor(cx)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::List(ListOp::FromTensor))
    }
}

struct TensorListScatterV2;

impl Kernel for TensorListScatterV2 {
    const DEF: KernelDef = list_op("tf.TensorListScatterV2", "A list with the rows of a tensor at given positions.")
        .inputs(&[TENSOR, INDICES, ELEMENT_SHAPE, Input::of("num_elements", I32).steering()]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_row_for_each(args[0], args[1])?;
        check_rows_fit(args[0], args[2])?;
        args[3].of_rank::<0>()?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (tensor, indices, len) = (&args[0], args[1].values::<i32>(), args[3].values::<i32>()[0]);
        ensure!(len >= -1, "num_elements is {len}, but must be a length, or -1 for the least that will do");
        let mut list = TensorList::new(stated_type(tensor.dtype(), args.fact(2))?);
        if let Ok(len) = usize::try_from(len) {
            list.resize(len)?;
            indices.iter().try_for_each(|&index| list.position(index).map(drop))?;
        }
        scatter(cx, &mut list, tensor, indices)?;
        Ok(list.into_tensor(cx)?.into())
    }
}

struct TensorListScatterIntoExistingList;

impl Kernel for TensorListScatterIntoExistingList {
    const DEF: KernelDef =
        list_op("tf.TensorListScatterIntoExistingList", "A list with some items replaced by the rows of a tensor.")
            .inputs(&[LIST, TENSOR, INDICES]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_row_for_each(args[1], args[2])?;
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (handle, tensor) = (args.take(0), &args[1]);
        let change = |list: &mut TensorList| {
            // As in TensorFlow, rows of the wrong shape are a fault only when they are joined.
            list.element_as(&TensorType::unranked(tensor.dtype()))?;
            scatter(cx, list, tensor, args[2].values())
        };
        Ok(TensorList::changed(cx, handle, change)?.into())
    }
}

struct TensorListSplit;

impl Kernel for TensorListSplit {
    const DEF: KernelDef = list_op("tf.TensorListSplit", "A list of pieces of a tensor, cut along its first axis.")
        .inputs(&[TENSOR, ELEMENT_SHAPE, Input::of("lengths", I64).steering()]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (tensor, lengths) = (args[0], args[2]);
        merged(&row_type(&stated_type(tensor.dtype(), args[1])?)?, &row_type(&tensor.to_type())?)?;
        lengths.of_rank::<1>()?;
        if let (Ok(dims), Ok(_)) = (tensor.dims(), lengths.value()) {
            let total = lengths.sizes()?.iter().fold(Dim::from(0), |total, &length| total + length);
            ensure!(total.may_be(dims[0]), "{lengths} add up to {total}, but {tensor} has {} rows", dims[0]);
        }
        Ok(list_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (tensor, lengths) = (&args[0], args[2].values::<i64>());
        let mut list = TensorList::new(stated_type(tensor.dtype(), args.fact(1))?);
        list.reserve(lengths.len())?;
        let shape = |&length: &i64| [length as usize].iter().chain(&tensor.shape()[1..]).copied().collect::<Shape>();
        cut_up(cx, tensor, lengths.iter().map(shape), |position, item| list.set(position, item))?;
        Ok(list.into_tensor(cx)?.into())
    }
}
