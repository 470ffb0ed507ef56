//! A convolution or a dense product with constant weights, and all that it does to its sums on their way out.

use chainrt_kernels::depthwise::{self, Source};
use chainrt_kernels::formula::Formula;
use chainrt_kernels::gemm::{self, Epilogue, Packed};
use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::winograd;

use crate::kernel::{Context, KernelResult};
use crate::ops::{convolve_packed, pack_groups};
use crate::tensor::{DType, Tensor};

/// How a layer reads its weights.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weights {
    /// The depth and the columns, which are shared out among the groups.
    Matrix {
        shape: [usize; 2],
        strides: [usize; 2],
        groups: usize,
    },
    Depthwise,
    /// Chosen by [`Layer::pack`].
    Winograd,
}

/// Its first input is the images, and its second the residual, if it has one.
pub(super) struct Layer {
    pub window: Window,
    pub filters: usize,
    pub form: Weights,
    /// As the program has them, until they are packed.
    weights: Tensor,
    /// The pointwise layer that makes a depthwise layer's input.
    pub expansion: Option<Box<Layer>>,
    pub scale: Option<Vec<f32>>,
    pub bias: Option<Vec<f32>>,
    pub has_residual: bool,
    pub clamp: Option<[f32; 2]>,
    pub activation: Option<Formula>,
    /// For each element of the result, as the ops were written.
    products: usize,
}

impl Layer {
    pub fn new(window: Window, weights: Tensor, form: Weights, filters: usize) -> Self {
        let products = weights.len() / filters;
        Self {
            window,
            filters,
            form,
            weights,
            expansion: None,
            scale: None,
            bias: None,
            has_residual: false,
            clamp: None,
            activation: None,
            products,
        }
    }

    pub fn dense(rows: usize, weights: Tensor, shape: [usize; 2], strides: [usize; 2]) -> Self {
        let columns = Slide { input: rows, output: rows, ..Slide::STILL };
        let window = Window { batch: 1, rows: Slide::STILL, columns, channels: shape[0] };
        Self::new(window, weights, Weights::Matrix { shape, strides, groups: 1 }, shape[1])
    }

    pub fn is_pointwise(&self) -> bool {
        matches!(self.form, Weights::Matrix { groups: 1, .. })
            && self.window.rows.is_pointwise()
            && self.window.columns.is_pointwise()
    }

    pub fn name(&self) -> &'static str {
        match self.form {
            Weights::Winograd => "Winograd convolution",
            Weights::Depthwise if self.expansion.is_some() => "expanding depthwise convolution",
            Weights::Depthwise => "depthwise convolution",
            _ if self.is_pointwise() => "dense product",
            _ => "convolution",
        }
    }

    /// Those of the direct sums.
    pub fn flops(&self) -> usize {
        let own = (2 * self.window.output_pixels() * self.filters).saturating_mul(self.products);
        own.saturating_add(self.expansion.as_ref().map_or(0, |expansion| expansion.flops()))
    }

    pub fn weight_bytes(&self) -> usize {
        self.weights.bytes().len() + self.expansion.as_ref().map_or(0, |expansion| expansion.weight_bytes())
    }

    /// Lays the weights out for the micro-kernels. That is kept with the weights, so plans share it.
    pub fn pack(&mut self, cx: &Context<'_>) -> KernelResult<()> {
        self.expansion.iter_mut().try_for_each(|expansion| expansion.pack(cx))?;
        let (source, level) = (&self.weights, cx.cpu.level());
        self.weights = match self.form {
            Weights::Matrix { groups: 1, .. } if winograd::pays(&self.window, self.filters) => {
                self.form = Weights::Winograd;
                let shape = [self.window.channels, self.filters];
                cx.derived(source, "Winograd", &[shape[0], shape[1], level.lanes()], |cx| {
                    let mut packed = cx.allocate(DType::F32, &[winograd::packed_len(level, shape)])?;
                    winograd::pack(cx.cpu, source.values(), shape, packed.values_mut());
                    source.release_pages();
                    Ok(packed)
                })?
            }
            Weights::Matrix { shape, strides, groups } => pack_groups(cx, source, shape, strides, groups)?,
            Weights::Depthwise | Weights::Winograd => return Ok(()),
        };
        Ok(())
    }

    fn epilogue<'a>(&'a self, residual: Option<&'a [f32]>) -> Epilogue<'a> {
        let (scale, bias) = (self.scale.as_deref(), self.bias.as_deref());
        Epilogue { scale, bias, residual, clamp: self.clamp, activation: self.activation.as_ref() }
    }

    /// After [`Self::pack`].
    pub fn run(&self, cx: &Context<'_>, inputs: &[&[f32]], out: &mut [f32]) -> KernelResult<()> {
        let (images, weights, epilogue) = (inputs[0], self.weights.values(), self.epilogue(inputs.get(1).copied()));
        match self.form {
            Weights::Matrix { groups, .. } => {
                return convolve_packed(cx, self.window, images, (weights, groups), epilogue, out);
            }
            Weights::Winograd => winograd::convolve(cx.cpu, &self.window, images, weights, epilogue, out),
            Weights::Depthwise => {
                let source = self.expansion.as_ref().map_or(Source::Images(images), |first| {
                    let shape = [first.window.channels, first.filters];
                    let packed = &first.weights.values()[..gemm::packed_len(cx.cpu.level(), shape)];
                    Source::Expanded(images, Packed::new(cx.cpu.level(), packed, shape), first.epilogue(None))
                });
                depthwise::convolve(cx.cpu, &self.window, source, weights, epilogue, out);
            }
        }
        Ok(())
    }
}
