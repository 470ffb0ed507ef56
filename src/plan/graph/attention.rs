//! The descriptions of products and of attention, whose axes are known by their labels, as in an einsum.

use chainrt_core::kernel::{Dim, Dims, Label, Labels};

use super::{Body, is_one};

/// The axes of a contiguous tensor, from the outermost in. Those of size 1 are left out.
#[derive(Clone, PartialEq)]
pub(in crate::plan) struct Layout {
    pub labels: Labels,
    pub dims: Dims,
}

impl Layout {
    /// `None` if a label stands twice, and so walks a diagonal.
    pub fn new(labels: &[Label], shape: &[Dim]) -> Option<Self> {
        let (labels, dims): (Labels, Dims) =
            labels.iter().copied().zip(shape.iter().copied()).filter(|&(_, size)| !is_one(size)).unzip();
        let is_repeated = |axis: usize| labels[..axis].contains(&labels[axis]);
        (!(0..labels.len()).any(is_repeated)).then_some(Self { labels, dims })
    }

    pub fn has(&self, label: Label) -> bool {
        self.labels.contains(&label)
    }

    pub fn select(&self, is_wanted: impl Fn(Label) -> bool) -> Labels {
        self.labels.iter().copied().filter(|&label| is_wanted(label)).collect()
    }

    /// The sizes of the axes that have these labels.
    pub fn dims_of(&self, labels: &[Label]) -> Dims {
        self.labels.iter().zip(&self.dims).filter(|(label, _)| labels.contains(label)).map(|axis| *axis.1).collect()
    }

    /// Whether these axes follow one another in this order, so that they can be walked as one.
    pub fn has_run(&self, labels: &[Label]) -> bool {
        labels.is_empty() || self.labels.windows(labels.len()).any(|run| run == labels)
    }

    /// Whether these are the innermost axes, so that their elements are neighbours.
    pub fn ends_with(&self, labels: &[Label]) -> bool {
        self.labels.ends_with(labels)
    }
}

/// A contraction that reads its operands, and writes its result, in any order of their axes.
pub(in crate::plan) struct Product {
    pub operands: [Layout; 2],
    pub result: Layout,
}

/// `weigh(queries * keys) * values`. The queries and the keys have the labels of the first product, and the values and
/// the result those of the second.
#[derive(PartialEq)]
pub(in crate::plan) struct Attention {
    pub queries: Layout,
    pub keys: Layout,
    pub values: Layout,
    pub result: Layout,
    /// The axes of the scores, as the first product labels them. The keys are the last.
    pub scores: Layout,
    /// The labels that the second product has for the same axes.
    pub weights: Labels,
    /// The labels that the first product sums over.
    pub depth: Labels,
    /// The labels of the result that come from the values alone.
    pub width: Labels,
    pub weigh: Body,
    /// Which input of the body the scores are.
    pub scores_input: usize,
}
