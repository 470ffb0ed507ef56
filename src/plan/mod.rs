//! The optimiser: runs of pure numeric ops, specialised for the shapes that they meet.
//!
//! Lowering gathers such ops into a [`Region`], which is one step. The first call with some shapes makes a [`Plan`]:
//! [`build`] folds what those shapes and the weights decide, [`fuse`] merges ops into layers, formulas and attention,
//! and [`schedule`] gives what lies between them offsets in an arena. A plan only ever succeeds or gives up. The ops
//! are pure, so after any failure they run again one by one, and fail exactly as they do without the optimiser.

mod build;
mod cache;
mod execute;
mod fuse;
mod graph;
mod layer;
mod meaning;
mod schedule;

use std::sync::Arc;

use chainrt_core::kernel::Instance;
use chainrt_core::tensor::{DTypes, Tensor};
use chainrt_dialect::Op;
use smallvec::SmallVec;

pub(crate) use cache::Plans;
pub(crate) use execute::Observer;
pub(crate) use meaning::binary;

/// Pure ops in an order in which they can run.
pub(crate) struct Region {
    pub inputs: Vec<Variation>,
    pub sites: Vec<Site>,
    pub outputs: Vec<Source>,
}

/// How an input changes from call to call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variation {
    /// It is the same tensor throughout a session.
    None,
    /// It was computed from the shapes of other tensors.
    WithShapes,
    Any,
}

impl Variation {
    /// Whether a plan is made for the value of this input, and not only for its type.
    fn fixes_value(self, tensor: &Tensor) -> bool {
        const MAX_SIZES: usize = 16;
        self == Self::None
            || self == Self::WithShapes && DTypes::INDICES.contains(tensor.dtype()) && tensor.len() <= MAX_SIZES
    }
}

pub(crate) struct Site {
    pub op: Op,
    pub kernel: Arc<Instance>,
    pub operands: SmallVec<[Source; 2]>,
    pub result_count: usize,
}

#[derive(Clone)]
pub(crate) enum Source {
    Input(usize),
    Constant(Tensor),
    /// A site, and which of its results.
    Result(usize, usize),
}
