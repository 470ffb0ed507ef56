//! The table of symbolic sizes, and arithmetic on them.
//!
//! Equal polynomials have one index, so two sizes that compare equal are equal. Arithmetic that cannot be expressed
//! gives [`Dim::UNKNOWN`], which is equal to nothing.

use std::cell::{Cell, Ref, RefCell};

use chainrt_core::kernel::{Dim, Int, TensorType};
use chainrt_kernels::scalar::Binary;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::polynomial::{AtomId, Polynomial};

const UNKNOWN: Int = Int::Open(Dim::UNKNOWN);

/// What polynomials are made of. An atom's operands have only earlier atoms in them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Atom {
    /// A size that comes from outside, such as that of an input. The payload is its own id.
    Free(AtomId),
    /// A function that is no polynomial. A comparison gives 0 or 1.
    Apply(Binary, [Int; 2]),
    /// The size that two broadcast to.
    Broadcast([Int; 2]),
}

/// What is made of two different sizes that meet in a broadcast.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Broadcasting {
    /// Either may be 1, so nothing is assumed.
    #[default]
    Possible,
    /// Two symbols are taken to be equal.
    NotOfSymbols,
    /// No symbol is 1, so a symbol equals whatever size but 1 it meets.
    Never,
}

/// The sizes of one analysis, once it has ended.
#[derive(Clone, Default)]
pub(crate) struct SizeTable {
    pub(super) atoms: IndexSet<Atom, RandomState>,
    pub(super) polynomials: IndexSet<Polynomial, RandomState>,
    /// The atoms that may be negative.
    signed_atoms: IndexSet<AtomId, RandomState>,
    /// The polynomials that are the size of some tensor, and so are not negative.
    measured: IndexSet<Dim, RandomState>,
    /// The atoms that equations have decided, in terms of earlier ones.
    solutions: HashMap<AtomId, Polynomial>,
    /// Every pair of sizes that has been taken to be equal.
    pub equations: IndexSet<[Int; 2], RandomState>,
}

impl SizeTable {
    pub(super) fn polynomial(&self, int: Int) -> Option<Polynomial> {
        match int {
            Int::Known(value) => Some(Polynomial::constant(value)),
            Int::Open(dim) => self.polynomials.get_index(dim.symbol_index()? as usize).cloned(),
        }
    }

    /// The polynomial without the atoms that have been solved for.
    fn resolved(&self, mut polynomial: Polynomial) -> Option<Polynomial> {
        while polynomial.atoms().any(|atom| self.solutions.contains_key(&atom)) {
            let solution = |atom| self.solutions.get(&atom).cloned().unwrap_or_else(|| Polynomial::atom(atom));
            polynomial = polynomial.substituted(solution)?;
        }
        Some(polynomial)
    }

    fn intern(&mut self, polynomial: Option<Polynomial>) -> Int {
        let Some(polynomial) = polynomial.and_then(|polynomial| self.resolved(polynomial)) else { return UNKNOWN };
        match polynomial.as_constant() {
            Some(value) => Int::Known(value),
            None => Int::Open(Dim::symbol(self.polynomials.insert_full(polynomial).0 as u32)),
        }
    }
}

/// The sizes of an analysis that is in progress.
#[derive(Clone, Default)]
pub(crate) struct Sizes {
    table: RefCell<SizeTable>,
    pub broadcasting: Cell<Broadcasting>,
}

