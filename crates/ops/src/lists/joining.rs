//! Making one tensor of the items of a list. Items that were never set count as zeros.

use chainrt_core::kernel::ListOp;

use super::element::{common_type, full_shape, merged, never_empty, row_type, rows_type, stated_type, type_of};
use super::list::TensorList;
use super::{ELEMENT_SHAPE, I64, INDICES, LIST, list_op};
use crate::arrays::assemble;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<TensorListConcatV2>(),
    portable_entry::<TensorListGather>(),
    portable_entry::<TensorListStack>(),
];

/// The items at `positions` along a new first axis. Those that are set have been found to be of the type `element`.
fn stack(
    cx: &Context<'_>,
    list: &TensorList,
    positions: impl ExactSizeIterator<Item = usize>,
    element: &TensorType,
) -> Tensors {
    let mut out = cx.allocate(element.dtype(), &[&[positions.len()], full_shape(element)?].concat())?;
    if !out.is_empty() {
        let piece = |(row, position)| list.get(position).map(|item| (row * item.len(), item));
        assemble(cx, &positions.enumerate().filter_map(piece).collect::<Vec<_>>(), &mut out)?;
    }
    Ok(out.into())
}

struct TensorListStack {
    dtype: DType,
    len: Dim,
}

impl Kernel for TensorListStack {
    const DEF: KernelDef =
        list_op("tf.TensorListStack", "Stacks all the items of a list.").inputs(&[LIST, ELEMENT_SHAPE]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let len = attrs.get_or("num_elements", -1_i64)?;
        ensure!(len >= -1, "num_elements is {len}, but must be a length, or -1 for any");
        Ok(Self { dtype: attrs.get("element_dtype")?, len: usize::try_from(len).map_or(Dim::UNKNOWN, Dim::from) })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(never_empty(rows_type(self.len, &stated_type(self.dtype, args[1])?)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let list = TensorList::of(&args[0])?;
        ensure!(self.len.may_be(list.len()), "num_elements is {}, but the list has {} items", self.len, list.len());
        let element = list.element_as(&stated_type(self.dtype, args.fact(1))?)?;
        stack(cx, list, 0..list.len(), &common_type(element, list.items())?)
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::List(ListOp::Stack))
    }
}

struct TensorListGather(DType);

impl Kernel for TensorListGather {
    const DEF: KernelDef =
        list_op("tf.TensorListGather", "Stacks some items of a list.").inputs(&[LIST, INDICES, ELEMENT_SHAPE]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("element_dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let count = args[1].dims().map_or(Dim::UNKNOWN, Dim::product);
        Ok(never_empty(rows_type(count, &stated_type(self.0, args[2])?)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let list = TensorList::of(&args[0])?;
        let positions: Vec<usize> =
            args[1].values().iter().map(|&index| list.position(index)).collect::<KernelResult<_>>()?;
        let element = list.element_as(&stated_type(self.0, args.fact(2))?)?;
        let element = common_type(element, positions.iter().filter_map(|&position| list.get(position)))?;
        stack(cx, list, positions.into_iter(), &element)
    }
}

/// Writes each length as often as it is paired with. On a GPU they are filled in, which unlike an upload is no transfer.
fn write_runs(cx: &Context<'_>, runs: &[(i64, usize)], out: &mut Tensor) -> KernelResult<()> {
    let mut start = 0;
    for &(length, count) in runs {
        let end = start + count;
        match cx.gpu() {
            Some(gpu) => {
                gpu.fill(&length.to_ne_bytes(), out.span().part(start * size_of::<i64>()..end * size_of::<i64>()))?
            }
            None => out.values_mut()[start..end].fill(length),
        }
        start = end;
    }
    Ok(())
}

struct TensorListConcatV2(DType);

impl TensorListConcatV2 {
    /// The type of the items' rows, and how many each item has if the element type or all the items agree on that.
    fn rows(list: &TensorList, element: &TensorType) -> KernelResult<(TensorType, Option<usize>)> {
        let mut row = row_type(element)?;
        for item in list.items() {
            row = merged(&row, &row_type(&merged(element, &type_of(item))?)?)?;
        }
        let mut lengths = list.items().map(|item| item.shape()[0]);
        let shared = lengths.next().filter(|&first| lengths.all(|length| length == first));
        Ok((row, shared.or_else(|| element.dims()?[0].get())))
    }
}

impl Kernel for TensorListConcatV2 {
    const DEF: KernelDef =
        list_op("tf.TensorListConcatV2", "Joins the items of a list along their first axis, and gives their lengths.")
            .inputs(&[LIST, ELEMENT_SHAPE, Input::of("leading_dims", I64).steering()])
            .outputs(&[Output::one("tensor"), Output::one("lengths")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("element_dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let row = row_type(&stated_type(self.0, args[1])?)?;
        Ok([rows_type(Dim::UNKNOWN, &row), TensorType::new(DType::I64, [Dim::UNKNOWN])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (list, leading_dims) = (TensorList::of(&args[0])?, args[2].values::<i64>());
        let (row, usual_length) = Self::rows(list, &list.element_as(&stated_type(self.0, args.fact(1))?)?)?;
        let row_shape = full_shape(&row)?;
        let row_len = Dim::product(Dim::from_sizes(row_shape));
        let mut lengths = cx.allocate(DType::I64, &[list.len()])?;
        let mut runs = Vec::<(i64, usize)>::new();
        let mut pieces = Vec::new();
        let mut total = Dim::from(0);
        for position in 0..list.len() {
            let length = match (list.get(position), leading_dims.get(position), usual_length) {
                (Some(item), ..) => {
                    pieces.push(((total * row_len).known()?, item));
                    item.shape()[0]
                }
                (None, Some(&length @ 0..), _) => length as usize,
                (None, Some(length), _) => bail!("leading_dims gives item {position} the length {length}"),
                (None, None, Some(length)) => length,
                (None, None, None) => bail!("item {position} was never set, and leading_dims has no length for it"),
            };
            match runs.last_mut() {
                Some((last, count)) if *last == length as i64 => *count += 1,
                _ => runs.push((length as i64, 1)),
            }
            total = total + length;
        }
        let mut out = cx.allocate(self.0, &[&[total.known()?], row_shape].concat())?;
        assemble(cx, &pieces, &mut out)?;
        write_runs(cx, &runs, &mut lengths)?;
        Ok([out, lengths].into())
    }
}
