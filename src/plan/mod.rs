//! The optimiser, which specialises runs of pure numeric ops for the shapes that they meet.
//!
//! Lowering gathers such ops into a [`Region`], which is one step of the interpreter. The first call with some shapes
//! makes a plan for them, in three stages:
//!
//! 1. [`build`] makes a graph, without the ops that shapes and weights decide. It asks each op for its primitive, and
//!    [`translate`] turns that into nodes. No op is known by its name.
//! 2. [`fuse`] merges nodes into layers, formulas and attention.
//! 3. [`schedule`] gives each value a register, or a range of one arena.
//!
//! A plan succeeds or gives up, and reports no error itself. The ops are pure, so after any failure they run again one
//! by one, and fail exactly as they do without the optimiser.

mod build;
mod cache;
mod execute;
mod fuse;
mod graph;
mod layer;
mod schedule;
mod translate;
mod work;

use std::sync::Arc;

use chainrt_core::kernel::Instance;
use chainrt_core::tensor::{DTypes, Tensor};
use chainrt_dialect::Op;
use smallvec::SmallVec;

pub(crate) use cache::Plans;
pub(crate) use execute::Observer;

/// Pure ops, in an order in which they can run.
pub(crate) struct Region {
    pub inputs: Vec<Variation>,
    pub sites: Vec<Site>,
    pub outputs: Vec<Source>,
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

impl Variation {
    /// Whether a plan is made for the value of this input, and not only for its type.
    fn fixes_value(self, tensor: &Tensor) -> bool {
        const MAX_SIZES: usize = 16;
        match self {
            Self::None => true,
            Self::WithShapes => DTypes::INDICES.contains(tensor.dtype()) && tensor.len() <= MAX_SIZES,
            Self::Any => false,
        }
    }
}

/// One op of a region.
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