impl Sizes {
    pub fn table(&self) -> Ref<'_, SizeTable> {
        self.table.borrow()
    }

    pub fn into_table(self) -> SizeTable {
        self.table.into_inner()
    }

    /// Empties the list of equations. What they have decided stands.
    pub fn forget_equations(&mut self) {
        self.table.get_mut().equations.clear();
    }

    /// A size that is related to no other.
    pub fn fresh(&self) -> Dim {
        let id = self.table().atoms.len() as AtomId;
        self.atom(Atom::Free(id), false).to_dim()
    }

    fn atom(&self, atom: Atom, may_be_negative: bool) -> Int {
        let mut table = self.table.borrow_mut();
        let id = table.atoms.insert_full(atom).0 as AtomId;
        if may_be_negative {
            table.signed_atoms.insert(id);
        }
        table.intern(Some(Polynomial::atom(id)))
    }

    fn combine(&self, a: Int, b: Int, f: impl Fn(&Polynomial, &Polynomial) -> Option<Polynomial>) -> Int {
        let mut table = self.table.borrow_mut();
        let result = table.polynomial(a).zip(table.polynomial(b)).and_then(|(a, b)| f(&a, &b));
        table.intern(result)
    }

    /// A function of two integers.
    pub fn apply(&self, op: Binary, a: Int, b: Int) -> Int {
        use Binary::*;
        if let (Int::Known(a), Int::Known(b)) = (a, b) {
            return super::binding::apply(op, a, b).map_or(UNKNOWN, Int::Known);
        }
        if a == UNKNOWN || b == UNKNOWN {
            return UNKNOWN;
        }
        let is_at_least = |a, b| self.is_nonnegative(self.apply(Sub, a, b));
        let quotient = || Some(self.combine(a, b, Polynomial::divided_by)).filter(|&quotient| quotient != UNKNOWN);
        // A divisor that may be zero keeps its division, which may fail.
        let divides = || b.get().is_some() && quotient().is_some();
        match op {
            Add => self.combine(a, b, Polynomial::plus),
            Sub => self.combine(a, b, Polynomial::minus),
            Mul => self.combine(a, b, Polynomial::times),
            FloorDiv if divides() => quotient().unwrap_or(UNKNOWN),
            FloorMod if divides() => Int::Known(0),
            Max | Min if is_at_least(a, b) => [a, b][usize::from(op == Min)],
            Max | Min if is_at_least(b, a) => [b, a][usize::from(op == Min)],
            And | Or if a == b => a,
            And if a == Int::Known(1) || b == Int::Known(1) => [a, b][usize::from(a == Int::Known(1))],
            Equal | LessEqual | GreaterEqual if a == b => Int::Known(1),
            NotEqual | Less | Greater if a == b => Int::Known(0),
            Greater => self.apply(Less, b, a),
            GreaterEqual => self.apply(LessEqual, b, a),
            Max => self.atom(Atom::Apply(op, [a, b]), !self.is_nonnegative(a) && !self.is_nonnegative(b)),
            FloorDiv | FloorMod | Min => {
                self.atom(Atom::Apply(op, [a, b]), !self.is_nonnegative(a) || !self.is_nonnegative(b))
            }
            And | Or | Equal | NotEqual | Less | LessEqual => self.atom(Atom::Apply(op, [a, b]), false),
            _ => UNKNOWN,
        }
    }

    pub fn sum(&self, dims: impl IntoIterator<Item = Dim>) -> Dim {
        dims.into_iter().fold(Int::Known(0), |sum, dim| self.apply(Binary::Add, sum, dim.into())).to_dim()
    }

    pub fn times(&self, a: Dim, b: Dim) -> Dim {
        match a * b {
            Dim::UNKNOWN => self.apply(Binary::Mul, a.into(), b.into()).to_dim(),
            plain => plain,
        }
    }

    pub fn product(&self, dims: &[Dim]) -> Dim {
        dims.iter().fold(Dim::from(1), |product, &dim| self.times(product, dim))
    }

    /// The size that gives `a` when it is multiplied by `b`, whatever the symbols are.
    pub fn exact_quotient(&self, a: Dim, b: Dim) -> Option<Dim> {
        Some(self.combine(a.into(), b.into(), Polynomial::divided_by).to_dim()).filter(|&dim| dim != Dim::UNKNOWN)
    }

    /// A tensor's size, as an integer that is known not to be negative.
    pub(super) fn measure(&self, dim: Dim) -> Int {
        if dim.symbol_index().is_some() {
            self.table.borrow_mut().measured.insert(dim);
        }
        dim.into()
    }

    /// Whether the integer is proved not to be negative.
    pub fn is_nonnegative(&self, int: Int) -> bool {
        let table = self.table();
        table.measured.contains(&int.to_dim())
            || table.polynomial(int).is_some_and(|polynomial| {
                polynomial.terms().all(|(_, coefficient)| coefficient > 0)
                    && polynomial.atoms().all(|atom| !table.signed_atoms.contains(&atom))
            })
    }

    /// Whether an integer is computed from `symbol`, which is [fresh](Self::fresh). An unknown one may be.
    pub fn mentions(&self, int: Int, symbol: Dim) -> bool {
        let table = self.table();
        let Some(sought) = table.polynomial(symbol.into()).and_then(|symbol| symbol.atoms().next()) else {
            return true;
        };
        let mut seen = IndexSet::<AtomId, RandomState>::default();
        let mut pending = vec![int];
        while let Some(int) = pending.pop() {
            let Some(polynomial) = table.polynomial(int) else { return true };
            for atom in polynomial.atoms().filter(|&atom| atom >= sought && seen.insert(atom)) {
                match table.atoms[atom as usize] {
                    _ if atom == sought => return true,
                    Atom::Free(_) => {}
                    Atom::Apply(_, operands) | Atom::Broadcast(operands) => pending.extend(operands),
                }
            }
        }
        false
    }

    /// The size that two broadcast to, in an op that succeeds.
    pub(super) fn broadcast(&self, a: Dim, b: Dim) -> Dim {
        let broadcasting = self.broadcasting.get();
        match (a.get(), b.get()) {
            (Some(1), _) => b,
            (_, Some(1)) => a,
            _ if a == b => a,
            (Some(_), _) | (_, Some(_)) => self.merge(a, b),
            _ if a == Dim::UNKNOWN || b == Dim::UNKNOWN => Dim::UNKNOWN,
            _ if broadcasting != Broadcasting::Possible => self.merge(a, b),
            _ => {
                let [first, second] = if a.symbol_index() < b.symbol_index() { [a, b] } else { [b, a] };
                if self.includes(second, first) {
                    return second;
                }
                self.atom(Atom::Broadcast([first.into(), second.into()]), false).to_dim()
            }
        }
    }

    /// Whether `size` is the result of a broadcast with `part`.
    fn includes(&self, size: Dim, part: Dim) -> bool {
        let table = self.table();
        let Some(polynomial) = table.polynomial(size.into()) else { return false };
        let Some(atom) = polynomial.atoms().next().filter(|&atom| polynomial == Polynomial::atom(atom)) else {
            return false;
        };
        matches!(table.atoms[atom as usize], Atom::Broadcast(operands) if operands.contains(&part.into()))
    }

    /// What is known of two sizes that an op requires to be equal.
    pub(super) fn merge(&self, a: Dim, b: Dim) -> Dim {
        let may_equate = match self.broadcasting.get() {
            Broadcasting::Possible => false,
            Broadcasting::NotOfSymbols => a.get().is_none() && b.get().is_none(),
            Broadcasting::Never => true,
        };
        if may_equate {
            self.equate(a.into(), b.into());
        }
        self.resolve(a.merge(b).unwrap_or(a))
    }

    /// Takes two integers to be equal from now on. The latest atom that the equation decides is replaced in them all.
    pub fn equate(&self, a: Int, b: Int) {
        let difference = self.apply(Binary::Sub, a, b);
        let mut table = self.table.borrow_mut();
        let Some(difference) = table.polynomial(difference).filter(|_| difference != Int::Known(0)) else { return };
        table.equations.insert([a, b]);
        if let Some(atom) = difference.atoms().max()
            && let Some(solution) = difference.solved_for(atom)
        {
            table.solutions.insert(atom, solution);
        }
    }

    /// The same integer, in the terms that the equations so far have left.
    pub fn resolve_int(&self, int: Int) -> Int {
        if int.get().is_some() || self.table().solutions.is_empty() {
            return int;
        }
        let mut table = self.table.borrow_mut();
        let polynomial = table.polynomial(int);
        Some(table.intern(polynomial)).filter(|&resolved| resolved != UNKNOWN).unwrap_or(int)
    }

    pub fn resolve(&self, dim: Dim) -> Dim {
        if dim.symbol_index().is_none() {
            return dim;
        }
        Some(self.resolve_int(dim.into()).to_dim()).filter(|&resolved| resolved != Dim::UNKNOWN).unwrap_or(dim)
    }

    pub fn resolve_type(&self, ty: &mut TensorType) {
        ty.dims.iter_mut().flatten().for_each(|dim| *dim = self.resolve(*dim));
    }
}
