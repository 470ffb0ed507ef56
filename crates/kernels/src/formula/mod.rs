//! Any chain of elementwise operations and reductions along rows, in one pass over memory.
//!
//! The elements are cut into blocks that fit the first-level cache, and each operation is one vector loop over a
//! block. So layer normalization, GELU or a masked softmax is a single kernel, however a model spells it. Each
//! operation rounds as its own kernel does. Arithmetic on `f32` is in `evaluate`, and all else in `typed`.

mod evaluate;
mod typed;
mod walk;

use smallvec::SmallVec;
pub use walk::Walk;

use crate::scalar::{Binary, Element, Unary};

/// The longest row. Up to here a reduction adds in the order of [`crate::reduce::reduce`].
pub const MAX_ROW_LEN: usize = 4096;
/// Long enough to repay choosing the loop, and short enough that a few blocks fit the cache.
const BLOCK: usize = 768;
/// A row that repays a loop of its own.
const LONG_ROW: usize = 64;
/// Inputs that keep a register to themselves. More would crowd the rest out of the cache.
const MAX_INVARIANTS: usize = 6;

/// What is done to each whole row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowOp {
    Sum,
    Mean,
    Max,
    Softmax,
}

/// How many values a term has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Elements,
    Rows,
}

/// One value of a formula. Operands are the indices of earlier terms.
#[derive(Clone, Debug)]
pub enum Term {
    /// One of the inputs, by its index.
    Input(usize, Walk, Extent),
    Constant(f32),
    /// A constant that is no `f32`, by its bits.
    Bits(u64),
    /// Another term in this one's type, converted as a cast in C does, except that floats saturate.
    Convert(usize),
    /// The second operand where the first holds, and else the third.
    Select([usize; 3]),
    /// A term that has a value for each row, repeated along the row.
    Spread(usize),
    Unary(Unary, usize),
    /// An operand with a value for each row is repeated along it, if the other has one for each element.
    Binary(Binary, [usize; 2]),
    /// An op along the rows of a term that has a value for each element.
    Row(RowOp, usize),
}

impl Term {
    fn operands_mut(&mut self) -> &mut [usize] {
        match self {
            Self::Input(..) | Self::Constant(_) | Self::Bits(_) => &mut [],
            Self::Unary(_, operand) | Self::Row(_, operand) | Self::Convert(operand) | Self::Spread(operand) => {
                std::slice::from_mut(operand)
            }
            Self::Binary(_, operands) => operands,
            Self::Select(operands) => operands,
        }
    }

    fn is_leaf(&self) -> bool {
        matches!(self, Self::Input(..) | Self::Constant(_) | Self::Bits(_))
    }

    /// The number of simple operations for each element.
    fn cost(&self) -> usize {
        use Unary::*;
        match self {
            Self::Constant(_) => 0,
            Self::Unary(Neg | Abs | Square | Cube | Relu | Relu6 | LeakyRelu(_), _) => 1,
            Self::Unary(..) | Self::Row(RowOp::Softmax, _) => 8,
            _ => 1,
        }
    }
}

/// A term whose operands are registers.
#[derive(Clone, Debug)]
struct Instruction {
    term: Term,
    register: usize,
    /// `None` for plain arithmetic on `f32`.
    types: Option<Types>,
    /// `None` for a constant, and for what is made of constants alone.
    extent: Option<Extent>,
    /// Which operand, if any, is repeated along the rows.
    spread: Option<usize>,
    /// For an input: whether a row that it repeats may be read where it lies, and not copied for each row of a block.
    may_repeat_row: bool,
    /// For an input: whether it is the same in every block. Then it is found once, and keeps a register to itself.
    is_invariant: bool,
}

/// The types of an instruction that is not all `f32`.
#[derive(Clone, Copy, Debug)]
struct Types {
    /// The type of the last operand, or of the result if there is none.
    operand: Element,
    result: Element,
}

#[derive(Clone, Debug)]
pub struct Formula {
    instructions: Vec<Instruction>,
    register_count: usize,
    /// 1 if there are no rows.
    row_len: usize,
    block_rows: usize,
    cost: usize,
    /// How many floats a register needs for each element.
    register_width: usize,
    result: Element,
}

