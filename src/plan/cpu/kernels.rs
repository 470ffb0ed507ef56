//! The kernel that runs each description, with its sizes filled in.

use std::sync::Arc;

use chainrt_core::kernel::{Instance, Label, Specialization};
use chainrt_kernels::Cpu;
use chainrt_kernels::attention::Attention;
use chainrt_kernels::formula::Formula;
use chainrt_kernels::reduce::{Reducer, reduce};
use chainrt_ops::Axes;
use smallvec::SmallVec;

use super::layer::Layer;
use super::template::{Shared, Template};
use crate::plan::bound::{Bound, Rows, terms};
use crate::plan::graph::{self, Action, Body, Layout, Node, NodeId};
use crate::plan::schedule::Scheduler;

#[derive(Clone)]
pub(in crate::plan) enum Kernel {
    /// An op's own kernel, with what it has decided ahead if all that its shape rule reads is known.
    Op(Arc<Instance>, Option<Arc<Specialization>>),
    Formula(Arc<Formula>),
    Rows(Rows),
    Layer(Arc<Layer>),
    MeanOfLines(MeanOfLines),
    Attention {
        attention: Arc<Attention>,
        scores_input: usize,
    },
}

impl Kernel {
    pub(super) fn new(template: &Template, scheduler: &Scheduler<'_, Self>, id: NodeId, node: &Node) -> Option<Self> {
        let bound = scheduler.bound;
        match (&template.shared[id], &node.action) {
            (Shared::Layer(constants), Action::Layer(layer)) => {
                return Some(Self::Layer(Arc::new(Layer::new(layer, constants, bound)?)));
            }
            (Shared::KernelOf(earlier), _) => {
                let step = scheduler.steps.binary_search_by_key(earlier, |step| step.node).ok()?;
                return Some(scheduler.steps[step].kernel.clone());
            }
            _ => {}
        }
        Some(match &node.action {
            Action::Op { kernel, .. } => Self::Op(Arc::clone(kernel), scheduler.specialize(kernel, node).map(Arc::new)),
            Action::Elementwise(body) => Self::Formula(Arc::new(formula(body, bound)?)),
            Action::Rows(selection) => Self::Rows(Rows::new(selection, bound)?),
            Action::MeanOfLines { pixels } => {
                let [_, lines, _, channels] = bound.shape(node.inputs[0].dims())?[..] else { return None };
                Self::MeanOfLines(MeanOfLines { lines, channels, pixels_per_image: bound.size(*pixels)? })
            }
            Action::Attention(described) => Self::Attention {
                attention: Arc::new(attention(described, bound)?),
                scores_input: described.scores_input,
            },
            Action::Layer(_) => unreachable!("every layer has its constants in the template"),
            Action::Product(_) | Action::Copy(_) => unreachable!("only a graph for a GPU has such a node"),
            Action::Map { .. } | Action::Removed => unreachable!("the rewrites leave no such node"),
        })
    }
}

/// The mean of each channel of each image, from the sums of the image's lines.
#[derive(Clone, Copy)]
pub(in crate::plan) struct MeanOfLines {
    pub lines: usize,
    pub channels: usize,
    pub pixels_per_image: usize,
}

impl MeanOfLines {
    pub fn compute(&self, cpu: Cpu<'_>, line_sums: &[f32], out: &mut [f32]) {
        let add = Reducer { identity: 0.0, lift: |sum: f32| sum, combine: |a: f32, b: f32| a + b };
        reduce(cpu, line_sums, [self.lines, self.channels], add, |total| total / self.pixels_per_image as f32, out);
    }
}

pub(super) fn formula(body: &Body, bound: Bound<'_>) -> Option<Formula> {
    Some(Formula::typed(terms(body, bound)?, body.row_len.map_or(Some(1), |len| bound.size(len))?))
}

fn attention(described: &graph::Attention, bound: Bound<'_>) -> Option<Attention> {
    let axes = |layout: &Layout| Some(Axes::new(&layout.labels, &bound.shape(&layout.dims)?));
    let [queries, keys, values, result] =
        [&described.queries, &described.keys, &described.values, &described.result].map(axes);
    let [queries, keys, values, result] = [queries?, keys?, values?, result?];
    // For each axis of the scores, its size and the strides of the queries, the keys, the values and the result.
    let stride = |axes: &Axes, label: Label| axes.get(label).map_or(0, |axis| axis.stride);
    let mut batch = SmallVec::<[(usize, [usize; 4]); 3]>::new();
    for ((&first, &second), &size) in described.scores.labels.iter().zip(&described.weights).zip(&described.scores.dims)
    {
        let strides = [stride(&queries, first), stride(&keys, first), stride(&values, second), stride(&result, second)];
        batch.push((bound.size(size)?, strides));
    }
    let (key_count, [_, key_stride, value_stride, _]) = batch.pop()?;
    // The axis before the keys is that of the queries if the keys and the values do not vary along it.
    let (query_count, [query_stride, _, _, result_stride]) = match batch.last() {
        Some((_, [_, 0, 0, _])) => batch.pop()?,
        _ => (1, [0; 4]),
    };
    Some(Attention {
        batch,
        query_count,
        key_count,
        depths: [queries.count(&described.depth), result.count(&described.width)],
        row_strides: [query_stride, result_stride],
        key_strides: [keys.merged_stride(&described.depth)?, key_stride],
        value_strides: [value_stride, values.merged_stride(&described.width)?],
        weigh: formula(&described.weigh, bound)?,
    })
}
