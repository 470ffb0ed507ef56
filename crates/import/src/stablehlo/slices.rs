//! Slices, their updates, and padding.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes};

use super::arrays::Array;
use super::graph::Graph;
use super::sizes::{Size, known};
use super::view::HloOp;
use super::{Arrays, Rule, Translator, exactly};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "slice" | "real_dynamic_slice" => slice,
        "dynamic_slice" => dynamic_slice,
        "dynamic_update_slice" => dynamic_update_slice,
        "pad" | "dynamic_pad" => pad,
        _ => return None,
    })
}

/// The part of an axis from `start` up to `limit`.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub start: Size,
    pub limit: Size,
    pub stride: Size,
}

/// The cells that are added before, after and between those of an axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Edges {
    pub low: Size,
    pub high: Size,
    pub interior: Size,
}

impl Edges {
    pub const NONE: Self = Self { low: Size::ZERO, high: Size::ZERO, interior: Size::ZERO };
}

impl Graph {
    /// The ranges lie within the array.
    pub fn slice(&mut self, array: &Array, ranges: &[Range]) -> Array {
        let is_whole = |axis: usize| {
            let Range { start, limit, stride } = ranges[axis];
            (start, limit, stride) == (Size::ZERO, array.dims[axis], Size::ONE)
        };
        if (0..array.rank()).all(is_whole) {
            return array.clone();
        }
        let mask: i64 = (0..array.rank().min(31)).filter(|&axis| is_whole(axis)).map(|axis| 1 << axis).sum();
        // A bound that is masked is left out, so that the slice does not seem to depend on a dynamic size.
        let limit =
            |axis: usize| if mask.unbounded_shr(axis as u32) & 1 == 1 { Size::ZERO } else { ranges[axis].limit };
        let begin = self.shape(&ranges.iter().map(|range| range.start).collect::<Vec<_>>());
        let end = self.shape(&(0..array.rank()).map(limit).collect::<Vec<_>>());
        let strides = self.shape(&ranges.iter().map(|range| range.stride).collect::<Vec<_>>());
        let inputs = [self.full(array), begin, end, strides];
        let port = self.node(
            "StridedSlice",
            &inputs,
            &[("begin_mask", AttrValue::Int(mask)), ("end_mask", AttrValue::Int(mask))],
        );
        let size = |range: &Range| {
            let stride = range.stride.get()?;
            let length = self.minus(range.limit, range.start);
            let rounded_up = self.plus(length, Size::Known(stride - 1));
            Some(self.over(rounded_up, stride))
        };
        let dims: Vec<_> = ranges.iter().map(size).collect();
        self.array(port, array.dtype, dims)
    }

    /// `value` is a scalar.
    pub fn pad(&mut self, array: &Array, value: Port, edges: &[Edges]) -> Array {
        if edges.iter().all(|&edges| edges == Edges::NONE) {
            return array.clone();
        }
        let source = self.full(array);
        let outer: Vec<Size> = edges.iter().flat_map(|edges| [edges.low, edges.high]).collect();
        let only_adds =
            known(&outer).is_some_and(|outer| outer.iter().all(|&cells| (0..=i32::MAX.into()).contains(&cells)));
        let port = if only_adds && edges.iter().all(|edges| edges.interior == Size::ZERO) {
            let flat = Array::new(self.shape(&outer), DType::I32, vec![Size::Known(outer.len() as i64)]);
            let pairs = self.reshape(&flat, &[Size::Known(edges.len() as i64), Size::Known(2)]);
            let pairs = self.full(&pairs);
            let is_zero = self.value_of(value).is_some_and(|value| value.bytes().iter().all(|&byte| byte == 0));
            if is_zero { self.op("Pad", &[source, pairs]) } else { self.op("PadV2", &[source, pairs, value]) }
        } else {
            let parts: [fn(&Edges) -> Size; 3] = [|edges| edges.low, |edges| edges.high, |edges| edges.interior];
            let [low, high, interior] = parts.map(|part| self.shape(&edges.iter().map(part).collect::<Vec<_>>()));
            self.op("chainrt.Pad", &[source, value, low, high, interior])
        };
        let size = |(&size, edges): (&Size, &Edges)| {
            let gaps = if edges.interior == Size::ZERO { 0 } else { (size.get()? - 1).max(0) };
            let between = self.times(edges.interior, Size::Known(gaps));
            Some([edges.low, edges.high, between].into_iter().fold(size, |total, cells| self.plus(total, cells)))
        };
        let dims: Vec<_> = array.dims.iter().zip(edges).map(size).collect();
        self.array(port, array.dtype, dims)
    }

