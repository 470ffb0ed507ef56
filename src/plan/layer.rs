//! A convolution or a dense product with constant weights, and all that it does to its sums on their way out.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use chainrt_core::kernel::{Context, KernelResult};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::depthwise::{self, Source};
use chainrt_kernels::formula::Formula;
use chainrt_kernels::gemm::{self, ColumnOp, ColumnOps, Epilogue, Output, Packed, Rows};
use chainrt_kernels::joined::Joined;
use chainrt_kernels::window::{Slide, Window};
use chainrt_kernels::winograd::{self, FilterBounds};
use chainrt_ops::{apply_padding, convolve_packed, multiply_unpacked, pack_groups};

/// A step with up to this many inputs lists them without allocating.
pub(super) const MAX_INPUTS: usize = 40;

/// How a layer reads its weights.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weights {
    /// The weights are a matrix of `[depth, columns]`, whose columns are shared among the groups.
    Matrix {
        shape: [usize; 2],
        strides: [usize; 2],
        groups: usize,
    },
    Depthwise,
    /// The weights are a matrix of one group, and [`Layer::choose_method`] has chosen Winograd's transform.
    Winograd,
    /// The layer has no weights, and joins its first `parts` inputs side by side. A gate is one more input, with a
    /// vector of factors for each image.
    Identity {
        parts: usize,
        is_gated: bool,
    },
}

/// A layer's inputs are its images, or the inputs of its feeder, and then its residual if it has one.
pub(super) struct Layer {
    pub window: Window,
    pub filters: usize,
    pub form: Weights,
    /// The weights as the program has them.
    weights: Tensor,
    packed: OnceLock<Tensor>,
    /// The weights as Winograd's transform needs them. Its rejected patches use `packed`.
    transformed: OnceLock<Tensor>,
    filter_bounds: OnceLock<FilterBounds>,
    /// The layer that makes this one's images in the cache. A widening layer feeds a depthwise one, and a join feeds a
    /// pointwise one.
    pub feeder: Option<Box<Layer>>,
    column_ops: Vec<ColumnOp>,
    /// For each column op in turn, a value for each filter.
    column_operands: Vec<f32>,
    pub has_residual: bool,
    pub clamp: Option<[f32; 2]>,
    pub activation: Option<Formula>,
    /// The number of products in each element of the result.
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
            transformed: OnceLock::new(),
            filter_bounds: OnceLock::new(),
            feeder: None,
            column_ops: Vec::new(),
            column_operands: Vec::new(),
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

    pub fn column_op_count(&self) -> usize {
        self.column_ops.len()
    }

    /// Adds an op to the epilogue. `values` has one operand for all filters, or one for each.
    pub fn push_column_op(&mut self, op: ColumnOp, values: &[f32]) {
        self.column_ops.push(op);
        self.column_operands.extend(values.iter().cycle().take(self.filters));
    }

    /// Changes how many rows a pointwise layer computes.
    pub fn set_rows(&mut self, rows: usize) {
        self.window = over_rows(rows, self.window.channels);
    }

    /// Whether the layer reads one input through its window, as every layer but a join does.
    pub fn has_window(&self) -> bool {
        !matches!(self.form, Weights::Identity { .. })
    }

    /// Whether the layer could run with this window in place of its own.
    pub fn takes(&self, window: &Window) -> bool {
        self.has_window() && (self.form != Weights::Depthwise || depthwise::fits(window))
    }

    pub fn is_pointwise(&self) -> bool {
        matches!(self.form, Weights::Matrix { groups: 1, .. })
            && self.window.rows.is_pointwise()
            && self.window.columns.is_pointwise()
    }

    /// Whether the layer makes more values for a pixel than it reads, with one plain product.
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

    /// The FLOPs of the direct convolution, whatever algorithm runs.
    pub fn flops(&self) -> usize {
        let own = (2 * self.window.output_pixels() * self.filters).saturating_mul(self.products);
        own.saturating_add(self.feeder.as_ref().map_or(0, |feeder| feeder.flops()))
    }

    pub fn weight_bytes(&self) -> usize {
        let own = self.transformed.get().or(self.packed.get()).unwrap_or(&self.weights).bytes().len();
        own + self.feeder.as_ref().map_or(0, |feeder| feeder.weight_bytes())
    }

    /// Chooses the algorithm, once fusion has settled the window.
    pub fn choose_method(&mut self) {
        if matches!(self.form, Weights::Matrix { groups: 1, .. }) && winograd::pays(&self.window, self.filters) {
            self.form = Weights::Winograd;
        }
    }

    /// Lays the weights out for the micro-kernels. Unless `cx` is transient, that is kept with the weights, so plans
    /// share it.
    fn pack(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let Self { weights, filters, products, .. } = self;
        match self.form {
            Weights::Winograd => pack_groups(cx, weights, [*products, *filters], [*filters, 1], 1),
            Weights::Matrix { shape, strides, groups } => pack_groups(cx, weights, shape, strides, groups),
            Weights::Depthwise | Weights::Identity { .. } => Ok(weights.clone()),
        }
    }

