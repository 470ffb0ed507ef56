//! Ops that mark cells, or find or keep the marked ones.

use super::rows::{NOWHERE, index_tensor, put_rows, unravel};
use super::{around, broadcast};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[cuda_entry::<MatrixBandPart>(), cuda_entry::<OneHot>(), cuda_entry::<Where>()];

struct OneHot {
    axis: Option<usize>,
}

impl Kernel for OneHot {
    const DEF: KernelDef =
        KernelDef::pure("tf.OneHot", "Marks each index on a new axis. One out of range marks nothing.").inputs(&[
            Input::of("indices", DTypes::INDICES.or(DTypes::of(&[DType::I8, DType::U8]))),
            Input::index("depth"),
            Input::main("on_value"),
            Input::main("off_value"),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let axis: i64 = attrs.get_or("axis", -1)?;
        ensure!(axis >= -1, "axis is {axis}, but must be at least -1");
        Ok(Self { axis: axis.try_into().ok() })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1..].iter().try_for_each(|arg| arg.of_rank::<0>().map(drop))?;
        let mut dims = Dims::from_slice(args[0].of_rank_at_least(self.axis.unwrap_or(0))?);
        let depth = args[1].size()?;
        dims.insert(self.axis.unwrap_or(dims.len()), depth);
        Ok(args[2].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (shape, axis) = (cx.output_shape(0)?, self.axis.unwrap_or(args[0].rank()));
        let (mut out, indices) = (broadcast(cx, &args[3], shape)?, cx.cast(&args[0], DType::I64)?);
        let (depth, inner) = (shape[axis] as i64, shape[axis + 1..].iter().product::<usize>() as i64);
        let marks = (0..).zip(indices.values::<i64>()).map(|(at, &index): (i64, _)| {
            if (0..depth).contains(&index) { (at / inner * depth + index) * inner + at % inner } else { NOWHERE }
        });
        put_rows(cx, &args[2], index_tensor(cx, indices.shape(), marks)?.values(), 1, &mut out);
        Ok(out.into())
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        let query = query.of(0)?;
        Some(self.axis.map_or(query.axis, |axis| query.inserting(axis)))
    }
}

impl CudaKernel for OneHot {
    const CUDA_DTYPES: DTypes = DTypes::NUMBERS.or(DTypes::BOOL);

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let (out, axis) = (cx.output(0)?, self.axis.unwrap_or(args[0].rank()));
        let indices = if args[0].dtype() == DType::I8 { &cx.cast(&args[0], DType::I32)? } else { &args[0] };
        gpu.one_hot(around(out.shape(), axis), indices.array(), [args[2].span(), args[3].span()], out.span())?;
        Ok(out.into())
    }
}

struct MatrixBandPart;

impl MatrixBandPart {
    /// The diagonals that are kept below and above the main one. A negative width keeps the whole triangle.
    fn widths(args: &Args<'_>, [rows, columns]: [usize; 2]) -> KernelResult<[usize; 2]> {
        let width = |index: usize, whole| args.fact(index).int().map(|width| usize::try_from(width).unwrap_or(whole));
        Ok([width(1, rows)?, width(2, columns)?])
    }
}

impl Kernel for MatrixBandPart {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixBandPart", "Zeroes each matrix outside a band around its diagonal.")
            .inputs(&[Input::main("input"), Input::index("num_lower"), Input::index("num_upper")])
            .keeps_leading_axes(0, 2);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].of_rank_at_least(2)?;
        for (band, dim) in args[1..].iter().zip(&dims[dims.len() - 2..]) {
            band.of_rank::<0>()?;
            if let (Ok(width), Some(size)) = (band.int(), dim.get()) {
                ensure!(width.max(0) as usize <= size, "{band} is {width}, but must not exceed {size} for {}", args[0]);
            }
        }
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        let (rows, columns) = (out.shape()[out.rank() - 2], out.shape()[out.rank() - 1]);
        let [lower, upper] = Self::widths(&args, [rows, columns])?;
        with_slot!(out.dtype(), T => cx.for_rows(out.slots_mut::<T>(), columns, columns, |first, part| {
            for (diagonal, row) in (first..).map(|row| row % rows).zip(part.chunks_mut(columns)) {
                row[..diagonal.saturating_sub(lower).min(columns)].fill(T::default());
                row[(diagonal + upper + 1).min(columns)..].fill(T::default());
            }
        }));
        Ok(out.into())
    }
}

impl CudaKernel for MatrixBandPart {
    const CUDA_DTYPES: DTypes = DTypes::NUMBERS.or(DTypes::BOOL);

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> Tensors {
        let (out, overwritten) = cx.output_over(&mut args, &[0])?;
        let input = if overwritten.is_some() { &out } else { &args[0] };
        let shape @ [_, rows, columns] = around(out.shape(), out.rank() - 2);
        let size = out.dtype().size().expect("only numbers and bools are on a GPU");
        gpu.band_part(size, shape, Self::widths(&args, [rows, columns])?, input.span(), out.span())?;
        Ok(out.into())
    }
}

struct Where;

/// A cast to bool, but one that also sees imaginary parts.
fn nonzero(cx: &Context<'_>, input: &Tensor) -> KernelResult<Tensor> {
    if !DTypes::COMPLEX.contains(input.dtype()) {
        return cx.cast(input, DType::Bool);
    }
    let mut mask = cx.allocate(DType::Bool, input.shape())?;
    with_type!(complex [], input.dtype(), T => {
        mask.values_mut::<bool>().iter_mut().zip(input.values::<T>()).for_each(|(mark, &x)| *mark = x != T::ZERO);
        Ok(mask)
    })
}

impl Kernel for Where {
    const DEF: KernelDef = KernelDef::pure("tf.Where", "The coordinates of the elements that are not zero.")
        .inputs(&[Input::main("input")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(DType::I64, [Dim::UNKNOWN, args[0].rank().map_or(Dim::UNKNOWN, Dim::from)]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mask, shape) = (nonzero(cx, &args[0])?, args[0].shape());
        let marks = mask.values::<bool>();
        let mut out = cx.allocate(DType::I64, &[marks.iter().filter(|&&mark| mark).count(), shape.len()])?;
        let cells = out.values_mut::<i64>().chunks_mut(shape.len().max(1));
        cells.zip((0..marks.len()).filter(|&flat| marks[flat])).for_each(|(cell, flat)| unravel(flat, shape, cell));
        Ok(out.into())
    }
}

impl CudaKernel for Where {
    const CUDA_DTYPES: DTypes = DTypes::REALS.or(DTypes::BOOL);

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let (mask, shape) = (nonzero(cx, &args[0])?, args[0].shape());
        let counts = cx.allocate(DType::I32, shape)?;
        let out = cx.allocate(DType::I64, &[gpu.count_marks(mask.array(), counts.array())?, shape.len()])?;
        gpu.unravel_marks(shape, counts.array(), out.array())?;
        Ok(out.into())
    }
}
