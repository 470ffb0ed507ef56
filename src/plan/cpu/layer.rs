//! Running a layer, whose weights are packed when they are first needed.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bytemuck::{cast_slice, cast_slice_mut};
use chainrt_core::kernel::{Context, KernelResult};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, DTypes, Tensor};
use chainrt_kernels::depthwise::{self, Source};
use chainrt_kernels::formula::Formula;
use chainrt_kernels::gemm::{self, ColumnOp, ColumnOps, Epilogue, Output, Packed, Rows};
use chainrt_kernels::joined::Joined;
use chainrt_kernels::quantized::{self, Format, Images, Residual, Scaling};
use chainrt_kernels::window::Window;
use chainrt_kernels::winograd::{self, FilterBounds};
use chainrt_ops::{NarrowWeights, apply_padding, convolve_packed, multiply_unpacked, pack_groups};
use smallvec::SmallVec;

use super::kernels::formula;
use crate::analysis::shapes::{Binding, SizeTable};
use crate::plan::bound::Bound;
use crate::plan::graph::{self, Integers, Method, Precision};
use crate::plan::rewrites::MAX_INPUTS;

/// All of a [described](graph::Layer) layer that its sizes have no bearing on. Every schedule of the layer shares it.
pub(super) struct Constants {
    filters: usize,
    method: Method,
    precision: Precision,
    /// For a max pooling, the byte that its padding counts as.
    pool_padding: Option<u8>,
    is_pointwise: bool,
    /// The weights in the order that the program has them in.
    weights: Tensor,
    packed: OnceLock<Tensor>,
    /// The weights as Winograd's transform needs them. Its rejected patches use `packed`.
    transformed: OnceLock<Tensor>,
    filter_bounds: OnceLock<FilterBounds>,
    feeder: Option<Arc<Constants>>,
    column_ops: Vec<ColumnOp>,
    column_operands: Vec<f32>,
    has_residual: bool,
    clamp: Option<[f32; 2]>,
    activation: Option<Formula>,
    /// The number of products in each element of the result.
    products: usize,
}

impl Constants {
    pub fn new(described: &graph::Layer, table: &SizeTable) -> Option<Self> {
        let epilogue = &described.epilogue;
        let given = &described.weights;
        let weights = if described.is_of_floats() && DTypes::HALVES.contains(given.dtype()) {
            given.derived(DType::F32.name(), given.shape(), || given.cast(DType::F32)).ok()?
        } else {
            given.clone()
        };
        Some(Self {
            filters: described.filters,
            method: described.method,
            precision: described.precision.clone(),
            pool_padding: pool_padding(described),
            is_pointwise: described.is_pointwise(),
            weights,
            packed: OnceLock::new(),
            transformed: OnceLock::new(),
            filter_bounds: OnceLock::new(),
            feeder: match &described.feeder {
                Some(feeder) => Some(Arc::new(Self::new(feeder, table)?)),
                None => None,
            },
            column_ops: epilogue.column_ops.clone(),
            column_operands: epilogue.column_operands.clone(),
            has_residual: epilogue.has_residual,
            clamp: epilogue.clamp,
            // An activation maps each element alone, and so mentions no size.
            activation: match &epilogue.activation {
                Some(body) => Some(formula(body, Bound { table, binding: &Binding::default() })?),
                None => None,
            },
            products: described.products(),
        })
    }
}

/// Zeros count as their byte. A pooling's own padding counts for nothing, as the least byte does.
fn pool_padding(described: &graph::Layer) -> Option<u8> {
    let affine = described.integers()?.result.filter(|_| described.method == Method::MaxPool)?;
    let has_zeros = described.window.sweeps.iter().any(|sweep| sweep.zeros != [0, 0]);
    Some(if has_zeros { affine.zero_point } else { 0 })
}

/// A layer for the sizes of one call.
pub(in crate::plan) struct Layer {
    window: Window,
    feeder: Option<Box<Layer>>,
    constants: Arc<Constants>,
}

