//! Reductions of windows, with the pools and the running totals among them, and the gradient of a pool.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes, Tensor};

use super::arrays::Array;
use super::bodies::Source;
use super::graph::{Graph, int, ints, text};
use super::indexing::Indexing;
use super::reductions::Fold;
use super::sizes::{Size, known};
use super::view::HloOp;
use super::{Arrays, Rule, Translator, exactly};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "reduce_window" => reduce_window,
        "select_and_scatter" => select_and_scatter,
        _ => return None,
    })
}

/// A sum over larger windows would need too large a filter of ones.
const MAX_FILTER_LEN: i64 = 1 << 20;

/// How a window moves along one axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slide {
    pub taps: Size,
    pub stride: Size,
    pub input_dilation: Size,
    pub dilation: Size,
    pub low: Size,
    pub high: Size,
}

impl Slide {
    pub const STILL: Self = Self {
        taps: Size::ONE,
        stride: Size::ONE,
        input_dilation: Size::ONE,
        dilation: Size::ONE,
        low: Size::ZERO,
        high: Size::ZERO,
    };

    /// From the taps, the strides, the two dilations, and a pair of edges for each axis.
    pub fn all([taps, strides, input_dilations, dilations]: [Vec<Size>; 4], padding: &[Size]) -> Vec<Self> {
        let slide = |axis: usize| Self {
            taps: taps[axis],
            stride: strides[axis],
            input_dilation: input_dilations[axis],
            dilation: dilations[axis],
            low: padding[2 * axis],
            high: padding[2 * axis + 1],
        };
        (0..taps.len()).map(slide).collect()
    }

    fn of(op: HloOp<'_>, rank: usize) -> KernelResult<Vec<Self>> {
        let ones = |name| op.sizes(name, rank, Some(1));
        let lists = [
            op.sizes("window_dimensions", rank, None)?,
            ones("window_strides")?,
            ones("base_dilations")?,
            ones("window_dilations")?,
        ];
        Ok(Self::all(lists, &op.sizes("padding", 2 * rank, Some(0))?))
    }
}

impl Graph {
    /// The general kernel. `dims` are the sizes of its results, where they are known.
    pub fn fold_windows(&mut self, fold: &Fold, slides: &[Slide], dims: &[Option<Size>]) -> Arrays {
        let parts: [fn(&Slide) -> Size; 6] =
            [|it| it.taps, |it| it.stride, |it| it.input_dilation, |it| it.dilation, |it| it.low, |it| it.high];
        let geometry = parts.map(|part| self.shape(&slides.iter().map(part).collect::<Vec<_>>()));
        let inputs =
            [self.all_full(&fold.inputs), self.all_full(&fold.initial), fold.body.captures.clone(), geometry.into()];
        let attrs = [fold.body.attributes()?, vec![("N", int(fold.inputs.len()))]].concat();
        let first = self.add("chainrt.ReduceWindow", &inputs.concat(), &attrs);
        let result =
            |(index, input): (usize, &Array)| self.array(Port { index, ..first }, input.dtype, dims.iter().copied());
        Ok(fold.inputs.iter().enumerate().map(result).collect())
    }

    pub fn reduce_windows(&mut self, op: HloOp<'_>, fold: Fold, slides: &[Slide]) -> Arrays {
        let x = &fold.inputs[0];
        let Some(declared) = op.result_leaves()?.into_iter().next().filter(|leaf| leaf.dims.len() == x.rank()) else {
            bail!("its results must have the rank of its inputs")
        };
        let size = |axis: usize| (slides[axis] == Slide::STILL).then_some(x.dims[axis]).or(declared.dims[axis]);
        let dims: Vec<Option<Size>> = (0..x.rank()).map(size).collect();
        let monoid = fold.monoid(self).map(str::to_owned);
        if let Some(pooled) = monoid.as_deref().and_then(|monoid| self.pool(monoid, x, slides, &dims)) {
            return Ok(vec![pooled]);
        }
        let Some((axis, is_reversed)) = self.running_axis(x, slides) else {
            return self.fold_windows(&fold, slides, &dims);
        };
        let dims: Vec<Option<Size>> = x.dims.iter().copied().map(Some).collect();
        match monoid.as_deref() {
            Some(op @ ("AddV2" | "Mul")) => {
                let inputs = [self.full(x), self.axis(axis)];
                let op = if op == "Mul" { "Cumprod" } else { "Cumsum" };
                Ok(vec![Array::new(
                    self.node(op, &inputs, &[("reverse", AttrValue::Bool(is_reversed))]),
                    x.dtype,
                    x.dims.clone(),
                )])
            }
            // The kernel takes linear time only from the start of an axis, and these ops do not mind the order.
            Some(_) if is_reversed => {
                let mut slides = slides.to_vec();
                slides[axis] = Slide { low: slides[axis].high, high: Size::ZERO, ..slides[axis] };
                let inputs = vec![self.reverse(x, &[axis])];
                let totals = self.fold_windows(&Fold { inputs, ..fold }, &slides, &dims)?;
                Ok(vec![self.reverse(&totals[0], &[axis])])
            }
            _ => self.fold_windows(&fold, slides, &dims),
        }
    }

    /// The axis along which each window holds its own cell and all those on one side, and whether those are the later.
    fn running_axis(&mut self, x: &Array, slides: &[Slide]) -> Option<(usize, bool)> {
        let moving: Vec<usize> = (0..slides.len()).filter(|&axis| slides[axis] != Slide::STILL).collect();
        let [axis] = moving[..] else { return None };
        let whole = Slide { taps: x.dims[axis], ..Slide::STILL };
        let others = self.minus(whole.taps, Size::ONE);
        let sides = [Slide { low: others, ..whole }, Slide { high: others, ..whole }];
        Some((axis, sides.iter().position(|&side| side == slides[axis])? == 1))
    }

