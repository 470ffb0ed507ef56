//! Reductions over whole axes, and `map`.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes};

use super::arrays::{Array, check_same_shapes};
use super::bodies::{Body, Source};
use super::graph::Graph;
use super::sizes::Size;
use super::view::HloOp;
use super::windows::Slide;
use super::{Arrays, Rule, Translator};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "reduce" => reduce,
        "map" => map,
        _ => return None,
    })
}

/// The operands of a reduction, in the dtypes of its body.
pub(super) struct Fold {
    pub inputs: Vec<Array>,
    pub initial: Vec<Array>,
    pub body: Body,
}

impl Fold {
    /// The op that the body is, if the only initial value is its identity.
    pub fn monoid(&self, graph: &mut Graph) -> Option<&str> {
        let op = self.body.only_op()?;
        let identity = match op {
            "AddV2" | "LogicalOr" => 0.0,
            "Mul" | "LogicalAnd" => 1.0,
            "Maximum" => f64::NEG_INFINITY,
            "Minimum" => f64::INFINITY,
            _ => return None,
        };
        // The infinities become an integer dtype's extremes.
        (self.initial[0].port == graph.number(self.initial[0].dtype, identity)).then_some(op)
    }
}

impl<'m> Translator<'m> {
    /// `operands` are the inputs, and then an initial value for each.
    pub(super) fn fold(&mut self, operands: &[Array], source: Source<'m>) -> KernelResult<Fold> {
        let dtypes = self.argument_dtypes(source)?;
        let count = operands.len() / 2;
        ensure!(count > 0 && operands.len() == 2 * count, "it needs inputs, and an initial value for each");
        ensure!(dtypes.len() == operands.len(), "its body must take two scalars for each input");
        let mut inputs: Vec<Array> =
            operands.iter().zip(dtypes).map(|(it, dtype)| self.graph.cast(it, dtype)).collect();
        let initial = inputs.split_off(count);
        check_same_shapes(&inputs)?;
        ensure!(initial.iter().all(|value| value.rank() == 0), "its initial values must be scalars");
        Ok(Fold { inputs, initial, body: self.body(source)? })
    }
}

impl Graph {
    /// One of TensorFlow's reductions, over axes in ascending order.
    pub fn reduce(&mut self, op: &str, x: &Array, axes: &[usize]) -> Array {
        let kept = x.axes_but(axes);
        if axes.iter().all(|&axis| x.dims[axis] == Size::ONE) && axes.iter().all(|axis| !x.axes.contains(axis)) {
            return self.reshape(x, &x.dims_at(&kept));
        }
        let stored: Vec<usize> = (0..x.rank()).filter(|axis| x.axes.contains(axis) || axes.contains(axis)).collect();
        let positions: Vec<usize> = (0..stored.len()).filter(|&position| axes.contains(&stored[position])).collect();
        let inputs = [self.spread(x, &stored), self.axes(&positions)];
        let port = self.op(op, &inputs);
        self.note_operand_dims(port, &x.dims_at(&stored));
        let axes = (0..kept.len()).filter(|&position| stored.contains(&kept[position])).collect();
        Array { port, dtype: x.dtype, dims: x.dims_at(&kept), axes }
    }
}

fn reduce<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let fold = this.fold(operands, Source::Region(op, 0))?;
    let x = &fold.inputs[0];
    let mut axes = op.axes(&["dimensions"], x.rank())?;
    axes.sort_unstable();
    let graph = &mut this.graph;
    let reduction = match fold.body.only_op() {
        Some("AddV2") => Some("Sum"),
        Some("Mul") => Some("Prod"),
        Some("Maximum") => Some("Max"),
        Some("Minimum") => Some("Min"),
        Some("LogicalAnd") => Some("All"),
        Some("LogicalOr") => Some("Any"),
        _ => None,
    };
    if let Some((reduction, combine)) = reduction.zip(fold.body.only_op()) {
        let reduced = graph.reduce(reduction, x, &axes);
        if fold.monoid(graph).is_some() {
            return Ok(vec![reduced]);
        }
        let initial = Array::splat(fold.initial[0].port, x.dtype, reduced.dims.clone());
        return Ok(vec![graph.map(combine, &[&initial, &reduced])]);
    }
    if let [axis] = axes[..]
        && let Some(results) = extreme_and_index(graph, &fold, axis)
    {
        return Ok(results);
    }
    let dims = x.dims_at(&x.axes_but(&axes));
    if axes.iter().any(|&axis| x.dims[axis] == Size::ZERO) {
        return Ok(fold.initial.iter().map(|value| Array::splat(value.port, value.dtype, dims.clone())).collect());
    }
    let slide =
        |axis: usize| Slide { taps: if axes.contains(&axis) { x.dims[axis] } else { Size::ONE }, ..Slide::STILL };
    let slides: Vec<Slide> = (0..x.rank()).map(slide).collect();
    let size = |axis: usize| Some(if axes.contains(&axis) { Size::ONE } else { x.dims[axis] });
    let results = graph.fold_windows(&fold, &slides, &(0..x.rank()).map(size).collect::<Vec<_>>())?;
    Ok(results.iter().map(|result| graph.reshape(result, &dims)).collect())
}

