//! Cutting contiguous blocks out of a tensor.

use chainrt_core::kernel::{Cut, Int};

use super::{copy_strided, result_count, strides};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[portable_entry::<Slice>(), portable_entry::<Split>(), portable_entry::<SplitV>(), portable_entry::<Unpack>()];

/// The block of the shape `sizes` whose first cell is `begin`. If that is all of `input`, it is not copied.
pub fn block(cx: &Context<'_>, input: &Tensor, begin: &[usize], sizes: &[usize]) -> KernelResult<Tensor> {
    if sizes == input.shape() {
        return Ok(input.clone());
    }
    let (mut out, strides) = (cx.allocate(input.dtype(), sizes)?, strides(input.shape()));
    if !out.is_empty() {
        let start = begin.iter().zip(&strides).map(|(begin, stride)| begin * stride).sum();
        copy_strided(
            cx,
            input,
            start,
            sizes.iter().zip(&strides).map(|(&size, &step)| (size, step as isize)),
            &mut out,
        )?;
    }
    Ok(out)
}

/// The `count` results, which follow one another along `axis`. A result that lacks the axis has one cell of it.
fn pieces(cx: &Context<'_>, input: &Tensor, axis: usize, count: usize) -> Tensors {
    let (mut begin, mut sizes) = (Shape::from_elem(0, input.rank()), Shape::from_slice(input.shape()));
    let piece = |index| {
        let shape = cx.output_shape(index)?;
        sizes[axis] = if shape.len() == input.rank() { shape[axis] } else { 1 };
        let piece = block(cx, input, &begin, &sizes)?.reshaped(shape)?;
        begin[axis] += sizes[axis];
        Ok(piece)
    };
    (0..count).map(piece).collect()
}

/// `value` with each of `sizes` along `axis`.
fn piece_types(value: Fact<'_>, axis: usize, sizes: impl Iterator<Item = Dim>) -> Types {
    let mut dims = Dims::from_slice(value.dims()?);
    let resized = |size| {
        dims[axis] = size;
        value.shaped(dims.iter().copied())
    };
    Ok(sizes.map(resized).collect())
}

struct Slice;

