//! The kernel that runs each description on a GPU, with its sizes filled in.

use std::borrow::Cow;
use std::sync::Arc;

use chainrt_core::device::transfer::Intent;
use chainrt_core::kernel::{
    Context, Cost, Environment, Extent, Instance, KernelResult, Labels, List, TensorType, Work,
};
use chainrt_core::tensor::Tensor;
use chainrt_kernels::cuda::{Cuda, Epilogue, EpilogueKernels, EpilogueTerms, Filter, FusedKernel, LayerKind, Unit};
use chainrt_kernels::window::Window;
use chainrt_ops::{Axes, contraction};
use smallvec::SmallVec;

use super::template::{LayerConstants, PlacedNode};
use crate::plan::bound::{Bound, Rows, terms};
use crate::plan::graph::{self, Action, Method, Node, TermKind};
use crate::plan::schedule::{self, Scheduler};

pub(super) type Step = schedule::Step<Kernel>;

pub(in crate::plan) enum Kernel {
    /// An op's own kernel, with the types of its results if all that its shape rule reads is known.
    Op(Arc<Instance>, Option<List<TensorType>>),
    Copy,
    Formula {
        kernel: FusedKernel,
        operation_count: usize,
    },
    Rows(Rows),
    Layer(Layer),
    Product {
        labels: [Labels; 2],
        result: Axes,
    },
}

impl Kernel {
    /// Adds what has to be generated to `unit`. It gives `None` if the node is beyond what one kernel can do.
    pub(super) fn new(scheduler: &Scheduler<'_, Self>, unit: &Unit, node: &Node, placed: &PlacedNode) -> Option<Self> {
        let bound = scheduler.bound;
        Some(match &node.action {
            Action::Op { kernel, .. } => {
                Self::Op(Arc::clone(kernel), scheduler.specialize(kernel, node).map(|it| it.types))
            }
            Action::Copy(_) => Self::Copy,
            Action::Elementwise(body) => {
                let row_len = body.row_len.map_or(Some(None), |len| bound.size(len).map(Some))?;
                let operation_count = body.terms.iter().filter(|term| matches!(term.kind, TermKind::Apply(..))).count();
                Self::Formula { kernel: unit.add_formula(&terms(body, bound)?, row_len)?, operation_count }
            }
            Action::Rows(selection) => Self::Rows(Rows::new(selection, bound)?),
            Action::Layer(layer) => Self::Layer(Layer::new(layer, placed.layer.clone()?, unit, bound)?),
            Action::Product(product) => Self::Product {
                labels: product.operands.each_ref().map(|operand| operand.labels.clone()),
                result: Axes::new(&product.result.labels, &bound.shape(&product.result.dims)?),
            },
            Action::MeanOfLines { .. } | Action::Attention(_) => unreachable!("only a graph for a CPU has such a node"),
            Action::Map { .. } | Action::Removed => unreachable!("the rewrites leave no such node"),
        })
    }
}

