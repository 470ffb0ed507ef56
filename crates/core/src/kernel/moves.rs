//! The routine of any op that only moves elements.
//!
//! Such an op never looks at an element, so where each one goes depends only on shapes and on its other operands. Its
//! kernel is run once on operands whose elements are their own positions, and the result is the table of moves.

use std::borrow::Cow;
use std::ops::Range;

use super::{Args, Context, Environment, Fact, Instance, Routine, TensorType};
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
    /// `None` if the result is too large for a table, or an operand that steers the op is not known.
    pub(super) fn routine_of_moves(
        &self,
        environment: Environment<'_>,
        args: &[Fact<'_>],
        result: &TensorType,
    ) -> Option<Routine> {
        let shape = result.sizes().ok().filter(|shape| shape.iter().product::<usize>() <= MAX_MOVES)?;
        // Elements are numbered from 1, so that a 0 in the result is a zero that the op has supplied.
        let mut next_number = 1;
        let mut numbers_of_operands = Vec::new();
        let mut operands = Vec::with_capacity(args.len());
        for (index, arg) in args.iter().enumerate() {
            if !self.def.is_main(index, args.len()) {
                operands.push(Cow::Borrowed(arg.value().ok()?));
                continue;
            }
            let mut numbered = Tensor::zeros(DType::I32, arg.to_type().sizes().ok()?).ok()?;
            let numbers = next_number..next_number + numbered.len() as i32;
            numbered.values_mut().iter_mut().zip(numbers.clone()).for_each(|(element, number)| *element = number);
            next_number = numbers.end;
            numbers_of_operands.push((index, numbers));
            operands.push(Cow::Owned(numbered));
        }
        let types = [result.clone().with_dtype(DType::I32)];
        let traced = self.kernel.cpu(&Context::new(environment, &types), Args::new(self.def, &mut operands)).ok()?;
        let sources = traced.first().filter(|traced| traced.shape() == shape)?.as_slice::<i32>()?;
        let has_zeros = sources.contains(&0);
        let moves: Vec<Moves> =
            numbers_of_operands.into_iter().map(|(operand, numbers)| Moves::of(operand, numbers, sources)).collect();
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
