//! The values that symbolic sizes have in one call.

use chainrt_core::kernel::{Dim, Int};
use chainrt_core::tensor::Shape;
use chainrt_kernels::scalar::Binary;

use super::SizeTable;
use super::sizes::Atom;

/// The values of the first atoms of a table. Free atoms are given theirs in the order in which they were made.
#[derive(Clone, Default)]
pub(crate) struct Binding(Vec<i64>);

impl Binding {
    /// Works out the atoms up to the next free one. `None` if that fails, as a division by zero does.
    pub fn advance(&mut self, table: &SizeTable) -> Option<()> {
        while let Some(atom) = table.atoms.get_index(self.0.len()) {
            let value = match *atom {
                Atom::Free(_) => break,
                Atom::Apply(op, [a, b]) => apply(op, self.int(table, a)?, self.int(table, b)?)?,
                Atom::Broadcast([a, b]) => match self.int(table, a)? {
                    1 => self.int(table, b)?,
                    size => size,
                },
            };
            self.0.push(value);
        }
        Some(())
    }

    /// Gives the next free atom its value.
    pub fn push(&mut self, table: &SizeTable, value: i64) -> Option<()> {
        self.advance(table)?;
        self.0.push(value);
        Some(())
    }

    /// Whether every atom of the table has its value.
    pub fn is_complete(&self, table: &SizeTable) -> bool {
        self.0.len() >= table.atoms.len()
    }

    /// `None` if the integer has an atom without a value, or overflows.
    pub fn int(&self, table: &SizeTable, int: Int) -> Option<i64> {
        match int {
            Int::Known(value) => Some(value),
            Int::Open(dim) => table.polynomials.get_index(dim.symbol_index()? as usize)?.evaluate(&self.0),
        }
    }

    pub fn size(&self, table: &SizeTable, dim: Dim) -> Option<usize> {
        dim.get().or_else(|| self.int(table, Int::Open(dim))?.try_into().ok())
    }

    pub fn shape(&self, table: &SizeTable, dims: &[Dim]) -> Option<Shape> {
        dims.iter().map(|&dim| self.size(table, dim)).collect()
    }
}

/// A function of two integers, if it has a value that fits. A comparison gives 0 or 1.
pub(super) fn apply(op: Binary, a: i64, b: i64) -> Option<i64> {
    let floored = || Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    Some(match op {
        Binary::Add => a.checked_add(b)?,
        Binary::Sub => a.checked_sub(b)?,
        Binary::Mul => a.checked_mul(b)?,
        Binary::FloorDiv => floored()?,
        Binary::FloorMod => a.checked_sub(floored()?.checked_mul(b)?)?,
        Binary::Max | Binary::Or => a.max(b),
        Binary::Min | Binary::And => a.min(b),
        Binary::Equal => (a == b).into(),
        Binary::NotEqual => (a != b).into(),
        Binary::Less => (a < b).into(),
        Binary::LessEqual => (a <= b).into(),
        Binary::Greater => (a > b).into(),
        Binary::GreaterEqual => (a >= b).into(),
        _ => return None,
    })
}
