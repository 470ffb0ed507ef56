//! Matrices side by side, with an epilogue: written out, or fed to a product from the cache.

use crate::cpu::{SharedPointer, share};
use crate::gemm::{self, ColumnOp, Epilogue, Output, Packed, Rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::{Cpu, Level};

/// The floats of a band of rows, which must stay in the second-level cache beside the weights.
const BAND: usize = 56 << 10;
/// Fewer rows would not repay bringing the weights into the cache, and more gain nothing.
const MIN_ROWS: usize = 36;
const MAX_ROWS: usize = 144;
/// The number of rows that share each load of an operand, and each choice of an op.
const TOGETHER: usize = 8;

pub struct Joined<'a> {
    /// Each has `rows` rows.
    pub parts: &'a [&'a [f32]],
    pub rows: usize,
    /// Vectors of factors for the columns, which come before the epilogue. Each serves an equal share of the rows.
    pub gates: Option<&'a [f32]>,
    /// The epilogue, which has no residual.
    pub epilogue: Epilogue<'a>,
}

/// Whether [`Joined::multiply`] is faster than writing the matrix out first.
pub fn feeding_pays([rows, depth, columns]: [usize; 3]) -> bool {
    rows >= columns.max(4 * MIN_ROWS) && depth * MIN_ROWS <= BAND
}

impl Joined<'_> {
    /// The length of a joined row. This also checks what [`Self::fill`] relies on.
    fn width(&self) -> usize {
        let width = self.parts.iter().map(|part| part.len() / self.rows).sum();
        assert!(self.parts.iter().all(|part| part.len().is_multiple_of(self.rows)) && self.epilogue.residual.is_none());
        let divides =
            |gates: &[f32]| gates.len().is_multiple_of(width) && self.rows.is_multiple_of(gates.len() / width);
        assert!(self.gates.is_none_or(divides));
        self.epilogue.assert_fits(width);
        width
    }

    pub fn write(&self, cpu: Cpu<'_>, out: &mut [f32]) {
        let width = self.width();
        assert_eq!(out.len(), self.rows * width);
        cpu.for_rows(out, width, width, |first, rows| self.fill(cpu.level(), width, first, rows));
    }

    /// `out = epilogue(self * rhs)`
    pub fn multiply(&self, cpu: Cpu<'_>, rhs: Packed<'_>, epilogue: Epilogue<'_>, out: &mut [f32]) {
        let (depth, columns, serial) = (self.width(), rhs.shape()[1], Cpu::serial(cpu.level()));
        assert_eq!(out.len(), self.rows * columns);
        let bands = self.rows.div_ceil((BAND / depth).clamp(MIN_ROWS, MAX_ROWS)).next_multiple_of(cpu.threads());
        let (bands, out) = (bands.min(self.rows.div_ceil(MIN_ROWS)), SharedPointer(out.as_mut_ptr()));
        cpu.for_each(bands, |band| {
            let rows = share(self.rows, bands, band);
            let own = rows.start * columns..rows.end * columns;
            // SAFETY: the bands lie apart, and inside `out`.
            let data = unsafe { std::slice::from_raw_parts_mut(out.get().add(own.start), own.len()) };
            let epilogue = Epilogue { residual: epilogue.residual.map(|residual| &residual[own]), ..epilogue };
            with_scratch(rows.len() * depth, |lhs| {
                self.fill(cpu.level(), depth, rows.start, lhs);
                let lhs = Rows::matrix(lhs, rows.len(), depth, depth);
                gemm::multiply(serial, &lhs, rhs, epilogue, Output { data, stride: columns });
            });
        });
    }

    /// Writes whole rows, from row `first` on.
    fn fill(&self, level: Level, width: usize, first: usize, out: &mut [f32]) {
        let Epilogue { column_ops, clamp, activation, .. } = self.epilogue;
        let has_epilogue = !column_ops.is_empty() || clamp.is_some();
        let rows_per_gate = self.gates.map_or(self.rows, |gates| self.rows / (gates.len() / width));
        let (mut row, mut rest) = (first, &mut *out);
        while !rest.is_empty() {
            let count = (rows_per_gate - row % rows_per_gate).min(rest.len() / width);
            let run;
            (run, rest) = rest.split_at_mut(count * width);
            let gate = self.gates.map(|gates| &gates[row / rows_per_gate * width..][..width]);
            let mut left = 0;
            for part in self.parts {
                let own = part.len() / self.rows;
                let from = &part[row * own..][..count * own];
                if has_epilogue {
                    let block = Block { from: from.as_ptr(), to: run.as_mut_ptr(), left, own, width, gate };
                    // SAFETY: a `Level` proves its instruction set, and both sides have `count` rows.
                    with_simd!(level, S => unsafe {
                        S::enabled(#[inline(always)] || block.finish::<S>(count, self.epilogue))
                    });
                } else {
                    let rows = from.chunks(own).zip(run[left..].chunks_mut(width));
                    copy_rows(level, rows, gate.map(|gate| &gate[left..][..own]));
                }
                left += own;
            }
            row += count;
        }
        if let Some(activation) = activation {
            // SAFETY: it is one run, of all of `out`.
            unsafe { activation.activate(level, out.as_mut_ptr(), [1, out.len(), out.len()]) };
        }
    }
}

