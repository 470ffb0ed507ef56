//! The loops of a formula that are not arithmetic on `f32`: integers, logic, comparisons, selection and conversion.
//!
//! Each takes and fills the bytes of a block. A bool is a byte of 0 or 1. Halves are only moved and converted, since
//! their ops compute in `f32`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::walk::Found;
use super::{Term, Types, Walk};
use crate::Cpu;
use crate::scalar::{Binary, Element, Unary};

/// The types between any two of which a formula converts. Halves go through `f32`.
const CONVERTIBLE: [Element; 6] = [Element::F32, Element::I8, Element::U8, Element::I32, Element::I64, Element::Bool];

impl Unary {
    /// Whether a [`Formula`](super::Formula) can apply this function to such elements.
    pub fn is_fusible(self, operand: Element) -> bool {
        match operand {
            Element::F32 => self.is_plain() || matches!(self, Self::IsNan | Self::IsInf | Self::IsFinite),
            Element::I32 | Element::I64 => matches!(self, Self::Neg | Self::Abs | Self::Square),
            Element::Bool => self == Self::Not,
            _ => false,
        }
    }
}

impl Binary {
    /// Whether a [`Formula`](super::Formula) can apply this function to such elements. A division of integers needs
    /// divisors above zero, and gives zero for any other.
    pub fn is_fusible(self, operands: Element) -> bool {
        use Binary::*;
        match operands {
            Element::F32 => self.is_plain() || self.is_comparison(),
            Element::I32 | Element::I64 => {
                matches!(self, Add | Sub | Mul | Max | Min | FloorDiv | FloorMod) || self.is_comparison()
            }
            Element::Bool => matches!(self, And | Or | Equal | NotEqual),
            _ => false,
        }
    }
}

impl Element {
    /// Whether a [`Formula`](super::Formula) can convert this type to another in one term.
    pub fn converts_to(self, other: Self) -> bool {
        match (self, other) {
            (Self::F16 | Self::BF16, wide) | (wide, Self::F16 | Self::BF16) => wide == Self::F32,
            _ => self != other && CONVERTIBLE.contains(&self) && CONVERTIBLE.contains(&other),
        }
    }
}

impl Term {
    /// Whether the term can make `result` of such operands.
    pub(super) fn applies(&self, operands: &[Element], result: Element) -> bool {
        let or_bool = |gives_bool: bool, element: Element| if gives_bool { Element::Bool } else { element };
        match (self, operands) {
            (Self::Input(..), _) => true,
            (Self::Constant(_), _) => result == Element::F32,
            (Self::Bits(_), _) => result != Element::F32,
            (Self::Convert(_), &[x]) => x.converts_to(result),
            (Self::Spread(_), &[x]) => x == result,
            (Self::Select(_), &[condition, x, y]) => condition == Element::Bool && x == result && y == result,
            (Self::Unary(op, _), &[x]) => op.is_fusible(x) && result == or_bool(op.gives_bool(), x),
            (Self::Binary(op, _), &[x, y]) => x == y && op.is_fusible(x) && result == or_bool(op.is_comparison(), x),
            (Self::Row(..), &[x]) => x == Element::F32 && result == x,
            _ => false,
        }
    }
}

/// Evaluates `$body` with `$bits` as the unsigned type that is as wide as an element.
macro_rules! with_bits {
    ($element:expr, $bits:ident => $body:expr) => {
        with_bits!($element, $bits => $body; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($element:expr, $bits:ident => $body:expr; $($size:literal $ty:ty),*) => {
        match $element.size() {
            $($size => { type $bits = $ty; $body })*
            _ => unreachable!("no element has another size"),
        }
    };
}

/// Evaluates `$body` with `$number` as the type of an element, which is among those listed.
macro_rules! with_number {
    ($element:expr, [$($variant:ident $ty:ty),*], $number:ident => $body:expr) => {
        match $element {
            $(Element::$variant => { type $number = $ty; $body })*
            _ => unreachable!("`Formula::typed` admits no other type"),
        }
    };
}

/// Finds the elements of an input from `start` on. They are copied to `buffer` unless they are given where they lie.
pub(super) fn load<'a>(
    element: Element,
    walk: &Walk,
    input: &'a [u8],
    start: usize,
    buffer: &mut [u8],
) -> Option<&'a [u8]> {
    with_bits!(element, Bits => {
        let buffer = cast_slice_mut::<u8, Bits>(buffer);
        match walk.find(cast_slice(input), start, buffer) {
            Found::Run(run) => return Some(cast_slice(run)),
            Found::Repeated(value) => buffer.fill(value),
            Found::Gathered => {}
        }
    });
    None
}

pub(super) fn fill(element: Element, bits: u64, out: &mut [u8]) {
    with_bits!(element, Bits => cast_slice_mut::<u8, Bits>(out).fill(bits as Bits));
}

/// Fills each row of `out` with its value.
pub(super) fn spread(element: Element, values: &[u8], out: &mut [u8]) {
    let row_len = out.len() / values.len();
    with_bits!(element, Bits => {
        for (row, &value) in cast_slice_mut::<u8, Bits>(out).chunks_mut(row_len).zip(cast_slice(values)) {
            row.fill(value);
        }
    });
}