impl Kernel for Slice {
    const DEF: KernelDef = KernelDef::pure("tf.Slice", "A block of a tensor. The size -1 is the rest of an axis.")
        .inputs(&[Input::main("input"), Input::index("begin"), Input::index("size")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, dims, begin) = (args[0], args[0].dims()?, args[1].as_shape()?);
        let fits = begin.len() == dims.len() && args[2].of_rank::<1>()?[0].may_be(dims.len());
        ensure!(fits, "{} and {} must have an entry for each axis of {input}", args[1], args[2]);
        let Ok(sizes) = args[2].partial_ints() else {
            return Ok(input.shaped(dims.iter().map(|_| Dim::UNKNOWN)).into());
        };
        let size_of = |axis: usize| {
            let begin = begin[axis];
            let Int::Known(size) = sizes[axis] else { return Ok(sizes[axis].to_dim()) };
            let end = begin + size.max(0) as usize;
            let fits = size >= -1 && dims[axis].get().zip(end.get()).is_none_or(|(dim, end)| end <= dim);
            ensure!(fits, "{size} cells from {begin} are out of bounds for axis {axis} of {input}");
            let rest = || match begin.get() {
                Some(0) => dims[axis],
                Some(begin) => dims[axis].map(|dim| dim - begin),
                None => Dim::UNKNOWN,
            };
            Ok(usize::try_from(size).map_or_else(|_| rest(), Dim::from))
        };
        Ok(input.shaped((0..dims.len()).map(size_of).collect::<KernelResult<Dims>>()?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(block(cx, &args[0], Dim::to_sizes(&args.fact(1).sizes()?)?, cx.output_shape(0)?)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let (dims, begin, sliced) = (args[0].dims().ok()?, args[1].sizes().ok()?, self.shapes(args).ok()?);
        let cut = |(axis, &len): (usize, &Dim)| match begin[axis].get() {
            Some(0) if len == dims[axis] && len != Dim::UNKNOWN => Cut::Whole { axis },
            Some(start) => Cut::Run { start: start as i64 },
            None => Cut::Other,
        };
        Some(Primitive::Slice(sliced[0].dims()?.iter().enumerate().map(cut).collect()))
    }
}

struct Split(usize);

impl Kernel for Split {
    const DEF: KernelDef = KernelDef::pure("tf.Split", "Cuts a tensor into equal pieces along an axis.")
        .inputs(&[Input::index("split_dim"), Input::main("value")])
        .outputs(&[Output::list("output", "num_split")])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        result_count(attrs, "num_split", 1).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (value, count, axis) = (args[1], self.0, args[1].axis(args[0].int()?)?);
        let dim = value.dims()?[axis];
        ensure!(
            dim.map(|size| size % count).may_be(0),
            "axis {axis} of {value} does not split into {count} equal pieces"
        );
        piece_types(value, axis, std::iter::repeat_n(dim.map(|size| size / count), count))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        pieces(cx, &args[1], args.fact(1).axis(args.fact(0).int()?)?, self.0)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Split { operand: 1, axis: args[1].axis(args[0].int().ok()?).ok()? })
    }
}

struct SplitV(usize);

impl Kernel for SplitV {
    const DEF: KernelDef = KernelDef::pure("tf.SplitV", "Cuts a tensor into pieces, one of whose sizes may be -1.")
        .inputs(&[Input::main("value"), Input::of("size_splits", DTypes::SIGNED).steering(), Input::index("split_dim")])
        .outputs(&[Output::list("output", "num_split")])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        result_count(attrs, "num_split", 1).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (value, axis) = (args[0], args[0].axis(args[2].int()?)?);
        ensure!(
            args[1].of_rank::<1>()?[0].may_be(self.0),
            "{} must have {} entries, as num_split says",
            args[1],
            self.0
        );
        let Ok(sizes) = args[1].ints() else {
            return piece_types(value, axis, std::iter::repeat_n(Dim::UNKNOWN, self.0));
        };
        let given = || sizes.iter().map(|&size| usize::try_from(size).ok());
        let (dim, total) = (value.dims()?[axis], given().flatten().fold(0, usize::saturating_add));
        let fits = match given().filter(Option::is_none).count() {
            0 => dim.may_be(total),
            1 => sizes.contains(&-1) && dim.get().is_none_or(|size| total <= size),
            _ => false,
        };
        ensure!(fits, "the sizes {} do not add up to axis {axis} of {value}", Bracketed(&sizes));
        piece_types(value, axis, given().map(|size| size.map_or(dim.map(|size| size - total), Dim::from)))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        pieces(cx, &args[0], args.fact(0).axis(args.fact(2).int()?)?, self.0)
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        query.of(0)?.across(args[0].axis(args[2].int().ok()?).ok()?)
    }
}

struct Unpack {
    count: usize,
    axis: i64,
}

impl Kernel for Unpack {
    const DEF: KernelDef = KernelDef::pure("tf.Unpack", "The slices along an axis, without that axis.")
        .inputs(&[Input::main("value")])
        .outputs(&[Output::list("output", "num")])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { count: result_count(attrs, "num", 0)?, axis: attrs.get_or("axis", 0)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (value, axis, mut dims) = (args[0], args[0].axis(self.axis)?, Dims::from_slice(args[0].dims()?));
        ensure!(dims.remove(axis).may_be(self.count), "axis {axis} of {value} must have the size {}", self.count);
        Ok(std::iter::repeat_n(value.shaped(dims), self.count).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        pieces(cx, &args[0], args.fact(0).axis(self.axis)?, self.count)
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        query.removing(args[0].axis(self.axis).ok()?)
    }
}
