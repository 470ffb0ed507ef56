//! Decoding a batch of examples, and making tensors from one feature of them all.

use chainrt_core::memory::{CountedVec, Reservation};
use chainrt_ops::prelude::*;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::proto::{EXAMPLE_DEPTH, Values, features_of, reserve_for};
use super::schema::Dense;

/// Roughly the simple operations in decoding one byte.
const BYTE_COST: usize = 32;

/// A feature to look for.
pub(super) struct Wanted<'a> {
    pub key: &'a ByteString,
    pub dtype: DType,
}

/// The wanted features of some examples.
pub(super) struct Batch<'a> {
    serialized: &'a Tensor,
    /// The names of the examples, for error messages. There may be none.
    names: &'a [ByteString],
    wanted: &'a [Wanted<'a>],
    /// A row for each example, and a column for each wanted feature.
    table: CountedVec<Option<Values>>,
    /// Holds the room for what `table` points at.
    _room: Reservation,
}

impl<'a> Batch<'a> {
    pub fn decode(
        cx: &Context<'_>,
        serialized: &'a Tensor,
        names: &'a [ByteString],
        wanted: &'a [Wanted<'a>],
    ) -> KernelResult<Self> {
        let mut columns = HashMap::default();
        for (column, Wanted { key, .. }) in wanted.iter().enumerate() {
            ensure!(columns.insert(&key[..], column).is_none(), "the key {key:?} is given twice");
        }
        let examples = serialized.values::<ByteString>();
        let width = wanted.len();
        let cells = examples.len().saturating_mul(width);
        let mut table = CountedVec::with_capacity(cells)?;
        table.resize_with(cells, || None);

        let batch = Self {
            serialized,
            names,
            wanted,
            table: CountedVec::default(),
            _room: reserve_for(examples, EXAMPLE_DEPTH)?,
        };
        let failures = Mutex::new(Vec::new());
        let cost = examples.first().map_or(0, |example| example.len() * BYTE_COST) + width;
        cx.for_rows(&mut table, width, cost, |first, rows| {
            let failure = (first..).zip(rows.chunks_mut(width)).find_map(|(example, row)| {
                batch.decode_row(example, &columns, row).err().map(|error| (example, error))
            });
            failures.lock().extend(failure);
        });
        // The earliest, so that the message does not depend on the threads.
        match failures.into_inner().into_iter().min_by_key(|failure| failure.0) {
            Some((_, error)) => Err(error),
            None => Ok(Self { table, ..batch }),
        }
    }

    fn decode_row(
        &self,
        example: usize,
        columns: &HashMap<&[u8], usize>,
        row: &mut [Option<Values>],
    ) -> KernelResult<()> {
        let malformed = |error| KernelError::new(format!("could not parse {}: {error}", self.describe(example)));
        // Of features with the same key, the last counts.
        for feature in
            features_of(&self.serialized.values::<ByteString>()[example]).map_err(malformed)?.into_iter().rev()
        {
            let Some(&column) = columns.get(&feature.key[..]).filter(|&&column| row[column].is_none()) else {
                continue;
            };
            let Some(values) = feature.into_values().map_err(malformed)? else { continue };
            let found = values.dtype();
            let dtype = self.wanted[column].dtype;
            ensure!(found == dtype, "{} is {found}, but must be {dtype}", self.describe_feature(example, column));
            row[column] = Some(values);
        }
        Ok(())
    }

    fn describe(&self, example: usize) -> String {
        self.names.get(example).map_or_else(|| format!("example {example}"), |name| format!("example {name:?}"))
    }

    fn describe_feature(&self, example: usize, column: usize) -> String {
        format!("the feature {:?} of {}", self.wanted[column].key, self.describe(example))
    }

    fn column(&self, column: usize) -> impl Iterator<Item = Option<&Values>> {
        self.table.iter().skip(column).step_by(self.wanted.len()).map(Option::as_ref)
    }

    fn lengths(&self, column: usize) -> impl Iterator<Item = usize> {
        self.column(column).map(|values| values.map_or(0, Values::len))
    }

    fn longest(&self, column: usize) -> usize {
        self.lengths(column).max().unwrap_or(0)
    }

    /// All the values of a feature, end to end.
    pub fn values(&self, cx: &Context<'_>, column: usize) -> KernelResult<Tensor> {
        let mut out = cx.allocate(self.wanted[column].dtype, &[self.lengths(column).sum()])?;
        let mut start = 0;
        for values in self.column(column).flatten() {
            values.copy_to(&mut out, start);
            start += values.len();
        }
        Ok(out)
    }

    /// The example, if there is a batch axis, and the position in it, of each of [`Self::values`].
    pub fn sparse_indices(&self, cx: &Context<'_>, column: usize) -> KernelResult<Tensor> {
        let rank = self.serialized.rank() + 1;
        let mut out = cx.allocate(DType::I64, &[self.lengths(column).sum(), rank])?;
        let indices =
            (0..).zip(self.lengths(column)).flat_map(|(example, len)| (0..len as i64).map(move |at| [example, at]));
        for (slot, index) in out.values_mut::<i64>().chunks_mut(rank).zip(indices) {
            slot.copy_from_slice(&index[index.len() - rank..]);
        }
        Ok(out)
    }

    pub fn sparse_shape(&self, cx: &Context<'_>, column: usize) -> KernelResult<Tensor> {
        let mut out = cx.allocate(DType::I64, &[self.serialized.rank() + 1])?;
        let sizes = self.serialized.shape().iter().copied().chain([self.longest(column)]);
        out.values_mut().iter_mut().zip(sizes).for_each(|(slot, size)| *slot = size as i64);
        Ok(out)
    }

    /// Where each example starts in [`Self::values`], and where the last one ends. Without a batch axis there are no
    /// rows, and so no splits.
    pub fn row_splits(&self, cx: &Context<'_>, column: usize, dtype: DType) -> KernelResult<Tensor> {
        if self.serialized.rank() == 0 {
            return cx.allocate(dtype, &[0]);
        }
        let mut out = cx.allocate(DType::I64, &[self.serialized.len() + 1])?;
        let mut total = 0;
        for (slot, len) in out.values_mut().iter_mut().zip([0].into_iter().chain(self.lengths(column))) {
            total += len as i64;
            *slot = total;
        }
        ensure!(
            dtype == DType::I64 || i32::try_from(total).is_ok(),
            "the feature {:?} has {total} values, too many for splits of {dtype}",
            self.wanted[column].key
        );
        cx.cast(&out, dtype)
    }

    pub fn dense(&self, cx: &Context<'_>, column: usize, dense: &Dense, default: &Tensor) -> KernelResult<Tensor> {
        self.check_dense(column, dense, default)?;
        let steps = self.longest(column).checked_div(dense.step_len).unwrap_or(0);
        let sizes = dense.dims.iter().map(|dim| dim.get().unwrap_or(steps));
        let shape: Shape = self.serialized.shape().iter().copied().chain(sizes).collect();
        let mut out = cx.allocate(dense.dtype, &shape)?;
        let row_len = out.len().checked_div(self.serialized.len()).unwrap_or(0);
        for (example, values) in self.column(column).enumerate() {
            let start = example * row_len;
            if let Some(values) = values {
                values.copy_to(&mut out, start);
            }
            // Either the whole default stands in for the feature, or its one element pads it.
            let rest = start + values.map_or(0, Values::len)..start + row_len;
            with_slot!(dense.dtype, T => {
                let defaults = default.slots::<T>().iter().cycle();
                out.slots_mut::<T>()[rest].iter_mut().zip(defaults).for_each(|(slot, value)| slot.clone_from(value));
            });
        }
        Ok(out)
    }

    fn check_dense(&self, column: usize, dense: &Dense, default: &Tensor) -> KernelResult<()> {
        for (example, values) in self.column(column).enumerate() {
            let feature = || self.describe_feature(example, column);
            match values.map(Values::len) {
                Some(len) => ensure!(
                    if dense.is_padded() { len.is_multiple_of(dense.step_len) } else { len == dense.step_len },
                    "{} has {len} values, which do not fit the shape {}",
                    feature(),
                    Bracketed(&dense.dims)
                ),
                None => ensure!(!default.is_empty(), "{} is required but could not be found", feature()),
            }
        }
        Ok(())
    }
}
