//! Symbolic sizes as text, such as `batch * s1`.

use chainrt_core::kernel::{Dim, Int};
use chainrt_kernels::scalar::Binary;
use foldhash::HashMap;

use super::SizeTable;
use super::polynomial::{AtomId, Polynomial};
use super::sizes::Atom;

/// An atom that lies deeper than this in others gets a name, which keeps the text short.
const MAX_DEPTH: usize = 2;

/// Names free atoms `s1`, `s2` and so on, as they are first spelled.
#[derive(Clone, Default)]
pub(crate) struct Names {
    names: HashMap<AtomId, String>,
    numbered: usize,
}

impl Names {
    /// Gives a name to a size that is one atom. Any other size keeps its spelling.
    pub fn assign(&mut self, table: &SizeTable, dim: Dim, name: &str) {
        if let Some(polynomial) = table.polynomial(dim.into())
            && let Some(atom) = polynomial.atoms().next()
            && polynomial == Polynomial::atom(atom)
        {
            self.names.insert(atom, name.to_owned());
        }
    }

    pub fn spell(&mut self, table: &SizeTable, int: impl Into<Int>) -> String {
        self.polynomial(table, int.into(), 0)
    }

    fn polynomial(&mut self, table: &SizeTable, int: Int, depth: usize) -> String {
        let Some(polynomial) = table.polynomial(int).filter(|_| int.get().is_none()) else { return int.to_string() };
        let mut text = String::new();
        for (atoms, coefficient) in polynomial.terms() {
            text.push_str(match (text.is_empty(), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            });
            let mut factors: Vec<String> = atoms.iter().map(|&atom| self.atom(table, atom, depth)).collect();
            if coefficient.unsigned_abs() != 1 || atoms.is_empty() {
                factors.push(coefficient.unsigned_abs().to_string());
            }
            text.push_str(&factors.join(" * "));
        }
        text
    }

    fn atom(&mut self, table: &SizeTable, atom: AtomId, depth: usize) -> String {
        if let Some(name) = self.names.get(&atom) {
            return name.clone();
        }
        let (function, operands) = match table.atoms[atom as usize] {
            Atom::Apply(op, operands) if depth < MAX_DEPTH => (function_name(op), operands),
            Atom::Broadcast(operands) if depth < MAX_DEPTH => ("broadcast".to_owned(), operands),
            _ => {
                self.numbered += 1;
                return self.names.entry(atom).or_insert(format!("s{}", self.numbered)).clone();
            }
        };
        let [a, b] = operands.map(|operand| self.polynomial(table, operand, depth + 1));
        format!("{function}({a}, {b})")
    }
}

fn function_name(op: Binary) -> String {
    if op == Binary::FloorMod { "mod".to_owned() } else { format!("{op:?}").to_lowercase() }
}
