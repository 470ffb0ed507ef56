//! The description of a fused elementwise kernel, which may also reduce along rows.

use chainrt_core::kernel::Dim;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::formula::{Extent, RowOp};
use chainrt_kernels::scalar::{Binary, Unary};
use smallvec::SmallVec;

use super::is_one;
use crate::analysis::shapes::Sizes;

/// What one term computes. A term on halves computes in `f32`, and rounds its result.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Function {
    Unary(Unary),
    Binary(Binary),
    Select,
    Convert,
    Row { op: RowOp, row_len: Dim },
}

#[derive(Clone, PartialEq)]
pub(in crate::plan) enum TermKind {
    Input {
        index: usize,
        reading: Reading,
        extent: Extent,
    },
    /// A tensor of one element.
    Constant(Tensor),
    /// The operands are the indices of earlier terms.
    Apply(Function, SmallVec<[usize; 3]>),
}

#[derive(Clone)]
pub(in crate::plan) struct Term {
    pub kind: TermKind,
    pub dtype: DType,
}

impl PartialEq for Term {
    /// Compares a slope by its bits, since those of zero and of minus zero give different zeros.
    fn eq(&self, other: &Self) -> bool {
        let slope = |term: &Self| match term.kind {
            TermKind::Apply(Function::Unary(Unary::LeakyRelu(slope)), _) => Some(slope.to_bits()),
            _ => None,
        };
        self.dtype == other.dtype && self.kind == other.kind && slope(self) == slope(other)
    }
}

/// Every term has a value for each element, or one for each row. The last is the result.
#[derive(Clone, PartialEq)]
pub(in crate::plan) struct Body {
    pub terms: Vec<Term>,
    pub row_len: Option<Dim>,
}

impl Body {
    /// Whether `input` is read only at the element that is being made.
    pub fn reads_in_place(&self, input: usize) -> bool {
        self.terms.iter().all(|term| match &term.kind {
            TermKind::Input { index, reading, extent } if *index == input => {
                reading.is_contiguous() && *extent == Extent::Elements
            }
            _ => true,
        })
    }

    /// Whether it maps each `f32` of its one input to an `f32`, wherever that lies.
    pub fn is_activation(&self) -> bool {
        let has_other_input = self.terms.iter().any(|term| matches!(term.kind, TermKind::Input { index: 1.., .. }));
        let gives_f32 = self.terms.last().is_some_and(|result| result.dtype == DType::F32);
        self.row_len.is_none() && !has_other_input && gives_f32 && self.reads_in_place(0)
    }
}

/// Neighbouring axes of a result, along all of which an operand either advances or is repeated.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Run {
    Advances(Dim),
    Repeats(Dim),
}

/// How an operand is broadcast: its runs from the innermost out. One that has the result's own elements has none.
#[derive(Clone, Default, PartialEq)]
pub(in crate::plan) struct Reading(SmallVec<[Run; 3]>);

impl Reading {
    pub fn broadcast(sizes: &Sizes, result: &[Dim], operand: &[Dim]) -> Self {
        let own = operand.iter().rev().copied().chain(std::iter::repeat(1.into()));
        let mut runs = SmallVec::<[Run; 3]>::new();
        for (&size, own) in result.iter().rev().zip(own).filter(|(size, _)| !is_one(**size)) {
            match (runs.last_mut(), is_one(own)) {
                (Some(Run::Advances(len)), false) | (Some(Run::Repeats(len)), true) => *len = sizes.times(*len, size),
                (_, false) => runs.push(Run::Advances(size)),
                (_, true) => runs.push(Run::Repeats(size)),
            }
        }
        if let [Run::Advances(_)] = runs[..] { Self::default() } else { Self(runs) }
    }

    /// The shapes of a result and of an operand that is read in this way.
    pub fn shapes(&self) -> [SmallVec<[Dim; 4]>; 2] {
        let sizes = |run: &Run| match *run {
            Run::Advances(len) => [len, len],
            Run::Repeats(len) => [len, 1.into()],
        };
        [0, 1].map(|side| self.0.iter().rev().map(|run| sizes(run)[side]).collect())
    }

    pub fn is_contiguous(&self) -> bool {
        self.0.is_empty()
    }

    /// The length of the rows, if the operand has one element for each.
    pub fn as_one_per_row(&self) -> Option<Dim> {
        if let [Run::Repeats(len)] | [Run::Repeats(len), _] = self.0[..] { Some(len) } else { None }
    }

    /// Whether the operand is one element, or a vector of `len` that is repeated.
    pub fn is_per_column(&self, len: Dim) -> bool {
        matches!(self.0[..], [Run::Repeats(_)]) || matches!(self.0[..], [Run::Advances(run), _] if run == len)
    }

    /// Whether the operand is one or more vectors of `len`, each repeated for an equal share of the result.
    pub fn repeats_rows(&self, len: Dim) -> bool {
        matches!(self.0[..], [Run::Advances(run), _] | [Run::Advances(run), _, _] if run == len)
    }
}
