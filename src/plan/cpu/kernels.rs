//! The kernel that runs each description, with its sizes filled in.

use std::sync::Arc;

use chainrt_core::kernel::{Dim, Instance, Label, Specialization};
use chainrt_core::tensor::{DType, Shape};
use chainrt_kernels::Cpu;
use chainrt_kernels::attention::Attention;
use chainrt_kernels::formula::{Formula, Term, Walk};
use chainrt_kernels::reduce::{Reducer, reduce};
use chainrt_kernels::scalar::Element;
use chainrt_ops::Axes;
use smallvec::SmallVec;

use super::layer::Layer;
use crate::analysis::shapes::{Binding, SizeTable};
use crate::plan::graph::{self, Body, Function, Layout, TermKind};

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

#[derive(Clone)]
pub(super) enum Kernel {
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
}

/// The mean of each channel of each image, from the sums of the image's lines.
#[derive(Clone, Copy)]
pub(super) struct MeanOfLines {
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

pub(super) fn formula(body: &Body, bound: Bound<'_>) -> Option<Formula> {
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
    Some(Formula::typed(writer.0, body.row_len.map_or(Some(1), |len| bound.size(len))?))
}

pub(super) fn attention(described: &graph::Attention, bound: Bound<'_>) -> Option<Attention> {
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
