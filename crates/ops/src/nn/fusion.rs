//! What `fused_ops` asks for after a product or a convolution: a bias or a batch normalization, and an activation.

use chainrt_kernels::elementwise::{self, Input as Source, Plain};
use chainrt_kernels::gemm::Epilogue;
use chainrt_kernels::math;
use chainrt_kernels::scalar::{Binary, Unary};

use super::channels::Channels;
use super::geometry::DataFormat;
use crate::arrays::around;
use crate::elementwise::EXPENSIVE;
use crate::elementwise::cuda::combine;
use crate::matmul::product;
use crate::prelude::*;

/// The fused op's own operands come before those of the fusion.
const FIRST_OPERAND: usize = 2;
const RELU6: [f32; 2] = [0.0, 6.0];

#[derive(Clone, Copy)]
enum Head {
    Bias,
    /// A batch normalization, whose operands are the scale, the offset, the mean and the variance.
    BatchNorm {
        epsilon: f32,
    },
}

#[derive(Clone, Copy)]
enum Activation {
    Clamp([f32; 2]),
    Elu,
    LeakyRelu { alpha: f32 },
    Sigmoid,
    Tanh,
}

pub(crate) struct Fusion {
    head: Head,
    activation: Option<Activation>,
}

impl Fusion {
    pub fn after_product(attrs: &Attrs) -> KernelResult<Self> {
        let more = [("Sigmoid", Activation::Sigmoid), ("Tanh", Activation::Tanh)];
        Self::parse(attrs, &[("BiasAdd", Head::Bias)], &more)
    }

    pub fn after_convolution(attrs: &Attrs) -> KernelResult<Self> {
        let batch_norm = Head::BatchNorm { epsilon: attrs.get_or("epsilon", 1e-4)? };
        Self::parse(attrs, &[("BiasAdd", Head::Bias), ("FusedBatchNorm", batch_norm)], &[])
    }

