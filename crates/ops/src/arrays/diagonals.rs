//! Bands of diagonals, packed as the rows of a matrix with the highest diagonal first.

use super::broadcast;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<MatrixDiagV3>(), entry::<MatrixDiagPartV3>(), entry::<MatrixSetDiagV3>()];

const I32: DTypes = DTypes::of(&[DType::I32]);

/// Whether the diagonals above the main one, and those below it, are packed against the end of their rows.
#[derive(Clone, Copy)]
struct Alignment {
    above: bool,
    below: bool,
}

impl Alignment {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        let choices = [
            ("RIGHT_LEFT", (true, false)),
            ("LEFT_RIGHT", (false, true)),
            ("LEFT_LEFT", (false, false)),
            ("RIGHT_RIGHT", (true, true)),
        ];
        attrs.choice("align", &choices, true).map(|(above, below)| Self { above, below })
    }
}

/// Both ends are included. The main diagonal is 0, and those above it are positive.
#[derive(Clone, Copy)]
struct Band {
    lowest: i64,
    highest: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Pack,
    Unpack,
}

impl Band {
    fn read(k: Fact<'_>) -> KernelResult<Self> {
        ensure!(k.rank()? <= 1, "{k} must be a scalar or a vector");
        match *k.ints()? {
            [only] => Ok(Self { lowest: only, highest: only }),
            [lowest, highest] if lowest <= highest => Ok(Self { lowest, highest }),
            [lowest, highest] => bail!("k runs from {lowest} down to {highest}, but must not descend"),
            _ => bail!("{k} must have one or two entries"),
        }
    }

    fn count(self) -> usize {
        (self.highest - self.lowest + 1) as usize
    }

    /// The row and the column in which the longest diagonal starts.
    fn corner(self) -> [usize; 2] {
        [(-self.highest).max(0) as usize, self.lowest.max(0) as usize]
    }

    fn longest(self, rows: usize, columns: usize) -> usize {
        let [top, left] = self.corner();
        (rows - top).min(columns - left)
    }

    /// The shape of this band of each of `matrices`. A single diagonal has no axis for the band.
    fn packed(self, matrices: Fact<'_>) -> KernelResult<Dims> {
        let [batch @ .., rows, columns] = matrices.dims()? else { bail!("{matrices} must have at least rank 2") };
        for diagonal in [self.lowest, self.highest] {
            let limit = if diagonal < 0 { rows } else { columns };
            let exists = diagonal == 0 || limit.get().is_none_or(|size| diagonal.unsigned_abs() < size as u64);
            ensure!(exists, "{matrices} has no diagonal {diagonal}");
        }
        let len =
            rows.get().zip(columns.get()).map_or(Dim::UNKNOWN, |(rows, columns)| self.longest(rows, columns).into());
        Ok(batch.iter().copied().chain((self.count() > 1).then(|| self.count().into())).chain([len]).collect())
    }

    /// Copies the cells of the band, and leaves the rest of `out` as it is.
    fn copy(self, cx: &Context<'_>, alignment: Alignment, direction: Direction, source: &Tensor, out: &mut Tensor) {
        let matrices = if direction == Direction::Pack { source.shape() } else { out.shape() };
        let (rows, columns) = (matrices[matrices.len() - 2], matrices[matrices.len() - 1]);
        let longest = self.longest(rows, columns);
        let from_and_to = |[cell, packed]: [usize; 2]| match direction {
            Direction::Pack => [cell, packed],
            Direction::Unpack => [packed, cell],
        };
        let [source_len, out_len] = from_and_to([rows * columns, self.count() * longest]);
        let [source_step, out_step] = from_and_to([columns + 1, 1]);
        let diagonals = self.lowest.max(1 - rows as i64)..=self.highest.min(columns as i64 - 1);
        let run = |diagonal: i64| {
            let alone = Self { lowest: diagonal, highest: diagonal };
            let ([top, left], len) = (alone.corner(), alone.longest(rows, columns));
            let is_at_end = if diagonal > 0 { alignment.above } else { alignment.below };
            let packed = (self.highest - diagonal) as usize * longest + if is_at_end { longest - len } else { 0 };
            (from_and_to([top * columns + left, packed]), len)
        };
        with_slot!(source.dtype(), T => {
            let source = source.slots::<T>();
            cx.for_rows(out.slots_mut::<T>(), out_len, self.count() * longest, |first, part| {
                for (matrix, out) in (first..).zip(part.chunks_mut(out_len)) {
                    for ([from, to], len) in diagonals.clone().map(run) {
                        let from = matrix * source_len + from;
                        (0..len).for_each(|at| out[to + at * out_step].clone_from(&source[from + at * source_step]));
                    }
                }
            });
        });
    }
}

