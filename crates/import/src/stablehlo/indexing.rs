//! Gathers and scatters.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::DType;

use super::arrays::{Array, check_same_shapes};
use super::bodies::{Body, Source};
use super::graph::{Graph, axes, int};
use super::sizes::Size;
use super::view::HloOp;
use super::{Arrays, Rule, Translator};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "gather" | "dynamic_gather" => gather,
        "scatter" => scatter,
        _ => return None,
    })
}

/// The dimension numbers, for indices whose last axis holds the coordinates. The kernels describe the fields.
#[derive(Default)]
pub(super) struct Indexing {
    pub window_dims: Vec<usize>,
    pub collapsed_dims: Vec<usize>,
    pub batching_dims: Vec<usize>,
    pub indices_batching_dims: Vec<usize>,
    pub index_map: Vec<usize>,
}

const GATHER_FIELDS: [&str; 5] =
    ["offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims", "start_index_map"];
const SCATTER_FIELDS: [&str; 5] = [
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
];

impl Indexing {
    /// Also gives the indices, with their coordinates last. `ranks` are those of the operand and of the windows' tensor.
    fn of(
        graph: &mut Graph,
        op: HloOp<'_>,
        fields: [&str; 5],
        indices: &Array,
        ranks: [usize; 2],
    ) -> KernelResult<(Self, Array)> {
        let vector_axis = op.integer("index_vector_dim", Some(0))?;
        let Some(vector_axis) = usize::try_from(vector_axis).ok().filter(|&axis| axis <= indices.rank()) else {
            bail!("its indices have no axis {vector_axis}")
        };
        let paired = op.axes(&fields[3..4], indices.rank())?;
        op.axes(&fields[1..3], ranks[0])?;
        let indexing = Self {
            window_dims: op.axes(&fields[..1], ranks[1])?,
            collapsed_dims: op.axes(&fields[1..2], ranks[0])?,
            batching_dims: op.axes(&fields[2..3], ranks[0])?,
            indices_batching_dims: paired.into_iter().map(|axis| axis - usize::from(axis > vector_axis)).collect(),
            index_map: op.axes(&fields[4..], ranks[0])?,
        };
        let indices = graph.as_indices(indices)?;
        let indices = if vector_axis == indices.rank() {
            graph.reshape(&indices, &[&indices.dims[..], &[Size::ONE]].concat())
        } else {
            graph.transpose(&indices, &[indices.axes_but(&[vector_axis]), vec![vector_axis]].concat())
        };
        let window_rank = ranks[0] - indexing.collapsed_dims.len() - indexing.batching_dims.len();
        let agrees = indexing.window_dims.len() == window_rank
            && indexing.window_dims.is_sorted()
            && ranks[1] == window_rank + indices.rank() - 1
            && indices.dims[indices.rank() - 1].may_be(Size::Known(indexing.index_map.len() as i64));
        ensure!(agrees, "its dimension numbers do not suit the shapes of its tensors");
        Ok((indexing, indices))
    }

    fn attributes(&self) -> Vec<(&'static str, AttrValue)> {
        let lists = [
            ("window_dims", &self.window_dims),
            ("collapsed_dims", &self.collapsed_dims),
            ("batching_dims", &self.batching_dims),
            ("indices_batching_dims", &self.indices_batching_dims),
            ("index_map", &self.index_map),
        ];
        lists.into_iter().filter(|list| !list.1.is_empty()).map(|(name, list)| (name, axes(list))).collect()
    }
}

