//! The batch normalization of the earliest GraphDefs.

use super::lstm::check_shapes;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<GlobalNormalization>()];

struct GlobalNormalization {
    epsilon: f32,
    scales: bool,
}

impl Kernel for GlobalNormalization {
    const DEF: KernelDef =
        KernelDef::pure("tf.BatchNormWithGlobalNormalization", "Normalizes each channel by a given mean and variance.")
            .inputs(&[Input::main("t"), Input::main("m"), Input::main("v"), Input::main("beta"), Input::main("gamma")])
            .keeps_leading_axes(0, 1)
            .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { epsilon: attrs.get("variance_epsilon")?, scales: attrs.get("scale_after_normalization")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [.., channels] = args[0].of_rank::<4>()?;
        check_shapes(&args[1..], &[&[channels][..]; 4])?;
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        with_type!(FLOATS, out.dtype(), T => {
            let [mean, variance, offset, scale] = [1, 2, 3, 4].map(|index| args[index].values::<T>());
            let factor = |at: usize| if self.scales { scale[at] } else { 1.0 } / (variance[at] + self.epsilon as T).sqrt();
            let factors: Vec<T> = (0..mean.len()).map(factor).collect();
            for (value, at) in out.values_mut::<T>().iter_mut().zip((0..mean.len()).cycle()) {
                *value = (*value - mean[at]) * factors[at] + offset[at];
            }
            Ok(())
        })?;
        Ok(out.into())
    }
}
