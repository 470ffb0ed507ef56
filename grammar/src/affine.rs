//! Affine expressions, simplified as they are built and printed in MLIR's canonical form.

use std::fmt;
use std::rc::Rc;

use Expr::{Binary, Constant};
use Operator::{Add, CeilDiv, FloorDiv, Mod, Mul};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Mul,
    FloorDiv,
    CeilDiv,
    Mod,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expr {
    Constant(i64),
    Dimension(usize),
    Symbol(usize),
    Binary(Operator, Rc<Expr>, Rc<Expr>),
}

impl Expr {
    pub fn uses_dimensions(&self) -> bool {
        match self {
            Self::Dimension(_) => true,
            Binary(_, left, right) => left.uses_dimensions() || right.uses_dimensions(),
            _ => false,
        }
    }

    pub fn negated(self) -> Self {
        self.apply(Mul, Constant(-1))
    }

    pub fn apply(self, operator: Operator, right: Self) -> Self {
        let simpler = match operator {
            Add | Mul => self.simplify_commutative(operator, &right),
            _ => self.simplify_division(operator, &right),
        };
        simpler.unwrap_or_else(|| Binary(operator, self.into(), right.into()))
    }

    /// `(e, c)` if this is `e OPERATOR c` for a constant `c`.
    fn split(&self, operator: Operator) -> Option<(&Self, i64)> {
        match self {
            Binary(found, left, right) if *found == operator => match **right {
                Constant(constant) => Some((left, constant)),
                _ => None,
            },
            _ => None,
        }
    }

    fn simplify_commutative(&self, operator: Operator, right: &Self) -> Option<Self> {
        let fold = |a: i64, b: i64| if operator == Add { a.checked_add(b) } else { a.checked_mul(b) }.map(Constant);
        match (self, right, self.split(operator)) {
            (&Constant(a), &Constant(b), _) => return fold(a, b),
            (Constant(_), _, _) => return Some(right.clone().apply(operator, self.clone())),
            _ if !self.uses_dimensions() && right.uses_dimensions() => {
                return Some(right.clone().apply(operator, self.clone()));
            }
            (_, &Constant(b), _) if b == i64::from(operator == Mul) => return Some(self.clone()),
            (_, Constant(0), _) => return Some(Constant(0)),
            (_, &Constant(b), Some((rest, a))) => return Some(rest.clone().apply(operator, fold(a, b)?)),
            _ => {}
        }
        let (left_term, right_term) = (self.split(Mul).unwrap_or((self, 1)), right.split(Mul).unwrap_or((right, 1)));
        if operator == Add && left_term.0 == right_term.0 {
            return Some(left_term.0.clone().apply(Mul, fold(left_term.1, right_term.1)?));
        }
        let (rest, constant) = self.split(operator)?;
        Some(rest.clone().apply(operator, right.clone()).apply(operator, Constant(constant)))
    }

    fn simplify_division(&self, operator: Operator, right: &Self) -> Option<Self> {
        let &Constant(divisor @ 1..) = right else { return None };
        let (rest, factor) = match (self, operator) {
            (&Constant(value), FloorDiv) => return Some(Constant(value.div_euclid(divisor))),
            (&Constant(value), CeilDiv) => return Some(Constant(-value.checked_neg()?.div_euclid(divisor))),
            (&Constant(value), _) => return Some(Constant(value.rem_euclid(divisor))),
            _ => self.split(Mul).unwrap_or((self, 1)),
        };
        let quotient = if operator == Mod { 0 } else { factor / divisor };
        (factor % divisor == 0).then(|| rest.clone().apply(Mul, Constant(quotient)))
    }

    /// `tight` asks for parentheses around anything but an atom.
    fn write(&self, f: &mut fmt::Formatter<'_>, tight: bool) -> fmt::Result {
        let (operator, left, right) = match self {
            Constant(value) => return write!(f, "{value}"),
            Self::Dimension(index) => return write!(f, "d{index}"),
            Self::Symbol(index) => return write!(f, "s{index}"),
            Binary(..) if tight => return write!(f, "({self})"),
            Binary(operator, left, right) => (*operator, left, right),
        };
        let keyword = match (operator, &**right, right.split(Mul)) {
            (Mul, Constant(-1), _) => return f.write_str("-").and_then(|()| left.write(f, true)),
            (Add, &Constant(value @ ..0), _) => return write!(f, "{left} - {}", value.unsigned_abs()),
            (Add, _, Some((term, factor @ ..0))) => {
                write!(f, "{left} - ")?;
                term.write(f, factor < -1 || matches!(term, Binary(Add, ..)))?;
                return if factor < -1 { write!(f, " * {}", factor.unsigned_abs()) } else { Ok(()) };
            }
            (Add, ..) => return write!(f, "{left} + {right}"),
            (Mul, ..) => "*",
            (FloorDiv, ..) => "floordiv",
            (CeilDiv, ..) => "ceildiv",
            (Mod, ..) => "mod",
        };
        left.write(f, true)?;
        write!(f, " {keyword} ")?;
        right.write(f, true)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, false)
    }
}

/// A list of `count` numbered names, such as `d0, d1, d2`.
pub(super) fn numbered(prefix: char, count: usize) -> String {
    (0..count).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(", ")
}

/// The map that gives its `rank` dimensions unchanged.
pub(super) fn identity(rank: usize) -> chainrt_dialect::AttrData {
    let names = numbered('d', rank);
    chainrt_dialect::AttrData::AffineMap(format!("({names}) -> ({names})").into())
}