struct MatrixDiagV3(Alignment);

impl Kernel for MatrixDiagV3 {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixDiagV3", "Matrices with the given diagonals, and padding elsewhere.").inputs(&[
            Input::main("diagonal"),
            Input::of("k", I32),
            Input::of("num_rows", I32),
            Input::of("num_cols", I32),
            Input::main("padding_value"),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[2..].iter().try_for_each(|arg| arg.of_rank::<0>().map(drop))?;
        let (diagonal, band) = (args[0], Band::read(args[1])?);
        let (batch, len) = match diagonal.of_rank_at_least(1)? {
            [batch @ .., len] if band.count() == 1 => (batch, *len),
            [batch @ .., count, len] if count.may_be(band.count()) => (batch, *len),
            _ => bail!("{diagonal} must have a row for each of {} diagonals", band.count()),
        };
        let (least, given) = (band.corner().map(|skipped| len + skipped), [args[2].int()?, args[3].int()?]);
        let matrix = if given == [-1, -1] {
            [len + band.corner()[0] + band.corner()[1]; 2]
        } else {
            let mut matrix = least;
            for (dim, size) in matrix.iter_mut().zip(given).filter(|&(_, size)| size != -1) {
                let fits = usize::try_from(size).is_ok_and(|size| dim.get().is_none_or(|least| least <= size));
                ensure!(fits, "{diagonal} does not fit a matrix of the shape {}", Bracketed(&given));
                *dim = (size as usize).into();
            }
            let is_spanned = matrix[0].may_be(least[0]) || matrix[1].may_be(least[1]);
            ensure!(is_spanned, "{diagonal} is too short for a matrix of the shape {}", Bracketed(&given));
            matrix
        };
        Ok(diagonal.shaped(batch.iter().copied().chain(matrix)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = broadcast(cx, &args[4], cx.output_shape(0)?)?;
        Band::read(args.fact(1))?.copy(cx, self.0, Direction::Unpack, &args[0], &mut out);
        Ok(out.into())
    }
}

struct MatrixDiagPartV3(Alignment);

impl Kernel for MatrixDiagPartV3 {
    const DEF: KernelDef =
        KernelDef::pure("tf.MatrixDiagPartV3", "Some diagonals of each matrix, padded to one length.").inputs(&[
            Input::main("input"),
            Input::of("k", I32),
            Input::main("padding_value"),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[2].check_scalar()?;
        Ok(args[0].shaped(Band::read(args[1])?.packed(args[0])?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = broadcast(cx, &args[2], cx.output_shape(0)?)?;
        Band::read(args.fact(1))?.copy(cx, self.0, Direction::Pack, &args[0], &mut out);
        Ok(out.into())
    }
}

struct MatrixSetDiagV3(Alignment);

impl Kernel for MatrixSetDiagV3 {
    const DEF: KernelDef = KernelDef::pure("tf.MatrixSetDiagV3", "Matrices with some diagonals replaced.").inputs(&[
        Input::main("input"),
        Input::main("diagonal"),
        Input::of("k", I32),
    ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, diagonal, k) = (args[0], args[1], args[2]);
        if let (Ok(given), Ok(_)) = (diagonal.dims(), k.value()) {
            let wanted = Band::read(k)?.packed(input)?;
            ensure!(Dim::merge_all(&wanted, given).is_some(), "{diagonal} must have the shape {}", Bracketed(&wanted));
        }
        Ok(input.to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        Band::read(args.fact(2))?.copy(cx, self.0, Direction::Unpack, &args[1], &mut out);
        Ok(out.into())
    }
}
