//! Binary search in sorted rows.

use std::cmp::Ordering;

use chainrt_ops::arrays::index_dtype;
use chainrt_ops::prelude::*;

use super::{WIDE_REALS, check_countable};

pub(super) const KERNELS: &[Entry] = &[entry::<Bucketize>(), entry::<Bound<false>>(), entry::<Bound<true>>()];

/// Places each of `values` in its row of the matrix `sorted`: after its equals if `is_upper`, else before them. A NaN
/// counts as equal to everything. `values` is not empty, and has as many rows as `sorted` when read flat.
fn search(cx: &Context<'_>, sorted: &Tensor, values: &Tensor, is_upper: bool) -> KernelResult<Tensor> {
    let len = sorted.shape()[1];
    let per_row = values.len() / sorted.shape()[0];
    check_countable(len, DType::I32)?;
    let mut out = cx.allocate(DType::I32, values.shape())?;
    with_type!(REALS, values.dtype(), T => {
        let sorted = sorted.values::<T>();
        let values = values.values::<T>();
        cx.for_rows(out.values_mut::<i32>(), 1, 4 * (len + 2).ilog2() as usize, |mut at, mut rest| {
            while !rest.is_empty() {
                let part;
                (part, rest) = rest.split_at_mut(rest.len().min(per_row - at % per_row));
                let row = &sorted[at / per_row * len..][..len];
                for (place, value) in part.iter_mut().zip(&values[at..]) {
                    *place = if is_upper {
                        row.partition_point(|item| item.partial_cmp(value) != Some(Ordering::Greater))
                    } else {
                        row.partition_point(|item| item < value)
                    } as i32;
                }
                at += part.len();
            }
        });
        Ok(out)
    })
}

struct Bucketize {
    /// One row of `f32`.
    boundaries: Tensor,
}

impl Kernel for Bucketize {
    const DEF: KernelDef = KernelDef::pure("tf.Bucketize", "Counts the boundaries at or below each element.")
        .inputs(&[Input::main("input")])
        .dtypes(WIDE_REALS)
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let boundaries: Vec<f32> = attrs.get("boundaries")?;
        ensure!(boundaries.is_sorted(), "the boundaries {} must be sorted", Bracketed(&boundaries));
        Ok(Self { boundaries: Tensor::new(&[1, boundaries.len()], &boundaries)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().with_dtype(DType::I32).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        // TensorFlow rounds an integer to f32 before it compares.
        let dtype = if args[0].dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        Ok(search(cx, &cx.cast(&self.boundaries, dtype)?, &cx.cast(&args[0], dtype)?, true)?.into())
    }
}

const BOUND_INPUTS: &[Input] = &[Input::main("sorted_inputs"), Input::main("values")];

struct Bound<const IS_UPPER: bool> {
    out_type: DType,
}

impl<const IS_UPPER: bool> Kernel for Bound<IS_UPPER> {
    const DEF: KernelDef = match IS_UPPER {
        true => KernelDef::pure("tf.UpperBound", "The last place where each value would keep its row sorted."),
        false => KernelDef::pure("tf.LowerBound", "The first place where each value would keep its row sorted."),
    }
    .inputs(BOUND_INPUTS)
    .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { out_type: index_dtype(attrs, "out_type")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [sorted_rows, _] = args[0].of_rank()?;
        let [rows, per_row] = args[1].of_rank()?;
        let Some(rows) = rows.merge(sorted_rows) else {
            bail!("{} and {} must have the same number of rows", args[0], args[1])
        };
        Ok(TensorType::new(self.out_type, [rows, per_row]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(cx.cast(&search(cx, &args[0], &args[1], IS_UPPER)?, self.out_type)?.into())
    }
}
