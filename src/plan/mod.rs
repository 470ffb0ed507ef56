//! The optimiser, which compiles regions of pure numeric ops.
//!
//! A pass outlines such ops into a [`Region`], which is one step of the interpreter. It is compiled in three stages:
//!
//! 1. [`build`] makes a graph whose sizes are symbols, without the ops that shapes and weights decide. It asks each op
//!    for its primitive, and knows none by its name.
//! 2. The [`rewrites`] merge nodes into descriptions of fused kernels. What they assume of the sizes is recorded.
//! 3. A back end, [`cpu`] or [`cuda`], turns the descriptions into a [`schedule`] of steps for the sizes of one call.
//!
//! Only the last stage is repeated for a new shape. [`print`] writes the outcome as MLIR.
//!
//! A plan succeeds or gives up, and reports no error itself. The ops are pure, so after any failure they run again one
//! by one, and fail exactly as they do without the optimiser.

mod assumptions;
mod back_end;
mod bound;
mod build;
mod cache;
mod cpu;
mod cuda;
mod graph;
mod placement;
pub(crate) mod print;
mod rewrites;
mod schedule;

use std::sync::Arc;

use chainrt_core::kernel::Instance;
use chainrt_core::kernel::placement::Request;
use chainrt_core::tensor::{DTypes, Tensor, TensorType};
use chainrt_dialect::Op;
use smallvec::SmallVec;

pub(crate) use back_end::Observer;
pub(crate) use cache::{Plan, Plans, Prepared};
pub(crate) use placement::Crossing;
pub use rewrites::Rewrite;

use crate::analysis::shapes::MAX_FOLLOWED_LEN;

/// Pure ops, in an order in which they can run.
#[derive(Clone)]
pub(crate) struct Region {
    /// The `chainrt.region` that holds the ops.
    pub op: Op,
    pub inputs: Vec<Variation>,
    /// For each input that is an argument of a function, the type that the function states. Its sizes need no symbols.
    pub stated_types: Vec<Option<TensorType>>,
    pub sites: Vec<Site>,
    pub outputs: Vec<Source>,
    /// The device that all the ops ask for.
    pub request: Request,
    pub disabled_rewrites: Arc<[Rewrite]>,
}

/// How an input of a region changes from call to call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variation {
    /// The input is the same tensor throughout a session.
    None,
    /// The input is computed from the shapes of other tensors.
    WithShapes,
    Any,
}

impl Region {
    /// The same ops, each of which keeps its own kernel.
    fn without_rewrites(&self) -> Self {
        Self { disabled_rewrites: Rewrite::all().into(), ..self.clone() }
    }

    fn has_rewrites(&self) -> bool {
        !Rewrite::all().iter().all(|rewrite| self.disabled_rewrites.contains(rewrite))
    }

    fn allows(&self, rewrite: Rewrite) -> bool {
        !self.disabled_rewrites.contains(&rewrite)
    }
}

impl Variation {
    /// How this tensor is treated. A plan cannot read one on a GPU, and follows only the elements of a short shape.
    fn of(self, tensor: &Tensor) -> Self {
        let is_shape = DTypes::INDICES.contains(tensor.dtype()) && tensor.len() <= MAX_FOLLOWED_LEN;
        if tensor.device().is_gpu() || (self == Self::WithShapes && !is_shape) { Self::Any } else { self }
    }
}

/// One op of a region.
#[derive(Clone)]
pub(crate) struct Site {
    pub op: Op,
    pub kernel: Arc<Instance>,
    pub operands: SmallVec<[Source; 2]>,
    pub result_count: usize,
}

/// Where an operand or an output of a region comes from.
#[derive(Clone)]
pub(crate) enum Source {
    Input(usize),
    Constant(Tensor),
    Result { site: usize, index: usize },
}
