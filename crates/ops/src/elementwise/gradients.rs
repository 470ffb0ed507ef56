//! The gradients of activations and of the bias.

use chainrt_kernels::scalar::Binary;

use super::activations::{SELU_ALPHA, SELU_SCALE, negative_slope};
use super::cuda::cuda_functions;
use super::{CHEAP, EXPENSIVE, elementwise_ops, plain_ops, same_shapes, zip};
use crate::nn::DataFormat;
use crate::prelude::*;
use crate::reductions::Reduction;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<BiasAddGrad>(),
    entry::<EluGrad>(),
    entry::<InvGrad>(),
    entry::<LeakyReluGrad>(),
    entry::<ReciprocalGrad>(),
    cuda_entry::<Relu6Grad>(),
    cuda_entry::<ReluGrad>(),
    cuda_entry::<RsqrtGrad>(),
    entry::<SeluGrad>(),
    cuda_entry::<SigmoidGrad>(),
    entry::<SoftplusGrad>(),
    entry::<SoftsignGrad>(),
    cuda_entry::<SqrtGrad>(),
    cuda_entry::<TanhGrad>(),
];

// Of complex results, TensorFlow leaves it to the callers of `SigmoidGrad` and `TanhGrad` to take the conjugate.
elementwise_ops! {
    in "tf."; shapes: same_shapes;
    ReluGrad = Binary::ReluGrad, REALS, CHEAP, "The gradient of `Relu`, from its input.",
        |gradients, features| gradients.times(T::from(features > T::ZERO));
    Relu6Grad = Binary::Relu6Grad, REALS, CHEAP, "The gradient of `Relu6`, from its input.",
        |gradients, features| gradients.times(T::from((features > T::ZERO) & (features < 6 as T)));
    EluGrad FLOATS, CHEAP, "The gradient of `Elu`, from its result.",
        |gradients, outputs| gradients * if outputs < 0.0 { outputs + 1.0 } else { 1.0 };
    SeluGrad FLOATS, CHEAP, "The gradient of `Selu`, from its result.",
        |gradients, outputs| gradients * if outputs < 0.0 { outputs + (SELU_SCALE * SELU_ALPHA) as T } else { SELU_SCALE as T };
    SoftplusGrad FLOATS, EXPENSIVE, "The gradient of `Softplus`, from its input.",
        |gradients, features| gradients * features.logistic();
    SoftsignGrad FLOATS, CHEAP, "The gradient of `Softsign`, from its input.",
        |gradients, features| gradients / ((1.0 + features.abs()) * (1.0 + features.abs()));
    SigmoidGrad = Binary::SigmoidGrad, INEXACT, CHEAP, "The gradient of `Sigmoid`, from its result.",
        |y, dy| dy * y * (T::ONE - y);
    TanhGrad = Binary::TanhGrad, INEXACT, CHEAP, "The gradient of `Tanh`, from its result.",
        |y, dy| dy * (T::ONE - y * y);
    SqrtGrad = Binary::SqrtGrad, INEXACT, CHEAP, "The gradient of `Sqrt`, from its result.",
        |y, dy| unless_unused(dy, (dy * 0.5).over(y.conjugate()));
    RsqrtGrad = Binary::RsqrtGrad, INEXACT, CHEAP, "The gradient of `Rsqrt`, from its result.",
        |y, dy| unless_unused(dy, dy * y.conjugate() * (y * y).conjugate() * -0.5);
    ReciprocalGrad INEXACT, CHEAP, "The gradient of `Reciprocal`, from its result.",
        |y, dy| unless_unused(dy, -dy * y.conjugate() * y.conjugate());
}

plain_ops! {
    InvGrad(y, dy) dtype_set!(INEXACT), "The earlier name of `ReciprocalGrad`.", same_shapes,
        |cx, args| ReciprocalGrad.cpu(cx, args);
}

cuda_functions! {
    CUDA_FLOATS: ReluGrad, Relu6Grad, SigmoidGrad, TanhGrad, SqrtGrad, RsqrtGrad;
}

/// A result that nothing depends on passes no gradient back, even from a pole.
#[inline(always)]
fn unless_unused<T: Number>(dy: T, dx: T) -> T {
    if dy == T::ZERO { T::ZERO } else { dx }
}

struct LeakyReluGrad {
    alpha: f32,
}

impl Kernel for LeakyReluGrad {
    const DEF: KernelDef = KernelDef::pure("tf.LeakyReluGrad", "The gradient of `LeakyRelu`, from its input.")
        .inputs(&[Input::main("gradients"), Input::main("features")])
        .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { alpha: negative_slope(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        same_shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        with_type!(FLOATS, args[0].dtype(), T => {
            let alpha = self.alpha as T;
            zip(cx, args, CHEAP, #[inline(always)] move |dy: T, x| if x > 0.0 { dy } else { alpha * dy })
        })
    }
}

struct BiasAddGrad {
    format: DataFormat,
}

impl Kernel for BiasAddGrad {
    const DEF: KernelDef = KernelDef::pure("tf.BiasAddGrad", "The sum over every axis but the channels.")
        .inputs(&[Input::main("out_backprop")])
        .computes(DTypes::NUMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { format: DataFormat::of(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].of_rank_at_least(2)?;
        Ok(args[0].shaped([dims[self.format.channel_axis(dims.len())]]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let rank = args[0].rank();
        let mask: Vec<bool> = (0..rank).map(|axis| axis != self.format.channel_axis(rank)).collect();
        let mut out = cx.output(0)?;
        Reduction::new(cx, &args[0], &mask)?.sum(cx, &mut out)?;
        Ok(out.into())
    }
}

impl CudaKernel for BiasAddGrad {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;
}
