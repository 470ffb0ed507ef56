//! Every way to choose one feature from each column of a row, as text or as a hash.

use chainrt_ops::prelude::*;

use super::columns::Column;
use crate::strings::hashing::{Hash, combine};
use crate::strings::rows::Splits;
use crate::strings::{READ, WRITE, check_room_for_strings, generate, join, string, total_bytes};

pub(super) struct Product {
    columns: Vec<Column>,
    /// The row splits of the result.
    pub(super) rows: Splits,
}

pub(super) struct Hashing {
    pub(super) strings: Hash,
    /// The hash of a sparse integer's low four bytes, as in TensorFlow, or `None` if the integer is its own hash.
    pub(super) sparse_integers: Option<Hash>,
    pub(super) dense_integers: Option<Hash>,
    /// Goes before the first feature.
    pub(super) seed: Option<u64>,
    /// The number of buckets. If it is not positive, there are as many as there can be.
    pub(super) buckets: i64,
}

impl Hashing {
    fn of_features(&self, cx: &Context<'_>, column: &Column) -> KernelResult<Tensor> {
        let shape = column.values.shape();
        if let Some(strings) = column.values.as_slice::<ByteString>() {
            return generate(cx, shape, READ, &|index, _| Ok(self.strings.of(&strings[index]) as i64));
        }
        let integers = column.values.values::<i64>();
        match if column.is_dense { self.dense_integers } else { self.sparse_integers } {
            Some(hash) => {
                generate(cx, shape, READ, &|index, _| Ok(hash.of(&(integers[index] as u32).to_le_bytes()) as i64))
            }
            None => Ok(column.values.clone()),
        }
    }
}

fn as_text(cx: &Context<'_>, column: &Column) -> KernelResult<Tensor> {
    let Some(integers) = column.values.as_slice::<i64>() else { return Ok(column.values.clone()) };
    generate(cx, &[integers.len()], WRITE, &|index, _| string(itoa::Buffer::new().format(integers[index]).as_bytes()))
}

impl Product {
    pub(super) fn of(cx: &Context<'_>, columns: Vec<Column>) -> KernelResult<Self> {
        let batch_size = columns.first().map_or(0, |column| column.rows.count());
        let rows = Splits::from_lengths(cx, batch_size, &mut |row| {
            Ok(columns.iter().map(|column| column.rows.row(row).len()).fold(1, usize::saturating_mul))
        })?;
        Ok(Self { columns, rows })
    }

    /// What the cross at `index` takes from each of `features`, which are parallel to the columns. The last column
    /// varies fastest.
    fn members<'a, T: Element>(&'a self, features: &'a [Tensor], index: usize) -> impl Iterator<Item = &'a T> {
        let (row, mut place) = self.rows.locate(index);
        let mut stride = self.rows.row(row).len();
        self.columns.iter().zip(features).map(move |(column, features)| {
            let choices = &features.values::<T>()[column.rows.row(row)];
            stride /= choices.len();
            let chosen = &choices[place / stride];
            place %= stride;
            chosen
        })
    }

    pub(super) fn joined(&self, cx: &Context<'_>, separator: &[u8]) -> KernelResult<Tensor> {
        let texts = self.columns.iter().map(|column| as_text(cx, column)).collect::<KernelResult<Vec<_>>>()?;
        let bytes = self.columns.iter().zip(&texts).flat_map(|(column, texts)| {
            column.rows.rows().zip(self.rows.rows()).map(|(choices, crosses)| {
                let uses = crosses.len().checked_div(choices.len()).unwrap_or(0);
                let separators = crosses.len().saturating_mul(separator.len());
                total_bytes(&texts.values()[choices]).saturating_mul(uses).saturating_add(separators)
            })
        });
        check_room_for_strings(self.rows.total(), bytes.fold(0, usize::saturating_add))?;
        generate(cx, &[self.rows.total()], WRITE, &|index, buffer| join(buffer, self.members(&texts, index), separator))
    }

    pub(super) fn hashed(&self, cx: &Context<'_>, hashing: &Hashing) -> KernelResult<Tensor> {
        let hashes =
            self.columns.iter().map(|column| hashing.of_features(cx, column)).collect::<KernelResult<Vec<_>>>()?;
        let buckets = if hashing.buckets > 0 { hashing.buckets } else { i64::MAX } as u64;
        generate(cx, &[self.rows.total()], READ * hashes.len(), &|index, _| {
            let members = self.members::<i64>(&hashes, index).map(|&hash| hash as u64);
            Ok((hashing.seed.into_iter().chain(members).reduce(combine).unwrap_or(0) % buckets) as i64)
        })
    }
}
