//! Singular values and eigenvalues. A vector's sign is arbitrary, so it may differ from TensorFlow's, except in [`jacobi`].

use nalgebra::{DMatrix, SVD, SymmetricEigen};

use super::{INPUT, jacobi, square};
use crate::prelude::*;

/// An iteration that has not converged after so many steps for each value never will.
const STEPS_PER_VALUE: usize = 100;

/// Decomposes each matrix into one part for each of the first `count` results. Parts of a matrix that is not finite are NaN.
fn decompose_each(
    cx: &Context<'_>,
    matrices: &Tensor,
    results: usize,
    count: usize,
    decompose: impl Fn(DMatrix<f64>) -> Option<Vec<DMatrix<f64>>>,
) -> Tensors {
    let (batch, own) = matrices.shape().split_at(matrices.rank() - 2);
    let (input, total) = (cx.cast(matrices, DType::F64)?, batch.iter().product::<usize>());
    let mut outs =
        (0..results).map(|at| cx.allocate(DType::F64, cx.output_shape(at)?)).collect::<KernelResult<Vec<_>>>()?;
    ensure!(!input.is_empty() || outs.iter().all(Tensor::is_empty), "a matrix without elements has no full basis");
    for (index, values) in input.values::<f64>().chunks_exact((own[0] * own[1]).max(1)).enumerate() {
        cx.cpu.check_interrupt();
        let parts = decompose(DMatrix::from_row_slice(own[0], own[1], values));
        for (at, out) in outs.iter_mut().enumerate().take(count) {
            let len = out.len() / total;
            let slots = &mut out.values_mut::<f64>()[index * len..][..len];
            match &parts {
                Some(parts) => slots.copy_from_slice(parts[at].transpose().as_slice()),
                None => slots.fill(f64::NAN),
            }
        }
    }
    outs.iter().map(|out| cx.cast(out, matrices.dtype())).collect()
}

fn if_finite(matrix: DMatrix<f64>) -> Option<DMatrix<f64>> {
    matrix.iter().all(|value| value.is_finite()).then_some(matrix)
}

/// Extends orthonormal columns to a basis.
fn completed(columns: &DMatrix<f64>) -> DMatrix<f64> {
    let size = columns.nrows();
    let mut basis = columns.clone().resize_horizontally(size, 0.0).qr().q();
    basis.columns_mut(0, columns.ncols()).copy_from(columns);
    basis
}

pub(super) struct Svd {
    gives_vectors: bool,
    is_full: bool,
}

impl Kernel for Svd {
    const DEF: KernelDef =
        KernelDef::pure("tf.Svd", "The singular values of each matrix, greatest first, and their vectors.")
            .inputs(INPUT)
            .outputs(&[Output::one("s"), Output::one("u"), Output::one("v")])
            .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { gives_vectors: attrs.get_or("compute_uv", true)?, is_full: attrs.get_or("full_matrices", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].of_rank_at_least(2)?;
        let (batch, own) = dims.split_at(dims.len() - 2);
        let least = own[0].get().zip(own[1].get()).map_or(Dim::UNKNOWN, |(rows, columns)| rows.min(columns).into());
        let of = |own: &[Dim]| args[0].shaped(batch.iter().chain(own).copied());
        let vectors = |size: Dim| match self.gives_vectors {
            true => of(&[size, if self.is_full { size } else { least }]),
            false => args[0].shaped([0.into()]),
        };
        Ok([of(&[least]), vectors(own[0]), vectors(own[1])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        decompose_each(cx, &args[0], 3, if self.gives_vectors { 3 } else { 1 }, |matrix| {
            let (wanted, steps) = (self.gives_vectors, STEPS_PER_VALUE * matrix.nrows().min(matrix.ncols()));
            let matrix = if_finite(matrix)?;
            if matrix.ncols() <= jacobi::MAX_COLUMNS {
                return Some(jacobi::singular_values(matrix, self.is_full).into());
            }
            let found = SVD::try_new(matrix, wanted, wanted, 5.0 * f64::EPSILON, steps)?;
            let values = DMatrix::from_column_slice(found.singular_values.len(), 1, found.singular_values.as_slice());
            let vectors = found.u.into_iter().chain(found.v_t.map(|rows| rows.transpose()));
            Some([values].into_iter().chain(vectors.map(|it| if self.is_full { completed(&it) } else { it })).collect())
        })
    }
}

pub(super) struct SelfAdjointEig {
    gives_vectors: bool,
}

impl Kernel for SelfAdjointEig {
    const DEF: KernelDef = KernelDef::pure(
        "tf.SelfAdjointEigV2",
        "The eigenvalues of each symmetric matrix, least first, and their vectors.",
    )
    .inputs(INPUT)
    .outputs(&[Output::one("e"), Output::one("v")])
    .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { gives_vectors: attrs.get_or("compute_v", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (batch, size) = square(args[0])?;
        let vectors = if self.gives_vectors { args[0].to_type() } else { args[0].shaped([0.into()]) };
        Ok([args[0].shaped(batch.iter().copied().chain([size])), vectors].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        decompose_each(cx, &args[0], 2, if self.gives_vectors { 2 } else { 1 }, |mut matrix| {
            // As in TensorFlow, only the lower triangle counts.
            matrix.fill_upper_triangle_with_lower_triangle();
            let size = matrix.nrows();
            let found = SymmetricEigen::try_new(if_finite(matrix)?, f64::EPSILON, STEPS_PER_VALUE * size)?;
            let mut order: Vec<usize> = (0..size).collect();
            order.sort_by(|&a, &b| found.eigenvalues[a].total_cmp(&found.eigenvalues[b]));
            let values = DMatrix::from_fn(size, 1, |row, _| found.eigenvalues[order[row]]);
            Some(vec![values, found.eigenvectors.select_columns(&order)])
        })
    }
}
