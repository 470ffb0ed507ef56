//! The named rewrites. Each is stated beside its pattern, and each pass over a graph is linear in its size.

mod attention;
mod bytes;
mod dilation;
mod elementwise;
mod epilogues;
mod expand;
mod feeders;
mod layers;
mod means;
mod narrow;
mod normalization;
mod peepholes;
mod slices;
mod transposes;

use std::fmt;
use std::str::FromStr;

use chainrt_dialect::suggest;

use super::Region;
use super::graph::{Action, BackEnd, Graph};
use crate::Error;

pub(super) use layers::MAX_INPUTS;

/// One of the optimiser's rewrites, which [`LoadOptions`](crate::LoadOptions) can switch off. The set may change in
/// any release.
///
/// ```
/// let mut options = chainrt::LoadOptions::default();
/// options.disabled_rewrites.push("winograd".parse()?);
/// assert!(chainrt::Rewrite::all().contains(&options.disabled_rewrites[0]));
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rewrite {
    name: &'static str,
    summary: &'static str,
    /// The one back end that has a kernel for what the rewrite makes, unless all have.
    back_end: Option<BackEnd>,
}

impl Rewrite {
    pub(crate) const fn new(name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, back_end: None }
    }

    const fn only_for(self, back_end: BackEnd) -> Self {
        Self { back_end: Some(back_end), ..self }
    }

    /// Every rewrite, in the order in which they apply.
    pub fn all() -> Vec<Self> {
        let on_ir = [Self::LOOK_AHEAD, Self::HOIST_INVARIANTS];
        let while_building =
            [Self::LOG_SOFTMAX, Self::CSE, Self::DROP_VIEWS, Self::DROP_ONES, Self::FOLD_CONSTANTS, Self::FOLD_SHAPES];
        on_ir.into_iter().chain(while_building).chain(PIPELINE.iter().filter_map(|stage| stage.0)).collect()
    }

    /// The name that `--disable-rewrite` takes.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// One sentence on what it does.
    pub fn summary(&self) -> &'static str {
        self.summary
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl FromStr for Rewrite {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let all = Self::all();
        all.iter().copied().find(|rewrite| rewrite.name == name).ok_or_else(|| {
            let hint = suggest::hint(name, all.iter().map(|rewrite| rewrite.name));
            Error::Invalid(format!("there is no rewrite {name:?}{hint}"))
        })
    }
}

/// A pass over a graph, and its rewrite. One that has none only changes the form of the nodes, and always runs.
type Stage = (Option<Rewrite>, fn(&mut Graph));

const PIPELINE: &[Stage] = &[
    (Some(layers::PACK_CONVOLUTION), layers::pack_convolutions),
    (Some(layers::PACK_MATMUL), layers::pack_matmuls),
    (Some(layers::JOIN), layers::join_concatenations),
    (Some(normalization::EXPAND), normalization::expand),
    (Some(peepholes::SMALL_POWER), peepholes::multiply_out_powers),
    (None, expand::into_functions),
    (None, drop_unused),
    (Some(peepholes::EXACT_RECIPROCAL), peepholes::multiply_by_reciprocals),
    (Some(peepholes::SWISH), peepholes::find_swishes),
    (Some(slices::SLICE_FIRST), slices::slice_first),
    (Some(dilation::DILATION), dilation::dilate),
    (Some(epilogues::ABSORB_PADDING), epilogues::absorb_padding),
    (Some(epilogues::EPILOGUE), epilogues::absorb_functions),
    (Some(feeders::GATE), feeders::find_gates),
    (Some(elementwise::FUSE), elementwise::fuse),
    (None, elementwise::leave_alone),
    (Some(epilogues::ACTIVATION), epilogues::absorb_activations),
    (Some(feeders::EXPAND_DEPTHWISE), feeders::feed_depthwise),
    (Some(feeders::JOIN_MATMUL), feeders::feed_matmuls),
    (Some(attention::ATTENTION), attention::fuse),
    (Some(transposes::FOLD_TRANSPOSES), transposes::fold),
    (Some(means::MEAN_OF_LINES), means::take_from_lines),
    (Some(layers::WINOGRAD), layers::choose_winograd),
    (Some(bytes::KEEP_BYTES), bytes::keep_bytes),
    (Some(narrow::NARROW_WEIGHTS), narrow::narrow_weights),
];

pub(super) fn apply(region: &Region, graph: &mut Graph) {
    for (rewrite, run) in PIPELINE {
        let suits = |rewrite: Rewrite| rewrite.back_end.is_none_or(|only| only == graph.back_end);
        if rewrite.is_none_or(|rewrite| suits(rewrite) && region.allows(rewrite)) {
            run(graph);
        }
    }
}

/// Removes the nodes whose results nothing reads. An op stays, since it may fail.
fn drop_unused(graph: &mut Graph) {
    let mut is_used = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|output| is_used[output.value] = true);
    for node in graph.nodes.iter_mut().rev() {
        if node.action.is_op() || is_used[node.outputs[0]] {
            node.inputs.iter().for_each(|input| is_used[input.value] = true);
        } else {
            node.action = Action::Removed;
            node.inputs.clear();
        }
    }
}
