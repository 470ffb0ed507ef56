//! Copies in which the source's innermost axis is not the output's.
//!
//! Those two axes make a matrix, and all the others a batch. Each matrix is cut into tiles that stay in the
//! first-level cache, and each tile into squares that are turned in registers.

use crate::Cpu;
use crate::cpu::SharedPointer;
use crate::strided::Layout;

/// The width of the vectors that every processor has. The caches set the pace, so wider ones would gain little.
const VECTOR_BYTES: usize = 16;
const TILE_BYTES: usize = 16 << 10;
/// A tile has this many columns, unless it has too few rows to fill it. The lines of more would evict one another
/// when their stride is a power of two.
const TILE_COLUMNS: usize = 32;
/// A matrix with fewer elements does not repay the work of finding it.
const MIN_MATRIX: usize = 32;
const COLOURS: usize = 3;

/// Element `(row, column)` is read from `column * source_stride + row`, and written to `row * out_stride + column`.
#[derive(Clone, Copy)]
struct Matrix {
    rows: usize,
    columns: usize,
    source_stride: usize,
    out_stride: usize,
}

pub struct Transposition {
    matrix: Matrix,
    /// Where each matrix starts in the source and in the output.
    batch: Layout<2>,
    last_read: usize,
    len: usize,
}

impl Transposition {
    /// The transposition that `layout` describes, if it is one that tiles help.
    pub fn of(layout: &Layout<1>) -> Option<Self> {
        let (columns, [step]) = layout.axes().next()?;
        let row_axis = layout.axes().position(|(_, [stride])| stride == 1).filter(|_| step > 1)?;
        let mut matrix = Matrix { rows: 0, columns, source_stride: step as usize, out_stride: 0 };
        let ([start], mut batch) = (layout.starts(), smallvec::SmallVec::<[_; 4]>::new());
        let (mut last_read, mut len) = (start, 1_usize);
        for (axis, (size, [stride])) in layout.axes().enumerate() {
            last_read = last_read.checked_add(size.checked_sub(1)?.checked_mul(stride.try_into().ok()?)?)?;
            if axis == row_axis {
                (matrix.rows, matrix.out_stride) = (size, len);
            } else if axis > 0 {
                batch.push((size, [stride, len as isize]));
            }
            len = len.checked_mul(size)?;
        }
        let is_large = matrix.rows * columns >= MIN_MATRIX;
        is_large.then(|| Self { matrix, batch: Layout::new([start, 0], batch), last_read, len })
    }

    /// Fills `out` from `source`, whose elements have `size` bytes: 1, 2, 4, 8 or 16.
    pub fn copy(&self, cpu: Cpu<'_>, size: usize, source: &[u8], out: &mut [u8]) {
        match size {
            1 => self.copy_tiles::<1, 16>(cpu, source.as_chunks().0, out.as_chunks_mut().0),
            2 => self.copy_tiles::<2, 8>(cpu, source.as_chunks().0, out.as_chunks_mut().0),
            4 => self.copy_tiles::<4, 4>(cpu, source.as_chunks().0, out.as_chunks_mut().0),
            8 => self.copy_tiles::<8, 2>(cpu, source.as_chunks().0, out.as_chunks_mut().0),
            16 => self.copy_tiles::<16, 1>(cpu, source.as_chunks().0, out.as_chunks_mut().0),
            _ => panic!("no element has {size} bytes"),
        }
    }