impl Layer {
    pub(super) fn new(described: &graph::Layer, constants: &Arc<Constants>, bound: Bound<'_>) -> Option<Self> {
        let feeder = match described.feeder.as_ref().zip(constants.feeder.as_ref()) {
            Some((feeder, constants)) => Some(Box::new(Self::new(feeder, constants, bound)?)),
            None => None,
        };
        Some(Self {
            window: described.window.evaluate(|dim| bound.size(dim))?,
            feeder,
            constants: Arc::clone(constants),
        })
    }

    /// The FLOPs of the direct convolution, whatever algorithm runs.
    pub fn flops(&self) -> usize {
        let own = (2 * self.window.output_pixels() * self.constants.filters).saturating_mul(self.constants.products);
        own.saturating_add(self.feeder.as_ref().map_or(0, |feeder| feeder.flops()))
    }

    pub fn weight_bytes(&self) -> usize {
        if let Precision::Widened(storage) = self.constants.precision {
            return self.constants.weights.len() * storage.weight_size();
        }
        let own = self
            .constants
            .transformed
            .get()
            .or(self.constants.packed.get())
            .unwrap_or(&self.constants.weights)
            .bytes()
            .len();
        own + self.feeder.as_ref().map_or(0, |feeder| feeder.weight_bytes())
    }

    /// Lays the weights out for the micro-kernels. Unless `cx` is transient, that is kept with the weights, so plans
    /// share it.
    fn pack(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let Constants { weights, filters, products, .. } = &*self.constants;
        match self.constants.method {
            Method::Winograd => pack_groups(cx, weights, [*products, *filters], [*filters, 1], 1),
            Method::Matrix { shape, strides, groups } => pack_groups(cx, weights, shape, strides, groups),
            Method::Depthwise | Method::MaxPool | Method::Join { .. } => Ok(weights.clone()),
        }
    }

    /// As [`Self::pack`], for Winograd's transform.
    fn transform(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let level = cx.cpu.level();
        let shape = [self.window.channels, self.constants.filters];
        cx.derived(&self.constants.weights, "Winograd", &[shape[0], shape[1], level.lanes()], |cx| {
            let mut packed = cx.allocate(DType::F32, &[winograd::packed_len(level, shape)])?;
            winograd::pack(cx.cpu, self.constants.weights.values(), shape, packed.values_mut());
            self.constants.weights.release_pages();
            Ok(packed)
        })
    }

    fn filter_bounds(&self, cx: &Context<'_>) -> KernelResult<&FilterBounds> {
        if let Some(bounds) = self.constants.filter_bounds.get() {
            return Ok(bounds);
        }
        let shared = cx.derived(&self.constants.weights, "Winograd bounds", &[self.constants.filters], |cx| {
            let FilterBounds(deficits) =
                FilterBounds::of(cx.cpu, self.constants.weights.values(), self.constants.filters);
            Ok(Tensor::new(&[deficits.len()], &deficits)?)
        })?;
        Ok(self
            .constants
            .filter_bounds
            .get_or_init(|| FilterBounds(std::array::from_fn(|index| shared.values()[index]))))
    }

    /// The context in which to pack for this use alone, if there is space for that and the weights are new.
    fn for_one_use<'a>(&self, cx: &Context<'a>, space: Option<&'a Arc<Metered>>) -> Option<Context<'a>> {
        let space = space?;
        let is_packed = self.constants.packed.get().is_some() || self.constants.transformed.get().is_some();
        (!is_packed && self.constants.weights.is_first_use()).then(|| cx.transient(space))
    }

