//! The derivative of each op, by family.
//!
//! A rule must be linear in the incoming gradient, and apply to it only ops that have rules themselves: forward mode
//! and higher orders both differentiate the rule.

mod arrays;
mod elementwise;
mod nn;
mod reductions;

use std::sync::LazyLock;

use chainrt_core::kernel::{Attrs, KernelError, KernelResult};
use foldhash::HashMap;

use super::terms::{Term, Terms};
use crate::DType;

/// One use of an op, as its rule sees it.
pub(super) struct Site<'t> {
    pub terms: &'t Terms,
    pub inputs: Vec<Term<'t>>,
    pub outputs: Vec<Term<'t>>,
    /// The gradient of each output that has one. At least one does.
    pub incoming: Vec<Option<Term<'t>>>,
    pub attrs: &'t Attrs,
    pub input_dtypes: &'t [Option<DType>],
    /// Whether each input's gradient is needed. A rule need look only in order to refuse one.
    pub wanted: &'t [bool],
}

/// A gradient for each input of an op. Inputs that are left off the end have none.
type Gradients<'t> = KernelResult<Vec<Term<'t>>>;

pub(super) type Rule = for<'t> fn(&Site<'t>) -> Gradients<'t>;

/// The names of ops, without `tf.` and separated by spaces, and their rule.
type Rules = &'static [(&'static str, Rule)];

impl<'t> Site<'t> {
    /// The op's first `N` inputs.
    fn inputs<const N: usize>(&self) -> [Term<'t>; N] {
        std::array::from_fn(|index| self.inputs[index])
    }

    /// The first input, the first output, and its gradient.
    fn xyg(&self) -> [Term<'t>; 3] {
        [self.inputs[0], self.outputs[0], self.gradient(0)]
    }

    fn g(&self) -> Term<'t> {
        self.gradient(0)
    }

    /// The gradient of an output, which is zeros if it has none.
    fn gradient(&self, index: usize) -> Term<'t> {
        self.incoming[index].unwrap_or_else(|| self.outputs[index].map("ZerosLike"))
    }

    fn gradients(&self) -> impl Iterator<Item = Term<'t>> {
        (0..self.outputs.len()).map(|index| self.gradient(index))
    }

    fn nothing(&self) -> Term<'t> {
        self.terms.nothing()
    }

    /// The dtype of the first input, which `attribute` may state.
    fn dtype(&self, attribute: &str) -> KernelResult<DType> {
        let unknown = || KernelError::new(format!("its dtype is not known; give it the attribute {attribute}"));
        self.input_dtypes[0].or(self.attrs.optional(attribute)?).ok_or_else(unknown)
    }

    /// Sums each gradient down to the shape of its input.
    fn unbroadcast<const N: usize>(&self, gradients: [Term<'t>; N]) -> Gradients<'t> {
        Ok(gradients.into_iter().zip(&self.inputs).map(|(gradient, &input)| gradient.sum_to(input)).collect())
    }
}

/// The ops whose results are constant almost everywhere, or are meant to be taken so.
const STEPWISE: &str = "StopGradient ZerosLike OnesLike Sign Floor Ceil Round Rint FloorDiv Shape ShapeN Size Rank \
                        ArgMax ArgMin Equal NotEqual Less LessEqual Greater GreaterEqual";

/// `None` for a stepwise op.
static TABLE: LazyLock<HashMap<&str, Option<Rule>>> = LazyLock::new(|| {
    let families = [arrays::RULES, elementwise::RULES, nn::RULES, reductions::RULES];
    let rules = families.into_iter().flatten().map(|&(names, rule)| (names, Some(rule))).chain([(STEPWISE, None)]);
    rules.flat_map(|(names, rule)| names.split(' ').map(move |name| (name, rule))).collect()
});

fn lookup(op: &str) -> Option<Option<Rule>> {
    TABLE.get(op.strip_prefix(chainrt_dialect::names::TF_PREFIX)?).copied()
}

pub(super) fn find(op: &str) -> Option<Rule> {
    lookup(op).flatten()
}

pub(crate) fn has_rule(op: &str) -> bool {
    find(op).is_some()
}

pub(super) fn stops_gradients(op: &str) -> bool {
    matches!(lookup(op), Some(None))
}

/// The names of the ops that have a rule, sorted and without `tf.`
pub(crate) fn differentiable_ops() -> Vec<&'static str> {
    let mut names: Vec<_> = TABLE.iter().filter(|entry| entry.1.is_some()).map(|entry| *entry.0).collect();
    names.sort_unstable();
    names
}
