//! Reducing axes of a sparse tensor, to a dense one.

use chainrt_ops::prelude::*;

use super::coordinates::{Coordinates, sparse_dims};
use super::rows::zeros;
use super::{I32, I64};

pub(super) const KERNELS: &[Entry] = &[entry::<SparseReduce<false>>(), entry::<SparseReduce<true>>()];

const INPUTS: &[Input] = &[
    Input::of("input_indices", I64),
    Input::main("input_values"),
    Input::of("input_shape", I64),
    Input::of("reduction_axes", I32),
];

/// Reduces a sparse tensor. Only the values that are there count: the greatest of some negative ones is not 0.
struct SparseReduce<const IS_MAX: bool> {
    keeps_dims: bool,
}

/// For each of `rank` axes, whether it is among `axes`.
fn reduced_axes(axes: Fact<'_>, rank: usize) -> KernelResult<Vec<bool>> {
    ensure!(axes.rank()? <= 1, "{axes} must be a scalar or a vector");
    let mut is_reduced = vec![false; rank];
    for axis in axes.ints()? {
        ensure!((-(rank as i64)..rank as i64).contains(&axis), "the axis {axis} is out of range for rank {rank}");
        is_reduced[axis.rem_euclid(rank as i64) as usize] = true;
    }
    Ok(is_reduced)
}

impl<const IS_MAX: bool> Kernel for SparseReduce<IS_MAX> {
    const DEF: KernelDef = match IS_MAX {
        true => KernelDef::pure("tf.SparseReduceMax", "The greatest values along axes of a sparse tensor."),
        false => KernelDef::pure("tf.SparseReduceSum", "The sums along axes of a sparse tensor."),
    }
    .inputs(INPUTS)
    .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { keeps_dims: attrs.get_or("keep_dims", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        sparse_dims(args[0], args[1], args[2])?;
        if args[2].value().is_err() || args[3].value().is_err() {
            return Ok(TensorType::unranked(args[1].dtype()).into());
        }
        let sizes = args[2].sizes()?;
        let axes = sizes.iter().zip(reduced_axes(args[3], sizes.len())?);
        let dims = axes
            .filter_map(|(&size, is_reduced)| if is_reduced { self.keeps_dims.then(|| 1.into()) } else { Some(size) });
        Ok(args[1].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let coordinates = Coordinates::of(&args[0]);
        let shape = args[2].values::<i64>();
        coordinates.check_bounds(shape)?;
        let is_reduced = reduced_axes(args.fact(3), shape.len())?;
        let mut out = zeros(cx, args[1].dtype(), cx.output_shape(0)?)?;
        let mut is_started = zeros(cx, DType::Bool, out.shape())?;
        with_type!(REALS, out.dtype(), T => {
            let slots = out.values_mut::<T>();
            let is_started = is_started.values_mut::<bool>();
            for (index, &value) in coordinates.iter().zip(args[1].values::<T>()) {
                let kept = (0..shape.len()).filter(|&axis| !is_reduced[axis]);
                let at = kept.fold(0, |at, axis| at * shape[axis] + index[axis]) as usize;
                slots[at] = match std::mem::replace(&mut is_started[at], true) {
                    false => value,
                    true if IS_MAX => slots[at].greater_of(value),
                    true => slots[at].plus(value),
                };
            }
            Ok(out.into())
        })
    }
}
