//! The routine of any op that only moves elements.
//!
//! Such an op never looks at an element, so where each one goes depends only on shapes and on its other operands. Its
//! kernel is run once on operands whose elements are their own positions, and the result is the table of moves.

use std::borrow::Cow;
use std::ops::Range;

use super::{Environment, Fact, Instance, List, Routine, TensorType};
use crate::tensor::{DType, Element, Tensor, with_slot};

/// The most elements that are moved by a table. A kernel's own loops are faster on more.
const MAX_MOVES: usize = 256;

/// A run of this many neighbours is worth one call of `memcpy`.
const MIN_RUN_LEN: usize = 8;

/// Where the elements of one operand go.
struct Moves {
    operand: usize,
    /// Each is a range of the operand, and where it starts in the result.
    runs: Vec<(Range<u16>, u16)>,
    /// Each is a position in the operand, and one in the result.
    singles: Vec<[u16; 2]>,
}

impl Instance {
    /// For each element of each result, the number of the element that it is a copy of. The elements of the main
    /// operands are numbered in turn from 1, so a 0 is a zero that the op has supplied.
    ///
    /// `None` unless the op only moves elements, and its other operands are known.
    pub fn trace_moves(
        &self,
        environment: Environment<'_>,
        args: &[Fact<'_>],
        results: &[TensorType],
    ) -> Option<List<Tensor>> {
        if !self.def.only_moves_elements {
            return None;
        }
        let mut numbers = 1..;
        let mut operands = Vec::with_capacity(args.len());
        for (index, arg) in args.iter().enumerate() {
            if self.def.is_main(index, args.len()) {
                let mut numbered = Tensor::zeros(DType::I32, arg.shape()?).ok()?;
                numbered
                    .values_mut::<i32>()
                    .iter_mut()
                    .zip(&mut numbers)
                    .for_each(|(element, number)| *element = number);
                operands.push(Cow::Owned(numbered));
            } else {
                operands.push(Cow::Borrowed(arg.value().ok()?));
            }
        }
        let types: List<TensorType> = results.iter().map(|result| result.clone().with_dtype(DType::I32)).collect();
        self.compute(environment, &mut operands, &types).ok()
    }

    /// `None` if the result is too large for a table, or an operand that steers the op is not known.
    pub(super) fn routine_of_moves(
        &self,
        environment: Environment<'_>,
        args: &[Fact<'_>],
        result: &TensorType,
    ) -> Option<Routine> {
        result.sizes().ok().filter(|shape| shape.iter().product::<usize>() <= MAX_MOVES)?;
        let traced = self.trace_moves(environment, args, std::slice::from_ref(result))?;
        let sources = traced[0].values::<i32>();
        let has_zeros = sources.contains(&0);
        let mut moves = Vec::new();
        let mut first_number = 1;
        for (operand, arg) in args.iter().enumerate().filter(|(index, _)| self.def.is_main(*index, args.len())) {
            let numbers = first_number..first_number + arg.shape()?.iter().product::<usize>() as i32;
            first_number = numbers.end;
            moves.push(Moves::of(operand, numbers, sources));
        }
        Some(with_slot!(result.dtype, T => Routine::new(move |_, operands, out| {
            let out = out.slots_mut::<T>();
            if has_zeros {
                out.fill(T::default());
            }
            for moves in &moves {
                moves.apply(operands[moves.operand].slots(), out);
            }
        })))
    }
}

impl Moves {
    /// The operand's elements have the `numbers`, and `sources` has the number of each element of the result.
    fn of(operand: usize, numbers: Range<i32>, sources: &[i32]) -> Self {
        let mut moves = Self { operand, runs: Vec::new(), singles: Vec::new() };
        let mut to = 0;
        for run in sources.chunk_by(|&a, &b| b == a + 1 && numbers.contains(&a) == numbers.contains(&b)) {
            let len = run.len() as u16;
            if numbers.contains(&run[0]) {
                let from = (run[0] - numbers.start) as u16;
                if run.len() >= MIN_RUN_LEN {
                    moves.runs.push((from..from + len, to));
                } else {
                    moves.singles.extend((0..len).map(|offset| [from + offset, to + offset]));
                }
            }
            to += len;
        }
        moves
    }

    #[inline(always)]
    fn apply<T: Element>(&self, operand: &[T], out: &mut [T]) {
        for (from, to) in &self.runs {
            let run = &operand[from.start.into()..from.end.into()];
            out[usize::from(*to)..][..run.len()].clone_from_slice(run);
        }
        for &[from, to] in &self.singles {
            out[usize::from(to)].clone_from(&operand[usize::from(from)]);
        }
    }
}
