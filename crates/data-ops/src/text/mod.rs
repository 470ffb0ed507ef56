//! The ops of TensorFlow Text. Offsets count bytes within each string, and an end is exclusive.

mod fast_wordpiece;
mod ngrams;
mod normalizing;
mod scripts;
mod sentencepiece;
mod serialized;
mod splitting;
mod tokens;
mod trimming;
mod unicode;
mod wordpiece;

use chainrt_ops::prelude::*;

use crate::sparse::splits::{checked_span, row_ranges};

pub(super) const FAMILIES: &[&[Entry]] = &[
    fast_wordpiece::KERNELS,
    ngrams::KERNELS,
    normalizing::KERNELS,
    scripts::KERNELS,
    sentencepiece::KERNELS,
    splitting::KERNELS,
    trimming::KERNELS,
    wordpiece::KERNELS,
];

const STRINGS: Input = Input::of("input_values", DTypes::STRING);
const I32: DTypes = DTypes::of(&[DType::I32]);
/// A model that is a flatbuffer.
const BYTES: DTypes = DTypes::of(&[DType::U8]);

fn splits_dtype(attrs: &Attrs) -> KernelResult<DType> {
    let dtype = attrs.get_or("Tsplits", DType::I64)?;
    ensure!(DTypes::INDICES.contains(dtype), "Tsplits is {dtype}, but must be i32 or i64");
    Ok(dtype)
}

/// The type of a vector whose length depends on the data.
fn vector(dtype: DType) -> TensorType {
    TensorType::new(dtype, [Dim::UNKNOWN])
}

/// The type of the splits that have a row for each element of an operand.
fn splits_for(strings: Fact<'_>, dtype: DType) -> TensorType {
    TensorType::new(dtype, [strings.dims().map_or(Dim::UNKNOWN, Dim::product) + 1])
}

/// The rows of `len` values that an operand of splits describes. It has passed `row_count`.
fn rows_of(cx: &Context<'_>, splits: &Tensor, len: usize) -> KernelResult<Vec<std::ops::Range<usize>>> {
    let splits = cx.cast(splits, DType::I64)?;
    checked_span(splits.values(), len)?;
    Ok(row_ranges(splits.values()).collect())
}

/// A vector of an integer dtype.
fn integers(cx: &Context<'_>, dtype: DType, values: impl Iterator<Item = i64> + Clone) -> KernelResult<Tensor> {
    let mut out = cx.allocate(DType::I64, &[values.clone().count()])?;
    // A `zip` would pull the values one by one, which is slow for those of nested lists.
    let slots = out.values_mut::<i64>();
    values.enumerate().for_each(|(index, value)| slots[index] = value);
    crate::sparse::splits::narrowed(cx, &out, dtype)
}

/// The splits of rows of these lengths.
fn splits_of(cx: &Context<'_>, dtype: DType, lengths: impl Iterator<Item = usize> + Clone) -> KernelResult<Tensor> {
    let ends = lengths.scan(0, |total, length| {
        *total += length as i64;
        Some(*total)
    });
    integers(cx, dtype, std::iter::once(0).chain(ends))
}
