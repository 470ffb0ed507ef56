//! Rows of different lengths, as operands and as results. *Splits* are where each row starts, and then the total.

use std::ops::Range;

use chainrt_ops::prelude::*;

/// Splits that start at 0 and never decrease.
pub(super) struct Splits(Tensor);

impl Splits {
    /// Reads row splits from an integer vector, which must cover `total` values.
    pub(super) fn read(cx: &Context<'_>, operand: Fact<'_>, total: usize) -> KernelResult<Self> {
        let tensor = cx.cast(operand.value()?, DType::I64)?;
        let splits = tensor.values::<i64>();
        let (Some(&first), Some(&last)) = (splits.first(), splits.last()) else { bail!("{operand} must not be empty") };
        ensure!(
            first == 0 && last == total as i64,
            "{operand} must run from 0 to {total}, the number of values, but runs from {first} to {last}"
        );
        if let Some(pair) = splits.windows(2).find(|pair| pair[0] > pair[1]) {
            bail!("{operand} must not decrease, but {} follows {}", pair[1], pair[0]);
        }
        Ok(Self(tensor))
    }

    /// `length` is called for each of the `count` rows, in order.
    pub(super) fn from_lengths(
        cx: &Context<'_>,
        count: usize,
        length: &mut dyn FnMut(usize) -> KernelResult<usize>,
    ) -> KernelResult<Self> {
        let mut tensor = cx.allocate(DType::I64, &[count.saturating_add(1)])?;
        let splits = tensor.values_mut::<i64>();
        splits[0] = 0;
        for row in 0..count {
            cx.cpu.check_interrupt();
            let Some(end) = splits[row].checked_add_unsigned(length(row)? as u64) else {
                bail!("out of memory: the rows up to {row} have more values than can be counted")
            };
            splits[row + 1] = end;
        }
        Ok(Self(tensor))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len() - 1
    }

    pub(super) fn total(&self) -> usize {
        self.0.values::<i64>()[self.count()] as usize
    }

    pub(super) fn row(&self, row: usize) -> Range<usize> {
        let splits = self.0.values::<i64>();
        splits[row] as usize..splits[row + 1] as usize
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.values::<i64>().windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }

    /// The row of the value at `index`, and its place in that row.
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let splits = self.0.values::<i64>();
        let row = splits.partition_point(|&start| start as usize <= index) - 1;
        (row, index - splits[row] as usize)
    }

    pub(super) fn to_tensor(&self, cx: &Context<'_>, dtype: DType) -> KernelResult<Tensor> {
        let total = self.total();
        ensure!(dtype == DType::I64 || i32::try_from(total).is_ok(), "{total} values are too many for {dtype} splits");
        cx.cast(&self.0, dtype)
    }

    /// The indices, values and shape of a sparse matrix with these rows.
    pub(super) fn to_sparse(&self, cx: &Context<'_>, values: Tensor) -> Tensors {
        let mut indices = cx.allocate(DType::I64, &[self.total(), 2])?;
        let mut shape = cx.allocate(DType::I64, &[2])?;
        let pairs = indices.values_mut::<i64>().as_chunks_mut().0;
        let mut width = 0;
        for (row, range) in (0..).zip(self.rows()) {
            width = width.max(range.len());
            (0..).zip(&mut pairs[range]).for_each(|(column, pair)| *pair = [row, column]);
        }
        shape.values_mut().copy_from_slice(&[self.count() as i64, width as i64]);
        Ok([indices, values, shape].into())
    }
}

/// The types of what [`Splits::to_sparse`] gives.
pub(super) fn sparse_types(dtype: DType) -> List<TensorType> {
    let pair = Dim::from(2);
    [TensorType::new(DType::I64, [Dim::UNKNOWN, pair]), values_type(dtype), TensorType::new(DType::I64, [pair])].into()
}

/// The values of all the rows, in one vector.
pub(super) fn values_type(dtype: DType) -> TensorType {
    TensorType::new(dtype, [Dim::UNKNOWN])
}

/// The number of rows, from an operand of splits.
pub(super) fn row_count(splits: Fact<'_>) -> KernelResult<Dim> {
    let [len] = splits.of_rank()?;
    ensure!(len.get() != Some(0), "{splits} must not be empty");
    Ok(len.map(|len| len - 1))
}

/// An attribute that chooses between `i64`, the default, and `i32`.
pub(super) fn splits_dtype(attrs: &Attrs, name: &str) -> KernelResult<DType> {
    let dtype = attrs.get_or(name, DType::I64)?;
    ensure!(DTypes::INDICES.contains(dtype), "{name} is {dtype}, but must be i32 or i64");
    Ok(dtype)
}
