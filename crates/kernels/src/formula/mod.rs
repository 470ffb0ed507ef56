//! Any chain of elementwise operations and reductions along rows, in one pass over memory.
//!
//! The elements are cut into blocks that fit the first-level cache, and each operation is one vector loop over a
//! block. So layer normalization, GELU or a masked softmax is a single kernel, however a model spells it. Each
//! operation rounds as its own kernel does.

mod evaluate;
mod walk;

pub use walk::Walk;

use crate::scalar::{Binary, Unary};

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
    Unary(Unary, usize),
    /// An operand with a value for each row is repeated along it, if the other has one for each element.
    Binary(Binary, [usize; 2]),
    /// An op along the rows of a term that has a value for each element.
    Row(RowOp, usize),
}

impl Term {
    fn operands_mut(&mut self) -> &mut [usize] {
        match self {
            Self::Input(..) | Self::Constant(_) => &mut [],
            Self::Unary(_, operand) | Self::Row(_, operand) => std::slice::from_mut(operand),
            Self::Binary(_, operands) => operands,
        }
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
    /// `None` for a constant, and for what is made of constants alone.
    extent: Option<Extent>,
    /// Which operand, if any, is repeated along the rows.
    spread: Option<usize>,
    /// For an input: whether a row that it repeats may be read where it lies, and not copied for each row of a block.
    may_repeat_row: bool,
    /// For an input: whether it is the same in every block. Then it is found once, and keeps a register to itself.
    is_invariant: bool,
}

#[derive(Clone, Debug)]
pub struct Formula {
    instructions: Vec<Instruction>,
    register_count: usize,
    /// 1 if there are no rows.
    row_len: usize,
    block_rows: usize,
    cost: usize,
}

impl Formula {
    /// The last term is the result, and is no input or constant. `row_len` matters only if a term has rows.
    pub fn new(mut terms: Vec<Term>, row_len: usize) -> Self {
        assert!((1..=MAX_ROW_LEN).contains(&row_len));
        assert!(!matches!(terms.last(), None | Some(Term::Input(..) | Term::Constant(_))));
        assert!(terms.iter().all(|term| match term {
            Term::Unary(op, _) => op.is_fusible(),
            Term::Binary(op, _) => op.is_fusible(),
            _ => true,
        }));
        let (mut last_use, mut has_only_binary_users) = (vec![usize::MAX; terms.len()], vec![true; terms.len()]);
        for (index, term) in terms.iter_mut().enumerate() {
            let is_binary = matches!(term, Term::Binary(..));
            for &mut operand in term.operands_mut() {
                last_use[operand] = index;
                has_only_binary_users[operand] &= is_binary;
            }
        }
        let (block_rows, mut invariants) = (block_rows(&terms, row_len), 0);
        let (mut instructions, mut free, mut register_count) = (Vec::<Instruction>::new(), Vec::new(), 0);
        for (index, mut term) in terms.into_iter().enumerate() {
            let (extent, spread) = extent_of(&term, |operand| instructions[operand].extent);
            // A result may overwrite an operand, unless that is read again for every element of a row.
            let mut read_to_the_end = None;
            for (side, operand) in term.operands_mut().iter_mut().enumerate() {
                let register = instructions[*operand].register;
                if last_use[*operand] == index {
                    last_use[*operand] = usize::MAX;
                    if spread == Some(side) { read_to_the_end = Some(register) } else { free.push(register) }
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
            instructions.push(Instruction { term, register, extent, spread, may_repeat_row, is_invariant });
        }
        let cost = instructions.iter().map(|instruction| instruction.term.cost()).sum::<usize>().div_ceil(2);
        Self { instructions, register_count, row_len, block_rows, cost }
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
        self.row_len == 1 && self.can_overwrite(0) && self.instructions.iter().all(is_local)
    }

    /// The function of an [activation](Self::is_activation) that is only one.
    pub(crate) fn single_function(&self) -> Option<Unary> {
        if let [_, Instruction { term: Term::Unary(op, _), .. }] = self.instructions[..] { Some(op) } else { None }
    }

    /// Roughly, for each element.
    pub fn operation_count(&self) -> usize {
        self.instructions.iter().filter(|it| !matches!(it.term, Term::Input(..) | Term::Constant(_))).count()
    }

    fn results_per_row(&self) -> usize {
        let is_reduced = self.instructions.last().is_some_and(|last| last.extent == Some(Extent::Rows));
        if is_reduced { 1 } else { self.row_len }
    }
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
        Term::Constant(_) => (None, None),
        Term::Unary(_, operand) => (extent(operand), None),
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
