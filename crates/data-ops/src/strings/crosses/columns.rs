//! The operands of a cross: matrices of features with a row for each example, which may be ragged, sparse or dense.

use chainrt_ops::prelude::*;

use crate::strings::rows::{Splits, row_count};

pub(super) const FEATURES: DTypes = DTypes::of(&[DType::I64, DType::String]);
const I64: DTypes = DTypes::of(&[DType::I64]);

/// A column, as the places of its operands.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Ragged { values: usize, splits: usize },
    Sparse { indices: usize, values: usize, shape: usize },
    Dense { values: usize },
}

/// The columns of an op, in the order in which they are crossed.
pub(super) struct Sources {
    list: Vec<Source>,
    operand_count: usize,
}

pub(super) struct Column {
    pub(super) values: Tensor,
    pub(super) rows: Splits,
    pub(super) is_dense: bool,
}

fn typed<'a>(operand: Fact<'a>, name: &'static str, dtypes: DTypes) -> KernelResult<Fact<'a>> {
    let operand = operand.named(name);
    ensure!(dtypes.contains(operand.dtype()), "the dtype of {operand} must be one of: {dtypes}");
    Ok(operand)
}

impl Source {
    /// Checks the operands, and gives what is known of the number of rows.
    fn batch_size(self, args: &[Fact<'_>]) -> KernelResult<Dim> {
        match self {
            Self::Ragged { values, splits } => {
                typed(args[values], "ragged values", FEATURES)?.of_rank::<1>()?;
                row_count(typed(args[splits], "row splits", DTypes::INDICES)?)
            }
            Self::Sparse { indices, values, shape } => {
                let indices = typed(args[indices], "indices", I64)?;
                let shape = typed(args[shape], "a shape", I64)?;
                let values = typed(args[values], "sparse values", FEATURES)?;
                let [count, width] = indices.of_rank()?;
                let [len] = values.of_rank()?;
                let [rank] = shape.of_rank()?;
                ensure!(width.may_be(2) && rank.may_be(2), "{indices} and {shape} must be those of a matrix");
                ensure!(count.may_be(len), "{indices} must have a row for each of {values}");
                shape.size()
            }
            Self::Dense { values } => Ok(typed(args[values], "a dense input", FEATURES)?.of_rank::<2>()?[0]),
        }
    }

    fn read(self, cx: &Context<'_>, args: &Args<'_>, batch_size: usize) -> KernelResult<Column> {
        let (values, rows) = match self {
            Self::Ragged { values, splits } => {
                (values, Splits::read(cx, args.fact(splits).named("row splits"), args[values].len())?)
            }
            Self::Sparse { indices, values, .. } => (values, sparse_rows(cx, &args[indices], batch_size)?),
            Self::Dense { values } => {
                (values, Splits::from_lengths(cx, batch_size, &mut |_| Ok(args[values].shape()[1]))?)
            }
        };
        Ok(Column { values: args[values].clone(), rows, is_dense: matches!(self, Self::Dense { .. }) })
    }
}

fn sparse_rows(cx: &Context<'_>, indices: &Tensor, batch_size: usize) -> KernelResult<Splits> {
    let mut rest = indices.values::<i64>().as_chunks::<2>().0;
    let rows = Splits::from_lengths(cx, batch_size, &mut |row| {
        let len = rest.iter().take_while(|index| index[0] == row as i64).count();
        rest = &rest[len..];
        Ok(len)
    })?;
    match rest.first() {
        Some(index) => bail!("the index {} is out of order, or outside the {batch_size} rows", Bracketed(index)),
        None => Ok(rows),
    }
}

impl Sources {
    /// Reads a letter for each column: `R`, `S` or `D`. The operands are grouped otherwise: all the ragged values, all
    /// their splits, then the sparse indices, values and shapes likewise, and then the dense matrices.
    pub(super) fn in_order(order: &str) -> KernelResult<Self> {
        let [ragged, sparse, dense] = ['R', 'S', 'D'].map(|kind| order.matches(kind).count());
        let first_sparse = 2 * ragged;
        let first_dense = 2 * ragged + 3 * sparse;
        let mut raggeds = (0..ragged).map(|values| Source::Ragged { values, splits: values + ragged });
        let mut sparses = (first_sparse..).map(|indices| Source::Sparse {
            indices,
            values: indices + sparse,
            shape: indices + 2 * sparse,
        });
        let mut denses = (first_dense..).map(|values| Source::Dense { values });
        let source = |kind| match kind {
            'R' => raggeds.next(),
            'S' => sparses.next(),
            'D' => denses.next(),
            _ => None,
        };
        let Some(list) = order.chars().map(source).collect() else {
            bail!("input_order {order:?} may only hold R, S and D")
        };
        Ok(Self { list, operand_count: first_dense + dense })
    }

    /// The sparse columns and then the dense ones, as many as the attributes have dtypes.
    pub(super) fn sparse_then_dense(attrs: &Attrs) -> KernelResult<Self> {
        let count = |name| attrs.get::<Vec<DType>>(name).map(|dtypes| dtypes.len());
        Self::in_order(&("S".repeat(count("sparse_types")?) + &"D".repeat(count("dense_types")?)))
    }

    /// Checks the operands of all the columns, and gives what is known of the number of rows, which they share.
    pub(super) fn batch_size(&self, args: &[Fact<'_>]) -> KernelResult<Dim> {
        let wanted = self.operand_count;
        let given = args.len();
        ensure!(wanted == given, "the attributes describe {wanted} operands of columns, but there are {given}");
        let mut shared = if self.list.is_empty() { Dim::from(0) } else { Dim::UNKNOWN };
        for (index, source) in self.list.iter().enumerate() {
            let own = source.batch_size(args)?;
            let Some(merged) = shared.merge(own) else {
                bail!("column {index} has {own} rows, but those before it have {shared}")
            };
            shared = merged;
        }
        Ok(shared)
    }

    pub(super) fn read(&self, cx: &Context<'_>, args: &Args<'_>) -> KernelResult<Vec<Column>> {
        let batch_size = self.batch_size(&args.facts()[..self.operand_count])?.known()?;
        self.list.iter().map(|source| source.read(cx, args, batch_size)).collect()
    }
}