/// Copies each row to the start of its pair, multiplied by `gate` if there is one.
fn copy_rows<'a>(level: Level, rows: impl Iterator<Item = (&'a [f32], &'a mut [f32])>, gate: Option<&[f32]>) {
    let Some(gate) = gate else { return rows.for_each(|(from, to)| to[..from.len()].copy_from_slice(from)) };
    // SAFETY: a `Level` proves its instruction set.
    with_simd!(level, S => unsafe {
        S::enabled(#[inline(always)] || for (from, to) in rows {
            for ((to, value), factor) in to.iter_mut().zip(from).zip(gate) {
                *to = value * factor;
            }
        })
    });
}

/// Rows of one part, which are `own` long, and go to the columns from `left` on of rows that are `width` long.
#[derive(Clone, Copy)]
struct Block<'a> {
    from: *const f32,
    to: *mut f32,
    left: usize,
    own: usize,
    width: usize,
    gate: Option<&'a [f32]>,
}

impl Block<'_> {
    /// Copies `count` rows through the gate, the column ops and the clamp.
    ///
    /// # Safety
    /// The processor has `S`, both sides have that many rows, and the gate and the epilogue fit the width.
    #[inline(always)]
    unsafe fn finish<S: Simd>(self, count: usize, epilogue: Epilogue<'_>) {
        let grouped = count - count % TOGETHER;
        // SAFETY: the caller's conditions hold, and the rows are among its `count`.
        unsafe {
            for first in (0..grouped).step_by(TOGETHER) {
                self.rows::<S, TOGETHER>(first, &epilogue);
            }
            for row in grouped..count {
                self.rows::<S, 1>(row, &epilogue);
            }
        }
    }

    #[inline(always)]
    unsafe fn rows<S: Simd, const ROWS: usize>(self, first: usize, epilogue: &Epilogue<'_>) {
        let whole = self.own - self.own % S::LANES;
        // SAFETY: the conditions of `finish` hold, and the columns are among the part's own.
        unsafe {
            for at in (0..whole).step_by(S::LANES) {
                self.tile::<S, ROWS>(first, at, S::LANES, epilogue);
            }
            if whole < self.own {
                self.tile::<S, ROWS>(first, whole, self.own - whole, epilogue);
            }
        }
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize>(self, first: usize, at: usize, lanes: usize, epilogue: &Epilogue<'_>) {
        let column = self.left + at;
        // SAFETY: the conditions of `finish` hold.
        unsafe {
            let mut tile = [[S::splat(0.0)]; ROWS];
            for (row, [value]) in tile.iter_mut().enumerate() {
                *value = S::load_up_to(self.from.add((first + row) * self.own + at), lanes);
            }
            if let Some(gate) = self.gate {
                ColumnOp::Multiply.apply(&mut tile, [S::load_up_to(gate.as_ptr().add(column), lanes)]);
            }
            epilogue.column_ops.apply(&mut tile, column, lanes);
            if let Some([low, high]) = epilogue.clamp {
                for [value] in &mut tile {
                    *value = value.clamp(S::splat(low), S::splat(high));
                }
            }
            for (row, [value]) in tile.iter().enumerate() {
                value.store_up_to(self.to.add((first + row) * self.width + column), lanes);
            }
        }
    }
}