pub(super) fn select(cpu: Cpu<'_>, element: Element, conditions: &[u8], [x, y]: [&[u8]; 2], out: &mut [u8]) {
    with_bits!(element, Bits => cpu.vectorized(#[inline(always)] || {
        let choices = cast_slice::<u8, Bits>(x).iter().zip(cast_slice(y));
        for ((out, &condition), (&x, &y)) in cast_slice_mut(out).iter_mut().zip(conditions).zip(choices) {
            *out = std::hint::select_unpredictable(condition != 0, x, y);
        }
    }));
}

pub(super) fn convert(cpu: Cpu<'_>, types: Types, x: &[u8], out: &mut [u8]) {
    match (types.operand, types.result) {
        (Element::F16, _) => cast_slice::<u8, f16>(x).convert_to_f32_slice(cast_slice_mut(out)),
        (_, Element::F16) => cast_slice_mut::<u8, f16>(out).convert_from_f32_slice(cast_slice(x)),
        (Element::BF16, _) => map(cpu, x, out, bf16::to_f32),
        (_, Element::BF16) => map(cpu, x, out, bf16::from_f32),
        (from, to) => {
            let from = if from == Element::Bool { Element::U8 } else { from };
            with_number!(from, [F32 f32, I8 i8, U8 u8, I32 i32, I64 i64], From => match to {
                Element::Bool => map(cpu, x, out, |x: From| u8::from(x != From::default())),
                _ => with_number!(to, [F32 f32, I8 i8, U8 u8, I32 i32, I64 i64], To => map(cpu, x, out, |x: From| x as To)),
            });
        }
    }
}

pub(super) fn unary(cpu: Cpu<'_>, op: Unary, operand: Element, x: &[u8], out: &mut [u8]) {
    match op {
        Unary::Not => map(cpu, x, out, |x: u8| x ^ 1),
        Unary::IsNan => map(cpu, x, out, |x: f32| u8::from(x.is_nan())),
        Unary::IsInf => map(cpu, x, out, |x: f32| u8::from(x.is_infinite())),
        Unary::IsFinite => map(cpu, x, out, |x: f32| u8::from(x.is_finite())),
        Unary::Square => binary(cpu, Binary::Mul, operand, [x, x], out),
        Unary::Neg => with_number!(operand, [I32 i32, I64 i64], Int => map(cpu, x, out, Int::wrapping_neg)),
        Unary::Abs => with_number!(operand, [I32 i32, I64 i64], Int => map(cpu, x, out, Int::wrapping_abs)),
        _ => unreachable!("`Formula::typed` admits no other function"),
    }
}

pub(super) fn binary(cpu: Cpu<'_>, op: Binary, operand: Element, operands: [&[u8]; 2], out: &mut [u8]) {
    let [x, y] = operands;
    match op {
        Binary::And => zip(cpu, operands, out, |x: u8, y| x & y),
        Binary::Or => zip(cpu, operands, out, |x: u8, y| x | y),
        Binary::Greater => binary(cpu, Binary::Less, operand, [y, x], out),
        Binary::GreaterEqual => binary(cpu, Binary::LessEqual, operand, [y, x], out),
        _ if op.is_comparison() => with_number!(operand, [F32 f32, I32 i32, I64 i64, Bool u8], Number => match op {
            Binary::Equal => zip(cpu, operands, out, |x: Number, y| u8::from(x == y)),
            Binary::NotEqual => zip(cpu, operands, out, |x: Number, y| u8::from(x != y)),
            Binary::Less => zip(cpu, operands, out, |x: Number, y| u8::from(x < y)),
            _ => zip(cpu, operands, out, |x: Number, y| u8::from(x <= y)),
        }),
        _ => with_number!(operand, [I32 i32, I64 i64], Int => match op {
            Binary::Add => zip(cpu, operands, out, Int::wrapping_add),
            Binary::Sub => zip(cpu, operands, out, Int::wrapping_sub),
            Binary::Mul => zip(cpu, operands, out, Int::wrapping_mul),
            Binary::Max => zip(cpu, operands, out, Int::max),
            Binary::Min => zip(cpu, operands, out, Int::min),
            // For a divisor above zero, Euclid's quotient is the floored one.
            Binary::FloorDiv => zip(cpu, operands, out, |x: Int, y| if y > 0 { x.div_euclid(y) } else { 0 }),
            Binary::FloorMod => zip(cpu, operands, out, |x: Int, y| if y > 0 { x.rem_euclid(y) } else { 0 }),
            _ => unreachable!("`Formula::typed` admits no other function"),
        }),
    }
}

#[inline(always)]
fn map<T: Pod, O: Pod>(cpu: Cpu<'_>, x: &[u8], out: &mut [u8], f: impl Fn(T) -> O) {
    zip(cpu, [x, x], out, |x, _| f(x));
}

#[inline(always)]
fn zip<T: Pod, O: Pod>(cpu: Cpu<'_>, operands: [&[u8]; 2], out: &mut [u8], f: impl Fn(T, T) -> O) {
    let [x, y] = operands.map(cast_slice::<u8, T>);
    let out = cast_slice_mut::<u8, O>(out);
    cpu.vectorized(
        #[inline(always)]
        || {
            for ((out, &x), &y) in out.iter_mut().zip(x).zip(y) {
                *out = f(x, y);
            }
        },
    );
}
