//! Descriptions with the sizes of one call filled in, in the forms that both back ends take.

use chainrt_core::kernel::Dim;
use chainrt_core::tensor::{DType, Shape};
use chainrt_kernels::formula::{Term, Walk};
use chainrt_kernels::scalar::Element;
use chainrt_kernels::strided::Layout;
use smallvec::SmallVec;

use super::graph::{self, Body, Function, TermKind};
use crate::analysis::shapes::{Binding, SizeTable};

/// The sizes of one call.
#[derive(Clone, Copy)]
pub(super) struct Bound<'a> {
    pub table: &'a SizeTable,
    pub binding: &'a Binding,
}

impl Bound<'_> {
    pub fn size(self, dim: Dim) -> Option<usize> {
        self.binding.size(self.table, dim)
    }

    pub fn shape(self, dims: &[Dim]) -> Option<Shape> {
        self.binding.shape(self.table, dims)
    }
}

/// From each group of a matrix's rows, `len` rows from `start` on.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    groups: usize,
    group_len: usize,
    start: usize,
    len: usize,
}

impl Rows {
    pub fn new(selection: &graph::Selection, bound: Bound<'_>) -> Option<Self> {
        let group_len = bound.size(selection.group_len)?;
        let distance = usize::try_from(selection.start.unsigned_abs()).ok()?;
        let start = if selection.start < 0 { group_len.saturating_sub(distance) } else { distance };
        Some(Self { groups: bound.size(selection.groups)?, group_len, start, len: bound.size(selection.len)? })
    }

    pub fn copy(&self, from: &[u8], to: &mut [u8]) {
        let width = from.len() / (self.groups * self.group_len);
        for (from, to) in from.chunks(self.group_len * width).zip(to.chunks_mut(self.len * width)) {
            to.copy_from_slice(&from[self.start * width..][..to.len()]);
        }
    }

    /// How the kept bytes lie in a matrix of so many bytes, and in the result.
    pub fn layout(&self, bytes: usize) -> Layout<2> {
        let width = bytes / (self.groups * self.group_len);
        let strides = [self.group_len, self.len].map(|rows| (rows * width) as isize);
        Layout::new([self.start * width, 0], [(self.len * width, [1, 1]), (self.groups, strides)])
    }
}

/// Writes the terms of a formula, which computes on halves only by way of `f32`.
#[derive(Default)]
struct FormulaWriter(Vec<(Term, Element)>);

impl FormulaWriter {
    fn push(&mut self, term: Term, element: Element) -> usize {
        self.0.push((term, element));
        self.0.len() - 1
    }

    fn convert(&mut self, term: usize, to: Element) -> usize {
        match self.0[term].1 {
            from if from == to => term,
            from if from.converts_to(to) => self.push(Term::Convert(term), to),
            _ => {
                let wide = self.convert(term, Element::F32);
                self.convert(wide, to)
            }
        }
    }

    fn widen(&mut self, term: usize) -> usize {
        self.convert(term, widened(self.0[term].1))
    }

    fn apply(&mut self, function: Function, operands: &[usize], result: Element) -> usize {
        let term = match function {
            Function::Convert => return self.convert(operands[0], result),
            Function::Select => return self.push(Term::Select([operands[0], operands[1], operands[2]]), result),
            Function::Unary(op) => Term::Unary(op, self.widen(operands[0])),
            Function::Binary(op) => Term::Binary(op, [self.widen(operands[0]), self.widen(operands[1])]),
            Function::Row { op, .. } => Term::Row(op, self.widen(operands[0])),
        };
        let wide = self.push(term, widened(result));
        self.convert(wide, result)
    }
}

fn widened(element: Element) -> Element {
    if matches!(element, Element::F16 | Element::BF16) { Element::F32 } else { element }
}

/// The terms of a body, each with the type of its result.
pub(super) fn terms(body: &Body, bound: Bound<'_>) -> Option<Vec<(Term, Element)>> {
    let mut writer = FormulaWriter::default();
    let mut written = SmallVec::<[usize; 32]>::new();
    for term in &body.terms {
        let element = term.dtype.element()?;
        written.push(match &term.kind {
            TermKind::Input { index, reading, extent } => {
                let [result, operand] = reading.shapes().map(|dims| bound.shape(&dims));
                writer.push(Term::Input(*index, Walk::broadcast(&result?, &operand?), *extent), element)
            }
            TermKind::Constant(value) if term.dtype == DType::F32 => {
                writer.push(Term::Constant(value.values()[0]), element)
            }
            TermKind::Constant(value) => {
                let bits = value.bytes().iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                writer.push(Term::Bits(bits), element)
            }
            TermKind::Apply(function, operands) => {
                let operands: SmallVec<[usize; 3]> = operands.iter().map(|&operand| written[operand]).collect();
                writer.apply(*function, &operands, element)
            }
        });
    }
    Some(writer.0)
}
