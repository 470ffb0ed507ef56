//! The features that an op's attributes ask for, and the results that they give.

use chainrt_ops::prelude::*;

use super::batch::{Batch, Wanted};

/// What a feature can hold.
pub(super) const FEATURE_DTYPES: DTypes = DTypes::of(&[DType::F32, DType::I64, DType::String]);

pub(super) struct Dense {
    pub dtype: DType,
    /// The first may be unknown: it is then that of the longest example, and the others are padded.
    pub dims: Vec<Dim>,
    /// The product of the known sizes.
    pub step_len: usize,
}

impl Dense {
    fn new(dtype: DType, dims: Option<Vec<Dim>>) -> KernelResult<Self> {
        let Some(dims) = dims else { bail!("each of dense_shapes must have a known rank") };
        let Ok(step) = Dim::to_sizes(dims.strip_prefix(&[Dim::UNKNOWN]).unwrap_or(&dims)) else {
            bail!("only the first size of the dense shape {} may be unknown", Bracketed(&dims))
        };
        Ok(Self { dtype, step_len: Dim::product(Dim::from_sizes(step)).known()?, dims })
    }

    pub fn is_padded(&self) -> bool {
        self.dims.first() == Some(&Dim::UNKNOWN)
    }

    fn check_default(&self, default: Fact<'_>) -> KernelResult<()> {
        ensure!(default.dtype() == self.dtype, "{default} must be {}, as the attribute Tdense says", self.dtype);
        let len = Dim::product(default.dims()?);
        let shape = Bracketed(&self.dims);
        if self.is_padded() {
            ensure!(len.may_be(1), "{default} must have one element, with which to pad to the shape {shape}");
        } else {
            let fits = len.may_be(0) || Dim::merge_all(default.dims()?, &self.dims).is_some();
            ensure!(fits, "{default} must be empty or have the shape {shape}");
        }
        Ok(())
    }
}

pub(super) struct Ragged {
    pub values: DType,
    pub splits: DType,
}

pub(super) struct Schema {
    pub sparse: Vec<DType>,
    pub dense: Vec<Dense>,
    pub ragged: Vec<Ragged>,
}

impl Schema {
    /// The sparse and the dense features. `sparse_count` is the attribute that repeats the number of the former.
    pub fn read(attrs: &Attrs, sparse_count: &str) -> KernelResult<Self> {
        Self::read_named(attrs, "", sparse_count, "Tdense")
    }

    /// Reads one of an op's several schemas, whose other attributes start with `prefix`.
    pub fn read_named(attrs: &Attrs, prefix: &str, sparse_count: &str, dense_types: &str) -> KernelResult<Self> {
        let [sparse_types, dense_shapes] = ["sparse_types", "dense_shapes"].map(|name| format!("{prefix}{name}"));
        let sparse = dtype_list(attrs, &sparse_types, FEATURE_DTYPES)?;
        check_count(sparse_count, attrs.get_or(sparse_count, sparse.len())?, &sparse_types, sparse.len())?;
        let dtypes = dtype_list(attrs, dense_types, FEATURE_DTYPES)?;
        let shapes: Vec<Option<Vec<Dim>>> = attrs.get_or(&dense_shapes, Vec::new())?;
        check_count(&dense_shapes, shapes.len(), dense_types, dtypes.len())?;
        let dense = dtypes.into_iter().zip(shapes).map(|(dtype, dims)| Dense::new(dtype, dims));
        Ok(Self { sparse, dense: dense.collect::<KernelResult<_>>()?, ragged: Vec::new() })
    }

    pub fn with_ragged(self, attrs: &Attrs, prefix: &str) -> KernelResult<Self> {
        let [value_types, split_types] = ["value", "split"].map(|name| format!("{prefix}ragged_{name}_types"));
        let values = dtype_list(attrs, &value_types, FEATURE_DTYPES)?;
        let splits = dtype_list(attrs, &split_types, DTypes::INDICES)?;
        check_count(&split_types, splits.len(), &value_types, values.len())?;
        let ragged = values.into_iter().zip(splits).map(|(values, splits)| Ragged { values, splits });
        Ok(Self { ragged: ragged.collect(), ..self })
    }

