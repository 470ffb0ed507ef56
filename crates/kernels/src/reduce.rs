//! Reductions along one run of axes.

use crate::Cpu;
use crate::elementwise::Plain;

/// Enough independent accumulators to fill the widest vectors twice.
const LANES: usize = 32;
/// A long row is reduced in pieces of at least this length, which keeps rounding errors small.
const PIECE: usize = 4096;
const MAX_PIECES: usize = 64;
/// The columns of so few elements are reduced sooner than the vector loop over columns is set up.
const MAX_SHORT_COLUMNS_LEN: usize = 128;

/// An associative and commutative way to combine elements, in accumulators of the type `A`.
#[derive(Clone, Copy)]
pub struct Reducer<A, L, C> {
    pub identity: A,
    pub lift: L,
    pub combine: C,
}

impl<A: Plain, L, C: Fn(A, A) -> A> Reducer<A, L, C> {
    #[inline(always)]
    pub fn fold<T: Copy>(&self, row: &[T]) -> A
    where
        L: Fn(T) -> A,
    {
        let (chunks, rest) = row.as_chunks::<LANES>();
        let mut total = self.identity;
        if !chunks.is_empty() {
            let mut lanes = [self.identity; LANES];
            for chunk in chunks {
                // Or with AVX-512 LLVM vectorises integers across the chunks, by gathers.
                std::hint::black_box(());
                for lane in 0..LANES {
                    lanes[lane] = (self.combine)(lanes[lane], (self.lift)(chunk[lane]));
                }
            }
            let halve = |lanes: &mut [A], width: usize| {
                for lane in 0..width {
                    lanes[lane] = (self.combine)(lanes[lane], lanes[lane + width]);
                }
            };
            halve(&mut lanes, 16);
            halve(&mut lanes, 8);
            // Or the compiler takes the width of all the vectors above from the last steps below.
            let mut lanes: [A; 8] = std::hint::black_box(std::array::from_fn(|lane| lanes[lane]));
            halve(&mut lanes, 4);
            halve(&mut lanes, 2);
            halve(&mut lanes, 1);
            total = lanes[0];
        }
        rest.iter().fold(total, |total, &element| (self.combine)(total, (self.lift)(element)))
    }
}

/// Reduces the middle axis of `input`, whose shape is `[outer, reduced, inner]`, into `out` of `[outer, inner]`.
pub fn reduce<T: Plain, A: Plain, O: Plain>(
    cpu: Cpu<'_>,
    input: &[T],
    [reduced, inner]: [usize; 2],
    reducer: Reducer<A, impl Fn(T) -> A + Sync, impl Fn(A, A) -> A + Sync>,
    finish: impl Fn(A) -> O + Sync,
    out: &mut [O],
) {
    assert_eq!(input.len(), out.len() * reduced);
    if inner > 1 && input.len() <= MAX_SHORT_COLUMNS_LEN {
        return reduce_short_columns(input, [reduced, inner], &reducer, &finish, out);
    }
    if inner > 1 {
        return reduce_columns(cpu, input, [reduced, inner], &reducer, &finish, out);
    }
    let fold = |row: &[T]| {
        cpu.vectorized(
            #[inline(always)]
            || reducer.fold(row),
        )
    };
    cpu.for_rows(out, 1, reduced, |first, part| {
        for (index, out) in (first..).zip(part) {
            let row = &input[index * reduced..][..reduced];
            if reduced <= PIECE {
                *out = finish(fold(row));
                continue;
            }
            // The pieces depend on the length alone, so that the result does not depend on the threads.
            let piece = reduced.div_ceil(MAX_PIECES).next_multiple_of(PIECE);
            let mut totals = [reducer.identity; MAX_PIECES];
            cpu.for_rows(&mut totals[..reduced.div_ceil(piece)], 1, piece, |first, totals| {
                for (total, elements) in totals.iter_mut().zip(row[first * piece..].chunks(piece)) {
                    *total = elements.chunks(PIECE).map(fold).fold(reducer.identity, &reducer.combine);
                }
            });
            *out = finish(totals.into_iter().fold(reducer.identity, &reducer.combine));
        }
    });
}

/// Combines the elements of each column in the order in which [`reduce_columns`] does.
fn reduce_short_columns<T: Plain, A: Plain, O: Plain>(
    input: &[T],
    [reduced, inner]: [usize; 2],
    reducer: &Reducer<A, impl Fn(T) -> A, impl Fn(A, A) -> A>,
    finish: &impl Fn(A) -> O,
    out: &mut [O],
) {
    let mut start = 0;
    let mut column = 0;
    for out in out {
        let mut total = reducer.identity;
        for row in 0..reduced {
            total = (reducer.combine)(total, (reducer.lift)(input[start + row * inner + column]));
        }
        *out = finish((reducer.combine)(reducer.identity, total));
        column += 1;
        if column == inner {
            start += reduced * inner;
            column = 0;
        }
    }
}

fn reduce_columns<T: Plain, A: Plain, O: Plain>(
    cpu: Cpu<'_>,
    input: &[T],
    [reduced, inner]: [usize; 2],
    reducer: &Reducer<A, impl Fn(T) -> A + Sync, impl Fn(A, A) -> A + Sync>,
    finish: &(impl Fn(A) -> O + Sync),
    out: &mut [O],
) {
    const COLUMNS: usize = 256;
    const ROWS: usize = 256;
    cpu.for_rows(out, 16, 16 * reduced, |first, mut rest| {
        let mut position = first * 16;
        while !rest.is_empty() {
            let (outer, column) = (position / inner, position % inner);
            let part;
            (part, rest) = rest.split_at_mut(rest.len().min(inner - column).min(COLUMNS));
            let (start, width) = (outer * reduced * inner + column, part.len());
            let mut totals = [reducer.identity; COLUMNS];
            cpu.vectorized(
                #[inline(always)]
                || {
                    for band in (0..reduced).step_by(ROWS) {
                        let mut partial = [reducer.identity; COLUMNS];
                        let rows = band..reduced.min(band + ROWS);
                        // Sixteen columns of floats at a time stay in registers.
                        let whole = if size_of::<(T, A)>() == 8 { width - width % 16 } else { 0 };
                        for (index, out) in partial[..whole].as_chunks_mut::<16>().0.iter_mut().enumerate() {
                            let mut sums = *out;
                            for row in rows.clone() {
                                for (sum, &element) in
                                    sums.iter_mut().zip(&input[start + row * inner + index * 16..][..16])
                                {
                                    *sum = (reducer.combine)(*sum, (reducer.lift)(element));
                                }
                            }
                            *out = sums;
                        }
                        for row in rows.filter(|_| whole < width) {
                            let elements = &input[start + row * inner..][whole..width];
                            for (sum, &element) in partial[whole..].iter_mut().zip(elements) {
                                *sum = (reducer.combine)(*sum, (reducer.lift)(element));
                            }
                        }
                        for (total, sum) in totals[..width].iter_mut().zip(partial) {
                            *total = (reducer.combine)(*total, sum);
                        }
                    }
                },
            );
            part.iter_mut().zip(totals).for_each(|(out, total)| *out = finish(total));
            position += width;
        }
    });
}