/// JAX's `argmax` or `argmin`, which gives the first NaN or else the first of the extremes.
fn extreme_and_index(graph: &mut Graph, fold: &Fold, axis: usize) -> Option<Vec<Array>> {
    let ([x, indices], [start, first_index]) = (&fold.inputs[..], &fold.initial[..]) else { return None };
    let iota = graph.iota(indices.dtype, &x.dims, axis);
    let counts =
        (indices.port, &indices.axes) == (iota.port, &iota.axes) && graph.number_of(first_index.port) == Some(0.0);
    if !(counts && x.is(DTypes::REALS) && indices.is(DTypes::INDICES) && x.dims[axis].get()? > 0) {
        return None;
    }
    let scalars = [x, indices, x, indices].map(|like| Array::scalar(graph.argument(), like.dtype));
    let written = fold.body.apply(graph, &scalars.each_ref().map(|scalar| scalar.port));
    let written = fold.body.results(&written);
    let kinds = [("Greater", f64::NEG_INFINITY, "Max", "ArgMax"), ("Less", f64::INFINITY, "Min", "ArgMin")];
    let (.., reduction, search) = kinds.into_iter().find(|&(beats, identity, ..)| {
        start.port == graph.number(x.dtype, identity) && written == keep_better(graph, beats, &scalars)
    })?;
    let dims = x.dims_at(&x.axes_but(&[axis]));
    let index_of = |graph: &mut Graph, op: &str, x: &Array| {
        let inputs = [graph.full(x), graph.axis(axis)];
        Array::new(
            graph.node(op, &inputs, &[("output_type", AttrValue::Type(indices.dtype))]),
            indices.dtype,
            dims.clone(),
        )
    };
    let extreme = graph.reduce(reduction, x, &[axis]);
    let mut index = index_of(graph, search, x);
    if x.is(DTypes::FLOATS) {
        // TensorFlow's search skips a NaN, and its reduction gives one.
        let [is_nan, has_nan] = [x, &extreme].map(|array| graph.test("IsNan", &[array]));
        let marks = graph.cast(&is_nan, DType::F32);
        let first_nan = index_of(graph, "ArgMax", &marks);
        index = graph.select(&has_nan, &first_nan, &index);
    }
    Some(vec![extreme, index])
}

/// The body of JAX's `argmax`, in which `beats` is `Greater`.
fn keep_better(graph: &mut Graph, beats: &str, [value, index, new_value, new_index]: &[Array; 4]) -> [Port; 2] {
    let is_better = graph.test(beats, &[value, new_value]);
    let is_nan = graph.test("NotEqual", &[value, value]);
    let keeps_value = graph.map("LogicalOr", &[&is_better, &is_nan]);
    let is_tied = graph.test("Equal", &[value, new_value]);
    let is_earlier = graph.test("Less", &[index, new_index]);
    let wins_tie = graph.map("LogicalAnd", &[&is_tied, &is_earlier]);
    let keeps_index = graph.map("LogicalOr", &[&keeps_value, &wins_tie]);
    [graph.select(&keeps_value, value, new_value).port, graph.select(&keeps_index, index, new_index).port]
}

/// A `map` is a reduction of windows of one cell, whose body ignores the initial values.
fn map<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let Some(first) = operands.first() else { bail!("it has no operand") };
    check_same_shapes(operands)?;
    let dtype = op.result()?.dtype;
    let zero = Array::splat(this.graph.number(dtype, 0.0), dtype, first.dims.clone());
    let inputs = [&[zero], operands].concat();
    let dtypes: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
    let body = this.body_of(&dtypes.repeat(2), |this, scalars| {
        let cells = &scalars[dtypes.len() + 1..];
        Ok([this.region(op, 0, cells)?, cells.to_vec()].concat())
    })?;
    let initial = dtypes.iter().map(|&dtype| Array::scalar(this.graph.number(dtype, 0.0), dtype)).collect();
    let dims: Vec<_> = first.dims.iter().copied().map(Some).collect();
    let mut results =
        this.graph.fold_windows(&Fold { inputs, initial, body }, &vec![Slide::STILL; first.rank()], &dims)?;
    results.truncate(1);
    Ok(results)
}
