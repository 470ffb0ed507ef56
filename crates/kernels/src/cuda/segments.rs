//! Reducing the rows of each segment to one. No kernel strays outside its arrays, whatever the ids are.
//!
//! How the work is shared depends on the sizes and the GPU alone, so results repeat from run to run.

use super::indexing::Indices;
use super::launch::{BLOCK, Divisor, narrow};
use super::{Array, Cuda, Element, Error, Module, Order, Span};

/// A thread should have this many rows of an average segment before more threads share them.
const MIN_ROWS: usize = 4;

/// How the rows of a segment become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Combiner {
    Sum,
    Mean,
    /// The sum over the square root of the number of rows.
    SqrtN,
    Prod,
    /// `Max` and `Min` give 0 for an empty segment.
    Max,
    Min,
    /// `FiniteMax` and `FiniteMin` start from the type's extreme finite value.
    FiniteMax,
    FiniteMin,
}

/// Which rows are in which segment. An id that is no segment's drops its row.
#[derive(Clone, Copy)]
pub enum Segmentation<'a> {
    /// Each row has an id, and the ids are sorted.
    Sorted(Array<'a>),
    /// Each row has an id, in any order.
    Unsorted(Array<'a>),
    /// The rows are picked by index, and each pick has an id. The ids are sorted, and a bad index is passed over.
    Picked { rows: Array<'a>, ids: Array<'a> },
}

#[repr(C)]
struct SegmentReduction {
    data: u64,
    out: u64,
    ids: Indices,
    members: Indices,
    rows: u64,
    columns: Divisor,
    count: u32,
    team: u32,
    combiner: Combiner,
}

#[repr(C)]
struct IdCheck {
    ids: Indices,
    limit: i64,
    has_failed: u64,
    must_be_sorted: u32,
}

impl Cuda<'_> {
    /// Whether every id is below `count`, and those that must be sorted are so and are not negative. It waits for the
    /// GPU, unless checks are [deferred](super::Gpu::deferring_checks).
    pub fn has_valid_ids(self, segmentation: Segmentation<'_>, count: usize) -> Result<bool, Error> {
        let (ids, must_be_sorted) = match segmentation {
            Segmentation::Sorted(ids) | Segmentation::Picked { ids, .. } => (ids, 1),
            Segmentation::Unsorted(ids) => (ids, 0),
        };
        if ids.len() == 0 {
            return Ok(true);
        }
        let has_failed = self.check(|has_failed| {
            let check = IdCheck { ids: self.indices(ids)?, limit: count as i64, has_failed, must_be_sorted };
            // SAFETY: it reads the ids, and writes one integer.
            unsafe { self.launch(Module::Segments, ["check", "ids"], ids.len(), check) }
        })?;
        Ok(has_failed == 0)
    }

    /// From `data`, which is `[rows, columns]`, to `[segments, columns]`.
    pub fn reduce_segments(
        self,
        combiner: Combiner,
        columns: usize,
        segmentation: Segmentation<'_>,
        [data, out]: [Array<'_>; 2],
    ) -> Result<(), Error> {
        if out.len() == 0 {
            return Ok(());
        }
        let (ids, members) = match segmentation {
            Segmentation::Sorted(ids) => (ids, Array::new(Element::I32, Span::EMPTY)),
            Segmentation::Picked { rows, ids } => {
                assert_eq!(rows.len(), ids.len());
                (ids, rows)
            }
            Segmentation::Unsorted(ids) => {
                return self.with_sorted(ids, |picked| self.reduce_segments(combiner, columns, picked, [data, out]));
            }
        };
        let (rows, segments) = (data.len() / columns, out.len() / columns);
        data.check(out.element, &[rows, columns]);
        out.check(out.element, &[segments, columns]);
        let most_threads = (ids.len() / segments / MIN_ROWS).min(self.full_load().div_ceil(out.len()));
        let team = 1 << most_threads.clamp(1, BLOCK).ilog2();
        let reduction = SegmentReduction {
            data: self.address(data.span),
            out: self.address(out.span),
            ids: self.indices(ids)?,
            members: self.indices(members)?,
            rows: rows as u64,
            columns: Divisor::new(columns)?,
            count: narrow(out.len(), "the size of the result")?,
            team: team as u32,
            combiner,
        };
        // SAFETY: the arrays have their shapes, no id is used as an offset, and the kernel compares each row with `rows`.
        unsafe { self.launch(Module::Segments, ["segments", out.element.suffix()], out.len() * team, reduction) }
    }

    /// Calls `work` with the rows picked in the order of their ids.
    fn with_sorted(
        self,
        ids: Array<'_>,
        work: impl FnOnce(Segmentation<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.with_temporary(ids.span.len() + ids.len() * size_of::<i32>(), |memory| {
            let sorted = Array::new(ids.element, memory.part(..ids.span.len()));
            let rows = Array::new(Element::I32, memory.part(ids.span.len()..));
            self.sort(Order::Ascending, [1, ids.len(), ids.len()], ids, [sorted, rows])?;
            work(Segmentation::Picked { rows, ids: sorted })
        })
    }
}
