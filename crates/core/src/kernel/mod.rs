//! The interface that an op implements, and what every call of one goes through.

mod attrs;
pub mod callbacks;
mod context;
pub mod declarations;
mod definition;
mod fact;
mod instance;
mod list;
mod outputs;
pub mod placement;
mod registry;
mod resources;
mod rule_check;
mod wait;

pub use attrs::AttrValue;
pub use attrs::{Attribute, Attrs, FromAttr};

pub use context::Environment;
pub use context::{Args, Context};
pub use definition::{ArrayUse, Effect, Locality, ResourceKind};
pub use definition::{Input, KernelDef};
pub use fact::Fact;

pub use instance::{Entry, Instance, cuda_entry, entry, portable_entry, waiting_entry};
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
    /// It runs before every [`Self::cpu`] with everything known, and may run at load time with less. A size that
    /// depends on the data is [`Dim::UNKNOWN`].
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>>;

    /// Computes the results. For a pure op it is not called if they are all empty.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>>;
}

/// An op that runs on GPUs too.
pub trait CudaKernel: Kernel {
    /// The main dtypes that [`Self::cuda`] takes. Halves are given to it as they are.
    const CUDA_DTYPES: crate::DTypes;

    /// For what the main dtype does not decide.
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
