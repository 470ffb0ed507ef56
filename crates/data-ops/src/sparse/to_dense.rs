//! Filling the gaps of a sparse tensor with a default value: all of them, or one in each empty row.

use chainrt_ops::prelude::*;

use super::coordinates::{Coordinates, dense_size, offset, sparse_dims};
use super::groups::Groups;
use super::rows::{filled, put_rows, zeros};
use super::{I64, collect_ints};

pub(super) const KERNELS: &[Entry] = &[entry::<SparseToDense>(), entry::<SparseFillEmptyRows>()];

struct SparseToDense {
    /// Whether the indices must be in row-major order without repeats. Their bounds are always checked.
    validate_indices: bool,
}

impl Kernel for SparseToDense {
    const DEF: KernelDef = KernelDef::pure("tf.SparseToDense", "Makes a sparse tensor dense.").inputs(&[
        Input::index("sparse_indices"),
        Input::index("output_shape"),
        Input::main("sparse_values"),
        Input::main("default_value"),
    ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { validate_indices: attrs.get_or("validate_indices", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let indices = args[0];
        let shape = args[1];
        let values = args[2];
        let [count, rank] = match indices.dims() {
            Err(_) => [Dim::UNKNOWN; 2],
            Ok(dims @ ([] | [_] | [_, _])) => [0, 1].map(|axis| dims.get(axis).copied().unwrap_or(1.into())),
            Ok(_) => bail!("{indices} must have at most rank 2"),
        };
        let fits = |dims: &[Dim]| dims.is_empty() || Dim::merge_all(dims, &[count]).is_some();
        ensure!(
            values.dims().ok().is_none_or(fits),
            "{values} must be a scalar or have one value for each of {indices}"
        );
        args[3].of_rank::<0>()?;
        let dims = shape.as_shape()?;
        ensure!(rank.may_be(dims.len()), "{indices} must have a column for each of {shape}");
        Ok(values.shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let indices = cx.cast(&args[0], DType::I64)?;
        let shape = args.fact(1).ints()?;
        let indices = Coordinates::of(&indices);
        let offsets = collect_ints(cx, &[indices.count], indices.iter().map(|index| offset(index, &shape)))?;
        let offsets = offsets.values::<i64>();
        indices.check_bounds(&shape)?;
        let mut out = filled(cx, cx.output_shape(0)?, &args[3])?;
        if self.validate_indices
            && let Some(entry) = (1..offsets.len()).find(|&entry| offsets[entry - 1] >= offsets[entry])
        {
            let fault = if offsets[entry - 1] == offsets[entry] { "repeated" } else { "out of order" };
            bail!("indices[{entry}] = {} is {fault}", Bracketed(indices.get(entry)));
        }
        let values = if args[2].rank() == 0 { filled(cx, &[indices.count], &args[2])? } else { args[2].clone() };
        put_rows(&values, 1, offsets, &mut out);
        Ok(out.into())
    }
}

struct SparseFillEmptyRows;

impl Kernel for SparseFillEmptyRows {
    const DEF: KernelDef =
        KernelDef::pure("tf.SparseFillEmptyRows", "Gives each empty row of a sparse tensor a default value.")
            .inputs(&[
                Input::of("indices", I64),
                Input::main("values"),
                Input::of("dense_shape", I64),
                Input::main("default_value"),
            ])
            .outputs(&[
                Output::one("output_indices"),
                Output::one("output_values"),
                Output::one("empty_row_indicator"),
                Output::one("reverse_index_map"),
            ]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [count, rank] = sparse_dims(args[0], args[1], args[2])?;
        args[3].of_rank::<0>()?;
        Ok([
            args[0].shaped([Dim::UNKNOWN, rank]),
            args[1].shaped([Dim::UNKNOWN]),
            TensorType::new(DType::Bool, [dense_size(args[2], 0)?]),
            args[0].shaped([count]),
        ]
        .into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let given = Coordinates::of(&args[0]);
        given.check_bounds(&args[2].values()[..1])?;
        let mut is_empty = cx.output(2)?;
        let mut places = cx.output(3)?;
        let rows = Groups::by_key(cx, given.column(cx, 0)?.values(), is_empty.len())?;
        let total = rows.iter_from(0).map(|entries| entries.len().max(1)).sum();
        let mut indices = zeros(cx, DType::I64, &[total, given.rank])?;

        let flags = is_empty.values_mut();
        let targets = places.values_mut();
        let coordinates = indices.values_mut();
        let mut next = 0;
        for (row, entries) in rows.iter_from(0).enumerate() {
            let len = entries.len();
            flags[row] = len == 0;
            coordinates[next * given.rank] = row as i64;
            entries.zip(next as i64..).for_each(|(entry, place)| targets[entry] = place);
            next += len.max(1);
        }
        if total == given.count && rows.members.is_none() {
            return Ok([args.take(0), args.take(1), is_empty, places].into());
        }
        let mut values = filled(cx, &[total], &args[3])?;
        put_rows(&args[0], given.rank, targets, &mut indices);
        put_rows(&args[1], 1, targets, &mut values);
        Ok([indices, values, is_empty, places].into())
    }
}