    /// The dtypes of the sparse features, then of the dense, then of the ragged.
    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        (self.sparse.iter().copied())
            .chain(self.dense.iter().map(|dense| dense.dtype))
            .chain(self.ragged.iter().map(|ragged| ragged.values))
    }

    /// Only a dense feature that is not padded to the longest example has a row that depends on its own example alone.
    pub fn mapped_axis(&self, query: AxisQuery) -> Option<usize> {
        let dense = self.dense.get(query.result.checked_sub(3 * self.sparse.len())?)?;
        (!dense.is_padded()).then_some(query.of(0)?.axis)
    }

    /// `batch` is the shape of the serialized examples.
    pub fn result_types(&self, batch: &[Dim], defaults: &[Fact<'_>]) -> Types {
        check_count("dense_defaults", defaults.len(), "Tdense", self.dense.len())?;
        self.dense.iter().zip(defaults).try_for_each(|(dense, &default)| dense.check_default(default))?;
        let rank = Dim::from(batch.len() + 1);
        let splits = batch.first().map_or(0.into(), |&count| count + 1);
        let sparse = self.sparse.iter();
        let ragged = self.ragged.iter();
        let batched = |dense: &Dense| TensorType::new(dense.dtype, batch.iter().chain(&dense.dims).copied());
        Ok((sparse.clone().map(|_| TensorType::new(DType::I64, [Dim::UNKNOWN, rank])))
            .chain(sparse.clone().map(|&dtype| TensorType::new(dtype, [Dim::UNKNOWN])))
            .chain(sparse.map(|_| TensorType::new(DType::I64, [rank])))
            .chain(self.dense.iter().map(batched))
            .chain(ragged.clone().map(|ragged| TensorType::new(ragged.values, [Dim::UNKNOWN])))
            .chain(ragged.map(|ragged| TensorType::new(ragged.splits, [splits])))
            .collect())
    }

    /// The results, for operands that begin with the examples and end with the defaults. The keys are those of the
    /// sparse features, then the dense, then the ragged.
    pub fn parse<'a>(
        &self,
        cx: &Context<'_>,
        args: &Args<'_>,
        names: &[ByteString],
        keys: impl Iterator<Item = &'a ByteString>,
    ) -> Tensors {
        let wanted: Vec<Wanted<'_>> = keys.zip(self.dtypes()).map(|(key, dtype)| Wanted { key, dtype }).collect();
        let batch = Batch::decode(cx, &args[0], names, &wanted)?;

        let sparse = 0..self.sparse.len();
        let dense = (sparse.end..).zip(&self.dense).zip(args.iter().skip(args.len() - self.dense.len()));
        let ragged = (sparse.end + self.dense.len()..).zip(&self.ragged);
        (sparse.clone().map(|column| batch.sparse_indices(cx, column)))
            .chain(sparse.clone().map(|column| batch.values(cx, column)))
            .chain(sparse.map(|column| batch.sparse_shape(cx, column)))
            .chain(dense.map(|((column, dense), default)| batch.dense(cx, column, dense, default)))
            .chain(ragged.clone().map(|(column, _)| batch.values(cx, column)))
            .chain(ragged.map(|(column, ragged)| batch.row_splits(cx, column, ragged.splits)))
            .collect()
    }
}

fn dtype_list(attrs: &Attrs, name: &str, allowed: DTypes) -> KernelResult<Vec<DType>> {
    let dtypes: Vec<DType> = attrs.get_or(name, Vec::new())?;
    match dtypes.iter().find(|&&dtype| !allowed.contains(dtype)) {
        Some(dtype) => bail!("{name} has {dtype}, but each must be one of: {allowed}"),
        None => Ok(dtypes),
    }
}

pub(super) fn check_count(name: &str, count: usize, other: &str, other_count: usize) -> KernelResult<()> {
    ensure!(count == other_count, "{name} is for {count} features, but {other} is for {other_count}");
    Ok(())
}
