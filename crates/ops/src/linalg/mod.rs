//! Solving and factoring batches of real matrices. All but the cross product is computed in `f64`.

mod cross;
mod factors;
mod jacobi;
mod lu;
mod spectral;

use super::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<spectral::SelfAdjointEig>(),
    entry::<spectral::Svd>(),
    entry::<Cholesky>(),
    cross::ENTRY,
    entry::<LogMatrixDeterminant>(),
    entry::<lu::Lu>(),
    entry::<MatrixDeterminant>(),
    entry::<MatrixInverse>(),
    entry::<MatrixSolve>(),
    entry::<MatrixTriangularSolve>(),
];

const INPUT: &[Input] = &[Input::main("input")];
const SYSTEM: &[Input] = &[Input::main("matrix"), Input::main("rhs")];

/// The batch axes, and the size.
fn square(matrices: Fact<'_>) -> KernelResult<(&[Dim], Dim)> {
    let dims = matrices.of_rank_at_least(2)?;
    let (batch, own) = dims.split_at(dims.len() - 2);
    let Some(size) = own[0].merge(own[1]) else { bail!("{matrices} must be square") };
    Ok((batch, size))
}

/// `join` gives the batch axes of the solution from those of the two operands.
fn solution_type(args: &[Fact<'_>], join: fn(&[Dim], &[Dim]) -> Option<Dims>) -> Types {
    let (matrix, right, (batch, size)) = (args[0], args[1], square(args[0])?);
    let (right_batch, own) = right.of_rank_at_least(2)?.split_at(right.rank()? - 2);
    let Some(rows) = size.merge(own[0]) else { bail!("{right} must have as many rows as {matrix}") };
    let Some(batch) = join(batch, right_batch) else { bail!("the batch axes of {matrix} and {right} do not match") };
    Ok(right.shaped(batch.into_iter().chain([rows, own[1]])).into())
}

/// A copy in `f64` that can be overwritten, and the number of rows in each matrix.
fn working_copy(cx: &Context<'_>, matrices: &Tensor) -> KernelResult<(Tensor, usize)> {
    Ok((cx.writable(cx.cast(matrices, DType::F64)?)?, matrices.shape()[matrices.rank() - 2]))
}

/// Overwrites each matrix of `right`, which is not empty, with the solution for it.
fn solve(cx: &Context<'_>, matrices: &Tensor, is_adjoint: bool, mut right: Tensor) -> Tensors {
    let ((mut work, n), width) = (working_copy(cx, matrices)?, right.shape()[right.rank() - 1]);
    let systems = work.values_mut().chunks_exact_mut(n * n).zip(right.values_mut().chunks_exact_mut(n * width));
    for (index, (matrix, right)) in systems.enumerate() {
        if is_adjoint {
            factors::transpose(matrix, n);
        }
        factors::eliminate(cx.cpu, matrix, n, right);
        ensure!(factors::diagonal(matrix, n).all(|pivot| pivot.abs() > 0.0), "matrix {index} is not invertible");
        factors::substitute(cx.cpu, |i, j| matrix[i * n + j], n, false, right);
    }
    Ok(cx.cast(&right, matrices.dtype())?.into())
}

/// The sign of each determinant and the logarithm of its magnitude, in `f64`.
fn determinants(cx: &Context<'_>, matrices: &Tensor) -> KernelResult<[Tensor; 2]> {
    let ((mut work, n), shape) = (working_copy(cx, matrices)?, cx.output_shape(0)?);
    let (mut signs, mut logarithms) = (cx.allocate(DType::F64, shape)?, cx.allocate(DType::F64, shape)?);
    for index in 0..signs.len() {
        let matrix = &mut work.values_mut()[index * n * n..][..n * n];
        let exchanges = factors::eliminate(cx.cpu, matrix, n, &mut []);
        let sign = |pivot: f64| if pivot == 0.0 { 0.0 } else { pivot.signum() };
        signs.values_mut()[index] = exchanges * factors::diagonal(matrix, n).map(sign).product::<f64>();
        logarithms.values_mut()[index] = factors::diagonal(matrix, n).fold(0.0, |sum, pivot| sum + pivot.abs().ln());
    }
    Ok([signs, logarithms])
}

struct Cholesky;

impl Kernel for Cholesky {
    const DEF: KernelDef = KernelDef::pure("tf.Cholesky", "The lower factor of positive definite matrices, or NaN.")
        .inputs(INPUT)
        .dtypes(DTypes::FLOATS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        square(args[0]).map(|_| args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, n) = working_copy(cx, &args[0])?;
        cx.for_rows(out.values_mut(), n * n, n.saturating_pow(3), |_, matrices| {
            for matrix in matrices.chunks_exact_mut(n * n) {
                if !factors::cholesky(cx.cpu, matrix, n) {
                    (0..n * n).for_each(|at| matrix[at] = if at % n <= at / n { f64::NAN } else { 0.0 });
                }
            }
        });
        Ok(cx.cast(&out, args[0].dtype())?.into())
    }
}

struct MatrixInverse {
    is_adjoint: bool,
}

impl Kernel for MatrixInverse {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixInverse", "The inverse of each matrix.").inputs(INPUT).dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { is_adjoint: attrs.get_or("adjoint", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Cholesky.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut identity, n) = (cx.allocate(DType::F64, args[0].shape())?, args[0].shape()[args[0].rank() - 1]);
        for (at, slot) in identity.values_mut().iter_mut().enumerate() {
            *slot = f64::from(at % n == at / n % n);
        }
        solve(cx, &args[0], self.is_adjoint, identity)
    }
}

