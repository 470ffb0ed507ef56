//! The indices of a sparse tensor: one row of coordinates for each value.

use chainrt_ops::prelude::*;

/// The number of values and the rank of a sparse tensor.
pub(super) fn sparse_dims(indices: Fact<'_>, values: Fact<'_>, shape: Fact<'_>) -> KernelResult<[Dim; 2]> {
    let [count, _] = indices.of_rank()?;
    let [len] = values.of_rank()?;
    let Some(count) = count.merge(len) else { bail!("{indices} must have a row for each of {values}") };
    Ok([count, sparse_rank(indices, shape)?])
}

/// The rank of a sparse tensor, from its indices and a vector with an entry for each axis.
pub(super) fn sparse_rank(indices: Fact<'_>, shape: Fact<'_>) -> KernelResult<Dim> {
    let [_, columns] = indices.of_rank()?;
    let [len] = shape.of_rank()?;
    columns.merge(len).ok_or_else(|| KernelError::new(format!("{indices} must have a column for each of {shape}")))
}

/// The indices, the values and the shape of a sparse tensor.
pub(super) fn sparse_types(values: Fact<'_>, count: Dim, rank: Dim) -> Types {
    Ok([TensorType::new(DType::I64, [count, rank]), values.shaped([count]), TensorType::new(DType::I64, [rank])].into())
}

/// The size of one axis of a sparse tensor that must have that axis.
pub(super) fn dense_size(shape: Fact<'_>, axis: usize) -> KernelResult<Dim> {
    let [rank] = shape.of_rank()?;
    ensure!(rank.get().is_none_or(|rank| rank > axis), "{shape} is too short to have an axis {axis}");
    let Ok(sizes) = shape.value().map(Tensor::values::<i64>) else { return Ok(Dim::UNKNOWN) };
    ensure!(sizes[axis] >= 0, "the dense shape {} has a negative size", Bracketed(sizes));
    Ok((sizes[axis] as usize).into())
}

#[derive(Clone, Copy)]
pub(super) struct Coordinates<'a> {
    flat: &'a [i64],
    pub count: usize,
    pub rank: usize,
}

impl<'a> Coordinates<'a> {
    /// Views a matrix of `i64` as indices. A vector or a scalar holds indices into one axis.
    pub fn of(indices: &'a Tensor) -> Self {
        let size = |axis| indices.shape().get(axis).copied().unwrap_or(1);
        Self { flat: indices.values(), count: size(0), rank: size(1) }
    }

    pub fn get(self, entry: usize) -> &'a [i64] {
        &self.flat[entry * self.rank..][..self.rank]
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [i64]> + Clone {
        (0..self.count).map(move |entry| self.get(entry))
    }

    /// Checks as many leading axes as `shape` has.
    pub fn check_bounds(self, shape: &[i64]) -> KernelResult<()> {
        let is_outside = |index: &[i64]| index.iter().zip(shape).any(|(at, &size)| !(0..size).contains(at));
        match self.iter().position(is_outside) {
            Some(entry) => {
                bail!("indices[{entry}] = {} is outside the sizes {}", Bracketed(self.get(entry)), Bracketed(shape))
            }
            None => Ok(()),
        }
    }

    /// One coordinate of every entry.
    pub fn column(self, cx: &Context<'_>, axis: usize) -> KernelResult<Tensor> {
        super::collect_ints(cx, &[self.count], self.iter().map(|index| index[axis]))
    }
}

/// Where an index lies in row-major order. One that is out of bounds gives some number, and no panic.
pub(super) fn offset(index: &[i64], shape: &[i64]) -> i64 {
    index.iter().zip(shape).fold(0, |offset, (&at, &size)| offset.times(size).plus(at))
}
