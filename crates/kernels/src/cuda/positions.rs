//! Kernels whose results follow from where an element lies: ranges, bands, and coordinates.

use super::indexing::Indices;
use super::launch::{Divisor, narrow, unit_suffix};
use super::{Array, Cuda, Element, Error, Module, Span};

/// A launch takes at most this many of the coordinates of each cell.
const MAX_AXES: usize = 8;

/// The first term of a range, and its step.
#[derive(Clone, Copy, Debug)]
pub enum Progression {
    Integers([i64; 2]),
    Floats([f32; 2]),
}

#[repr(C)]
struct Range {
    out: u64,
    integers: [i64; 2],
    floats: [f32; 2],
    count: u32,
}

#[repr(C)]
struct Band {
    from: u64,
    to: u64,
    rows: Divisor,
    columns: Divisor,
    lower: u32,
    upper: u32,
    count: u32,
}

#[repr(C)]
struct Ravel {
    coordinates: Indices,
    positions: u64,
    first_bad: u64,
    sizes: [u64; MAX_AXES],
    first_axis: u32,
    axes: u32,
    rank: u32,
    count: u32,
}

#[repr(C)]
struct Unravel {
    counts: u64,
    coordinates: u64,
    inner: Divisor,
    sizes: [Divisor; MAX_AXES],
    first_axis: u32,
    axes: u32,
    rank: u32,
    count: u32,
    marked: u32,
}

impl Cuda<'_> {
    /// Sets each element to the first term plus its position times the step.
    pub fn range(self, progression: Progression, out: Array<'_>) -> Result<(), Error> {
        assert_eq!(out.element.is_float(), matches!(progression, Progression::Floats(_)));
        let (integers, floats) = match progression {
            Progression::Integers(integers) => (integers, [0.0; 2]),
            Progression::Floats(floats) => ([0; 2], floats),
        };
        let count = narrow(out.len(), "the size of the result")?;
        let range = Range { out: self.address(out.span), integers, floats, count };
        // SAFETY: the kernel writes so many elements of this type.
        unsafe { self.launch(Module::Positions, ["range", out.element.suffix()], out.len(), range) }
    }

    /// Copies `[matrices, rows, columns]` elements of `size` bytes, with zeros in place of those that lie more than
    /// `lower` diagonals below the main one or `upper` above it. `to` may be `from`.
    pub fn band_part(
        self,
        size: usize,
        shape @ [_, rows, columns]: [usize; 3],
        [lower, upper]: [usize; 2],
        from: Span<'_>,
        to: Span<'_>,
    ) -> Result<(), Error> {
        [from, to].iter().for_each(|span| span.check(size, &shape));
        let band = Band {
            from: self.address(from),
            to: self.address(to),
            rows: Divisor::new(rows)?,
            columns: Divisor::new(columns)?,
            lower: lower.min(rows) as u32,
            upper: upper.min(columns) as u32,
            count: narrow(to.count(size), "the size of the result")?,
        };
        // SAFETY: both arrays have so many elements of this size.
        unsafe { self.launch(Module::Positions, ["band", unit_suffix(size)], to.count(size), band) }
    }

    /// Turns `coordinates`, which are `[cells, rank]`, into row-major positions in `shape`, as `i64`. A cell that is
    /// out of bounds gets -1.
    pub fn ravel(self, shape: &[usize], coordinates: Array<'_>, positions: Array<'_>) -> Result<(), Error> {
        self.queue_ravel(shape, coordinates, positions, 0)
    }

    /// As [`Self::ravel`], and gives the first cell that is out of bounds. It waits for the GPU, unless checks are
    /// [deferred](super::Gpu::deferring_checks).
    pub fn ravel_checked(
        self,
        shape: &[usize],
        coordinates: Array<'_>,
        positions: Array<'_>,
    ) -> Result<Option<usize>, Error> {
        let from_end = self.check(|first_bad| self.queue_ravel(shape, coordinates, positions, first_bad))?;
        Ok((from_end > 0).then(|| positions.len() - from_end as usize))
    }

    /// `first_bad` is the address of a check's word, or zero.
    fn queue_ravel(
        self,
        shape: &[usize],
        coordinates: Array<'_>,
        positions: Array<'_>,
        first_bad: u64,
    ) -> Result<(), Error> {
        assert_eq!(positions.element, Element::I64);
        coordinates.check(coordinates.element, &[positions.len(), shape.len()]);
        if shape.is_empty() {
            return self.fill(&[0], positions.span);
        }
        (0..).step_by(MAX_AXES).zip(shape.chunks(MAX_AXES)).try_for_each(|(first_axis, sizes)| {
            let ravel = Ravel {
                coordinates: self.indices(coordinates)?,
                positions: self.address(positions.span),
                first_bad,
                sizes: std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as u64)),
                first_axis,
                axes: sizes.len() as u32,
                rank: shape.len() as u32,
                count: positions.len() as u32,
            };
            // SAFETY: both arrays have their shapes, and no coordinate is used as an offset.
            unsafe { self.launch(Module::Positions, ["ravel", "cells"], positions.len(), ravel) }
        })
    }

    /// Fills `counts`, of `i32`, with the number of `marks` that are true up to each, and gives the last. It waits for
    /// the GPU.
    pub fn count_marks(self, marks: Array<'_>, counts: Array<'_>) -> Result<usize, Error> {
        marks.check(Element::Bool, &[counts.len()]);
        assert_eq!(counts.element, Element::I32);
        let Some(last) = counts.len().checked_sub(1) else { return Ok(0) };
        self.cast(marks, None, counts)?;
        self.scan([1, counts.len(), 1], [false; 2], counts, counts)?;
        let mut total = [0; size_of::<u32>()];
        self.gpu.download(counts.skip(last).span, &mut total)?;
        Ok(u32::from_le_bytes(total) as usize)
    }

    /// Writes the coordinates in `shape` of each marked cell, as `i64`, from what [`Self::count_marks`] has counted.
    pub fn unravel_marks(self, shape: &[usize], counts: Array<'_>, coordinates: Array<'_>) -> Result<(), Error> {
        counts.check(Element::I32, shape);
        if coordinates.len() == 0 {
            return Ok(());
        }
        let marked = coordinates.len() / shape.len();
        coordinates.check(Element::I64, &[marked, shape.len()]);
        (0..).step_by(MAX_AXES).zip(shape.chunks(MAX_AXES)).try_for_each(|(first_axis, axes): (usize, _)| {
            let mut sizes = [Divisor::default(); MAX_AXES];
            for (divisor, &size) in sizes.iter_mut().zip(axes) {
                *divisor = Divisor::new(size)?;
            }
            let unravel = Unravel {
                counts: self.address(counts.span),
                coordinates: self.address(coordinates.span),
                inner: Divisor::new(shape[first_axis + axes.len()..].iter().product())?,
                sizes,
                first_axis: first_axis as u32,
                axes: axes.len() as u32,
                rank: shape.len() as u32,
                count: narrow(counts.len(), "the size of the operand")?,
                marked: narrow(marked, "the size of the result")?,
            };
            // SAFETY: both arrays have their shapes, and the kernel compares each count with the number of rows.
            unsafe { self.launch(Module::Positions, ["unravel", "marks"], counts.len(), unravel) }
        })
    }
}
