//! The ops that know only the main diagonal. Those on matrices are the first versions of the ops on bands.

use super::{put_rows, take_rows, zeros};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<Diag<false>>(),
    entry::<Diag<true>>(),
    entry::<DiagPart<false>>(),
    entry::<DiagPart<true>>(),
    entry::<MatrixSetDiag>(),
];

/// The position of each cell on the diagonals of `len` elements, which are matrices of the shape `[rows, columns]`.
fn cells(len: usize, [rows, columns]: [usize; 2]) -> Vec<i64> {
    let starts = (0..len).step_by((rows * columns).max(1));
    starts.flat_map(|start| (0..rows.min(columns)).map(move |index| (start + index * (columns + 1)) as i64)).collect()
}

fn matrix_shape(matrices: &Tensor) -> [usize; 2] {
    *matrices.shape().last_chunk().expect("the shape rule has checked the rank")
}

fn diagonal_dims(matrices: Fact<'_>) -> KernelResult<Dims> {
    let [batch @ .., rows, columns] = matrices.dims()? else { bail!("{matrices} must have at least rank 2") };
    let len = rows.get().zip(columns.get()).map_or(Dim::UNKNOWN, |(rows, columns)| rows.min(columns).into());
    Ok(batch.iter().copied().chain([len]).collect())
}

/// With `BATCHED`, only the last axis is the diagonal. Otherwise the whole operand is.
struct Diag<const BATCHED: bool>;

impl<const BATCHED: bool> Kernel for Diag<BATCHED> {
    const DEF: KernelDef = match BATCHED {
        true => KernelDef::pure("tf.MatrixDiag", "Square matrices with the given diagonals, and zeros elsewhere."),
        false => KernelDef::pure("tf.Diag", "A tensor of twice the rank with the given diagonal, and zeros elsewhere."),
    }
    .inputs(const { &[Input::main("diagonal")] });

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].of_rank_at_least(1)?;
        Ok(args[0].shaped([dims, &dims[if BATCHED { dims.len() - 1 } else { 0 }..]].concat()).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = zeros(cx, args[0].dtype(), cx.output_shape(0)?)?;
        let matrix = if BATCHED { matrix_shape(&out) } else { [args[0].len(); 2] };
        put_rows(cx, &args[0], &cells(out.len(), matrix), 1, &mut out);
        Ok(out.into())
    }
}

struct DiagPart<const BATCHED: bool>;

impl<const BATCHED: bool> Kernel for DiagPart<BATCHED> {
    const DEF: KernelDef = match BATCHED {
        true => KernelDef::pure("tf.MatrixDiagPart", "The main diagonal of each matrix."),
        false => KernelDef::pure("tf.DiagPart", "The diagonal of a tensor whose shape is the same twice over."),
    }
    .inputs(const { &[Input::main("input")] });

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if BATCHED {
            return Ok(args[0].shaped(diagonal_dims(args[0])?).into());
        }
        let (first, second) = args[0].of_rank_at_least(2)?.split_at(args[0].rank()? / 2);
        let Some(dims) = Dim::merge_all(first, second) else { bail!("the halves of the shape of {} differ", args[0]) };
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = cx.output_shape(0)?;
        let matrix = if BATCHED { matrix_shape(&args[0]) } else { [shape.iter().product(); 2] };
        Ok(take_rows(cx, &args[0], &cells(args[0].len(), matrix), shape)?.into())
    }
}

struct MatrixSetDiag;

impl Kernel for MatrixSetDiag {
    const DEF: KernelDef = KernelDef::pure("tf.MatrixSetDiag", "Matrices with their main diagonals replaced.")
        .inputs(&[Input::main("input"), Input::main("diagonal")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let wanted = diagonal_dims(args[0])?;
        ensure!(
            Dim::merge_all(&wanted, args[1].dims()?).is_some(),
            "{} must have the shape {}",
            args[1],
            Bracketed(&wanted)
        );
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        put_rows(cx, &args[1], &cells(out.len(), matrix_shape(&out)), 1, &mut out);
        Ok(out.into())
    }
}
