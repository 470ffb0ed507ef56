//! Reshaping, sorting, slicing and joining sparse tensors. As in TensorFlow, these do not check the indices' bounds.

use chainrt_ops::prelude::*;

use super::coordinates::{Coordinates, offset, sparse_dims, sparse_rank, sparse_types};
use super::rows::take_rows;
use super::{I64, collect_ints};

pub(super) const KERNELS: &[Entry] =
    &[entry::<SparseConcat>(), entry::<SparseReorder>(), entry::<SparseReshape>(), entry::<SparseSlice>()];

fn checked_shape(shape: &Tensor) -> KernelResult<&[i64]> {
    let sizes = shape.values::<i64>();
    ensure!(sizes.iter().all(|&size| size >= 0), "the sizes {} must not be negative", Bracketed(sizes));
    Ok(sizes)
}

/// The indices and the values in row-major order.
fn ordered(cx: &Context<'_>, indices: Tensor, values: Tensor) -> KernelResult<[Tensor; 2]> {
    let coordinates = Coordinates::of(&indices);
    if coordinates.iter().is_sorted() {
        return Ok([indices, values]);
    }
    let mut order = collect_ints(cx, &[coordinates.count], 0..)?;
    // The stable sort finds runs, so it only has to merge the parts of a concatenation.
    order.values_mut::<i64>().sort_by_key(|&entry| coordinates.get(entry as usize));
    Ok([take_rows(cx, &indices, &order)?, take_rows(cx, &values, &order)?])
}

struct SparseReorder;

