//! A convolution or a dense product with constant weights, and all that it does to its sums on their way out.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use chainrt_kernels::depthwise::{self, Source};
use chainrt_kernels::formula::Formula;
use chainrt_kernels::gemm::{self, Epilogue, Output, Packed, Rows};
use chainrt_kernels::joined::Joined;
use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::winograd;

use crate::kernel::{Context, KernelResult};
use crate::memory::Metered;
use crate::ops::{apply_padding, convolve_packed, multiply_unpacked, pack_groups};
use crate::tensor::{DType, Tensor};

/// So many inputs of a step need no allocation.
pub(super) const MOST_INPUTS: usize = 40;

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
    /// Chosen by [`Layer::choose_method`].
    Winograd,
    /// It has none: the result is its `parts` inputs side by side. A gate is one more input, and serves as the scale,
    /// with a vector for each image.
    Identity {
        parts: usize,
        is_gated: bool,
    },
}

/// Its inputs are the images, or the inputs of its feeder, and then the residual, if it has one.
pub(super) struct Layer {
    pub window: Window,
    pub filters: usize,
    pub form: Weights,
    /// As the program has them.
    weights: Tensor,
    packed: OnceLock<Tensor>,
    /// What makes its images in the cache: a widening layer for a depthwise one, and a join for a pointwise one.
    pub feeder: Option<Box<Layer>>,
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
            packed: OnceLock::new(),
            feeder: None,
            scale: None,
            bias: None,
            has_residual: false,
            clamp: None,
            activation: None,
            products,
        }
    }

    pub fn dense(rows: usize, weights: Tensor, shape: [usize; 2], strides: [usize; 2]) -> Self {
        Self::new(over_rows(rows, shape[0]), weights, Weights::Matrix { shape, strides, groups: 1 }, shape[1])
    }

    pub fn join([rows, width]: [usize; 2], parts: usize, is_gated: bool) -> Self {
        Self::new(over_rows(rows, width), Tensor::placeholder(), Weights::Identity { parts, is_gated }, width)
    }

    /// Of a pointwise layer.
    pub fn set_rows(&mut self, rows: usize) {
        self.window = over_rows(rows, self.window.channels);
    }

    /// Whether its window says how it reads its one input, and so could be another.
    pub fn has_window(&self) -> bool {
        !matches!(self.form, Weights::Identity { .. })
    }

    /// Whether it could run with this window in place of its own.
    pub fn takes(&self, window: &Window) -> bool {
        self.has_window() && (self.form != Weights::Depthwise || depthwise::fits(window))
    }

    pub fn is_pointwise(&self) -> bool {
        matches!(self.form, Weights::Matrix { groups: 1, .. })
            && self.window.rows.is_pointwise()
            && self.window.columns.is_pointwise()
    }

    /// Whether it makes more values for a pixel than it reads, with one plain product.
    pub fn widens(&self) -> bool {
        matches!(self.form, Weights::Matrix { groups: 1, .. })
            && self.products <= self.filters
            && !winograd::pays(&self.window, self.filters)
    }

    pub fn name(&self) -> &'static str {
        match self.form {
            Weights::Winograd => "Winograd convolution",
            Weights::Depthwise if self.feeder.is_some() => "expanding depthwise convolution",
            Weights::Depthwise => "depthwise convolution",
            Weights::Identity { .. } => "concatenation",
            _ if self.feeder.is_some() => "gathering dense product",
            _ if self.is_pointwise() => "dense product",
            _ => "convolution",
        }
    }

    /// Those of the direct sums.
    pub fn flops(&self) -> usize {
        let own = (2 * self.window.output_pixels() * self.filters).saturating_mul(self.products);
        own.saturating_add(self.feeder.as_ref().map_or(0, |feeder| feeder.flops()))
    }

    pub fn weight_bytes(&self) -> usize {
        let own = self.packed.get().unwrap_or(&self.weights).bytes().len();
        own + self.feeder.as_ref().map_or(0, |feeder| feeder.weight_bytes())
    }

    /// Once fusion has settled its window.
    pub fn choose_method(&mut self) {
        if matches!(self.form, Weights::Matrix { groups: 1, .. }) && winograd::pays(&self.window, self.filters) {
            self.form = Weights::Winograd;
        }
    }

    /// Lays the weights out for the micro-kernels. Unless `cx` is transient, that is kept with the weights, so plans
    /// share it.
    fn pack(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let (source, level) = (&self.weights, cx.cpu.level());
        match self.form {
            Weights::Winograd => {
                let shape = [self.window.channels, self.filters];
                cx.derived(source, "Winograd", &[shape[0], shape[1], level.lanes()], |cx| {
                    let mut packed = cx.allocate(DType::F32, &[winograd::packed_len(level, shape)])?;
                    winograd::pack(cx.cpu, source.values(), shape, packed.values_mut());
                    source.release_pages();
                    Ok(packed)
                })
            }
            Weights::Matrix { shape, strides, groups } => pack_groups(cx, source, shape, strides, groups),
            Weights::Depthwise | Weights::Identity { .. } => Ok(source.clone()),
        }
    }

    /// The context in which to pack for this use alone, if there is space for that and the weights are new.
    fn for_one_use<'a>(&self, cx: &Context<'a>, space: Option<&'a Arc<Metered>>) -> Option<Context<'a>> {
        space.filter(|_| self.packed.get().is_none() && self.weights.is_first_use()).map(|space| cx.transient(space))
    }

    fn packed(&self, cx: &Context<'_>, for_one_use: Option<Context<'_>>) -> KernelResult<Cow<'_, Tensor>> {
        match (self.packed.get(), for_one_use) {
            (Some(packed), _) => Ok(Cow::Borrowed(packed)),
            (None, Some(cx)) => self.pack(&cx).map(Cow::Owned),
            (None, None) => self.pack(cx).map(|packed| Cow::Borrowed(self.packed.get_or_init(|| packed))),
        }
    }

    fn epilogue<'a>(&'a self, residual: Option<&'a [f32]>) -> Epilogue<'a> {
        let (scale, bias) = (self.scale.as_deref(), self.bias.as_deref());
        Epilogue { scale, bias, residual, clamp: self.clamp, activation: self.activation.as_ref() }
    }

    fn matrix<'a>(&self, cx: &Context<'_>, packed: &'a Tensor) -> Packed<'a> {
        let (shape, level) = ([self.products, self.filters], cx.cpu.level());
        Packed::new(level, &packed.values()[..gemm::packed_len(level, shape)], shape)
    }

    /// Of a join.
    fn joined<'a>(&'a self, inputs: &'a [&'a [f32]]) -> Joined<'a> {
        let Weights::Identity { parts, is_gated } = self.form else { unreachable!("the caller has looked") };
        let (rows, own) = (self.window.output_pixels(), self.epilogue(None));
        let epilogue = if is_gated { Epilogue { scale: Some(inputs[parts]), ..own } } else { own };
        Joined { parts: &inputs[..parts], rows, epilogue }
    }

    /// Of the second result that a depthwise layer can give.
    pub fn line_means_shape(&self) -> [usize; 4] {
        [self.window.batch, self.window.rows.output, 1, self.filters]
    }

    /// It packs its weights when it first needs them: see [`Self::for_one_use`].
    pub fn run(
        &self,
        cx: &Context<'_>,
        packing_space: Option<&Arc<Metered>>,
        inputs: &[&[f32]],
        out: &mut [f32],
        line_means: Option<&mut [f32]>,
    ) -> KernelResult<()> {
        let (images, for_one_use) = (inputs[0], self.for_one_use(cx, packing_space));
        let epilogue = self.epilogue(inputs.last().copied().filter(|_| self.has_residual));
        if let (Weights::Matrix { shape, strides, .. }, None, true) = (self.form, &self.feeder, self.is_pointwise()) {
            let lhs = Rows::matrix(images, self.window.output_pixels(), shape[0], shape[0]);
            if let Some(cx) = for_one_use {
                return multiply_unpacked(&cx, &lhs, (&self.weights, shape, strides), epilogue, out);
            }
            let (packed, out) = (self.packed(cx, None)?, Output { data: out, stride: self.filters });
            gemm::multiply(cx.cpu, &lhs, self.matrix(cx, &packed), epilogue, out);
            return Ok(());
        }
        let packed = self.packed(cx, for_one_use)?;
        let weights = || packed.values();
        match (self.form, &self.feeder) {
            (Weights::Identity { .. }, _) => self.joined(inputs).write(cx.cpu, out),
            (Weights::Matrix { .. }, Some(join)) => {
                join.joined(inputs).multiply(cx.cpu, self.matrix(cx, &packed), epilogue, out)
            }
            (Weights::Matrix { groups, .. }, None) => {
                return convolve_packed(cx, self.window, images, (weights(), groups), epilogue, out);
            }
            (Weights::Winograd, _) => winograd::convolve(cx.cpu, &self.window, images, weights(), epilogue, out),
            (Weights::Depthwise, feeder) => {
                let write = |source: Source<'_>| {
                    let convolution =
                        depthwise::Convolution { window: &self.window, source, filter: weights(), epilogue };
                    convolution.write(cx.cpu, out, line_means);
                    Ok(())
                };
                let Some(feeder) = feeder else { return write(Source::Images(images)) };
                let mut window = feeder.window;
                let padded = apply_padding(cx, &mut window, images)?;
                let lhs = Rows::patches(padded.as_ref().map_or(images, Tensor::values), &window, 0..window.channels);
                let packed = feeder.packed(cx, feeder.for_one_use(cx, packing_space))?;
                return write(Source::Expanded(&lhs, feeder.matrix(cx, &packed), feeder.epilogue(None)));
            }
        }
        Ok(())
    }
}

fn over_rows(rows: usize, channels: usize) -> Window {
    let columns = Slide { input: rows, output: rows, ..Slide::STILL };
    Window { batch: 1, rows: Slide::STILL, columns, channels }
}
