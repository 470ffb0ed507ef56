//! Reducing each window of some tensors by any function. The cells of a window are taken in row-major order.

use super::body::Body;
use super::padding::{Edges, pad};
use super::{OUTPUTS, check_same_dtypes, check_scalars, common_dims, per_axis, tensor_count};
use crate::arrays::{around, block, copy_strided, filled, put_rows, strides, unravel};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<ReduceWindow>()];

/// The number of operands that describe the windows. They come last.
const GEOMETRY: usize = 6;

/// How a window moves along one axis.
#[derive(Clone, Copy, PartialEq)]
struct Slide {
    taps: usize,
    stride: usize,
    dilation: usize,
    edges: Edges,
}

impl Slide {
    const STILL: Self = Self { taps: 1, stride: 1, dilation: 1, edges: Edges { low: 0, high: 0, interior: 0 } };

    /// How the window slides along each axis, where that is known.
    fn of(args: &[Fact<'_>]) -> KernelResult<Vec<Option<Self>>> {
        let rank = args[0].rank()?;
        let operands = &args[args.len() - GEOMETRY..];
        let lists = operands.iter().map(|&operand| per_axis(operand, rank)).collect::<KernelResult<Vec<_>>>()?;
        for (operand, list) in operands.iter().zip(&lists).take(4) {
            ensure!(list.iter().flatten().all(|&entry| entry > 0), "the entries of {operand} must be positive");
        }
        let slide = |axis: usize| {
            let entry = |list: usize| lists[list][axis];
            let edges = Edges { interior: entry(2)? - 1, low: entry(4)?, high: entry(5)? };
            Some(Self { taps: entry(0)? as usize, stride: entry(1)? as usize, dilation: entry(3)? as usize, edges })
        };
        Ok((0..rank).map(slide).collect())
    }

    fn positions(self, size: Dim) -> KernelResult<Dim> {
        if self == Self::STILL {
            return Ok(size);
        }
        let reach = (self.taps - 1).saturating_mul(self.dilation).saturating_add(1);
        Ok(self.edges.around(size)?.map(|padded| padded.checked_sub(reach).map_or(0, |room| room / self.stride + 1)))
    }

    /// Whether each window ends at its own cell, and holds all those before it.
    fn is_prefix_of(self, size: usize) -> bool {
        self == Self { taps: size, edges: Edges { low: size as i64 - 1, ..Edges::default() }, ..Self::STILL }
    }
}

struct ReduceWindow {
    count: usize,
    body: Body,
}

/// One call's operands, apart from the geometry.
struct Fold<'a> {
    body: &'a Body,
    inputs: &'a [Tensor],
    initial: &'a [Tensor],
    captures: &'a [Tensor],
}

