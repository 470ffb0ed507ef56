//! The description of a layer: a convolution or a matmul with constant weights, and all that it does to its sums.

use chainrt_core::kernel::{Dim, Margins, Motion};
use chainrt_core::tensor::Tensor;
use chainrt_kernels::gemm::ColumnOp;
use chainrt_kernels::quantized::{Affine, Scaling, Storage};
use chainrt_kernels::window::{self, Slide};

use super::Body;
use crate::analysis::shapes::Sizes;

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::plan) struct Sweep {
    pub input: Dim,
    pub output: Dim,
    pub taps: usize,
    pub motion: Motion,
    /// The zeros before and after the input, which the motion takes for part of it.
    pub zeros: [usize; 2],
}

impl Sweep {
    /// A sweep in which each of `len` positions reads its own cell.
    fn pointwise(len: Dim) -> Self {
        Self { input: len, output: len, taps: 1, motion: Motion::PLAIN, zeros: [0, 0] }
    }

    /// Whether the window moves a cell at a time, with no gaps between its taps and no padding.
    pub fn is_plain(&self) -> bool {
        let Motion { stride, dilation, padding } = self.motion;
        let has_no_margins = padding == Margins::Explicit([0, 0]) || (padding == Margins::Same && self.taps == 1);
        stride == 1 && (dilation == 1 || self.taps == 1) && has_no_margins && self.zeros == [0, 0]
    }

    fn is_pointwise(&self) -> bool {
        self.taps == 1 && self.is_plain() && self.output == self.input
    }

    fn evaluate(&self, size: impl Fn(Dim) -> Option<usize>) -> Option<Slide> {
        let Self { taps, motion, zeros: [zeros_before, zeros_after], .. } = *self;
        let input = size(self.input)?;
        let margin = match motion.padding {
            Margins::Explicit([before, _]) => before,
            Margins::Same => motion.slide(input + zeros_before + zeros_after, taps)?.before,
        };
        let Motion { stride, dilation, .. } = motion;
        Some(Slide { input, output: size(self.output)?, taps, stride, dilation, before: margin + zeros_before })
    }
}

/// A window over a batch of images. A matrix is one image of one line.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::plan) struct Window {
    pub batch: Dim,
    /// The sweeps down the lines and along each line.
    pub sweeps: [Sweep; 2],
    pub channels: usize,
}

impl Window {
    pub fn over_rows(rows: Dim, channels: usize) -> Self {
        Self { batch: 1.into(), sweeps: [Sweep::pointwise(1.into()), Sweep::pointwise(rows)], channels }
    }

    pub fn input_shape(&self) -> [Dim; 4] {
        [self.batch, self.sweeps[0].input, self.sweeps[1].input, self.channels.into()]
    }

    pub fn output_pixels(&self, sizes: &Sizes) -> Dim {
        sizes.product(&[self.batch, self.sweeps[0].output, self.sweeps[1].output])
    }

    /// The window for the sizes of one call.
    pub fn evaluate(&self, size: impl Fn(Dim) -> Option<usize>) -> Option<window::Window> {
        let [rows, columns] = self.sweeps.map(|sweep| sweep.evaluate(&size));
        Some(window::Window { batch: size(self.batch)?, rows: rows?, columns: columns?, channels: self.channels })
    }
}

/// How a layer computes its sums.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Method {
    /// The weights are a matrix of `[depth, columns]`, whose columns are shared among the groups.
    Matrix {
        shape: [usize; 2],
        strides: [usize; 2],
        groups: usize,
    },
    Depthwise,
    /// The weights are a matrix of one group, and are applied by Winograd's transform where that is accurate.
    Winograd,
    /// The layer has no weights, and takes the greatest byte under each window.
    MaxPool,
    /// The layer has no weights, and joins its first `parts` inputs side by side. A gate is one more input, with a
    /// vector of factors for each image.
    Join {
        parts: usize,
        is_gated: bool,
    },
}

/// The numbers in which a layer multiplies.
#[derive(Clone)]
pub(in crate::plan) enum Precision {
    /// Floats. Weights of half precision are widened when they are packed.
    Full,
    /// The same floats, from weights that are packed narrow and widened in registers.
    Widened(Storage),
    Bf16,
    Int8(Integers),
}

