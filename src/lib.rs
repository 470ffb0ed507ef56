//! A compiler and runtime for TensorFlow's `tfrt_fallback_async` MLIR dialect.
//!
//! A [`Source`] is parsed and verified into a [`Module`], which is lowered to a [`Program`]. A [`Session`] holds a
//! program's variables and threads, and calls its functions with [`Tensor`]s.
//!
//! ```
//! use chainrt::{Program, Session, Tensor};
//!
//! let program = Program::load("examples/executeop.mlir")?;
//! let session = Session::new(&program)?;
//! let outputs = session.call("hypotenuse", [Tensor::new(&[2], &[3.0_f32, 5.0])?, Tensor::new(&[2], &[4.0_f32, 12.0])?])?;
//! assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [5.0, 13.0]);
//! # Ok::<(), chainrt::Error>(())
//! ```
//!
//! [`kernel`] shows how to add an op of your own, and [`memory`] an allocator. [`eager`] runs single ops and takes
//! gradients, and [`serve`] answers TensorFlow Serving's clients. [`document`] formats, fixes and explains text.
#![warn(missing_docs)]

mod analysis;
pub mod document;
pub mod eager;
#[cfg(any(feature = "score", feature = "serve"))]
mod encoding;
mod gradient;
mod lower;
mod passes;
mod plan;
mod program;
mod reduce;
mod runtime;
#[cfg(feature = "score")]
pub mod score;
#[cfg(feature = "serve")]
pub mod serve;
mod session;

pub mod kernel {
    //! Defining TensorFlow ops, the built-in ones and your own.
    //!
    //! One [`Kernel`] says everything about an op: its name and operands, its attributes, its shape rule and how it
    //! computes.
    //!
    //! ```
    //! use chainrt::kernel::{Args, Attrs, Context, Fact, Input, Kernel, KernelDef, KernelResult, List, TensorType};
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

    pub use chainrt_core::kernel::{
        Args, Attribute, Attrs, Context, Dim, Fact, FromAttr, Input, Kernel, KernelDef, KernelError, KernelResult,
        List, Output, TensorType,
    };

    pub use crate::program::Kernels;
}

pub mod memory {
    //! Where tensors get their memory: the [`Allocator`] trait, and the allocators that come with chainrt.
    //!
    //! An allocator of your own needs no `unsafe`:
    //!
    //! ```
    //! use std::sync::atomic::{AtomicUsize, Ordering};
    //! use chainrt::memory::{Allocator, Block};
    //!
    //! struct Counting(AtomicUsize);
    //!
    //! impl Allocator for Counting {
    //!     fn name(&self) -> &str {
    //!         "counting"
    //!     }
    //!
    //!     fn allocate(&self, bytes: usize) -> Option<Block> {
    //!         self.0.fetch_add(bytes, Ordering::Relaxed);
    //!         Block::zeroed(bytes)
    //!     }
    //! }
    //! ```
    //!
    //! Give it to a call with [`RunOptions::allocator`](crate::RunOptions::allocator), or to a whole session with
    //! [`SessionOptions::allocator`](crate::SessionOptions::allocator).

    pub use chainrt_core::memory::{Allocator, Arena, Block, MemoryStats, OutOfMemory, Pool, System};
}

pub mod transfer_guard {
    //! Logging or refusing copies between devices that were not meant, as JAX's transfer guard does.
    //!
    //! A copy is *explicit* if [`Tensor::device_put`](crate::Tensor::device_put),
    //! [`Tensor::device_get`](crate::Tensor::device_get) or the op of that name asks for it, and *implicit* if an op finds
    //! an operand on another device. Each [`Direction`] has a [`Level`]: the thread's, if a [`scope`] has set one, and
    //! otherwise the global one. A call keeps the levels of the thread that made it, whichever threads run it.
    //!
    //! ```
    //! use chainrt::transfer_guard::{self, Level};
    //! use chainrt::{Device, Tensor};
    //!
    //! let x = Tensor::scalar(1.0_f32);
    //! {
    //!     let _guard = transfer_guard::scope(None, Level::DisallowExplicit);
    //!     let refusal = x.device_put(Device::cpu(1)).unwrap_err();
    //!     assert!(refusal.to_string().starts_with("Disallowed host-to-device transfer"));
    //! }
    //! assert_eq!(x.device_put(Device::cpu(1))?.device(), Device::cpu(1));
    //! # Ok::<(), chainrt::Error>(())
    //! ```

    pub use chainrt_core::device::guard::{Direction, Level, Scope, scope, set_global};
}

pub use analysis::draw::{DrawOptions, Drawing};
pub use analysis::lint::{Lint, LintOptions};
#[cfg(fuzzing)]
pub use chainrt_checkpoint::read_bundle;
pub use chainrt_core::files::{discard_drafts, write_atomically};
/// ```
/// use chainrt::{Program, Session, SessionOptions, Tensor};
///
/// let mut options = SessionOptions::default();
/// options.callbacks.register("pyfunc_0", |call| {
///     let doubled: Vec<f32> = call.inputs[0].as_slice::<f32>().unwrap().iter().map(|x| x * 2.0).collect();
///     Ok(vec![Tensor::new(call.inputs[0].shape(), &doubled)?])
/// });
/// let session = Session::with_options(&Program::load("examples/callback.mlir")?, &options)?;
/// assert_eq!(session.call("main", [Tensor::scalar(4.0_f32)])?, [Tensor::scalar(9.0_f32)]);
/// # Ok::<(), chainrt::Error>(())
/// ```
pub use chainrt_core::kernel::callbacks::Callbacks;
pub use chainrt_core::kernel::callbacks::Invocation;
pub use chainrt_core::tensor::npy;
pub use chainrt_core::{
    ByteString, Code, DType, DTypes, Device, Diagnostic, Diagnostics, Element, Error, Parameter, Result, Severity,
    Signature, Tensor,
};
pub use chainrt_syntax::PrintOptions;
pub use lower::LoadOptions;
pub use passes::{Pass, Precision, QuantizeOptions, QuantizeReport};
pub use plan::Rewrite;
pub use plan::print::PlanOptions;
pub use program::{
    Expectations, ImportOptions, Module, ParseOptions, Program, Source, SymbolicTypes, act_as_mlir_worker,
    set_mlir_worker,
};
pub use runtime::profile::{Event, Profile};
pub use runtime::{Cancellation, ThreadPool};
pub use session::{DriverOptions, DriverReport, RunOptions, Session, SessionOptions};
/// The element types of `f16`, `bf16` and complex tensors.
pub use {half, num_complex};