impl Formula {
    /// A formula whose terms are all `f32`.
    pub fn new(terms: Vec<Term>, row_len: usize) -> Self {
        Self::typed(terms.into_iter().map(|term| (term, Element::F32)).collect(), row_len)
    }

    /// The last term is the result, and is no input or constant. `row_len` matters only if a term has rows.
    pub fn typed(terms: Vec<(Term, Element)>, row_len: usize) -> Self {
        assert!((1..=MAX_ROW_LEN).contains(&row_len));
        assert!(terms.last().is_some_and(|(term, _)| !term.is_leaf()));
        let register_width = if terms.iter().any(|(_, element)| element.size() > size_of::<f32>()) { 2 } else { 1 };
        let result = terms[terms.len() - 1].1;
        let (mut terms, types) = with_spreads(terms);
        let (mut last_use, mut has_only_binary_users) = (vec![usize::MAX; terms.len()], vec![true; terms.len()]);
        for (index, term) in terms.iter_mut().enumerate() {
            let is_binary = matches!(term, Term::Binary(..)) && types[index].is_none();
            for &mut operand in term.operands_mut() {
                last_use[operand] = index;
                has_only_binary_users[operand] &= is_binary;
            }
        }
        let (block_rows, mut invariants) = (block_rows(&terms, row_len), 0);
        let (mut instructions, mut free, mut register_count) = (Vec::<Instruction>::new(), Vec::new(), 0);
        for (index, mut term) in terms.into_iter().enumerate() {
            let (extent, spread) = extent_of(&term, |operand| instructions[operand].extent);
            // A result may overwrite an operand, unless that is read again for every element of a row, or has another
            // type.
            let types = types[index];
            let mut read_to_the_end = Vec::new();
            for (side, operand) in term.operands_mut().iter_mut().enumerate() {
                let register = instructions[*operand].register;
                if last_use[*operand] == index {
                    last_use[*operand] = usize::MAX;
                    let may_be_overwritten = spread != Some(side) && types.is_none();
                    if may_be_overwritten { free.push(register) } else { read_to_the_end.push(register) }
                }
                *operand = register;
            }
            let may_repeat_row =
                row_len >= LONG_ROW && extent == Some(Extent::Elements) && has_only_binary_users[index];
            let is_invariant = invariants < MAX_INVARIANTS
                && matches!(&term, Term::Input(_, walk, Extent::Elements)
                if walk.period().is_some_and(|period| (block_rows * row_len).is_multiple_of(period)));
            if is_invariant {
                (last_use[index], invariants) = (usize::MAX, invariants + 1);
            }
            let register = if is_invariant { register_count } else { free.pop().unwrap_or(register_count) };
            register_count = register_count.max(register + 1);
            free.extend(read_to_the_end);
            instructions.push(Instruction { term, register, types, extent, spread, may_repeat_row, is_invariant });
        }
        let cost = instructions.iter().map(|instruction| instruction.term.cost()).sum::<usize>().div_ceil(2);
        Self { instructions, register_count, row_len, block_rows, cost, register_width, result }
    }

    /// The length of its rows, if it has any.
    pub fn row_len(&self) -> Option<usize> {
        Some(self.row_len).filter(|&len| len > 1)
    }

    /// Whether it has a result for each element, and reads `input` only at that element.
    pub fn can_overwrite(&self, input: usize) -> bool {
        let is_aligned = |instruction: &Instruction| match &instruction.term {
            Term::Input(index, walk, extent) if *index == input => walk.is_contiguous() && *extent == Extent::Elements,
            _ => true,
        };
        self.results_per_row() == self.row_len && self.instructions.iter().all(is_aligned)
    }

    /// Whether it maps each element of input 0 by itself, wherever that lies.
    pub fn is_activation(&self) -> bool {
        let is_local = |instruction: &Instruction| !matches!(instruction.term, Term::Input(1.., ..) | Term::Row(..));
        let keeps_type = self.result == Element::F32;
        keeps_type && self.row_len == 1 && self.can_overwrite(0) && self.instructions.iter().all(is_local)
    }

    /// The function of an [activation](Self::is_activation) that is only one.
    pub(crate) fn single_function(&self) -> Option<Unary> {
        if let [_, Instruction { term: Term::Unary(op, _), types: None, .. }] = self.instructions[..] {
            Some(op)
        } else {
            None
        }
    }