    /// The maxima or the sums of windows over sequences or images, whose channels come last.
    fn pool(&mut self, monoid: &str, x: &Array, slides: &[Slide], dims: &[Option<Size>]) -> Option<Array> {
        let spatial = match *slides {
            [Slide::STILL, columns, Slide::STILL] => [Slide::STILL, columns],
            [Slide::STILL, rows, columns, Slide::STILL] => [rows, columns],
            _ => return None,
        };
        let [rows, columns] = spatial.map(|it| known(&[it.taps, it.stride, it.low, it.high]));
        let (rows, columns) = (rows?, columns?);
        let is_plain = |slide: &Slide| (slide.input_dilation, slide.dilation) == (Size::ONE, Size::ONE);
        let fits = |it: &[i64]| it[1] > 0 && (0..it[0]).contains(&it[2]) && (0..it[0]).contains(&it[3]);
        let is_empty = dims.contains(&Some(Size::ZERO));
        if is_empty || !(x.is(DTypes::FLOATS) && spatial.iter().all(is_plain) && fits(&rows) && fits(&columns)) {
            return None;
        }
        if self.running_axis(x, slides).is_some() {
            return None;
        }
        let mut attrs = vec![
            ("strides", ints([1, rows[1], columns[1], 1])),
            ("padding", text("EXPLICIT")),
            ("explicit_paddings", ints([0, 0, rows[2], rows[3], columns[2], columns[3], 0, 0])),
        ];
        let mut image_dims = x.dims.clone();
        let mut result_dims = dims.to_vec();
        if x.rank() == 3 {
            image_dims.insert(1, Size::ONE);
            result_dims.insert(1, Some(Size::ONE));
        }
        let images = self.reshape(x, &image_dims);
        let images = self.full(&images);
        let port = match monoid {
            "Maximum" => {
                attrs.push(("ksize", ints([1, rows[0], columns[0], 1])));
                self.node("MaxPool", &[images], &attrs)
            }
            // An average would round each sum once more.
            "AddV2" if rows[1] == columns[1] => {
                let shape = [rows[0], columns[0], image_dims[3].get()?, 1];
                let len = shape
                    .iter()
                    .try_fold(1_i64, |len, &size| len.checked_mul(size))
                    .filter(|len| (1..=MAX_FILTER_LEN).contains(len))?;
                let ones = Tensor::new(&shape.map(|size| size as usize), &vec![1.0_f32; len as usize]).ok()?;
                let ones = self.constant(ones.cast(x.dtype).ok()?);
                self.node("DepthwiseConv2dNative", &[images, ones], &attrs)
            }
            _ => return None,
        };
        let pooled = self.array(port, x.dtype, result_dims);
        let kept = if x.rank() == 3 { pooled.dims_at(&[0, 2, 3]) } else { pooled.dims.clone() };
        Some(self.reshape(&pooled, &kept))
    }
}

fn reduce_window<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let fold = this.fold(operands, Source::Region(op, 0))?;
    let slides = Slide::of(op, fold.inputs[0].rank())?;
    this.graph.reduce_windows(op, fold, &slides)
}

/// A reduction finds the position that each window selects, and a scatter adds the source there. Padding has position -1.
fn select_and_scatter<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x, source, initial] = exactly(operands)?;
    ensure!(
        source.rank() == x.rank() && initial.rank() == 0,
        "its source must have its operand's rank, and its initial value none"
    );
    let body = this.body_of(&[x.dtype, DType::I32, x.dtype, DType::I32], |this, scalars| {
        let [value, position, new_value, new_position] = exactly(scalars)?;
        let verdict = this.region(op, 0, &[value.clone(), new_value.clone()])?;
        let [is_selected] = exactly(&verdict)?;
        ensure!(is_selected.rank() == 0, "its first body must give a scalar");
        let graph = &mut this.graph;
        let nowhere = graph.like(position, -1.0);
        let has_one = graph.test("NotEqual", &[position, &nowhere]);
        let is_padding = graph.test("Equal", &[new_position, &nowhere]);
        let holds = graph.map("LogicalAnd", &[&has_one, is_selected]);
        let stays = graph.map("LogicalOr", &[&is_padding, &holds]);
        Ok(vec![graph.select(&stays, value, new_value), graph.select(&stays, position, new_position)])
    })?;
    let combine = this.body(Source::Region(op, 1))?;
    let dtype = op.result()?.dtype;
    let graph = &mut this.graph;
    let flat = [x.dims.iter().fold(Size::ONE, |count, &size| graph.times(count, size))];
    let positions = graph.iota(DType::I32, &flat, 0);
    let inputs = vec![x.clone(), graph.reshape(&positions, &x.dims)];
    let starts = vec![
        Array::scalar(graph.number(x.dtype, 0.0), x.dtype),
        Array::scalar(graph.integer(DType::I32, -1), DType::I32),
    ];
    let dims: Vec<_> = source.dims.iter().copied().map(Some).collect();
    let selected =
        graph.fold_windows(&Fold { inputs, initial: starts, body }, &Slide::of(op, x.rank())?, &dims)?.remove(1);
    let indices = graph.reshape(&selected, &[&source.dims[..], &[Size::ONE]].concat());
    let [initial, source] = [initial, source].map(|array| graph.cast(array, dtype));
    let indexing = Indexing { collapsed_dims: vec![0], index_map: vec![0], ..Indexing::default() };
    let totals =
        graph.scatter(&indexing, &[Array::splat(initial.port, dtype, flat.into())], &indices, &[source], &combine)?;
    Ok(vec![graph.reshape(&totals[0], &x.dims)])
}