impl Kernel for SparseReorder {
    const DEF: KernelDef = KernelDef::pure("tf.SparseReorder", "Sorts a sparse tensor into row-major order.")
        .inputs(&[Input::of("input_indices", I64), Input::main("input_values"), Input::of("input_shape", I64)])
        .outputs(&[Output::one("output_indices"), Output::one("output_values")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [count, rank] = sparse_dims(args[0], args[1], args[2])?;
        Ok([args[0].shaped([count, rank]), args[1].shaped([count])].into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        checked_shape(&args[2])?;
        Ok(ordered(cx, args.take(0), args.take(1))?.into())
    }
}

struct SparseReshape;

/// Replaces a -1 in `shape`, so that it has as many elements as `from`. Returns that number.
fn complete_shape(shape: &mut [i64], from: &[i64]) -> KernelResult<i64> {
    let product = |sizes: &[i64]| {
        let product =
            sizes.iter().filter(|&&size| size != -1).try_fold(1_i64, |product, &size| product.checked_mul(size));
        product.ok_or_else(|| KernelError::new(format!("the shape {} has too many elements", Bracketed(sizes))))
    };
    ensure!(
        shape.iter().all(|&size| size >= -1) && shape.iter().filter(|&&size| size == -1).count() <= 1,
        "new_shape {} may have one -1, and no other negative size",
        Bracketed(shape)
    );
    let total = product(from)?;
    let given = product(shape)?;
    match shape.iter_mut().find(|size| **size == -1) {
        Some(missing) if given > 0 && total % given == 0 => *missing = total / given,
        None if given == total => {}
        _ => bail!("cannot reshape {} to {}", Bracketed(from), Bracketed(shape)),
    }
    Ok(total)
}

impl Kernel for SparseReshape {
    const DEF: KernelDef = KernelDef::pure("tf.SparseReshape", "The indices of a sparse tensor in another shape.")
        .inputs(&[Input::of("input_indices", I64), Input::of("input_shape", I64), Input::of("new_shape", I64)])
        .outputs(&[Output::one("output_indices"), Output::one("output_shape")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        sparse_rank(args[0], args[1])?;
        let [count, _] = args[0].of_rank()?;
        let [rank] = args[2].of_rank()?;
        Ok([args[0].shaped([count, rank]), args[2].shaped([rank])].into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let from = checked_shape(&args[1])?;
        let mut shape = cx.copy(&args[2])?;
        let total = complete_shape(shape.values_mut(), from)?;
        let given = Coordinates::of(&args[0]);
        let to = shape.values::<i64>();
        if from == to {
            return Ok([args.take(0), shape].into());
        }
        ensure!(total > 0 || given.count == 0, "the shape {} is empty, but has indices", Bracketed(from));
        let mut indices = cx.output(0)?;
        cx.for_rows(indices.values_mut::<i64>(), to.len(), 16 * to.len(), |first, out| {
            for (index, entry) in out.chunks_exact_mut(to.len()).zip(first..) {
                let mut rest = offset(given.get(entry), from);
                for axis in (1..to.len()).rev() {
                    index[axis] = rest % to[axis];
                    rest /= to[axis];
                }
                index[0] = rest;
            }
        });
        Ok([indices, shape].into())
    }
}

struct SparseSlice;

impl Kernel for SparseSlice {
    const DEF: KernelDef = KernelDef::pure("tf.SparseSlice", "The part of a sparse tensor inside a box.")
        .inputs(&[
            Input::of("indices", I64),
            Input::main("values"),
            Input::of("shape", I64),
            Input::of("start", I64),
            Input::of("size", I64),
        ])
        .outputs(&[Output::one("output_indices"), Output::one("output_values"), Output::one("output_shape")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [_, rank] = sparse_dims(args[0], args[1], args[2])?;
        sparse_rank(args[0], args[3])?;
        sparse_rank(args[0], args[4])?;
        sparse_types(args[1], Dim::UNKNOWN, rank)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let given = Coordinates::of(&args[0]);
        let start = args[3].values::<i64>();
        let shape = checked_shape(&args[2])?;
        let size = checked_shape(&args[4])?;
        let is_inside = |&entry: &usize| {
            let mut axes = given.get(entry).iter().zip(start).zip(size);
            axes.all(|((at, &start), &size)| (start..start.saturating_add(size)).contains(at))
        };
        let inside = (0..given.count).filter(is_inside);
        let kept = collect_ints(cx, &[inside.clone().count()], inside.map(|entry| entry as i64))?;
        let mut indices = take_rows(cx, &args[0], &kept)?;
        indices.values_mut::<i64>().iter_mut().zip(start.iter().cycle()).for_each(|(at, start)| *at -= start);
        let clipped = (0..given.rank).map(|axis| shape[axis].saturating_sub(start[axis]).clamp(0, size[axis]));
        Ok([indices, take_rows(cx, &args[1], &kept)?, collect_ints(cx, &[given.rank], clipped)?].into())
    }
}

struct SparseConcat {
    axis: i64,
}

impl SparseConcat {
    fn axis(&self, rank: usize) -> KernelResult<usize> {
        let axis = self.axis;
        let rank = rank as i64;
        ensure!((-rank..rank).contains(&axis), "concat_dim is {axis}, but must be in [{}, {rank})", -rank);
        Ok(axis.rem_euclid(rank) as usize)
    }
}

impl Kernel for SparseConcat {
    const DEF: KernelDef = KernelDef::pure("tf.SparseConcat", "Joins sparse tensors along an axis.")
        .inputs(&[Input::of("indices_values_and_shapes", DTypes::ANY).list()])
        .outputs(&[Output::one("output_indices"), Output::one("output_values"), Output::one("output_shape")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { axis: attrs.get("concat_dim")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let parts = args.len() / 3;
        ensure!(parts > 0 && args.len() == 3 * parts, "{} operands are not three for each sparse tensor", args.len());
        let first = args[parts].named("values");
        let mut total = Dim::from(0);
        let mut rank = Dim::UNKNOWN;
        for part in 0..parts {
            let indices = args[part].named("indices");
            let values = args[parts + part].named("values");
            let shape = args[2 * parts + part].named("shape");
            ensure!([indices.dtype(), shape.dtype()] == [DType::I64; 2], "{indices} and {shape} must be i64");
            ensure!(values.dtype() == first.dtype(), "{first} and {values} must have the same dtype");
            let [count, own_rank] = sparse_dims(indices, values, shape)?;
            let Some(merged) = rank.merge(own_rank) else { bail!("the ranks {rank} and {own_rank} must be equal") };
            total = total + count;
            rank = merged;
        }
        rank.get().map(|rank| self.axis(rank)).transpose()?;
        sparse_types(first, total, rank)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let parts = args.len() / 3;
        let mut indices = cx.output(0)?;
        let mut values = cx.output(1)?;
        let mut shape = cx.copy(&args[2 * parts])?;
        let rank = shape.len();
        let joined = shape.values_mut::<i64>();
        let axis = self.axis(rank)?;
        let mut next = 0;
        joined[axis] = 0;
        for part in 0..parts {
            let own_indices = args[part].values::<i64>();
            let own_values = &args[parts + part];
            let own_shape = checked_shape(&args[2 * parts + part])?;
            ensure!(
                (0..rank).all(|other| other == axis || own_shape[other] == joined[other]),
                "the shapes {} and {} must agree on every axis but {axis}",
                Bracketed(args[2 * parts].values::<i64>()),
                Bracketed(own_shape)
            );
            let moved = &mut indices.values_mut::<i64>()[next * rank..][..own_indices.len()];
            moved.copy_from_slice(own_indices);
            moved.chunks_exact_mut(rank).for_each(|index| index[axis] = index[axis].plus(joined[axis]));
            with_slot!(values.dtype(), T => {
                values.slots_mut::<T>()[next..][..own_values.len()].clone_from_slice(own_values.slots());
            });
            let Some(size) = joined[axis].checked_add(own_shape[axis]) else {
                bail!("the sizes {} and {} are too large to add", joined[axis], own_shape[axis])
            };
            joined[axis] = size;
            next += own_values.len();
        }
        let [indices, values] = ordered(cx, indices, values)?;
        Ok([indices, values, shape].into())
    }
}