struct MatrixSolve {
    is_adjoint: bool,
}

impl Kernel for MatrixSolve {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixSolve", "Solves systems of linear equations.").inputs(SYSTEM).dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { is_adjoint: attrs.get_or("adjoint", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        solution_type(args, Dim::merge_all)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        solve(cx, &args[0], self.is_adjoint, working_copy(cx, &args[1])?.0)
    }
}

struct MatrixTriangularSolve {
    is_lower: bool,
    is_adjoint: bool,
}

/// Which matrix of `operand` is broadcast to matrix `index` of a result of `shape`.
fn broadcast_index(operand: &Tensor, shape: &[usize], mut index: usize) -> usize {
    let (mut position, mut stride) = (0, 1);
    for (&own, &size) in operand.shape().iter().rev().zip(shape.iter().rev()).skip(2) {
        (position, stride, index) = (position + index % size % own * stride, stride * own, index / size);
    }
    position
}

impl Kernel for MatrixTriangularSolve {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixTriangularSolve", "Solves triangular systems of linear equations.")
            .inputs(SYSTEM)
            .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { is_lower: attrs.get_or("lower", true)?, is_adjoint: attrs.get_or("adjoint", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        solution_type(args, Dim::broadcast)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (matrices, right) = (cx.cast(&args[0], DType::F64)?, cx.cast(&args[1], DType::F64)?);
        let shape = cx.output_shape(0)?;
        let (n, mut out) = (shape[shape.len() - 2], cx.allocate(DType::F64, shape)?);
        let len = n * shape[shape.len() - 1];
        cx.for_rows(out.values_mut::<f64>(), len, len.saturating_mul(n), |first, part| {
            for (index, out) in (first..).zip(part.chunks_exact_mut(len)) {
                out.copy_from_slice(&right.values()[broadcast_index(&right, shape, index) * len..][..len]);
                let matrix = &matrices.values::<f64>()[broadcast_index(&matrices, shape, index) * n * n..];
                let at = |i, j| if self.is_adjoint { matrix[j * n + i] } else { matrix[i * n + j] };
                factors::substitute(cx.cpu, at, n, self.is_lower != self.is_adjoint, out);
            }
        });
        Ok(cx.cast(&out, args[0].dtype())?.into())
    }
}

struct MatrixDeterminant;

impl Kernel for MatrixDeterminant {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixDeterminant", "The determinant of each matrix.").inputs(INPUT).dtypes(DTypes::FLOATS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(square(args[0])?.0.iter().copied()).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let [mut out, logarithms] = determinants(cx, &args[0])?;
        out.values_mut::<f64>().iter_mut().zip(logarithms.values::<f64>()).for_each(|(sign, size)| *sign *= size.exp());
        Ok(cx.cast(&out, args[0].dtype())?.into())
    }
}

struct LogMatrixDeterminant;

impl Kernel for LogMatrixDeterminant {
    const DEF: KernelDef =
        KernelDef::pure("tf.LogMatrixDeterminant", "The sign of each determinant, and the logarithm of its magnitude.")
            .inputs(INPUT)
            .outputs(&[Output::one("sign"), Output::one("log_abs_determinant")])
            .dtypes(DTypes::FLOATS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let ty = args[0].shaped(square(args[0])?.0.iter().copied());
        Ok([ty.clone(), ty].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        determinants(cx, &args[0])?.iter().map(|result| cx.cast(result, args[0].dtype())).collect()
    }
}