/// Queues a step's kernel on the environment's device, or runs it if that is the host.
pub(super) fn run(
    step: &Step,
    environment: Environment<'_>,
    operands: &mut [Cow<'_, Tensor>],
) -> KernelResult<List<Tensor>> {
    let cx = Context::new(environment, &[]);
    let fused = |queue: &dyn Fn(Cuda<'_>, &Tensor) -> KernelResult<()>| {
        let out = cx.allocate(step.dtype, &step.shape)?;
        queue(cx.gpu().expect("a tensor has just been allocated on the GPU"), &out).map(|()| out.into())
    };
    match &step.kernel {
        Kernel::Formula { kernel, .. } => fused(&|gpu, out| {
            let inputs: SmallVec<[_; 8]> = operands.iter().map(|operand| operand.span()).collect();
            Ok(gpu.evaluate(kernel, &inputs, out.span())?)
        }),
        Kernel::Rows(rows) => fused(&|gpu, out| {
            let from = operands[0].span();
            Ok(gpu.copy_strided(1, &rows.layout(from.len()), from, out.span())?)
        }),
        Kernel::Layer(layer) => fused(&|gpu, out| layer.queue(gpu, environment, operands, out)),
        Kernel::Product { labels, result } => {
            let operands = [0, 1].map(|side| (&*operands[side], &labels[side][..]));
            Ok(contraction(&cx, operands, result)?.reshaped(&step.shape)?.into())
        }
        Kernel::Copy => Ok(cx.send(&operands[0], environment.device, Intent::Unguarded)?.into()),
        Kernel::Op(kernel, Some(types)) => kernel.run_with_types(environment, operands, types),
        Kernel::Op(kernel, None) => kernel.run(environment, operands),
    }
}

/// The work of a step that has run. Arithmetic is counted as the ops were written.
pub(super) fn work(step: &Step, operands: &[Extent], results: &[Extent]) -> Work {
    let len: usize = step.shape.iter().product();
    let bytes = Cost::PerElement.work(operands, results).bytes;
    match &step.kernel {
        Kernel::Op(kernel, _) => kernel.def.cost.work(operands, results),
        Kernel::Copy | Kernel::Rows(_) => Work { flops: 0, bytes: 2 * results[0].bytes },
        Kernel::Formula { operation_count, .. } => Work { flops: len * operation_count, bytes },
        Kernel::Layer(layer) => {
            let weights = &layer.constants.weights.on_host;
            Work { flops: 2 * len * (weights.len() / layer.filters), bytes: bytes + weights.bytes().len() }
        }
        Kernel::Product { labels, result } => {
            let summed = labels[0].iter().zip(&operands[0].shape).filter(|(label, _)| !result.has(**label));
            Work { flops: 2 * len * summed.map(|(_, size)| size).product::<usize>(), bytes }
        }
    }
}

/// A layer for the sizes of one call.
pub(in crate::plan) struct Layer {
    window: Window,
    filters: usize,
    method: Method,
    epilogue: EpilogueKernels,
    constants: Arc<LayerConstants>,
}

impl Layer {
    fn new(described: &graph::Layer, constants: Arc<LayerConstants>, unit: &Unit, bound: Bound<'_>) -> Option<Self> {
        let graph::Layer { window, filters, method, ref epilogue, .. } = *described;
        let activation = match &epilogue.activation {
            Some(body) => Some(terms(body, bound)?),
            None => None,
        };
        let terms = EpilogueTerms {
            column_ops: &epilogue.column_ops,
            has_residual: epilogue.has_residual,
            clamp: epilogue.clamp,
            activation: activation.as_deref(),
        };
        let kind = match method {
            Method::Depthwise => LayerKind::Depthwise,
            _ if described.is_pointwise() => LayerKind::Matmul,
            _ => LayerKind::Dense,
        };
        let epilogue = unit.add_epilogue(&terms, kind)?;
        Some(Self { window: window.evaluate(|dim| bound.size(dim))?, filters, method, epilogue, constants })
    }

    /// The operands are the images, and the residual if there is one.
    fn queue(
        &self,
        gpu: Cuda<'_>,
        environment: Environment<'_>,
        operands: &[Cow<'_, Tensor>],
        out: &Tensor,
    ) -> KernelResult<()> {
        let images = operands[0].array();
        let weights = self.constants.weights.get(environment)?.array();
        let epilogue = Some(Epilogue {
            kernels: &self.epilogue,
            vectors: self.constants.vectors.get(environment)?.array(),
            residual: operands.get(1).map(|residual| residual.array()),
        });
        match self.method {
            Method::Depthwise => gpu.depthwise(&self.window, 1, [images, weights, out.array()], epilogue)?,
            Method::Matrix { strides, groups, .. } => {
                let group_channels = self.window.channels / groups;
                let filter =
                    Filter { array: weights, group_channels, filters: self.filters, is_transposed: strides[1] != 1 };
                gpu.dense_layer(&self.window, images, filter, out.array(), epilogue)?;
            }
            Method::Winograd | Method::MaxPool | Method::Join { .. } => {
                unreachable!("only a graph for a CPU has such a layer")
            }
        }
        Ok(())
    }
}
