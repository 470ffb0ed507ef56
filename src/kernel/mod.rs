//! Defining TensorFlow ops, the built-in ones and your own.
//!
//! One [`Kernel`] says everything about an op: its name and operands, its attributes, its shape rule and how it
//! computes.
//!
//! ```
//! use chainrt::kernel::{Args, Attrs, Context, Fact, Input, Kernel, KernelDef, KernelResult, Kernels, List, TensorType};
//! use chainrt::{DType, DTypes, LoadOptions, Module, ParseOptions, Program, Session, Source, Tensor};
//!
//! struct Scale {
//!     factor: f32,
//! }
//!
//! impl Kernel for Scale {
//!     const DEF: KernelDef = KernelDef::pure("my.Scale", "Multiplies by `factor`.")
//!         .inputs(&[Input::main("x")])
//!         .attributes(&["factor"])
//!         .dtypes(DTypes::of(&[DType::F32]));
//!
//!     fn create(attrs: &Attrs) -> KernelResult<Self> {
//!         Ok(Self { factor: attrs.get_or("factor", 1.0)? })
//!     }
//!
//!     fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>> {
//!         Ok(args[0].to_type().into())
//!     }
//!
//!     fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> KernelResult<List<Tensor>> {
//!         let mut out = cx.output(0)?;
//!         let (x, y) = (args[0].as_slice::<f32>().unwrap(), out.as_mut_slice::<f32>().unwrap());
//!         y.iter_mut().zip(x).for_each(|(y, x)| *y = x * self.factor);
//!         Ok(out.into())
//!     }
//! }
//!
//! let text = r#"
//!     func.func @main(%x: !tfrt_fallback.tf_tensor) -> !tfrt_fallback.tf_tensor {
//!       %y = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "my.Scale"(%x) {factor = 3.0 : f32} : 1
//!       tfrt.return %y : !tfrt_fallback.tf_tensor
//!     }"#;
//! let mut options = LoadOptions::default();
//! options.kernels.register::<Scale>();
//! let module = Module::parse(Source::new("scale.mlir", text), &ParseOptions::default())?;
//! let session = Session::new(&Program::new(module, &options)?)?;
//! assert_eq!(session.call("main", [Tensor::scalar(2.0_f32)])?, [Tensor::scalar(6.0_f32)]);
//! # Ok::<(), chainrt::Error>(())
//! ```
//!
//! For a custom op of a TensorFlow model, name the kernel `tf.` and the op's name, and give the options to
//! [`Program::load_with`](crate::Program::load_with).

mod attrs;
mod context;
mod declarations;
mod definition;
mod fact;
mod instance;
mod list;
mod outputs;
pub(crate) mod placement;
mod registry;
mod resources;

pub(crate) use attrs::AttrValue;
pub use attrs::{Attribute, Attrs, FromAttr};

pub(crate) use context::Environment;
pub use context::{Args, Context};
pub(crate) use definition::{ArrayUse, Effect, Locality};
pub use definition::{Input, KernelDef};
pub use fact::Fact;

pub(crate) use instance::{Entry, Instance, cuda_entry, entry, portable_entry, waiting_entry};
pub use list::List;
pub use outputs::Output;
pub use registry::Kernels;
pub(crate) use resources::{Access, Resources, read_within};

use chainrt_kernels::cuda::Cuda;

use crate::Tensor;
pub use crate::error::{KernelError, KernelResult};
pub(crate) use crate::error::{bail, ensure};
use crate::reactor::{Abandonment, Wait};
pub(crate) use crate::tensor::Dims;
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
pub(crate) trait CudaKernel: Kernel {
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
pub(crate) trait WaitingKernel: Sized + Send + Sync + 'static {
    const DEF: KernelDef;

    /// As in [`Kernel`].
    fn create(attrs: &Attrs) -> KernelResult<Self>;

    /// As in [`Kernel`].
    fn shapes(&self, args: &[Fact<'_>]) -> KernelResult<List<TensorType>>;

    fn start(&self, cx: &Context<'_>, args: Args<'_>, abandonment: &Abandonment) -> KernelResult<Wait>;

    /// Makes the results from what the wait has given.
    fn finish(&self, _cx: &Context<'_>, values: Vec<Tensor>) -> KernelResult<List<Tensor>> {
        Ok(values.into_iter().collect())
    }
}
