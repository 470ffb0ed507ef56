//! Matrices side by side, with a scale and a bias for each column: written out, or fed to a product from the cache.

use crate::cpu::{SharedPointer, share};
use crate::gemm::{self, Epilogue, Output, Packed, Rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::{Cpu, Level};

/// The floats of a band of rows, which must stay in the second-level cache beside the weights.
const BAND: usize = 56 << 10;
/// Fewer rows would not repay bringing the weights into the cache, and more gain nothing.
const FEWEST_ROWS: usize = 36;
const MOST_ROWS: usize = 144;

pub struct Joined<'a> {
    /// Each has `rows` rows.
    pub parts: &'a [&'a [f32]],
    pub rows: usize,
    /// It has no residual. Its scale may be several vectors, and then each serves an equal share of the rows.
    pub epilogue: Epilogue<'a>,
}

/// Whether [`Joined::multiply`] is faster than writing the matrix out first.
pub fn feeding_pays([rows, depth, columns]: [usize; 3]) -> bool {
    rows >= columns.max(4 * FEWEST_ROWS) && depth * FEWEST_ROWS <= BAND
}

impl Joined<'_> {
    /// Also establishes what [`Self::fill`] relies on.
    fn width(&self) -> usize {
        let width = self.parts.iter().map(|part| part.len() / self.rows).sum();
        assert!(self.parts.iter().all(|part| part.len().is_multiple_of(self.rows)) && self.epilogue.residual.is_none());
        let divides =
            |scale: &[f32]| scale.len().is_multiple_of(width) && self.rows.is_multiple_of(scale.len() / width);
        assert!(self.epilogue.scale.is_none_or(divides));
        Epilogue { scale: None, ..self.epilogue }.assert_fits(width);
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
        let bands = self.rows.div_ceil((BAND / depth).clamp(FEWEST_ROWS, MOST_ROWS)).next_multiple_of(cpu.threads());
        let (bands, out) = (bands.min(self.rows.div_ceil(FEWEST_ROWS)), SharedPointer(out.as_mut_ptr()));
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

    /// Whole rows, from row `first` on.
    fn fill(&self, level: Level, width: usize, first: usize, out: &mut [f32]) {
        let Epilogue { scale: scales, bias, clamp, activation, .. } = self.epilogue;
        let rows_per_scale = scales.map_or(self.rows, |scale| self.rows / (scale.len() / width));
        let (mut row, mut rest) = (first, &mut *out);
        while !rest.is_empty() {
            let count = (rows_per_scale - row % rows_per_scale).min(rest.len() / width);
            let run;
            (run, rest) = rest.split_at_mut(count * width);
            let scale = scales.map(|scales| &scales[row / rows_per_scale * width..][..width]);
            let mut left = 0;
            for part in self.parts {
                let own = part.len() / self.rows;
                let (from, to) = (part[row * own..][..count * own].chunks(own), run[left..].chunks_mut(width));
                let [scale, bias] = [scale, bias].map(|vector| vector.map(|vector| &vector[left..][..own]));
                if scale.is_none() && bias.is_none() && clamp.is_none() {
                    from.zip(to).for_each(|(from, to)| to[..own].copy_from_slice(from));
                } else {
                    // SAFETY: a `Level` proves its instruction set, and all four have `own` elements.
                    with_simd!(level, S => unsafe { S::enabled(#[inline(always)] || for (from, to) in from.zip(to) {
                        rescale::<S>(from, [scale, bias], clamp, &mut to[..own]);
                    }) });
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

/// # Safety
/// The processor has `S`, and all the slices have one length.
#[inline(always)]
unsafe fn rescale<S: Simd>(from: &[f32], [scale, bias]: [Option<&[f32]>; 2], clamp: Option<[f32; 2]>, to: &mut [f32]) {
    let [low, high] = clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
    let whole = from.len() - from.len() % S::LANES;
    macro_rules! one_vector {
        ($at:expr, $count:expr) => {
            // SAFETY: the caller's.
            unsafe {
                let scale =
                    if let Some(it) = scale { S::load_up_to(it.as_ptr().add($at), $count) } else { S::splat(1.0) };
                let bias =
                    if let Some(it) = bias { S::load_up_to(it.as_ptr().add($at), $count) } else { S::splat(-0.0) };
                let value = bias.add_product(S::load_up_to(from.as_ptr().add($at), $count), scale);
                value.clamp(S::splat(low), S::splat(high)).store_up_to(to.as_mut_ptr().add($at), $count);
            }
        };
    }
    for at in (0..whole).step_by(S::LANES) {
        one_vector!(at, S::LANES);
    }
    if whole < from.len() {
        one_vector!(whole, from.len() - whole);
    }
}