    fn packed(&self, cx: &Context<'_>, for_one_use: Option<&Context<'_>>) -> KernelResult<Cow<'_, Tensor>> {
        made_once(&self.constants.packed, cx, for_one_use, |cx| self.pack(cx))
    }

    fn epilogue<'a>(&'a self, residual: Option<&'a [f32]>) -> Epilogue<'a> {
        let column_ops = ColumnOps::new(&self.constants.column_ops, &self.constants.column_operands);
        Epilogue { column_ops, residual, clamp: self.constants.clamp, activation: self.constants.activation.as_ref() }
    }

    /// Runs by Winograd's transform where that is accurate. Each form of the weights is made only if a patch needs it.
    fn run_winograd(
        &self,
        cx: &Context<'_>,
        for_one_use: Option<&Context<'_>>,
        input: &[f32],
        epilogue: Epilogue<'_>,
        out: &mut [f32],
    ) -> KernelResult<()> {
        let convolution =
            winograd::Convolution { window: &self.window, filters: self.constants.filters, input, epilogue };
        convolution.screen(cx.cpu, self.filter_bounds(cx)?, |patches| {
            if patches.admitted() == 0 {
                let packed = self.packed(cx, for_one_use)?;
                return convolve_packed(cx, self.window, input, (packed.values(), 1), epilogue, out);
            }
            let transformed = made_once(&self.constants.transformed, cx, for_one_use, |cx| self.transform(cx))?;
            patches.write_admitted(cx.cpu, transformed.values(), out);
            if patches.rejected() > 0 {
                let packed = self.packed(cx, for_one_use)?;
                patches.write_rejected(cx.cpu, self.matrix(cx, &packed), out);
            }
            Ok(())
        })
    }

    fn matrix<'a>(&self, cx: &Context<'_>, packed: &'a Tensor) -> Packed<'a> {
        let (shape, level) = ([self.constants.products, self.constants.filters], cx.cpu.level());
        Packed::new(level, &packed.values()[..gemm::packed_len(level, shape)], shape)
    }

    /// The matrices that a join puts side by side.
    fn joined<'a>(&'a self, inputs: &'a [&'a [f32]]) -> Joined<'a> {
        let Method::Join { parts, is_gated } = self.constants.method else { unreachable!("the layer is no join") };
        let gates = is_gated.then(|| inputs[parts]);
        Joined { parts: &inputs[..parts], rows: self.window.output_pixels(), gates, epilogue: self.epilogue(None) }
    }

    /// The shape of the second result that a depthwise layer can give.
    pub fn line_sums_shape(&self) -> [usize; 4] {
        [self.window.batch, self.window.rows.output, 1, self.constants.filters]
    }

    /// Computes the result. The weights are packed when they are first needed, as [`Self::for_one_use`] decides.
    pub fn run(
        &self,
        cx: &Context<'_>,
        packing_space: Option<&Arc<Metered>>,
        inputs: &[&[u8]],
        out: &mut [u8],
        line_sums: Option<&mut [f32]>,
    ) -> KernelResult<()> {
        if let Some(padding) = self.constants.pool_padding {
            quantized::maxima(cx.cpu, &self.window, inputs[0], padding, out);
            return Ok(());
        }
        if !matches!(self.constants.precision, Precision::Full) {
            return self.run_narrow([cx, self.for_one_use(cx, packing_space).as_ref().unwrap_or(cx)], inputs, out);
        }
        let inputs: SmallVec<[&[f32]; MAX_INPUTS]> = inputs.iter().map(|bytes| cast_slice(bytes)).collect();
        self.run_floats(cx, packing_space, &inputs, cast_slice_mut(out), line_sums)
    }

    /// The second context is the one in which to pack.
    fn run_narrow(&self, contexts: [&Context<'_>; 2], inputs: &[&[u8]], out: &mut [u8]) -> KernelResult<()> {
        let Constants { precision, method, weights, filters, has_residual, .. } = &*self.constants;
        let (groups, strides) = match *method {
            Method::Matrix { groups, strides, .. } => (groups, strides),
            _ => (*filters, [*filters, 1]),
        };
        let (format, images, integers) = match precision {
            Precision::Int8(integers @ Integers { reads_bytes: true, scaling: Scaling::Fixed(affine), .. }) => {
                (Format::Int8, Images::Quantized(inputs[0], *affine), Some(integers))
            }
            Precision::Int8(integers) => {
                (Format::Int8, Images::Scaled(cast_slice(inputs[0]), integers.scaling), Some(integers))
            }
            Precision::Bf16 => (Format::Bf16, Images::Rounded(cast_slice(inputs[0])), None),
            Precision::Widened(storage) => (Format::Widened(*storage), Images::Floats(cast_slice(inputs[0])), None),
            Precision::Full => unreachable!("the layer is not narrow"),
        };
        let residual = has_residual.then(|| match integers.and_then(|integers| integers.residual) {
            Some(affine) => Residual::Quantized(inputs[1], affine),
            None => Residual::Floats(cast_slice(inputs[1])),
        });
        let out = match integers.and_then(|integers| integers.result) {
            Some(affine) => quantized::Output::Quantized(out, affine),
            None => quantized::Output::Floats(cast_slice_mut(out)),
        };
        let Epilogue { column_ops, clamp, activation, .. } = self.epilogue(None);
        let scales = integers.map_or(&[][..], |integers| integers.scales.values());
        let epilogue = quantized::Epilogue { scales, column_ops, residual, clamp, activation };
        NarrowWeights { tensor: weights, format, filters: *filters, groups, strides }.apply(
            contexts,
            &self.window,
            images,
            epilogue,
            out,
        )
    }

    fn run_floats(
        &self,
        cx: &Context<'_>,
        packing_space: Option<&Arc<Metered>>,
        inputs: &[&[f32]],
        out: &mut [f32],
        line_sums: Option<&mut [f32]>,
    ) -> KernelResult<()> {
        let (images, for_one_use) = (inputs[0], self.for_one_use(cx, packing_space));
        let epilogue = self.epilogue(inputs.last().copied().filter(|_| self.constants.has_residual));
        if let (Method::Matrix { shape, strides, .. }, None, true) =
            (self.constants.method, &self.feeder, self.constants.is_pointwise)
        {
            let lhs = Rows::matrix(images, self.window.output_pixels(), shape[0], shape[0]);
            if let Some(cx) = for_one_use {
                return multiply_unpacked(&cx, &lhs, (&self.constants.weights, shape, strides), epilogue, out);
            }
            let (packed, out) = (self.packed(cx, None)?, Output { data: out, stride: self.constants.filters });
            gemm::multiply(cx.cpu, &lhs, self.matrix(cx, &packed), epilogue, out);
            return Ok(());
        }
        if self.constants.method == Method::Winograd {
            return self.run_winograd(cx, for_one_use.as_ref(), images, epilogue, out);
        }
        let packed = self.packed(cx, for_one_use.as_ref())?;
        let weights = || packed.values();
        match (self.constants.method, &self.feeder) {
            (Method::Join { .. }, _) => self.joined(inputs).write(cx.cpu, out),
            (Method::Matrix { .. }, Some(join)) => {
                join.joined(inputs).multiply(cx.cpu, self.matrix(cx, &packed), epilogue, out)
            }
            (Method::Matrix { groups, .. }, None) => {
                return convolve_packed(cx, self.window, images, (weights(), groups), epilogue, out);
            }
            (Method::Winograd | Method::MaxPool, _) => unreachable!("those methods have returned above"),
            (Method::Depthwise, feeder) => {
                let write = |source: Source<'_>| {
                    let convolution =
                        depthwise::Convolution { window: &self.window, source, filter: weights(), epilogue };
                    convolution.write(cx.cpu, out, line_sums);
                    Ok(())
                };
                let Some(feeder) = feeder else { return write(Source::Images(images)) };
                let mut window = feeder.window;
                let padded = apply_padding(cx, &mut window, images)?;
                let lhs = Rows::patches(padded.as_ref().map_or(images, Tensor::values), &window, 0..window.channels);
                let packed = feeder.packed(cx, feeder.for_one_use(cx, packing_space).as_ref())?;
                return write(Source::Expanded(&lhs, feeder.matrix(cx, &packed), feeder.epilogue(None)));
            }
        }
        Ok(())
    }
}

/// Gives what `cell` holds, or else makes it. The cell keeps it unless there is a context for one use.
fn made_once<'a>(
    cell: &'a OnceLock<Tensor>,
    cx: &Context<'_>,
    for_one_use: Option<&Context<'_>>,
    make: impl FnOnce(&Context<'_>) -> KernelResult<Tensor>,
) -> KernelResult<Cow<'a, Tensor>> {
    match (cell.get(), for_one_use) {
        (Some(made), _) => Ok(Cow::Borrowed(made)),
        (None, Some(cx)) => make(cx).map(Cow::Owned),
        (None, None) => make(cx).map(|made| Cow::Borrowed(cell.get_or_init(|| made))),
    }
}
