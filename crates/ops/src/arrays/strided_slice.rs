//! Python's indexing: ranges with steps, single indices, new axes and an ellipsis.

use chainrt_core::kernel::{self, Int};
use smallvec::SmallVec;

use super::rows::{index_tensor, put_rows};
use super::{copy_strided, padded, strides, view, zeros};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[portable_entry::<StridedSlice>(), entry::<StridedSliceGrad>()];

/// What is taken from one axis of the input.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub start: usize,
    pub step: i64,
    pub len: Dim,
    /// The cut in the terms of a primitive, which hold whatever an unknown size turns out to be.
    kind: kernel::Cut,
}

impl Cut {
    /// All of an axis, which becomes `axis` of the result.
    fn whole(len: Dim, axis: usize) -> Self {
        Self { start: 0, step: 1, len, kind: kernel::Cut::Whole { axis } }
    }

    pub fn every(start: usize, step: i64, len: usize) -> Self {
        Self { start, step, len: len.into(), kind: kernel::Cut::Other }
    }

    pub fn run(start: usize, len: usize) -> Self {
        Self { start, step: 1, len: len.into(), kind: kernel::Cut::Run { start: start as i64 } }
    }

    fn of_unknown_len(kind: kernel::Cut) -> Self {
        Self { start: 0, step: 1, len: Dim::UNKNOWN, kind }
    }

