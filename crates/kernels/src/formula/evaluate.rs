//! Running a formula, block by block.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::walk::Found;
use super::{Extent, Formula, Instruction, RowOp, Term, Types, typed};
use crate::elementwise::Input;
use crate::reduce::Reducer;
use crate::scalar::{Binary, Element, Unary};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::softmax::softmax_rows;
use crate::{Cpu, Level, math};

/// Elements in one iteration of a loop. With more, the constants of a polynomial no longer stay in registers, and
/// unrolling gains nothing even with AVX-512.
const CHUNK: usize = 16;

/// Where a register's values are: in its own memory, or still in an input.
#[derive(Clone, Copy)]
enum Source {
    Elements(*const f32),
    Repeated(f32),
    /// One row that stands for each. Only a binary operation is given it, and takes it row by row.
    Row(*const f32),
}

impl Formula {
    /// Fills `out`. The inputs and `out` are the bytes of elements, and are aligned for those.
    ///
    /// An input that is [`Input::Output`] must be one that it [can overwrite](Self::can_overwrite).
    pub fn evaluate(&self, cpu: Cpu<'_>, inputs: &[Input<'_, u8>], out: &mut [u8]) {
        let block = self.block_rows * self.results_per_row() * self.result.size();
        cpu.for_rows(out, block, self.block_rows * self.row_len * self.cost, |first, part| {
            self.evaluate_part(cpu.level(), inputs, first * self.block_rows, part);
        });
    }

    /// Applies an [activation](Self::is_activation) to `rows` runs of `len` elements that start `stride` apart.
    ///
    /// # Safety
    /// They are valid, and nothing else touches them.
    pub(crate) unsafe fn activate(&self, level: Level, start: *mut f32, [rows, len, stride]: [usize; 3]) {
        // SAFETY: the caller vouches that each run is valid, and that nothing else touches it.
        let run = |row: usize, len: usize| unsafe { std::slice::from_raw_parts_mut(start.add(row * stride), len) };
        let in_place = |elements: &mut [f32]| self.evaluate_part(level, &[Input::Output], 0, cast_slice_mut(elements));
        if let Some(op) = self.single_function() {
            // A single function needs no registers, and so no blocks.
            let (rows, len) = if len == stride { (1, rows * len) } else { (rows, len) };
            // SAFETY: a `Level` proves its instruction set, and the caller vouches for each run.
            with_simd!(level, S => unsafe {
                S::enabled(#[inline(always)] || {
                    for row in (0..rows).map(|row| start.wrapping_add(row * stride)) {
                        unary::<S>(op, [Source::Elements(row)], row, len);
                    }
                })
            });
        } else if len == stride {
            in_place(run(0, rows * len));
        } else if 2 * len > self.block_rows {
            (0..rows).for_each(|row| in_place(run(row, len)));
        } else {
            let group = self.block_rows / len;
            with_scratch(group * len, |joined| {
                for first in (0..rows).step_by(group) {
                    let joined = &mut joined[..group.min(rows - first) * len];
                    (first..).zip(joined.chunks_mut(len)).for_each(|(row, to)| to.copy_from_slice(run(row, len)));
                    in_place(joined);
                    (first..).zip(joined.chunks(len)).for_each(|(row, from)| run(row, len).copy_from_slice(from));
                }
            });
        }
    }

    /// The results of some whole rows, from `first_row` on, on this thread.
    pub(crate) fn evaluate_part(&self, level: Level, inputs: &[Input<'_, u8>], first_row: usize, out: &mut [u8]) {
        let per_row = self.results_per_row() * self.result.size();
        assert!(out.len().is_multiple_of(per_row) && out.as_ptr().addr().is_multiple_of(self.result.size()));
        let block_len = self.block_rows.min(out.len() / per_row) * self.row_len;
        let register_len = block_len.next_multiple_of(CHUNK) * self.register_width;
        let mut sources = SmallVec::<[Source; 16]>::new();
        sources.resize(self.register_count, Source::Repeated(0.0));
        with_scratch(self.register_count * register_len, |registers| {
            let mut block = Block { level, formula: self, inputs, registers: registers.as_mut_ptr(), register_len };
            // SAFETY: each register holds a block, `out` holds the results of these rows, and a `Level` proves its
            // instruction set.
            with_simd!(level, S => unsafe {
                S::enabled(#[inline(always)] || {
                    for (index, out) in out.chunks_mut(self.block_rows * per_row).enumerate() {
                        let rows = [first_row + index * self.block_rows, out.len() / per_row];
                        block.evaluate::<S>(&mut sources, rows, out.as_mut_ptr().cast(), index == 0);
                    }
                })
            });
        });
    }
}