    fn copy_tiles<const SIZE: usize, const LANES: usize>(
        &self,
        cpu: Cpu<'_>,
        source: &[[u8; SIZE]],
        out: &mut [[u8; SIZE]],
    ) {
        const { assert!(SIZE * LANES == VECTOR_BYTES) };
        assert!(self.last_read < source.len() && self.len == out.len());
        let (matrix, out) = (self.matrix, SharedPointer(out.as_mut_ptr()));
        let height = (TILE_BYTES / SIZE / matrix.columns.min(TILE_COLUMNS)).next_multiple_of(LANES);
        let width = (TILE_BYTES / SIZE / matrix.rows.min(height)).next_multiple_of(LANES).max(TILE_COLUMNS);
        let (down, across) = (matrix.rows.div_ceil(height), matrix.columns.div_ceil(width));
        let tiles = self.len / (matrix.rows * matrix.columns) * down * across;
        let tasks = cpu.tasks_for(self.len).min(tiles);
        cpu.for_each(tasks, |task| {
            for index in task * tiles / tasks..(task + 1) * tiles / tasks {
                let ([from, to], ..) = self.batch.locate(index / across / down);
                let (top, left) = (index / across % down * height, index % across * width);
                let tile =
                    Matrix { rows: height.min(matrix.rows - top), columns: width.min(matrix.columns - left), ..matrix };
                // SAFETY: the tiles partition the output, and by the assertion lie inside both slices.
                unsafe {
                    let (from, to) = matrix.at(top, left, source.as_ptr().add(from), out.get().add(to));
                    tile.copy::<SIZE, LANES>(from, to);
                }
            }
        });
    }
}

/// Sets `out[row * out_stride + column]` to `source[column * source_stride + row]`, in a matrix that fits the cache.
pub(crate) fn turn(
    source: &[f32],
    [rows, columns]: [usize; 2],
    [source_stride, out_stride]: [usize; 2],
    out: &mut [f32],
) {
    assert!((columns - 1) * source_stride + rows <= source.len() && (rows - 1) * out_stride + columns <= out.len());
    // SAFETY: both hold the whole matrix.
    unsafe {
        Matrix { rows, columns, source_stride, out_stride }
            .copy::<4, 4>(source.as_ptr().cast(), out.as_mut_ptr().cast())
    }
}

/// Every method needs pointers that are valid for the whole matrix, and nothing else may touch what it writes.
impl Matrix {
    #[inline(always)]
    unsafe fn at<T>(self, row: usize, column: usize, source: *const T, out: *mut T) -> (*const T, *mut T) {
        // SAFETY: the element is inside the matrix.
        unsafe { (source.add(column * self.source_stride + row), out.add(row * self.out_stride + column)) }
    }

    unsafe fn copy<const SIZE: usize, const LANES: usize>(self, source: *const [u8; SIZE], out: *mut [u8; SIZE]) {
        if self.rows.min(self.columns) < LANES {
            // SAFETY: as the caller promises.
            return unsafe { self.copy_elements(source, out) };
        }
        // The last square of a row or a column overlaps its neighbour, so that no element is left over.
        let corners = |len: usize| (0..len.div_ceil(LANES)).map(move |square| (square * LANES).min(len - LANES));
        for row in corners(self.rows) {
            for column in corners(self.columns) {
                // SAFETY: the square is inside the matrix, and a vector is `LANES` elements of any alignment.
                unsafe {
                    let (source, out) = self.at(row, column, source, out);
                    let read = |lane: usize| source.add(lane * self.source_stride).cast::<Vector>().read_unaligned();
                    for (lane, vector) in turned::<SIZE, LANES>(std::array::from_fn(read)).into_iter().enumerate() {
                        out.add(lane * self.out_stride).cast::<Vector>().write_unaligned(vector);
                    }
                }
            }
        }
    }

    /// For a matrix that is thinner than a square, such as the colours of an image. The longer side is the inner loop.
    unsafe fn copy_elements<T: Copy>(self, source: *const T, out: *mut T) {
        let copy = |row, column| {
            // SAFETY: the loops stay inside the matrix.
            unsafe {
                let (source, out) = self.at(row, column, source, out);
                out.write(source.read());
            }
        };
        if self.columns == COLOURS && self.out_stride == COLOURS {
            // Constant sizes let the compiler write whole pixels in order.
            for row in 0..self.rows {
                // SAFETY: the loop stays inside the matrix.
                unsafe {
                    let pixel = std::array::from_fn(|column| source.add(column * self.source_stride + row).read());
                    out.cast::<[T; COLOURS]>().add(row).write(pixel);
                }
            }
        } else if self.rows < self.columns {
            (0..self.rows).for_each(|row| (0..self.columns).for_each(|column| copy(row, column)));
        } else {
            (0..self.columns).for_each(|column| (0..self.rows).for_each(|row| copy(row, column)));
        }
    }
}

