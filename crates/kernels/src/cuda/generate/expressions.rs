//! The terms of a formula as statements of CUDA C. They call the functions that the ops' own kernels call.

use std::fmt::Write;

use crate::cuda::elementwise::has_binary;
use crate::formula::{Extent, RowOp, Term, Walk};
use crate::scalar::{Binary, Element, Unary};

/// A formula's statements, each of which defines `v` and the index of its term. A pack of elements has `N` lanes.
pub(super) struct Statements {
    pub text: String,
    /// The name of the result, and whether it has a value for each element or for each row.
    pub result: String,
    pub extent: Extent,
}

/// Where the terms of a formula find an input.
pub(super) struct Input<'a> {
    pub index: usize,
    pub walk: &'a Walk,
    pub extent: Extent,
    pub element: Element,
}

pub(super) fn type_name(element: Element) -> String {
    match element {
        Element::F32 => "float".into(),
        Element::F64 => "double".into(),
        Element::Bool => "u8".into(),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// A float by its bits, since an infinity or a NaN has no literal.
pub(super) fn float(value: f32) -> String {
    format!("__uint_as_float({:#010x} /* {value:?} */)", value.to_bits())
}

/// Gives `None` if no GPU kernel has one of the functions for its type. `read` gives the expression of an input.
pub(super) fn statements(terms: &[(Term, Element)], mut read: impl FnMut(Input<'_>) -> String) -> Option<Statements> {
    let mut writer = Writer { terms, extents: Vec::with_capacity(terms.len()) };
    let mut text = String::new();
    for (index, (term, element)) in terms.iter().enumerate() {
        let extent = writer.extent(term);
        let expression = match *term {
            Term::Input(index, ref walk, extent) => read(Input { index, walk, extent, element: *element }),
            _ => writer.expression(term, *element, extent)?,
        };
        writer.extents.push(extent);
        writeln!(text, "    const auto v{index} = {expression};").ok()?;
    }
    Some(Statements { text, result: format!("v{}", terms.len() - 1), extent: *writer.extents.last()? })
}

struct Writer<'a> {
    terms: &'a [(Term, Element)],
    /// The extent of each term so far. A constant is a pack of one, like the value of a row.
    extents: Vec<Extent>,
}

impl Writer<'_> {
    fn extent(&self, term: &Term) -> Extent {
        let operands = match term {
            Term::Input(_, _, extent) => return *extent,
            Term::Spread(_) | Term::Row(RowOp::Softmax, _) => return Extent::Elements,
            Term::Constant(_) | Term::Bits(_) | Term::Row(..) => return Extent::Rows,
            Term::Convert(operand) | Term::Unary(_, operand) => std::slice::from_ref(operand),
            Term::Binary(_, operands) => operands,
            Term::Select(operands) => operands,
        };
        let has_elements = operands.iter().any(|&operand| self.extents[operand] == Extent::Elements);
        if has_elements { Extent::Elements } else { Extent::Rows }
    }

    /// An earlier term, with the extent that its user needs.
    fn operand(&self, index: usize, wanted: Extent) -> String {
        if self.extents[index] == wanted { format!("v{index}") } else { format!("splat<N>(v{index}[0])") }
    }

    fn expression(&self, term: &Term, element: Element, extent: Extent) -> Option<String> {
        let operand = |index: usize| self.operand(index, extent);
        let element_of = |index: usize| self.terms[index].1;
        Some(match *term {
            Term::Input(..) => unreachable!("the frame reads the inputs"),
            Term::Constant(value) => format!("splat<1>({})", float(value)),
            Term::Bits(bits) if element.is_float() => format!("splat<1>({}{{{bits:#x}}})", type_name(element)),
            Term::Bits(bits) => format!("splat<1>({}({bits:#x}ull))", type_name(element)),
            Term::Spread(x) => operand(x),
            Term::Convert(x) if element == Element::Bool => format!("is_nonzero({})", operand(x)),
            Term::Convert(x) => format!("convert<{}>({})", type_name(element), operand(x)),
            Term::Select(operands) => format!("choose({})", operands.map(operand).join(", ")),
            Term::Unary(op, x) => unary(op, element_of(x), &operand(x))?,
            Term::Binary(op, operands) => binary(op, element_of(operands[0]), &operands.map(operand).join(", "))?,
            Term::Row(op, x) => {
                format!("at.{}({})", format!("{op:?}").to_lowercase(), self.operand(x, Extent::Elements))
            }
        })
    }
}

fn unary(op: Unary, element: Element, x: &str) -> Option<String> {
    Some(match (op, element) {
        (Unary::Not, Element::Bool) => format!("negation({x})"),
        (Unary::LeakyRelu(slope), Element::F32) => format!("apply(Unary::LeakyRelu, {}, {x})", float(slope)),
        (_, Element::F32) if op.gives_bool() => format!("classify(Unary::{op:?}, {x})"),
        (_, Element::F32) => format!("apply(Unary::{op:?}, 0, {x})"),
        _ => return None,
    })
}

fn binary(op: Binary, element: Element, operands: &str) -> Option<String> {
    let function = if op.is_comparison() { "compare" } else { "apply" };
    has_binary(op, element).then(|| format!("{function}(Binary::{op:?}, {operands})"))
}