impl Fold<'_> {
    fn start(&self, cx: &Context<'_>, shape: &[usize]) -> KernelResult<Vec<Tensor>> {
        self.initial.iter().map(|initial| filled(cx, initial, shape)).collect()
    }

    fn step(&self, cx: &Context<'_>, totals: Vec<Tensor>, cells: Vec<Tensor>) -> KernelResult<Vec<Tensor>> {
        let shape = Shape::from_slice(totals[0].shape());
        self.body.apply(cx, totals.into_iter().chain(cells).chain(self.captures.iter().cloned()).collect(), &shape)
    }

    /// Takes one tap of all the windows at a time.
    fn by_taps(&self, cx: &Context<'_>, slides: &[Slide], shape: &[usize]) -> KernelResult<Vec<Tensor>> {
        let edges: Vec<Edges> = slides.iter().map(|slide| slide.edges).collect();
        let padded = self.inputs.iter().zip(self.initial).map(|(input, initial)| pad(cx, input, initial, &edges));
        let padded = padded.collect::<KernelResult<Vec<_>>>()?;
        let steps = strides(padded[0].shape());
        let window: Shape = slides.iter().map(|slide| slide.taps).collect();
        // A stride may be anything along an axis that has one window.
        let walk =
            |axis: usize| (shape[axis], (slides[axis].stride.min(padded[0].shape()[axis]) * steps[axis]) as isize);
        let mut tap = vec![0; window.len()];
        let mut totals = self.start(cx, shape)?;
        for index in 0..window.iter().product() {
            unravel(index, &window, &mut tap);
            let start = (0..tap.len()).map(|axis| tap[axis] as usize * slides[axis].dilation * steps[axis]).sum();
            let cells = padded.iter().map(|source| {
                let mut cells = cx.allocate(source.dtype(), shape)?;
                copy_strided(cx, source, start, (0..shape.len()).map(walk), &mut cells).map(|()| cells)
            });
            totals = self.step(cx, totals, cells.collect::<KernelResult<_>>()?)?;
        }
        Ok(totals)
    }

    /// Whether folding the padding leaves the initial values as they are, so that it can be skipped.
    fn ignores_padding(&self, cx: &Context<'_>) -> KernelResult<bool> {
        let folded = self.step(cx, self.initial.to_vec(), self.initial.to_vec())?;
        Ok(folded.iter().zip(self.initial).all(|(folded, initial)| folded.bytes() == initial.bytes()))
    }

    /// Takes each prefix along an axis from the one before it, in linear time.
    fn by_prefixes(&self, cx: &Context<'_>, axis: usize, shape: &[usize]) -> KernelResult<Vec<Tensor>> {
        let [outer, size, inner] = around(shape, axis);
        let mut corner = Shape::from_elem(0, shape.len());
        let mut slice = Shape::from_slice(shape);
        slice[axis] = 1;
        let mut results = self.start(cx, shape)?;
        let mut totals = self.start(cx, &slice)?;
        for index in 0..size {
            corner[axis] = index;
            let cells = self.inputs.iter().map(|input| block(cx, input, &corner, &slice));
            totals = self.step(cx, totals, cells.collect::<KernelResult<_>>()?)?;
            let rows: Vec<i64> = (0..outer).map(|row| (row * size + index) as i64).collect();
            totals.iter().zip(&mut results).for_each(|(total, result)| put_rows(cx, total, &rows, inner, result));
        }
        Ok(results)
    }
}

impl Kernel for ReduceWindow {
    const DEF: KernelDef = KernelDef::pure(
        "chainrt.ReduceWindow",
        "Folds `body` over each window of `N` inputs. Their initial values follow them, and then the body's captures.",
    )
    .inputs(&[
        Input::of("values", DTypes::NUMBERS.or(DTypes::BOOL)).list(),
        Input::index("window"),
        Input::index("strides"),
        Input::index("input_dilations"),
        Input::index("window_dilations"),
        Input::index("low"),
        Input::index("high"),
    ])
    .attributes(&["N", "body", "body_results"])
    .outputs(OUTPUTS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { count: tensor_count(attrs)?, body: Body::of(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let values = &args[..args.len() - GEOMETRY];
        ensure!(values.len() >= 2 * self.count, "it needs {} inputs and an initial value for each", self.count);
        let (inputs, scalars) = values.split_at(self.count);
        check_scalars(scalars)?;
        check_same_dtypes(inputs, scalars)?;
        let dtypes: Vec<DType> = inputs.iter().map(Fact::dtype).collect();
        self.body.check(values.iter().map(Fact::dtype), &dtypes)?;
        let positions =
            |(slide, size): (Option<Slide>, Dim)| slide.map_or(Ok(Dim::UNKNOWN), |slide| slide.positions(size));
        let dims =
            Slide::of(args)?.into_iter().zip(common_dims(inputs)?).map(positions).collect::<KernelResult<Dims>>()?;
        Ok(inputs.iter().map(|input| input.shaped(dims.clone())).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let slides: Vec<Slide> = Slide::of(&args.facts())?.into_iter().flatten().collect();
        let values: Vec<Tensor> = args.iter().take(args.len() - GEOMETRY).cloned().collect();
        let (inputs, scalars) = values.split_at(self.count);
        let (initial, captures) = scalars.split_at(self.count);
        let fold = Fold { body: &self.body, inputs, initial, captures };
        let shape = cx.output_shape(0)?;
        let moving: Vec<usize> = (0..slides.len()).filter(|&axis| slides[axis] != Slide::STILL).collect();
        let results = match moving[..] {
            [axis] if slides[axis].is_prefix_of(args[0].shape()[axis]) && fold.ignores_padding(cx)? => {
                fold.by_prefixes(cx, axis, shape)
            }
            _ => fold.by_taps(cx, &slides, shape),
        };
        Ok(results?.into_iter().collect())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.operand < self.count && Slide::of(args).ok()?[query.axis]? == Slide::STILL).then_some(query.axis)
    }
}