/// The transpose of a square. Each round rotates the bits of an element's position by one.
#[inline(always)]
fn turned<const SIZE: usize, const LANES: usize>(mut square: [Vector; LANES]) -> [Vector; LANES] {
    for _ in 0..LANES.ilog2() {
        let before = square;
        for pair in 0..LANES / 2 {
            [square[2 * pair], square[2 * pair + 1]] = interleaved::<SIZE>(before[pair], before[pair + LANES / 2]);
        }
    }
    square
}

cfg_select! {
    target_arch = "x86_64" => {
        type Vector = std::arch::x86_64::__m128i;

        /// The elements of `a` and `b` by turns.
        #[inline(always)]
        fn interleaved<const SIZE: usize>(a: Vector, b: Vector) -> [Vector; 2] {
            use std::arch::x86_64::*;
            // SAFETY: every x86-64 processor has SSE2.
            unsafe {
                match SIZE {
                    1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                    2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
                    4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                    _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
                }
            }
        }
    }
    target_arch = "aarch64" => {
        type Vector = std::arch::aarch64::uint8x16_t;

        /// The elements of `a` and `b` by turns.
        #[inline(always)]
        fn interleaved<const SIZE: usize>(a: Vector, b: Vector) -> [Vector; 2] {
            use std::arch::aarch64::*;
            macro_rules! zip {
                ($first:ident, $second:ident, $lanes:ident, $bytes:ident) => {
                    [$bytes($first($lanes(a), $lanes(b))), $bytes($second($lanes(a), $lanes(b)))]
                };
            }
            // SAFETY: every AArch64 processor has NEON.
            unsafe {
                match SIZE {
                    1 => [vzip1q_u8(a, b), vzip2q_u8(a, b)],
                    2 => zip!(vzip1q_u16, vzip2q_u16, vreinterpretq_u16_u8, vreinterpretq_u8_u16),
                    4 => zip!(vzip1q_u32, vzip2q_u32, vreinterpretq_u32_u8, vreinterpretq_u8_u32),
                    _ => zip!(vzip1q_u64, vzip2q_u64, vreinterpretq_u64_u8, vreinterpretq_u8_u64),
                }
            }
        }
    }
    _ => {
        type Vector = [u8; VECTOR_BYTES];

        /// The elements of `a` and `b` by turns.
        #[inline(always)]
        fn interleaved<const SIZE: usize>(a: Vector, b: Vector) -> [Vector; 2] {
            let byte = |at: usize| [a, b][at / SIZE % 2][at / SIZE / 2 * SIZE + at % SIZE];
            [0, VECTOR_BYTES].map(|first| std::array::from_fn(|at| byte(first + at)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Level, Pool, strided};

    #[test]
    fn agrees_with_the_plain_walk() {
        let (pool, mut rng, mut tiled) = (Pool::new(3).unwrap(), fastrand::Rng::with_seed(1), 0);
        let cpu = Cpu::new(&pool, Level::best());
        for _ in 0..600 {
            let (size, mut len, mut axes) = (1 << rng.usize(..5), 1, Vec::new());
            for _ in 0..rng.usize(2..5) {
                let longest = [4, 20, 70, 600][rng.usize(..4)].min(100_000 / len);
                axes.push((rng.usize(1..=longest), [len as isize]));
                len *= axes[axes.len() - 1].0;
            }
            rng.shuffle(&mut axes);
            let start = rng.usize(..3);
            let Some(transposition) = Transposition::of(&Layout::new([start], axes.iter().copied())) else { continue };
            let source: Vec<u8> = (0..(start + len) * size).map(|_| rng.u8(..)).collect();
            let (mut found, mut wanted) = (vec![0; len * size], vec![0; len * size]);
            transposition.copy(cpu, size, &source, &mut found);
            let in_bytes = axes.iter().map(|&(count, [stride])| (count, [stride * size as isize]));
            let bytes = Layout::new([start * size], [(size, [1])].into_iter().chain(in_bytes));
            strided::copy(cpu, &source, &bytes, &mut wanted);
            assert!(found == wanted, "{axes:?}, with elements of {size} bytes");
            tiled += 1;
        }
        assert!(tiled > 200);
    }
}