struct Block<'a> {
    level: Level,
    formula: &'a Formula,
    inputs: &'a [Input<'a, u8>],
    registers: *mut f32,
    register_len: usize,
}

impl Block<'_> {
    #[inline(always)]
    unsafe fn evaluate<S: Simd>(
        &mut self,
        sources: &mut [Source],
        [first_row, rows]: [usize; 2],
        out: *mut f32,
        is_first: bool,
    ) {
        let Formula { instructions, row_len, .. } = self.formula;
        for (index, instruction) in instructions.iter().enumerate() {
            if instruction.is_invariant && !is_first {
                continue;
            }
            let (start, len) = match instruction.extent {
                Some(Extent::Rows) => (first_row, rows),
                _ => (first_row * row_len, rows * row_len),
            };
            let own = self.registers.wrapping_add(instruction.register * self.register_len);
            let to = if index + 1 == instructions.len() { out } else { own };
            if let Some(types) = instruction.types {
                // SAFETY: as below. The registers of a typed instruction's operands are not its own.
                unsafe { self.evaluate_typed(instruction, types, sources, start..start + len, to) };
                continue;
            }
            // SAFETY: a source holds as many values as its extent says, and so does `to`; `Formula::new` has matched
            // the extents, and lets a result overwrite only an operand that is read no later than it is written.
            sources[instruction.register] = unsafe {
                match instruction.term {
                    Term::Constant(value) => Source::Repeated(value),
                    Term::Bits(_) | Term::Convert(_) | Term::Select(_) | Term::Spread(_) => {
                        unreachable!("those are typed")
                    }
                    Term::Input(input, ref walk, extent) => match self.inputs[input] {
                        Input::Output => {
                            assert!(walk.is_contiguous() && extent == Extent::Elements);
                            assert!(self.formula.results_per_row() == *row_len && self.formula.result == Element::F32);
                            Source::Elements(out)
                        }
                        Input::Slice(input)
                            if instruction.may_repeat_row
                                && let Some(row) = walk.find_row(cast_slice(input), [first_row, rows], *row_len) =>
                        {
                            Source::Row(row.as_ptr())
                        }
                        Input::Slice(input) => {
                            match walk.find(cast_slice(input), start, std::slice::from_raw_parts_mut(own, len)) {
                                Found::Run(run) => Source::Elements(run.as_ptr()),
                                Found::Repeated(value) => Source::Repeated(value),
                                Found::Gathered => Source::Elements(own),
                            }
                        }
                    },
                    Term::Unary(op, operand) => {
                        unary::<S>(op, [sources[operand]], to, len);
                        Source::Elements(to)
                    }
                    Term::Binary(op, [left, right]) => {
                        let has_row =
                            matches!((sources[left], sources[right]), (Source::Row(_), _) | (_, Source::Row(_)));
                        let (runs, run_len) =
                            if instruction.spread.is_some() || has_row { (rows, *row_len) } else { (1, len) };
                        for run in 0..runs {
                            let part = |side: usize, source| match source {
                                Source::Elements(all) if instruction.spread == Some(side) => {
                                    Source::Repeated(*all.add(run))
                                }
                                Source::Elements(all) => Source::Elements(all.add(run * run_len)),
                                Source::Row(row) => Source::Elements(row),
                                repeated => repeated,
                            };
                            binary::<S>(
                                op,
                                [part(0, sources[left]), part(1, sources[right])],
                                to.add(run * run_len),
                                run_len,
                            );
                        }
                        Source::Elements(to)
                    }
                    Term::Row(op, operand) => {
                        let from = match sources[operand] {
                            Source::Elements(from) => from,
                            Source::Row(_) => unreachable!("only a binary operation is given one"),
                            Source::Repeated(value) => {
                                std::slice::from_raw_parts_mut(own, rows * row_len).fill(value);
                                own
                            }
                        };
                        along_rows(self.level, op, from, to, [rows, *row_len]);
                        Source::Elements(to)
                    }
                }
            };
        }
    }

    /// Runs an instruction that is not all `f32`, on the elements or the rows of `range`.
    ///
    /// # Safety
    /// Each source holds as many values as its extent says, and so does `to`.
    #[inline(never)]
    unsafe fn evaluate_typed(
        &self,
        instruction: &Instruction,
        types: Types,
        sources: &mut [Source],
        range: Range<usize>,
        to: *mut f32,
    ) {
        let len = range.len();
        let register = |index: usize| self.registers.wrapping_add(index * self.register_len);
        let read = |index: usize, element: Element, len: usize| {
            let start = match sources[index] {
                Source::Elements(start) => start,
                Source::Repeated(value) => {
                    // SAFETY: a register holds a block, and that of a repeated value is not otherwise in use.
                    unsafe { std::slice::from_raw_parts_mut(register(index), len) }.fill(value);
                    register(index)
                }
                Source::Row(_) => unreachable!("only arithmetic on `f32` is given one"),
            };
            // SAFETY: the caller vouches for the source, which nothing writes while the instruction runs.
            unsafe { std::slice::from_raw_parts(start.cast::<u8>(), len * element.size()) }
        };
        // `to` may be an input too, so the result is made in the register, and copied.
        let own = register(instruction.register);
        // SAFETY: a register holds a block, and this one is no operand's.
        let out = unsafe { std::slice::from_raw_parts_mut(own.cast::<u8>(), len * types.result.size()) };
        let operand = |index: usize| read(index, types.operand, len);
        let cpu = Cpu::serial(self.level);
        match instruction.term {
            Term::Input(input, ref walk, _) => {
                let Input::Slice(input) = self.inputs[input] else { panic!("only `f32` is computed in place") };
                if let Some(run) = typed::load(types.result, walk, input, range.start, out) {
                    sources[instruction.register] = Source::Elements(run.as_ptr().cast());
                    return;
                }
            }
            Term::Bits(bits) => typed::fill(types.result, bits, out),
            Term::Spread(rows) => {
                typed::spread(types.result, read(rows, types.result, len / self.formula.row_len), out)
            }
            Term::Convert(x) => typed::convert(cpu, types, operand(x), out),
            Term::Select([condition, x, y]) => {
                typed::select(cpu, types.result, read(condition, Element::Bool, len), [operand(x), operand(y)], out)
            }
            Term::Unary(op, x) => typed::unary(cpu, op, types.operand, operand(x), out),
            Term::Binary(op, [x, y]) => typed::binary(cpu, op, types.operand, [operand(x), operand(y)], out),
            Term::Constant(_) | Term::Row(..) => unreachable!("those are `f32`"),
        }
        if to != own {
            // SAFETY: the caller vouches for `to`, which is no register.
            unsafe { to.cast::<u8>().copy_from_nonoverlapping(out.as_ptr(), out.len()) };
        }
        sources[instruction.register] = Source::Elements(to);
    }
}

