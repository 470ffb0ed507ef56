//! The interface that an op implements, and what every call of one goes through.

mod args;
mod attrs;
mod axes;
pub mod callbacks;
mod context;
mod cost;
pub mod declarations;
mod definition;
mod entry;
mod equation;
mod fact;
mod instance;
mod list;
mod memo;
mod motion;
mod moves;
mod outputs;
pub mod placement;
mod primitive;
mod registry;
mod resources;
mod routine;
mod rule_check;
mod specialization;
mod wait;

pub use attrs::AttrValue;
pub use attrs::{Attribute, Attrs, FromAttr};

pub use args::Args;
pub use axes::AxisQuery;
pub use context::Context;
pub use context::Environment;
pub use cost::{Cost, Extent, Work};
pub use definition::{ArrayUse, Effect, Locality, ResourceKind};
pub use definition::{Input, KernelDef};
pub use equation::{Equation, Label, Labels, Term};
pub use fact::{Fact, Int, PartialInts};
pub use memo::Memo;
pub use motion::{Margins, Motion};
pub use primitive::{AxisMask, Blocking, Cut, ListOp, Measure, Normalization, Padding, Primitive, Quantized, Reducer};
pub use routine::{BoundRoutine, MAX_ROUTINE_OPERANDS, Routine};
pub use specialization::Specialization;

pub use entry::{Entry, cuda_entry, entry, portable_entry, waiting_entry};
pub use instance::Instance;
pub use list::List;
pub use outputs::Output;
pub use registry::KernelTable;
pub use resources::{ANONYMOUS_RESOURCE, Access, Resources, read_within};
pub use wait::{CancellationToken, Wait};

use chainrt_kernels::cuda::Cuda;

use crate::Tensor;

pub use crate::error::{KernelError, KernelResult};
pub use crate::error::{bail, ensure};
pub use crate::tensor::Dims;
pub use crate::tensor::{Dim, TensorType};

/// One TensorFlow op.
pub trait Kernel: Sized + Send + Sync + 'static {
    /// The name, the operands and the effects. Operands are checked against it before [`Self::shapes`] sees them.
    const DEF: KernelDef;

    /// Reads the attributes. It runs once, so that a bad attribute is an error before any request.
    fn create(attrs: &Attrs) -> KernelResult<Self>;

    /// The types of the results, and the only check of the operands' shapes.
    ///
    /// It has run with everything known before each [`Self::cpu`], and may run at load time with less. A size that
    /// depends on the data is [`Dim::UNKNOWN`]. A pure op's answer is reused for as long as the types of its operands,
    /// and the values that it has asked for, stay the same.
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>>;

    /// Computes the results. For a pure op it is not called if they are all empty.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>>;

    /// What the op computes, for the optimiser. The operands have the right arity, but may be only partly known.
    #[doc(hidden)]
    fn primitive(&self, _args: &[Fact<'_>]) -> Option<Primitive> {
        None
    }

    /// The axis of a result along which the op works on each slice of an operand's axis alone, if there is one. An op
    /// needs this only where neither its definition nor its primitive says so.
    #[doc(hidden)]
    fn mapped_axis(&self, _args: &[Fact<'_>], _query: AxisQuery) -> Option<usize> {
        None
    }

    /// A typed entry point for small operands of these types, which have passed the shape rule. It is asked for only
    /// if every shape is known and nothing is empty. An op that only moves elements has one without this.
    /// An op on a resource is given no result shape.
    #[doc(hidden)]
    fn routine(&self, _args: &[Fact<'_>], _result_shape: &[usize]) -> Option<Routine> {
        None
    }
}

/// An op that runs on GPUs too.
pub trait CudaKernel: Kernel {
    /// The main dtypes that [`Self::cuda`] takes. Halves are given to it as they are.
    const CUDA_DTYPES: crate::DTypes;

    /// Whether these attributes can run on a GPU. The main dtype is checked separately.
    fn has_cuda_form(&self) -> bool {
        true
    }

    /// As [`Kernel::cpu`]. It queues work, and waits only if it needs a value. The default serves a kernel whose `cpu`
    /// computes only through functions that ask [`Context::gpu`] where they are.
    fn cuda(&self, cx: &Context<'_>, _gpu: Cuda<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
        self.cpu(cx, args)
    }
}

/// An op that waits for something outside the program, and holds no thread of the pool meanwhile.
pub trait WaitingKernel: Sized + Send + Sync + 'static {
    const DEF: KernelDef;

    /// As in [`Kernel`].
    fn create(attrs: &Attrs) -> KernelResult<Self>;

    /// As in [`Kernel`].
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>>;

    fn start(&self, cx: &Context<'_>, args: Args<'_>, abandonment: &CancellationToken) -> KernelResult<Wait>;

    /// Makes the results from what the wait has given.
    fn finish(&self, _cx: &Context<'_>, values: Vec<Tensor>) -> KernelResult<List<Tensor>> {
        Ok(values.into_iter().collect())
    }
}
