//! Counting how often each small integer occurs, in all of a tensor or in each of its rows.

use std::iter::repeat_n;

use chainrt_ops::prelude::*;

use super::coordinates::{Coordinates, dense_size, sparse_dims};
use super::rows::{DROPPED, zeros};
use super::splits::{check_covering, row_count, row_ranges};
use super::{I32, I64, WIDE_REALS, collect_ints, given_size};

pub(super) const KERNELS: &[Entry] =
    &[entry::<Bincount>(), entry::<DenseBincount>(), entry::<RaggedBincount>(), entry::<SparseBincount>()];

const SIZE: Input = Input::index("size");
const WEIGHTS: Input = Input::main("weights");

/// The type of the bins, from the last two operands, which are the size and the weights.
fn bins_type(args: &[Fact<'_>], values: Fact<'_>, rows: Option<Dim>) -> Types {
    let size = args[args.len() - 2];
    let weights = args[args.len() - 1];
    if let (Ok(given), Ok(wanted)) = (weights.dims(), values.dims()) {
        let fits = Dim::product(given).may_be(0) || Dim::merge_all(given, wanted).is_some();
        ensure!(fits, "{weights} must be empty or have the shape of {values}");
    }
    Ok(weights.shaped(rows.into_iter().chain([given_size(size)?])).into())
}

/// `values` as `i64`, none of which is negative.
fn checked_values(cx: &Context<'_>, values: &Tensor) -> KernelResult<Tensor> {
    let wide = cx.cast(values, DType::I64)?;
    if let Some(value) = wide.values::<i64>().iter().find(|&&value| value < 0) {
        bail!("the values must not be negative, but one is {value}");
    }
    Ok(wide)
}

/// The place of each value in a matrix of bins, given the row of each.
fn bins_in_rows(cx: &Context<'_>, values: &Tensor, rows: impl Iterator<Item = usize>) -> KernelResult<Tensor> {
    let size = cx.output_shape(0)?[1] as i64;
    let bin = |(&value, row): (&i64, usize)| match (0..size).contains(&value) {
        // This wraps only if the result is too large to be allocated.
        true => size.times(row as i64).plus(value),
        false => DROPPED,
    };
    collect_ints(cx, &[values.len()], values.values().iter().zip(rows).map(bin))
}

#[derive(Clone, Copy)]
struct Tally {
    /// Whether a bin only says that something fell into it.
    is_binary: bool,
}

impl Tally {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { is_binary: attrs.get_or("binary_output", false)? })
    }

    /// The result, read flat, with a weight from the last operand added for each of `bins` that lies in it.
    fn count(self, cx: &Context<'_>, bins: &Tensor, args: &Args<'_>) -> Tensors {
        let weights = &args[args.len() - 1];
        let mut out = zeros(cx, weights.dtype(), cx.output_shape(0)?)?;
        with_type!([F32 f32, F64 f64, I32 i32, I64 i64], weights.dtype(), T => {
            let totals = out.values_mut::<T>();
            let weights = weights.values::<T>();
            for (at, &bin) in bins.values::<i64>().iter().enumerate() {
                if let Some(total) = totals.get_mut(bin as usize) {
                    *total = if self.is_binary { T::ONE } else { total.plus(*weights.get(at).unwrap_or(&T::ONE)) };
                }
            }
            Ok(out.into())
        })
    }
}

struct Bincount;

impl Kernel for Bincount {
    const DEF: KernelDef = KernelDef::pure("tf.Bincount", "Counts each integer below `size` in all of a tensor.")
        .inputs(&[Input::of("arr", I32), Input::of("size", I32), WEIGHTS])
        .dtypes(WIDE_REALS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [values, weights] = [args[0], args[2]].map(|arg| arg.dims().map_or(Dim::UNKNOWN, Dim::product));
        ensure!(weights.may_be(0) || weights.may_be(values), "{} must be empty or as large as {}", args[2], args[0]);
        Ok(args[2].shaped([given_size(args[1])?]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Tally { is_binary: false }.count(cx, &checked_values(cx, &args[0])?, &args)
    }
}

struct DenseBincount(Tally);

impl Kernel for DenseBincount {
    const DEF: KernelDef = KernelDef::pure("tf.DenseBincount", "Counts each integer below `size` in each row.")
        .inputs(&[Input::index("input"), SIZE, WEIGHTS])
        .dtypes(WIDE_REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Tally::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        match *args[0].dims()? {
            [] | [_] => bins_type(args, args[0], None),
            [rows, _] => bins_type(args, args[0], Some(rows)),
            _ => bail!("{} must have at most rank 2", args[0]),
        }
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let values = checked_values(cx, &args[0])?;
        let bins = match *values.shape() {
            [rows, len] if len > 0 => bins_in_rows(cx, &values, (0..rows).flat_map(|row| repeat_n(row, len)))?,
            _ => values,
        };
        self.0.count(cx, &bins, &args)
    }
}

struct RaggedBincount(Tally);

impl Kernel for RaggedBincount {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedBincount", "Counts each integer below `size` in each ragged row.")
        .inputs(&[Input::of("splits", I64), Input::index("values"), SIZE, WEIGHTS])
        .dtypes(WIDE_REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Tally::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        bins_type(args, args[1], Some(row_count(args[0])?))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let splits = args[0].values();
        let values = checked_values(cx, &args[1])?;
        check_covering(splits, values.len())?;
        let rows = row_ranges(splits).enumerate().flat_map(|(row, range)| repeat_n(row, range.len()));
        self.0.count(cx, &bins_in_rows(cx, &values, rows)?, &args)
    }
}

struct SparseBincount(Tally);

impl Kernel for SparseBincount {
    const DEF: KernelDef = KernelDef::pure("tf.SparseBincount", "Counts each integer below `size` in each sparse row.")
        .inputs(&[Input::of("indices", I64), Input::index("values"), Input::of("dense_shape", I64), SIZE, WEIGHTS])
        .dtypes(WIDE_REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Tally::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [_, rank] = sparse_dims(args[0], args[1], args[2])?;
        let rows = dense_size(args[2], 0)?;
        bins_type(args, args[1], (rank.known()? > 1).then_some(rows))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let indices = Coordinates::of(&args[0]);
        indices.check_bounds(args[2].values())?;
        // TensorFlow refuses a negative value in a vector, but drops one in a matrix.
        let bins = match indices.rank {
            1 => checked_values(cx, &args[1])?,
            _ => bins_in_rows(cx, &cx.cast(&args[1], DType::I64)?, indices.iter().map(|index| index[0] as usize))?,
        };
        self.0.count(cx, &bins, &args)
    }
}
