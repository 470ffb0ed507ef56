//! Adding a sparse tensor to a dense one.

use chainrt_ops::prelude::*;

use super::coordinates::sparse_dims;

pub(super) const KERNELS: &[Entry] = &[entry::<SparseTensorDenseAdd>()];

struct SparseTensorDenseAdd;

impl Kernel for SparseTensorDenseAdd {
    const DEF: KernelDef = KernelDef::pure("tf.SparseTensorDenseAdd", "The sum of a sparse and a dense tensor.")
        .inputs(&[
            Input::of("a_indices", DTypes::INDICES),
            Input::main("a_values"),
            Input::of("a_shape", DTypes::INDICES),
            Input::main("b"),
        ])
        .computes(DTypes::NUMBERS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        sparse_dims(args[0], args[1], args[2])?;
        let agree = Dim::merge_all(&args[2].as_shape()?, args[3].of_rank_at_least(1)?).is_some();
        ensure!(agree, "{} must be the shape of {}", args[2], args[3]);
        Ok(args[3].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(3))?;
        let shape = cx.output_shape(0)?;
        let indices = cx.cast(&args[0], DType::I64)?;
        with_type!(NUMBERS, out.dtype(), T => {
            let sums = out.values_mut::<T>();
            for (cell, &value) in indices.values::<i64>().chunks_exact(shape.len()).zip(args[1].values::<T>()) {
                let step = |flat: usize, (&index, &size)| Some(flat * size + usize::try_from(index).ok().filter(|&it| it < size)?);
                let Some(position) = cell.iter().zip(shape).try_fold(0, step) else {
                    bail!("the index {} is outside the shape {}", Bracketed(cell), Bracketed(shape))
                };
                sums[position] = sums[position].plus(value);
            }
            Ok(())
        })?;
        Ok(out.into())
    }
}