/// Defines which functions of an enum a formula can apply, and a vector loop for each of them.
macro_rules! fusible {
    ($name:ident, $enum:ident, $arity:literal, |$operands:pat_param| { $($pattern:pat => $value:expr,)* }) => {
        impl $enum {
            /// Whether a [`Formula`] can apply this function to `f32`, and get `f32`.
            #[allow(unused_variables, reason = "the patterns bind their payloads for the loops")]
            pub(super) fn is_plain(self) -> bool {
                match self {
                    $($pattern => true,)*
                    _ => false,
                }
            }
        }

        /// # Safety
        /// The conditions are those of [`each`].
        #[inline(always)]
        unsafe fn $name<S: Simd>(op: $enum, sources: [Source; $arity], to: *mut f32, len: usize) {
            // SAFETY: the caller has met the conditions of `each`.
            unsafe {
                match op {
                    $($pattern => each::<S, $arity>(sources, to, len, #[inline(always)] |$operands| $value),)*
                    _ => unreachable!("`Formula::new` admits no other function"),
                }
            }
        }
    };
}

fusible!(unary, Unary, 1, |[x]| {
    Unary::Neg => -x,
    Unary::Abs => x.abs(),
    Unary::Square => x * x,
    Unary::Cube => x * x * x,
    Unary::Sqrt => x.sqrt(),
    Unary::Rsqrt => 1.0 / x.sqrt(),
    Unary::Reciprocal => 1.0 / x,
    Unary::Exp => math::exp(x),
    Unary::Log => math::ln(x),
    Unary::Tanh => math::tanh(x),
    Unary::Sigmoid => math::sigmoid(x),
    Unary::Swish => math::swish(x),
    Unary::PolynomialGelu => math::polynomial_gelu(x),
    Unary::Erf => math::erf(x),
    Unary::Erfc => math::erfc(x),
    Unary::Softplus => math::softplus(x),
    Unary::Elu => if x < 0.0 { math::exp_m1(x) } else { x },
    Unary::LeakyRelu(slope) => if x > 0.0 { x } else { slope * x },
    Unary::Relu => greater(x, 0.0),
    Unary::Relu6 => lesser(greater(x, 0.0), 6.0),
});

fusible!(binary, Binary, 2, |[x, y]| {
    Binary::Add => x + y,
    Binary::Sub => x - y,
    Binary::Mul => x * y,
    Binary::Div => x / y,
    Binary::Max => greater(x, y),
    Binary::Min => lesser(x, y),
    Binary::SquaredDifference => (x - y) * (x - y),
});

#[inline(always)]
fn greater(x: f32, y: f32) -> f32 {
    if (x > y) | x.is_nan() { x } else { y }
}

#[inline(always)]
fn lesser(x: f32, y: f32) -> f32 {
    if (x < y) | x.is_nan() { x } else { y }
}

/// # Safety
/// `from` holds the rows, and `to` their results. The two start together or lie apart.
#[inline(always)]
unsafe fn along_rows(level: Level, op: RowOp, from: *const f32, to: *mut f32, [rows, len]: [usize; 2]) {
    if op == RowOp::Softmax {
        // SAFETY: the caller vouches that both sides hold the rows, and start together or lie apart.
        return unsafe { softmax_rows(level, from, to, [rows, len]) };
    }
    for index in 0..rows {
        // SAFETY: the caller's. A row is read before its result, which lies no later, is written.
        unsafe {
            let row = std::slice::from_raw_parts(from.add(index * len), len);
            *to.add(index) = if op == RowOp::Max {
                Reducer { identity: f32::NEG_INFINITY, lift: |x| x, combine: greater }.fold(row)
            } else {
                let sum = Reducer { identity: 0.0, lift: |x| x, combine: |a: f32, b: f32| a + b }.fold(row);
                if op == RowOp::Mean { sum / len as f32 } else { sum }
            };
        }
    }
}

/// # Safety
/// `to` and each source of elements are valid for `len` elements, and start together or lie apart.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices are what keeps a chunk in registers")]
unsafe fn each<S: Simd, const N: usize>(sources: [Source; N], to: *mut f32, len: usize, f: impl Fn([f32; N]) -> f32) {
    // A repeated operand is read from a chunk of its own, again and again; so is the last part of any other.
    let (mut spare, mut tail) = (MaybeUninit::<[[f32; CHUNK]; N]>::uninit(), MaybeUninit::<[f32; CHUNK]>::uninit());
    let (spare, tail) = (spare.as_mut_ptr().cast::<[f32; CHUNK]>(), tail.as_mut_ptr().cast::<f32>());
    let (mut from, mut steps) = ([std::ptr::null(); N], [0; N]);
    // SAFETY: the caller vouches for `len` elements on each side, and a spare chunk is written whole before it is read.
    unsafe {
        for side in 0..N {
            match sources[side] {
                Source::Elements(elements) | Source::Row(elements) => (from[side], steps[side]) = (elements, CHUNK),
                Source::Repeated(value) => {
                    spare.add(side).write([value; CHUNK]);
                    from[side] = spare.add(side).cast_const().cast();
                }
            }
        }
        let (mut out, mut chunks, mut rest) = (to, len / CHUNK, len % CHUNK);
        loop {
            for _ in 0..chunks {
                let mut loaded = [[0.0; CHUNK]; N];
                for side in 0..N {
                    loaded[side] = from[side].cast::<[f32; CHUNK]>().read();
                    from[side] = from[side].add(steps[side]);
                }
                for lane in 0..CHUNK {
                    let mut operands = [0.0; N];
                    for side in 0..N {
                        operands[side] = loaded[side][lane];
                    }
                    out.add(lane).write(f(operands));
                }
                out = out.add(CHUNK);
            }
            if rest == 0 {
                break;
            }
            for side in (0..N).filter(|&side| steps[side] > 0) {
                for lane in (0..CHUNK).step_by(S::LANES) {
                    let values = S::load_up_to(from[side].wrapping_add(lane), rest.saturating_sub(lane));
                    values.store(spare.add(side).cast::<f32>().add(lane));
                }
                from[side] = spare.add(side).cast_const().cast();
            }
            (out, chunks, rest) = (tail, 1, 0);
        }
        let rest = len % CHUNK;
        for lane in (0..rest).step_by(S::LANES) {
            S::load(tail.add(lane)).store_up_to(to.add(len - rest + lane), rest - lane);
        }
    }
}