    /// Roughly, for each element.
    pub fn operation_count(&self) -> usize {
        self.instructions.iter().filter(|it| !it.term.is_leaf()).count()
    }

    fn results_per_row(&self) -> usize {
        let is_reduced = self.instructions.last().is_some_and(|last| last.extent == Some(Extent::Rows));
        if is_reduced { 1 } else { self.row_len }
    }
}

/// Checks the types of the terms, and spreads each value of a row that a typed term takes together with elements.
fn with_spreads(given: Vec<(Term, Element)>) -> (Vec<Term>, Vec<Option<Types>>) {
    struct Added {
        term: Term,
        element: Element,
        types: Option<Types>,
        extent: Option<Extent>,
    }
    fn add(added: &mut Vec<Added>, mut term: Term, element: Element) -> usize {
        let operands: SmallVec<[Element; 3]> =
            term.operands_mut().iter().map(|&operand| added[operand].element).collect();
        assert!(term.applies(&operands, element), "{term:?} does not give {element:?} of {operands:?}");
        let operand = operands.last().copied().unwrap_or(element);
        let is_plain = [operand, element] == [Element::F32; 2] && !matches!(term, Term::Select(_) | Term::Spread(_));
        let extent = extent_of(&term, |operand| added[operand].extent).0;
        if !is_plain && extent == Some(Extent::Elements) && !matches!(term, Term::Spread(_)) {
            for operand in term.operands_mut() {
                if added[*operand].extent == Some(Extent::Rows) {
                    *operand = add(added, Term::Spread(*operand), added[*operand].element);
                }
            }
        }
        added.push(Added { term, element, types: (!is_plain).then_some(Types { operand, result: element }), extent });
        added.len() - 1
    }
    let mut added = Vec::with_capacity(given.len());
    let mut new_indices = Vec::with_capacity(given.len());
    for (mut term, element) in given {
        term.operands_mut().iter_mut().for_each(|operand| *operand = new_indices[*operand]);
        new_indices.push(add(&mut added, term, element));
    }
    added.into_iter().map(|added| (added.term, added.types)).unzip()
}

fn block_rows(terms: &[Term], row_len: usize) -> usize {
    // Rows bring operations on a few values each, which a larger block repays.
    if row_len > 1 {
        return (2 * BLOCK / row_len).max(1);
    }
    let walks = || terms.iter().filter_map(|term| if let Term::Input(_, walk, _) = term { Some(walk) } else { None });
    // A block that is one of an input's runs reads that input where it lies.
    let run = walks().filter_map(Walk::run).find(|run| (BLOCK / 4..=2 * BLOCK).contains(run));
    // One that is a whole number of short periods, and of vectors, lays them out only once.
    let periods = |period: usize| {
        (BLOCK / 2..=2 * BLOCK)
            .step_by(16)
            .filter(|block| block % period == 0)
            .min_by_key(|block| block.abs_diff(BLOCK))
    };
    run.or_else(|| walks().filter_map(Walk::period).find_map(periods)).unwrap_or(BLOCK)
}

/// The extent of a term, and which of its operands is spread along the rows.
fn extent_of(term: &Term, extent: impl Fn(usize) -> Option<Extent>) -> (Option<Extent>, Option<usize>) {
    match *term {
        Term::Input(_, _, own) => (Some(own), None),
        Term::Constant(_) | Term::Bits(_) => (None, None),
        Term::Unary(_, operand) | Term::Convert(operand) => (extent(operand), None),
        Term::Spread(_) => (Some(Extent::Elements), None),
        Term::Select(operands) => {
            let extents = operands.map(extent);
            let widest = [Extent::Elements, Extent::Rows].into_iter().find(|&wide| extents.contains(&Some(wide)));
            (widest, None)
        }
        Term::Binary(_, operands) => match operands.map(extent) {
            [Some(Extent::Rows), Some(Extent::Elements)] => (Some(Extent::Elements), Some(0)),
            [Some(Extent::Elements), Some(Extent::Rows)] => (Some(Extent::Elements), Some(1)),
            [left, right] => (left.or(right), None),
        },
        Term::Row(op, operand) => {
            assert_eq!(extent(operand), Some(Extent::Elements));
            (Some(if op == RowOp::Softmax { Extent::Elements } else { Extent::Rows }), None)
        }
    }
}