    /// The same indices as `i32` or `i64`. One beyond those is out of range either way.
    pub fn as_indices(&mut self, array: &Array) -> KernelResult<Array> {
        ensure!(array.is(DTypes::INTEGERS), "indices must be integers, not {}", array.dtype);
        Ok(match array.dtype {
            DType::U64 => {
                let highest = self.integer_like(array, i64::MAX);
                let limited = self.map("Minimum", &[array, &highest]);
                self.cast(&limited, DType::I64)
            }
            DType::U32 | DType::I64 => self.cast(array, DType::I64),
            _ => self.cast(array, DType::I32),
        })
    }

    /// The vector of the scalars that say where a block of an array starts.
    fn corner(&mut self, array: &Array, starts: &[Array]) -> KernelResult<Port> {
        let suits =
            starts.len() == array.rank() && starts.iter().all(|it| it.rank() == 0 && it.dtype == starts[0].dtype);
        ensure!(suits, "it needs a scalar index of one dtype for each of {} axes", array.rank());
        let starts = starts.iter().map(|start| self.as_indices(start)).collect::<Arrays>()?;
        let ports: Vec<Port> = starts.iter().map(|start| start.port).collect();
        Ok(self.vector(&ports, starts.first().map_or(DType::I32, |start| start.dtype)))
    }

    fn block(&mut self, array: &Array, corner: Port, sizes: Vec<Size>) -> Array {
        let inputs = [self.full(array), corner, self.shape(&sizes)];
        Array::new(self.op("XlaDynamicSlice", &inputs), array.dtype, sizes)
    }
}

impl<'m> Translator<'m> {
    /// Lists of `count` integers, which are attributes of an op, or else the operands of its dynamic form.
    pub(super) fn lists<const N: usize>(
        &mut self,
        op: HloOp<'m>,
        names: [&str; N],
        operands: &[Array],
        count: usize,
    ) -> KernelResult<[Vec<Size>; N]> {
        let mut lists = [const { Vec::new() }; N];
        let operands = if operands.is_empty() { None } else { Some(exactly::<N>(operands)?) };
        for (index, list) in lists.iter_mut().enumerate() {
            *list = match operands {
                Some(operands) => self.graph.sizes_in(&operands[index], count)?,
                None => op.sizes(names[index], count, None)?,
            };
        }
        Ok(lists)
    }
}

fn slice<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let Some((array, bounds)) = operands.split_first() else { bail!("it has no operand") };
    let [starts, limits, strides] =
        this.lists(op, ["start_indices", "limit_indices", "strides"], bounds, array.rank())?;
    let ranges: Vec<Range> = (0..array.rank())
        .map(|axis| Range { start: starts[axis], limit: limits[axis], stride: strides[axis] })
        .collect();
    for (axis, range) in ranges.iter().enumerate() {
        let bounds = [Size::ZERO, range.start, range.limit, array.dims[axis]];
        let is_inside = bounds.iter().filter_map(|bound| bound.get()).is_sorted();
        ensure!(
            is_inside && range.stride.get().is_none_or(|it| it > 0),
            "its range along axis {axis} is not within its operand"
        );
    }
    let graph = &mut this.graph;
    // A start that is data would hide the result's shape from a strided slice.
    if known(&starts).is_none() && strides.iter().all(|&stride| stride == Size::ONE) {
        let sizes = ranges.iter().map(|range| graph.minus(range.limit, range.start)).collect();
        let corner = graph.shape(&starts);
        return Ok(vec![graph.block(array, corner, sizes)]);
    }
    Ok(vec![graph.slice(array, &ranges)])
}

fn dynamic_slice<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let Some((array, starts)) = operands.split_first() else { bail!("it has no operand") };
    let corner = this.graph.corner(array, starts)?;
    Ok(vec![this.graph.block(array, corner, op.sizes("slice_sizes", array.rank(), None)?)])
}

fn dynamic_update_slice<'m>(this: &mut Translator<'m>, _: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [array, update, starts @ ..] = operands else { bail!("it needs an operand and an update") };
    let graph = &mut this.graph;
    let inputs = [graph.full(array), graph.full(update), graph.corner(array, starts)?];
    Ok(vec![Array::new(graph.op("XlaDynamicUpdateSlice", &inputs), array.dtype, array.dims.clone())])
}

fn pad<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [array, value, amounts @ ..] = operands else { bail!("it needs an operand and a value to pad with") };
    ensure!(value.rank() == 0 && value.dtype == array.dtype, "it must pad with a scalar of {}", array.dtype);
    let names = ["edge_padding_low", "edge_padding_high", "interior_padding"];
    let [low, high, interior] = this.lists(op, names, amounts, array.rank())?;
    let edges: Vec<Edges> =
        (0..array.rank()).map(|axis| Edges { low: low[axis], high: high[axis], interior: interior[axis] }).collect();
    Ok(vec![this.graph.pad(array, value.port, &edges)])
}
