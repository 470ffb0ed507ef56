//! Activation functions, and the bias that comes before them.

use super::{CHEAP, elementwise_ops, zip};
use crate::ops::nn::DataFormat;
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<BiasAdd>(), entry::<Relu>(), entry::<Relu6>()];

elementwise_ops! {
    Relu REALS, CHEAP, "Raises what is below 0 to 0.", |features| features.greater_of(T::ZERO);
    Relu6 REALS, CHEAP, "Clamps to the range from 0 to 6.", |features| features.greater_of(T::ZERO).lesser_of(6 as T);
}

struct BiasAdd {
    format: DataFormat,
}

impl Kernel for BiasAdd {
    const DEF: KernelDef = KernelDef::pure("tf.BiasAdd", "Adds a vector along the channel axis.")
        .inputs(&[Input::main("value"), Input::main("bias")])
        .computes(DTypes::NUMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { format: DataFormat::of(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (value, [biases]) = (args[0], args[1].of_rank()?);
        let dims = value.of_rank_at_least(2)?;
        let channels = dims[self.format.channel_axis(dims.len())];
        ensure!(biases.may_be(channels), "{} does not match the {channels} channels of {value}", args[1]);
        Ok(value.to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        if self.format == DataFormat::ChannelsFirst {
            let mut shape = Shape::from_elem(1, args[0].rank() - 1);
            shape[0] = args[1].len();
            let bias = args.take(1).reshaped(&shape)?;
            args.put(1, bias);
        }
        with_type!(NUMBERS, args[0].dtype(), T => zip(cx, args, CHEAP, T::plus))
    }
}