    /// A bound that is `None` is the end that the step starts from, or runs to. Bounds are clamped.
    fn range(dim: Dim, [begin, end]: [Option<Int>; 2], step: i64, axis: usize) -> Self {
        let reaches_end = end.is_none_or(|end| end == Int::Open(dim) && dim != Dim::UNKNOWN);
        let kind = match begin.unwrap_or(Int::Known(0)) {
            Int::Known(0) if step == 1 && reaches_end => return Self::whole(dim, axis),
            Int::Known(start) if step == 1 => kernel::Cut::Run { start },
            _ => kernel::Cut::Other,
        };
        let (Some(size), false) = (dim.get(), [begin, end].iter().any(|bound| matches!(bound, Some(Int::Open(_)))))
        else {
            return Self::of_unknown_len(kind);
        };
        let (size, begin, end) = (size as i128, begin.and_then(Int::get), end.and_then(Int::get));
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let resolve =
            |bound: i64| (i128::from(bound) + if bound < 0 { size } else { 0 }).clamp(first.min(last), first.max(last));
        let (start, stop) = (begin.map_or(first, resolve), end.map_or(last, resolve));
        let len = (((stop - start) * i128::from(step.signum())).max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        if step == 1 && Dim::from(len) == dim {
            return Self::whole(dim, axis);
        }
        Self { start: start.max(0) as usize, step: if len > 1 { step } else { 1 }, len: len.into(), kind }
    }
}

/// Bit `i` of a mask is about entry `i` of the index, not about axis `i` of the input.
pub struct StridedSlice {
    begin_mask: i64,
    end_mask: i64,
    ellipsis_mask: i64,
    new_axis_mask: i64,
    shrink_axis_mask: i64,
}

impl StridedSlice {
    /// A cut for each of the input's `dims`, and the shape of the result.
    pub(super) fn resolve(&self, dims: &[Dim], bounds: &[Fact<'_>]) -> KernelResult<(SmallVec<[Cut; 4]>, Dims)> {
        let input = Bracketed(dims);
        let vector = |bound: &Fact<'_>| bound.of_rank::<1>().and_then(|_| bound.partial_ints());
        let (begin, end, steps) = (vector(&bounds[0])?, vector(&bounds[1])?, bounds[2].vector()?);
        ensure!(
            begin.len() == end.len() && end.len() == steps.len(),
            "{}, {} and {} must have one length",
            bounds[0],
            bounds[1],
            bounds[2]
        );
        let has = |mask: i64, entry: usize| entry < 64 && mask >> entry & 1 == 1;
        let indexed = (0..begin.len()).filter(|&entry| !has(self.ellipsis_mask | self.new_axis_mask, entry)).count();
        ensure!(indexed <= dims.len(), "{indexed} axes are indexed, which is more than the shape {input} has");
        let (mut cuts, mut result) = (SmallVec::<[Cut; 4]>::new(), Dims::new());
        let keep_whole = |cuts: &mut SmallVec<[Cut; 4]>, result: &mut Dims, kept: &[Dim]| {
            cuts.extend(kept.iter().zip(result.len()..).map(|(&dim, axis)| Cut::whole(dim, axis)));
            result.extend_from_slice(kept);
        };
        for entry in 0..begin.len() {
            let (axis, step) = (cuts.len(), steps[entry]);
            if has(self.ellipsis_mask, entry) {
                keep_whole(&mut cuts, &mut result, &dims[axis..][..dims.len() - indexed]);
            } else if has(self.new_axis_mask, entry) {
                result.push(1.into());
            } else if has(self.shrink_axis_mask, entry) {
                ensure!(step > 0, "strides[{entry}] is {step}, but must be positive for a single index");
                let Int::Known(index) = begin[entry] else {
                    cuts.push(Cut { len: 1.into(), ..Cut::of_unknown_len(kernel::Cut::Other) });
                    continue;
                };
                let size = dims[axis].get().map_or(i64::MAX, |size| size as i64);
                ensure!(
                    (-size..size).contains(&index),
                    "the index {index} is out of bounds for axis {axis} of the shape {input}"
                );
                let kind = kernel::Cut::Run { start: index };
                cuts.push(Cut { start: index.rem_euclid(size) as usize, step: 1, len: 1.into(), kind });
            } else {
                ensure!(step != 0, "strides[{entry}] must not be 0");
                let bound = |bounds: &[Int], mask| (!has(mask, entry)).then_some(bounds[entry]);
                let range = [bound(&begin, self.begin_mask), bound(&end, self.end_mask)];
                cuts.push(Cut::range(dims[axis], range, step, result.len()));
                result.push(cuts[axis].len);
            }
        }
        let rest = &dims[cuts.len()..];
        keep_whole(&mut cuts, &mut result, rest);
        Ok((cuts, result))
    }
}

impl Kernel for StridedSlice {
    const DEF: KernelDef = KernelDef::pure("tf.StridedSlice", "Indexes as Python does.")
        .inputs(&[
            Input::main("input"),
            Input::of("begin", DTypes::SIGNED).steering(),
            Input::of("end", DTypes::SIGNED).steering(),
            Input::of("strides", DTypes::SIGNED).steering(),
        ])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let mask = |name| attrs.get_or(name, 0_i64);
        let ellipsis_mask = mask("ellipsis_mask")?;
        ensure!(
            ellipsis_mask.count_ones() <= 1,
            "ellipsis_mask is {ellipsis_mask}, but an index may have only one ellipsis"
        );
        Ok(Self {
            begin_mask: mask("begin_mask")?,
            end_mask: mask("end_mask")?,
            ellipsis_mask,
            new_axis_mask: mask("new_axis_mask")?,
            shrink_axis_mask: mask("shrink_axis_mask")?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(self.resolve(args[0].dims()?, &args[1..])?.1).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (cuts, _) = self.resolve(args.fact(0).dims()?, &args.facts()[1..])?;
        if cuts.iter().zip(args[0].shape()).all(|(cut, &size)| cut.step == 1 && cut.len == size.into()) {
            return view(cx, args);
        }
        let (mut out, strides) = (cx.output(0)?, strides(args[0].shape()));
        let start = cuts.iter().zip(&strides).map(|(cut, stride)| cut.start * stride).sum();
        let axes = cuts
            .iter()
            .zip(&strides)
            .map(|(cut, &stride)| (cut.len.get().unwrap_or(0), cut.step as isize * stride as isize));
        copy_strided(cx, &args[0], start, axes, &mut out)?;
        Ok(out.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let (cuts, _) = self.resolve(args[0].dims().ok()?, &args[1..]).ok()?;
        Some(Primitive::Slice(cuts.iter().map(|cut| cut.kind).collect()))
    }
}

struct StridedSliceGrad(StridedSlice);

impl Kernel for StridedSliceGrad {
    const DEF: KernelDef =
        KernelDef::pure("tf.StridedSliceGrad", "Zeros, with `dy` in the cells that StridedSlice reads.").inputs(&[
            Input::index("shape"),
            Input::index("begin"),
            Input::index("end"),
            Input::index("strides"),
            Input::main("dy"),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        StridedSlice::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (dims, dy) = (args[0].as_shape()?, args[4]);
        let (_, sliced) = self.0.resolve(&dims, &args[1..4])?;
        ensure!(Dim::merge_all(&sliced, dy.dims()?).is_some(), "{dy} must have the shape {}", Bracketed(&sliced));
        Ok(dy.shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (shape, dy) = (cx.output_shape(0)?, &args[4]);
        let (cuts, _) = self.0.resolve(Dim::from_sizes(shape), &args.facts()[1..4])?;
        let lens: Shape = cuts.iter().map(|cut| cut.len.known()).collect::<KernelResult<_>>()?;
        if cuts.iter().all(|cut| cut.step == 1) {
            let around = |axis: usize| [cuts[axis].start, shape[axis] - cuts[axis].start - lens[axis]];
            let sides: Vec<_> = (0..shape.len()).map(around).collect();
            return Ok(padded(cx, &dy.clone().reshaped(&lens)?, &sides, None)?.into());
        }
        let mut out = zeros(cx, dy.dtype(), shape)?;
        write_cells(cx, &cuts, dy, &mut out)?;
        Ok(out.into())
    }
}

/// Writes the elements of `values` to the cells of `out` that the cuts take, which are as many.
pub(crate) fn write_cells(cx: &Context<'_>, cuts: &[Cut], values: &Tensor, out: &mut Tensor) -> KernelResult<()> {
    if values.is_empty() {
        return Ok(());
    }
    let (shape, lens) = (out.shape(), cuts.iter().map(|cut| cut.len.known()).collect::<KernelResult<Shape>>()?);
    // The trailing axes that are taken whole make up a row.
    let outer =
        (0..shape.len()).rfind(|&axis| cuts[axis].step != 1 || lens[axis] != shape[axis]).map_or(0, |axis| axis + 1);
    let (strides, row_len) = (strides(&shape[..outer]), shape[outer..].iter().product());
    let target = |mut row: usize| {
        let mut target = 0;
        for axis in (0..outer).rev() {
            target += (cuts[axis].start as i64 + (row % lens[axis]) as i64 * cuts[axis].step) * strides[axis] as i64;
            row /= lens[axis];
        }
        target
    };
    let targets = index_tensor(cx, &lens[..outer], (0..).map(target))?;
    put_rows(cx, values, targets.values(), row_len, out);
    Ok(())
}
