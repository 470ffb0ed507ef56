//! Kernels that follow indices of `i32`, `i64` or `u8`. None strays outside its arrays, whatever the indices are.

use super::launch::{Divisor, narrow, unit_suffix, widest_unit};
use super::modules::Name;
use super::{Array, Cuda, Element, Error, Module, Span};

#[repr(C)]
pub(super) struct Indices {
    values: u64,
    element: Element,
    count: u32,
}

#[repr(C)]
struct IndexCheck {
    indices: Indices,
    limit: u64,
    first_bad: u64,
}

#[repr(C)]
struct Gather {
    from: u64,
    to: u64,
    indices: Indices,
    axis: u64,
    outer: Divisor,
    picks: Divisor,
    inner: Divisor,
    count: u32,
}

#[repr(C)]
struct OneHot {
    on: u64,
    off: u64,
    to: u64,
    indices: Indices,
    depth: Divisor,
    inner: Divisor,
    count: u32,
}

#[repr(C)]
struct Scatter {
    updates: u64,
    table: u64,
    indices: Indices,
    rows: u64,
    columns: Divisor,
    stripe_mask: u32,
    count: u32,
    step: u32,
}

impl Cuda<'_> {
    pub(super) fn indices(self, array: Array<'_>) -> Result<Indices, Error> {
        assert!(matches!(array.element, Element::I32 | Element::I64 | Element::U8));
        let count = narrow(array.len(), "the number of indices")?;
        Ok(Indices { values: self.address(array.span), element: array.element, count })
    }

    /// The position of the first index that is not in `0..limit`. It waits for the GPU, unless checks are
    /// [deferred](super::Gpu::deferring_checks).
    pub fn first_bad_index(self, indices: Array<'_>, limit: usize) -> Result<Option<usize>, Error> {
        if indices.len() == 0 {
            return Ok(None);
        }
        let from_end = self.check(|first_bad| {
            let check = IndexCheck { indices: self.indices(indices)?, limit: limit as u64, first_bad };
            // SAFETY: it reads the indices, and writes one integer.
            unsafe { self.launch(Module::Movement, ["check", "indices"], indices.len(), check) }
        })?;
        Ok((from_end > 0).then(|| indices.len() - from_end as usize))
    }

    /// From `[batch, outer, axis, bytes]`, by indices `[batch, picks]`, to `[batch, outer, picks, bytes]`. A bad index
    /// gives zeros.
    pub fn gather(
        self,
        shape @ [batch, outer, axis, bytes]: [usize; 4],
        from: Span<'_>,
        indices: Array<'_>,
        to: Span<'_>,
    ) -> Result<(), Error> {
        let picks = indices.len().checked_div(batch).unwrap_or(0);
        from.check(1, &shape);
        to.check(1, &[batch, outer, picks, bytes]);
        let unit = widest_unit([bytes, from.address() as usize, to.address() as usize]);
        let gather = Gather {
            from: self.address(from),
            to: self.address(to),
            indices: self.indices(indices)?,
            axis: axis as u64,
            outer: Divisor::new(outer)?,
            picks: Divisor::new(picks)?,
            inner: Divisor::new(bytes / unit)?,
            count: narrow(to.len() / unit, "the size of the result")?,
        };
        // SAFETY: both arrays have their shapes, and the kernel compares each index with the axis.
        unsafe { self.launch(Module::Movement, ["gather", unit_suffix(unit)], to.len() / unit, gather) }
    }

    /// From indices `[outer, inner]` to `[outer, depth, inner]` of the two elements.
    pub fn one_hot(
        self,
        shape @ [outer, depth, inner]: [usize; 3],
        indices: Array<'_>,
        [on, off]: [Span<'_>; 2],
        to: Span<'_>,
    ) -> Result<(), Error> {
        let size = on.len();
        [on, off].iter().for_each(|value| value.check(size, &[]));
        indices.check(indices.element, &[outer, inner]);
        to.check(size, &shape);
        let one_hot = OneHot {
            on: self.address(on),
            off: self.address(off),
            to: self.address(to),
            indices: self.indices(indices)?,
            depth: Divisor::new(depth)?,
            inner: Divisor::new(inner)?,
            count: narrow(to.len() / size, "the size of the result")?,
        };
        // SAFETY: the arrays have their shapes, and no index is used as an offset.
        unsafe { self.launch(Module::Movement, ["one_hot", unit_suffix(size)], to.len() / size, one_hot) }
    }

    /// Replaces the indexed ones of the table's `rows` by the rows of `updates`, or by its only element, which has
    /// `size` bytes. The last of several wins, and a bad index is passed over.
    pub fn scatter(
        self,
        size: usize,
        rows: usize,
        indices: Array<'_>,
        updates: Span<'_>,
        table: Span<'_>,
    ) -> Result<(), Error> {
        // SAFETY: the kernel moves elements of this size.
        unsafe { self.update_rows(["replace", unit_suffix(size)], size, rows, indices, updates, table) }
    }

    /// As [`Self::scatter`], but the updates are added, in order.
    pub fn scatter_add(
        self,
        rows: usize,
        indices: Array<'_>,
        updates: Array<'_>,
        table: Array<'_>,
    ) -> Result<(), Error> {
        assert_eq!(updates.element, table.element);
        let (name, size) = (["add", table.element.suffix()], table.element.size());
        // SAFETY: the kernel is the one for these elements.
        unsafe { self.update_rows(name, size, rows, indices, updates.span, table.span) }
    }

    /// # Safety
    /// The kernel takes a `Scatter` of elements of `size` bytes.
    unsafe fn update_rows(
        self,
        name: Name,
        size: usize,
        rows: usize,
        indices: Array<'_>,
        updates: Span<'_>,
        table: Span<'_>,
    ) -> Result<(), Error> {
        if table.is_empty() || indices.len() == 0 {
            return Ok(());
        }
        let (columns, is_repeated) = (table.count(size) / rows, updates.count(size) == 1);
        table.check(size, &[rows, columns]);
        if !is_repeated {
            updates.check(size, &[indices.len(), columns]);
        }
        let stripes = self.full_load().div_ceil(columns).min(rows).min(indices.len()).next_power_of_two();
        let scatter = Scatter {
            updates: self.address(updates),
            table: self.address(table),
            indices: self.indices(indices)?,
            rows: rows as u64,
            columns: Divisor::new(columns)?,
            stripe_mask: stripes as u32 - 1,
            count: narrow(stripes * columns, "the size of a row")?,
            step: (!is_repeated).into(),
        };
        // SAFETY: both arrays have their shapes, and the kernel compares each index with the number of rows.
        unsafe { self.launch(Module::Scatter, name, stripes * columns, scatter) }
    }
}