    /// As [`Self::pack`], for Winograd's transform.
    fn transform(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let level = cx.cpu.level();
        let shape = [self.window.channels, self.filters];
        cx.derived(&self.weights, "Winograd", &[shape[0], shape[1], level.lanes()], |cx| {
            let mut packed = cx.allocate(DType::F32, &[winograd::packed_len(level, shape)])?;
            winograd::pack(cx.cpu, self.weights.values(), shape, packed.values_mut());
            self.weights.release_pages();
            Ok(packed)
        })
    }

    fn filter_bounds(&self, cx: &Context<'_>) -> KernelResult<&FilterBounds> {
        if let Some(bounds) = self.filter_bounds.get() {
            return Ok(bounds);
        }
        let shared = cx.derived(&self.weights, "Winograd bounds", &[self.filters], |cx| {
            let FilterBounds(deficits) = FilterBounds::of(cx.cpu, self.weights.values(), self.filters);
            Ok(Tensor::new(&[deficits.len()], &deficits)?)
        })?;
        Ok(self.filter_bounds.get_or_init(|| FilterBounds(std::array::from_fn(|index| shared.values()[index]))))
    }

    /// The context in which to pack for this use alone, if there is space for that and the weights are new.
    fn for_one_use<'a>(&self, cx: &Context<'a>, space: Option<&'a Arc<Metered>>) -> Option<Context<'a>> {
        let space = space?;
        let is_packed = self.packed.get().is_some() || self.transformed.get().is_some();
        (!is_packed && self.weights.is_first_use()).then(|| cx.transient(space))
    }

    fn packed(&self, cx: &Context<'_>, for_one_use: Option<&Context<'_>>) -> KernelResult<Cow<'_, Tensor>> {
        made_once(&self.packed, cx, for_one_use, |cx| self.pack(cx))
    }

    fn epilogue<'a>(&'a self, residual: Option<&'a [f32]>) -> Epilogue<'a> {
        let column_ops = ColumnOps::new(&self.column_ops, &self.column_operands);
        Epilogue { column_ops, residual, clamp: self.clamp, activation: self.activation.as_ref() }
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
        let convolution = winograd::Convolution { window: &self.window, filters: self.filters, input, epilogue };
        convolution.screen(cx.cpu, self.filter_bounds(cx)?, |patches| {
            if patches.admitted() == 0 {
                let packed = self.packed(cx, for_one_use)?;
                return convolve_packed(cx, self.window, input, (packed.values(), 1), epilogue, out);
            }
            let transformed = made_once(&self.transformed, cx, for_one_use, |cx| self.transform(cx))?;
            patches.write_admitted(cx.cpu, transformed.values(), out);
            if patches.rejected() > 0 {
                let packed = self.packed(cx, for_one_use)?;
                patches.write_rejected(cx.cpu, self.matrix(cx, &packed), out);
            }
            Ok(())
        })
    }

    fn matrix<'a>(&self, cx: &Context<'_>, packed: &'a Tensor) -> Packed<'a> {
        let (shape, level) = ([self.products, self.filters], cx.cpu.level());
        Packed::new(level, &packed.values()[..gemm::packed_len(level, shape)], shape)
    }

    /// The matrices that a join puts side by side.
    fn joined<'a>(&'a self, inputs: &'a [&'a [f32]]) -> Joined<'a> {
        let Weights::Identity { parts, is_gated } = self.form else { unreachable!("the layer is no join") };
        let gates = is_gated.then(|| inputs[parts]);
        Joined { parts: &inputs[..parts], rows: self.window.output_pixels(), gates, epilogue: self.epilogue(None) }
    }

    /// The shape of the second result that a depthwise layer can give.
    pub fn line_sums_shape(&self) -> [usize; 4] {
        [self.window.batch, self.window.rows.output, 1, self.filters]
    }

    /// Computes the result. The weights are packed when they are first needed, as [`Self::for_one_use`] decides.
    pub fn run(
        &self,
        cx: &Context<'_>,
        packing_space: Option<&Arc<Metered>>,
        inputs: &[&[f32]],
        out: &mut [f32],
        line_sums: Option<&mut [f32]>,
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
        if self.form == Weights::Winograd {
            return self.run_winograd(cx, for_one_use.as_ref(), images, epilogue, out);
        }
        let packed = self.packed(cx, for_one_use.as_ref())?;
        let weights = || packed.values();
        match (self.form, &self.feeder) {
            (Weights::Identity { .. }, _) => self.joined(inputs).write(cx.cpu, out),
            (Weights::Matrix { .. }, Some(join)) => {
                join.joined(inputs).multiply(cx.cpu, self.matrix(cx, &packed), epilogue, out)
            }
            (Weights::Matrix { groups, .. }, None) => {
                return convolve_packed(cx, self.window, images, (weights(), groups), epilogue, out);
            }
            (Weights::Winograd, _) => unreachable!("that form has returned above"),
            (Weights::Depthwise, feeder) => {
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

fn over_rows(rows: usize, channels: usize) -> Window {
    let columns = Slide { input: rows, output: rows, ..Slide::STILL };
    Window { batch: 1, rows: Slide::STILL, columns, channels }
}
