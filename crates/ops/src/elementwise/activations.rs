//! Activation functions, and the bias that comes before them.

use chainrt_kernels::cuda::{Binary, Unary};

use super::cuda::{Function, cuda_functions};
use super::{CHEAP, EXPENSIVE, elementwise_ops, map, zip};
use crate::nn::DataFormat;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<BiasAdd>(),
    cuda_entry::<Elu>(),
    cuda_entry::<LeakyRelu>(),
    cuda_entry::<Relu>(),
    cuda_entry::<Relu6>(),
    cuda_entry::<Selu>(),
    cuda_entry::<Sigmoid>(),
    cuda_entry::<Softplus>(),
    cuda_entry::<Softsign>(),
    cuda_entry::<Tanh>(),
];

/// The constants with which `Selu` keeps a mean of 0 and a variance of 1.
pub(super) const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
pub(super) const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

elementwise_ops! {
    Relu REALS, CHEAP, "Raises what is below 0 to 0.", |features| features.greater_of(T::ZERO);
    Relu6 REALS, CHEAP, "Clamps to the range from 0 to 6.", |features| features.greater_of(T::ZERO).lesser_of(6 as T);
    Elu FLOATS, EXPENSIVE, "`exp(x) - 1` below 0, and `x` above.",
        |features| if features < 0.0 { features.exponential_minus_one() } else { features };
    Selu FLOATS, EXPENSIVE, "`Elu`, scaled so that it normalizes.",
        |features| SELU_SCALE as T * if features < 0.0 { SELU_ALPHA as T * features.exponential_minus_one() } else { features };
    Sigmoid INEXACT, EXPENSIVE, "`1 / (1 + exp(-x))`.", |x| x.logistic();
    Tanh INEXACT, EXPENSIVE, "The hyperbolic tangent.", |x| x.hyperbolic_tangent();
    Softplus FLOATS, EXPENSIVE, "`log(1 + exp(x))`.", |features| features.softplus();
    Softsign FLOATS, CHEAP, "`x / (1 + |x|)`.", |features| features / (1.0 + features.abs());
}

cuda_functions! {
    Relu CUDA_FLOATS, Unary::Relu;
    Relu6 CUDA_FLOATS, Unary::Relu6;
    Elu CUDA_FLOATS, Unary::Elu;
    Selu CUDA_FLOATS, Unary::Selu;
    Sigmoid CUDA_FLOATS, Unary::Sigmoid;
    Tanh CUDA_FLOATS, Unary::Tanh;
    Softplus CUDA_FLOATS, Unary::Softplus;
    Softsign CUDA_FLOATS, Unary::Softsign;
}

/// The slope of `LeakyRelu` below 0.
pub fn leak(attrs: &Attrs) -> KernelResult<f32> {
    attrs.get_or("alpha", 0.2)
}

struct LeakyRelu {
    alpha: f32,
}

impl Kernel for LeakyRelu {
    const DEF: KernelDef = KernelDef::pure("tf.LeakyRelu", "Multiplies what is below 0 by `alpha`.")
        .inputs(&[Input::main("features")])
        .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { alpha: leak(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        with_type!(FLOATS, args[0].dtype(), T => {
            let alpha = self.alpha as T;
            map(cx, args, CHEAP, #[inline(always)] move |x: T| if x > 0.0 { x } else { alpha * x })
        })
    }
}

impl CudaKernel for LeakyRelu {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        (Unary::LeakyRelu, self.alpha).apply(cx, gpu, args)
    }
}

struct BiasAdd {
    format: DataFormat,
}

impl BiasAdd {
    /// With the bias in a shape that broadcasts along the channel axis.
    fn aligned<'a>(&self, mut args: Args<'a>) -> KernelResult<Args<'a>> {
        if self.format == DataFormat::ChannelsFirst {
            let mut shape = Shape::from_elem(1, args[0].rank() - 1);
            shape[0] = args[1].len();
            let bias = args.take(1).reshaped(&shape)?;
            args.put(1, bias);
        }
        Ok(args)
    }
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

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let args = self.aligned(args)?;
        with_type!(NUMBERS, args[0].dtype(), T => zip(cx, args, CHEAP, T::plus))
    }
}

impl CudaKernel for BiasAdd {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        Binary::Add.apply(cx, gpu, self.aligned(args)?)
    }
}
