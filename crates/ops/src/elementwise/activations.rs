//! Activation functions, and the bias that comes before them.

use chainrt_kernels::scalar::{Binary, Unary};

use super::arithmetic::addition;
use super::cuda::{self, cuda_functions};
use super::{CHEAP, EXPENSIVE, elementwise_ops, map};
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
    Relu = Unary::Relu, REALS, CHEAP, "Raises what is below 0 to 0.", |features| features.greater_of(T::ZERO);
    Relu6 = Unary::Relu6, REALS, CHEAP, "Clamps to the range from 0 to 6.",
        |features| features.greater_of(T::ZERO).lesser_of(6 as T);
    Elu = Unary::Elu, FLOATS, EXPENSIVE, "`exp(x) - 1` below 0, and `x` above.",
        |features| if features < 0.0 { features.exponential_minus_one() } else { features };
    Selu = Unary::Selu, FLOATS, EXPENSIVE, "`Elu`, scaled so that it normalizes.",
        |features| SELU_SCALE as T * if features < 0.0 { SELU_ALPHA as T * features.exponential_minus_one() } else { features };
    Sigmoid = Unary::Sigmoid, INEXACT, EXPENSIVE, "`1 / (1 + exp(-x))`.", |x| x.logistic();
    Tanh = Unary::Tanh, INEXACT, EXPENSIVE, "The hyperbolic tangent.", |x| x.hyperbolic_tangent();
    Softplus = Unary::Softplus, FLOATS, EXPENSIVE, "`log(1 + exp(x))`.", |features| features.softplus();
    Softsign = Unary::Softsign, FLOATS, CHEAP, "`x / (1 + |x|)`.", |features| features / (1.0 + features.abs());
}

cuda_functions! {
    CUDA_FLOATS: Relu, Relu6, Elu, Selu, Sigmoid, Tanh, Softplus, Softsign, LeakyRelu;
}

/// The slope of `LeakyRelu` below 0.
pub(super) fn negative_slope(attrs: &Attrs) -> KernelResult<f32> {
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
        Ok(Self { alpha: negative_slope(attrs)? })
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

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Unary::LeakyRelu(self.alpha).into())
    }

    fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        let alpha = self.alpha;
        (args[0].dtype() == DType::F32).then(|| {
            Routine::new(move |_, operands, out| {
                for (out, &x) in out.values_mut::<f32>().iter_mut().zip(operands[0].values::<f32>()) {
                    *out = if x > 0.0 { x } else { alpha * x };
                }
            })
        })
    }
}

struct BiasAdd {
    format: DataFormat,
}

impl BiasAdd {
    /// The shape in which the bias broadcasts along the channel axis of a value of this rank.
    fn bias_shape(&self, rank: usize, channels: usize) -> Shape {
        let mut shape = Shape::from_elem(1, rank - self.format.channel_axis(rank));
        shape[0] = channels;
        shape
    }

    /// The operands, with the bias in a shape that broadcasts along the channel axis.
    fn aligned<'a>(&self, mut args: Args<'a>) -> KernelResult<Args<'a>> {
        if self.format == DataFormat::ChannelsFirst {
            let shape = self.bias_shape(args[0].rank(), args[1].len());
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
        addition(args[0].dtype())?.cpu(cx, args)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let rank = args[0].of_rank_at_least(2).ok()?.len();
        Some(Primitive::AlongAxis { op: Binary::Add, axis: self.format.channel_axis(rank) })
    }

    fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
        let bias = self.bias_shape(result.len(), args[1].shape()?[0]);
        Some(addition(args[0].dtype()).ok()?.routine([result, &bias], result))
    }
}

impl CudaKernel for BiasAdd {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        cuda::apply(Binary::Add, cx, gpu, self.aligned(args)?)
    }
}