fn gather<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x, indices, stated @ ..] = operands else { bail!("it needs an operand and indices") };
    let [sizes] = this.lists(op, ["slice_sizes"], stated, x.rank())?;
    let graph = &mut this.graph;
    let rank = op.result()?.dims.len();
    let (indexing, indices) = Indexing::of(graph, op, GATHER_FIELDS, indices, [x.rank(), rank])?;
    let window_axes = x.axes_but(&[&indexing.collapsed_dims[..], &indexing.batching_dims].concat());
    let index_axes: Vec<usize> = (0..rank).filter(|axis| !indexing.window_dims.contains(axis)).collect();
    let mut dims = vec![Size::ONE; rank];
    index_axes.iter().zip(&indices.dims).for_each(|(&dim, &size)| dims[dim] = size);
    indexing.window_dims.iter().zip(&window_axes).for_each(|(&dim, &axis)| dims[dim] = sizes[axis]);

    // Whole slices along one axis, as of an embedding, are TensorFlow's gather once the indices are clamped.
    let batch_rank = indexing.batching_dims.len();
    let leads = |axes: &[usize]| axes.iter().copied().eq(0..batch_rank);
    if let [axis] = indexing.index_map[..]
        && indexing.collapsed_dims == [axis]
        && leads(&indexing.batching_dims)
        && leads(&indexing.indices_batching_dims)
        && batch_rank <= index_axes.len()
        && window_axes.iter().all(|&other| sizes[other] == x.dims[other])
        && x.dims[axis].get().is_none_or(|size| (1..=i32::MAX.into()).contains(&size))
    {
        let indices = graph.reshape(&indices, &indices.dims[..index_axes.len()]);
        let last = graph.minus(x.dims[axis], Size::ONE);
        let last = Array::splat(graph.size_port(last), DType::I32, indices.dims.clone());
        let [first, last] = [graph.like(&indices, 0.0), graph.cast(&last, indices.dtype)];
        let raised = graph.map("Maximum", &[&indices, &first]);
        let clamped = graph.map("Minimum", &[&raised, &last]);
        let inputs = [graph.full(x), graph.full(&clamped), graph.axis(axis)];
        let port = graph.node("GatherV2", &inputs, &[("batch_dims", int(batch_rank))]);
        let (before, after) = indexing.window_dims.split_at(axis - batch_rank);
        let targets = [&index_axes[..batch_rank], before, &index_axes[batch_rank..], after].concat();
        let gathered = Array::new(port, x.dtype, targets.iter().map(|&target| dims[target]).collect());
        return Ok(vec![graph.moved(&gathered, &targets, dims)]);
    }
    let inputs = [graph.full(x), graph.full(&indices), graph.shape(&sizes)];
    Ok(vec![Array::new(graph.node("chainrt.Gather", &inputs, &indexing.attributes()), x.dtype, dims)])
}

impl Graph {
    pub fn scatter(
        &mut self,
        indexing: &Indexing,
        inputs: &[Array],
        indices: &Array,
        updates: &[Array],
        body: &Body,
    ) -> Arrays {
        let operands = [self.all_full(inputs), self.all_full(updates), body.captures.clone(), vec![self.full(indices)]];
        let attrs = [indexing.attributes(), body.attributes()?, vec![("N", int(inputs.len()))]].concat();
        let first = self.add("chainrt.Scatter", &operands.concat(), &attrs);
        let result =
            |(index, input): (usize, &Array)| Array::new(Port { index, ..first }, input.dtype, input.dims.clone());
        Ok(inputs.iter().enumerate().map(result).collect())
    }
}

fn scatter<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let source = Source::Region(op, 0);
    let dtypes = this.argument_dtypes(source)?;
    let count = dtypes.len() / 2;
    ensure!(
        count > 0 && operands.len() == 2 * count + 1,
        "it needs inputs, indices and updates, as its body takes them"
    );
    let body = this.body(source)?;
    let graph = &mut this.graph;
    let [inputs, updates] = [&operands[..count], &operands[count + 1..]]
        .map(|arrays| arrays.iter().zip(&dtypes).map(|(array, &dtype)| graph.cast(array, dtype)).collect::<Vec<_>>());
    check_same_shapes(&inputs)?;
    let (indexing, indices) =
        Indexing::of(graph, op, SCATTER_FIELDS, &operands[count], [inputs[0].rank(), updates[0].rank()])?;
    graph.scatter(&indexing, &inputs, &indices, &updates, &body)
}