    fn parse(attrs: &Attrs, heads: &[(&str, Head)], more_activations: &[(&str, Activation)]) -> KernelResult<Self> {
        fn find<T: Copy>(choices: &[(&str, T)], name: &str) -> Option<T> {
            choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1)
        }
        let common = [
            ("Relu", Activation::Clamp([0.0, f32::INFINITY])),
            ("Relu6", Activation::Clamp(RELU6)),
            ("Elu", Activation::Elu),
            ("LeakyRelu", Activation::LeakyRelu { alpha: attrs.get_or("leakyrelu_alpha", 0.2)? }),
        ];
        let names: Vec<String> = attrs.get_or("fused_ops", Vec::new())?;
        let found = match &names[..] {
            [head] => find(heads, head).zip(Some(None)),
            [head, last] => find(heads, head).zip(find(&common, last).or(find(more_activations, last)).map(Some)),
            _ => None,
        };
        let Some((head, activation)) = found else { bail!("the fusion {names:?} is not supported") };
        Ok(Self { head, activation })
    }

    /// `args` are all the operands of an op whose result has so many `channels`.
    pub fn check(&self, args: &[Fact<'_>], channels: Dim) -> KernelResult<()> {
        let (vectors, wanted) = (&args[FIRST_OPERAND..], if let Head::Bias = self.head { 1 } else { 4 });
        ensure!(vectors.len() == wanted, "the fusion takes {wanted} operands, but has {}", vectors.len());
        for vector in vectors {
            let [len] = vector.of_rank()?;
            ensure!(len.may_be(channels), "{vector} does not match the {channels} channels of the result");
        }
        Ok(())
    }

    /// The part that the product can do while its sums are in registers.
    pub fn epilogue<'a>(&self, args: &'a Args<'_>) -> Option<Epilogue<'a>> {
        let clamp = if let Some(Activation::Clamp(bounds)) = self.activation { Some(bounds) } else { None };
        let first = &args[FIRST_OPERAND];
        (matches!(self.head, Head::Bias) && product::can_pack(first.dtype()) && !first.device().is_gpu())
            .then(|| Epilogue { clamp, ..Epilogue::with_bias(first.values()) })
    }

    /// Does what [`Self::epilogue`] has left, to a result that has its channels last.
    pub fn finish(&self, cx: &Context<'_>, args: &Args<'_>, out: &mut Tensor) -> KernelResult<()> {
        if let Some(gpu) = cx.gpu() {
            return self.finish_on_gpu(cx, gpu, args, out);
        }
        let epilogue = self.epilogue(args);
        if epilogue.is_none() {
            self.apply_head(cx, args, out)?;
        }
        match self.activation {
            Some(activation) if epilogue.is_none_or(|done| done.clamp.is_none()) => activation.apply(cx, out),
            _ => Ok(()),
        }
    }

    fn finish_on_gpu(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: &Args<'_>, out: &Tensor) -> KernelResult<()> {
        match self.head {
            Head::Bias => combine(gpu, Binary::Add, [out, &args[FIRST_OPERAND]], out)?,
            Head::BatchNorm { epsilon } => {
                let wide = |index: usize| cx.cast(&args[FIRST_OPERAND + index], DType::F32);
                let (shape, vectors) = (around(out.shape(), out.rank() - 1), [wide(0)?, wide(1)?, wide(2)?, wide(3)?]);
                gpu.normalize(shape, out.array(), vectors.each_ref().map(Tensor::array), epsilon, out.array())?;
            }
        }
        let op = match self.activation {
            None => return Ok(()),
            Some(Activation::Clamp(RELU6)) => Unary::Relu6,
            Some(Activation::Clamp(_)) => Unary::Relu,
            Some(Activation::Elu) => Unary::Elu,
            Some(Activation::LeakyRelu { alpha }) => Unary::LeakyRelu(alpha),
            Some(Activation::Sigmoid) => Unary::Sigmoid,
            Some(Activation::Tanh) => Unary::Tanh,
        };
        Ok(gpu.unary(op, out.array(), out.array())?)
    }

    fn apply_head(&self, cx: &Context<'_>, args: &Args<'_>, out: &mut Tensor) -> KernelResult<()> {
        let channels = Channels::of(out, DataFormat::ChannelsLast);
        with_type!(FLOATS, out.dtype(), T => {
            let operand = |index: usize| args[FIRST_OPERAND + index].values::<T>();
            match self.head {
                Head::Bias => {
                    let (zeros, ones) = (channels.vector(cx, |_| T::ZERO)?, channels.vector(cx, |_| T::ONE)?);
                    channels.normalize(cx, out.values_mut(), [zeros.values(), ones.values(), operand(0)]);
                }
                Head::BatchNorm { epsilon } => {
                    let [scales, offsets, means, variances] = [0, 1, 2, 3].map(operand);
                    let factors = channels.vector(cx, |at| scales[at] / (variances[at] + T::from(epsilon)).sqrt())?;
                    channels.normalize(cx, out.values_mut(), [means, factors.values(), offsets]);
                }
            }
            Ok(())
        })
    }
}

impl Activation {
    fn apply(self, cx: &Context<'_>, out: &mut Tensor) -> KernelResult<()> {
        match self {
            Self::Clamp([low, high]) => with_type!(FLOATS, out.dtype(), T => {
                update(cx, out, #[inline(always)] |x: T| x.greater_of(T::from(low)).lesser_of(T::from(high)));
                Ok(())
            })?,
            Self::LeakyRelu { alpha } => with_type!(FLOATS, out.dtype(), T => {
                update(cx, out, #[inline(always)] move |x: T| if x > 0.0 { x } else { x * T::from(alpha) });
                Ok(())
            })?,
            Self::Elu if out.dtype() == DType::F64 => update(cx, out, |x: f64| if x < 0.0 { x.exp_m1() } else { x }),
            Self::Elu => update(
                cx,
                out,
                #[inline(always)]
                |x: f32| if x < 0.0 { math::exp(x) - 1.0 } else { x },
            ),
            // These follow only a product, which has no `f64`.
            Self::Sigmoid => update(cx, out, math::sigmoid),
            Self::Tanh => update(cx, out, math::tanh),
        }
        Ok(())
    }
}

#[inline]
fn update<T: Element + Plain>(cx: &Context<'_>, tensor: &mut Tensor, f: impl Fn(T) -> T + Copy + Sync) {
    elementwise::map(cx.cpu, Source::Output, tensor.values_mut(), EXPENSIVE, f);
}
