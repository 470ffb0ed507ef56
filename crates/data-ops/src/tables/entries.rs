//! The keys and values of a table.
//!
//! Keys map to the rows of one tensor of values, so that code is needed for each kind of key and each size of value,
//! and not for each pair.

use std::hash::Hash;

use chainrt_ops::prelude::*;
use foldhash::HashMap;

/// The row of a key that is not in the table.
const ABSENT: u64 = u64::MAX;

/// Roughly the simple operations that finding one key takes.
const LOOKUP_COST: usize = 32;

/// What a table holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Schema {
    pub key: DType,
    pub value: DType,
    /// The length of each value, if they are vectors.
    pub vector_len: Option<usize>,
}

impl Schema {
    /// The shape of the values that go with keys of this shape.
    pub fn values_shape(&self, keys: &[usize]) -> Shape {
        keys.iter().copied().chain(self.vector_len).collect()
    }

    fn row_len(&self) -> usize {
        self.vector_len.unwrap_or(1)
    }
}

#[derive(Default)]
struct Rows<K> {
    by_key: HashMap<K, usize>,
    /// The rows of keys that were removed, which new keys take first.
    vacant: Vec<usize>,
}

impl<K: Element + Eq + Hash> Rows<K> {
    fn find(&self, cx: &Context<'_>, keys: &[K], rows: &mut [u64]) {
        cx.for_rows(rows, 1, LOOKUP_COST, |first, rows| {
            for (row, key) in rows.iter_mut().zip(&keys[first..]) {
                *row = self.by_key.get(key).map_or(ABSENT, |&row| row as u64);
            }
        });
    }

    fn find_or_add(&mut self, keys: &[K]) -> Vec<usize> {
        self.by_key.reserve(keys.len().saturating_sub(self.by_key.len()));
        let row_of = |key: &K| {
            let next = self.by_key.len();
            *self.by_key.entry(key.clone()).or_insert_with(|| self.vacant.pop().unwrap_or(next))
        };
        keys.iter().map(row_of).collect()
    }

    fn remove(&mut self, keys: &[K]) {
        self.vacant.extend(keys.iter().filter_map(|key| self.by_key.remove(key)));
    }

    /// Every key and its row. They are in the order of the rows, since that of the map changes from run to run.
    fn all(&self, cx: &Context<'_>) -> KernelResult<(Tensor, Vec<u64>)> {
        let mut pairs: Vec<(&K, u64)> = self.by_key.iter().map(|(key, &row)| (key, row as u64)).collect();
        pairs.sort_unstable_by_key(|pair| pair.1);
        let mut keys = cx.allocate(K::DTYPE, &[pairs.len()])?;
        keys.values_mut::<K>().iter_mut().zip(&pairs).for_each(|(key, pair)| key.clone_from(pair.0));
        Ok((keys, pairs.iter().map(|pair| pair.1).collect()))
    }
}

enum Index {
    Integers(Rows<i64>),
    Strings(Rows<ByteString>),
}

macro_rules! with_rows {
    ($index:expr, $rows:ident => $body:expr) => {
        match $index {
            Index::Integers($rows) => $body,
            Index::Strings($rows) => $body,
        }
    };
}

/// Keys in the dtype that the index holds them in.
fn widened(cx: &Context<'_>, keys: &Tensor) -> KernelResult<Tensor> {
    cx.cast(keys, if keys.dtype() == DType::I32 { DType::I64 } else { keys.dtype() })
}

/// The methods take operands that have been checked against the schema.
pub struct Entries {
    schema: Schema,
    index: Index,
    /// The values, with rows to spare. The tensor outlives the call, and so does not come from the op's allocator.
    values: Tensor,
}

impl Entries {
    pub fn new(schema: Schema) -> KernelResult<Self> {
        let index = match schema.key {
            DType::String => Index::Strings(Rows::default()),
            _ => Index::Integers(Rows::default()),
        };
        Ok(Self { schema, index, values: Tensor::zeros(schema.value, &[0, schema.row_len()])? })
    }