/// How a layer of 8-bit integers gets them, and what stands for floats around it.
#[derive(Clone)]
pub(in crate::plan) struct Integers {
    /// The scale of each filter.
    pub scales: Tensor,
    pub scaling: Scaling,
    /// Whether the images arrive as the bytes of a fixed scaling.
    pub reads_bytes: bool,
    /// What the bytes of the residual, and of the result, stand for if those are not floats.
    pub residual: Option<Affine>,
    pub result: Option<Affine>,
}

impl Integers {
    /// The quantization of a layer whose images, residual and result are all floats.
    pub fn new(scales: Tensor, scaling: Scaling) -> Self {
        Self { scales, scaling, reads_bytes: false, residual: None, result: None }
    }
}

/// What a layer does to its sums, in the order of the fields.
#[derive(Clone, Default)]
pub(in crate::plan) struct Epilogue {
    pub column_ops: Vec<ColumnOp>,
    /// For each column op in turn, a value for each filter.
    pub column_operands: Vec<f32>,
    pub has_residual: bool,
    pub clamp: Option<[f32; 2]>,
    pub activation: Option<Body>,
}

/// A layer's inputs are its images, or the inputs of its feeder, and then its residual if it has one.
pub(in crate::plan) struct Layer {
    pub window: Window,
    pub filters: usize,
    pub method: Method,
    pub precision: Precision,
    /// The weights as the program has them.
    pub weights: Tensor,
    /// The layer that makes this one's images in the cache. A widening layer feeds a depthwise one, and a join feeds a
    /// pointwise one.
    pub feeder: Option<Box<Layer>>,
    pub epilogue: Epilogue,
}

impl Layer {
    pub fn new(window: Window, weights: Tensor, method: Method, filters: usize) -> Self {
        Self {
            window,
            filters,
            method,
            precision: Precision::Full,
            weights,
            feeder: None,
            epilogue: Epilogue::default(),
        }
    }

    pub fn join(rows: Dim, width: usize, parts: usize, is_gated: bool) -> Self {
        Self::new(Window::over_rows(rows, width), Tensor::placeholder(), Method::Join { parts, is_gated }, width)
    }

    pub fn is_join(&self) -> bool {
        matches!(self.method, Method::Join { .. })
    }

    /// Whether the kernels of `f32` run it, which alone can feed a layer or be fed by one.
    pub fn is_of_floats(&self) -> bool {
        matches!(self.precision, Precision::Full)
    }

    pub fn integers(&self) -> Option<&Integers> {
        if let Precision::Int8(integers) = &self.precision { Some(integers) } else { None }
    }

    /// Whether the weights are one matrix that every filter shares.
    pub fn is_dense(&self) -> bool {
        matches!(self.method, Method::Matrix { groups: 1, .. })
    }

    pub fn is_pointwise(&self) -> bool {
        self.is_dense() && self.window.sweeps.iter().all(Sweep::is_pointwise)
    }

    /// The number of products in each element of the result.
    pub fn products(&self) -> usize {
        if self.method == Method::MaxPool { 0 } else { self.weights.len() / self.filters }
    }

    pub fn name(&self) -> &'static str {
        let is_quantized = matches!(self.precision, Precision::Int8(_) | Precision::Bf16);
        match self.method {
            Method::MaxPool => "plan.quantized_max_pool",
            Method::Depthwise if is_quantized => "plan.quantized_depthwise",
            _ if is_quantized && self.is_pointwise() => "plan.quantized_matmul",
            _ if is_quantized => "plan.quantized_convolution",
            Method::Winograd => "plan.winograd_convolution",
            Method::Depthwise if self.feeder.is_some() => "plan.expand_depthwise",
            Method::Depthwise => "plan.depthwise_convolution",
            Method::Join { .. } => "plan.join",
            _ if self.feeder.is_some() => "plan.join_matmul",
            _ if self.is_pointwise() => "plan.matmul",
            _ => "plan.convolution",
        }
    }
}