    pub fn len(&self) -> usize {
        with_rows!(&self.index, rows => rows.by_key.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of a key, in a table from strings to scalars of `i64`.
    pub(crate) fn integer_for(&self, key: &[u8]) -> Option<i64> {
        let Index::Strings(rows) = &self.index else { return None };
        self.values.as_slice::<i64>()?.get(*rows.by_key.get(key)? * self.schema.row_len()).copied()
    }

    /// `defaults` holds one value for all the absent keys, unless `has_default_per_key`.
    pub fn find(
        &self,
        cx: &Context<'_>,
        keys: &Tensor,
        defaults: &Tensor,
        has_default_per_key: bool,
    ) -> KernelResult<Tensor> {
        let keys = widened(cx, keys)?;
        let mut found = cx.allocate(DType::U64, keys.shape())?;
        with_rows!(&self.index, rows => rows.find(cx, keys.values(), found.values_mut()));
        let default_stride = if has_default_per_key { self.schema.row_len() } else { 0 };
        self.gather(cx, keys.shape(), found.values(), defaults, default_stride)
    }

    fn gather(
        &self,
        cx: &Context<'_>,
        keys_shape: &[usize],
        rows: &[u64],
        defaults: &Tensor,
        default_stride: usize,
    ) -> KernelResult<Tensor> {
        let mut out = cx.allocate(self.schema.value, &self.schema.values_shape(keys_shape))?;
        let row_len = self.schema.row_len();
        with_slot!(out.dtype(), T => {
            let values = self.values.slots::<T>();
            let defaults = defaults.slots::<T>();
            cx.for_rows(out.slots_mut::<T>(), row_len, row_len + 4, |first, part| {
                for (position, target) in (first..).zip(part.chunks_mut(row_len)) {
                    let source = match rows[position] {
                        ABSENT => &defaults[position * default_stride..],
                        row => &values[row as usize * row_len..],
                    };
                    match target {
                        [only] => only.clone_from(&source[0]),
                        _ => target.clone_from_slice(&source[..row_len]),
                    }
                }
            });
        });
        Ok(out)
    }

    /// Inserts the pairs and gives the row of each key. Of two values for one key, the later stays.
    pub fn insert(&mut self, cx: &Context<'_>, keys: &Tensor, values: &Tensor) -> KernelResult<Vec<usize>> {
        let keys = widened(cx, keys)?;
        let row_len = self.schema.row_len();
        // Room comes first, so that running out of memory leaves no key without a value.
        self.reserve(self.len() + keys.len())?;
        let rows = with_rows!(&mut self.index, rows => rows.find_or_add(keys.values()));
        with_slot!(values.dtype(), T => {
            let stored = self.values.slots_mut::<T>();
            let given = values.slots::<T>();
            for (position, &row) in rows.iter().enumerate() {
                stored[row * row_len..][..row_len].clone_from_slice(&given[position * row_len..][..row_len]);
            }
        });
        Ok(rows)
    }

    /// Inserts scalar values as [`Self::insert`] does, but a key that is given twice must have one value.
    pub fn insert_consistent(&mut self, cx: &Context<'_>, keys: &Tensor, values: &Tensor) -> KernelResult<()> {
        let rows = self.insert(cx, keys, values)?;
        let differs = |&position: &usize| bytes_of(values, position) != bytes_of(&self.values, rows[position]);
        let Some(position) = (0..rows.len()).find(differs) else { return Ok(()) };
        let key = match keys.as_slice::<ByteString>() {
            Some(strings) => format!("{:?}", strings[position]),
            None => Fact::of(keys).ints()?[position].to_string(),
        };
        bail!("the key {key} is given two different values")
    }

    fn reserve(&mut self, row_count: usize) -> KernelResult<()> {
        let capacity = self.values.shape()[0];
        if row_count > capacity {
            let mut grown = Tensor::zeros(self.schema.value, &[row_count.max(2 * capacity), self.schema.row_len()])?;
            with_slot!(grown.dtype(), T => grown.slots_mut::<T>()[..self.values.len()].swap_with_slice(self.values.slots_mut()));
            self.values = grown;
        }
        Ok(())
    }

    pub fn remove(&mut self, cx: &Context<'_>, keys: &Tensor) -> KernelResult<()> {
        let keys = widened(cx, keys)?;
        with_rows!(&mut self.index, rows => rows.remove(keys.values()));
        Ok(())
    }

    /// All the keys, and their values.
    pub fn export(&self, cx: &Context<'_>) -> KernelResult<[Tensor; 2]> {
        let (keys, rows) = with_rows!(&self.index, rows => rows.all(cx))?;
        Ok([cx.cast(&keys, self.schema.key)?, self.gather(cx, keys.shape(), &rows, &self.values, 0)?])
    }
}

/// One element, to be compared.
fn bytes_of(tensor: &Tensor, position: usize) -> &[u8] {
    match (tensor.as_slice::<ByteString>(), tensor.dtype().size().unwrap_or(0)) {
        (Some(strings), _) => &strings[position],
        (None, size) => &tensor.bytes()[position * size..][..size],
    }
}
