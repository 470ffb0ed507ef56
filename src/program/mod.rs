//! A program on its way in: a [`Source`] is parsed or imported into a [`Module`], which is lowered to a [`Program`].

mod entries;
mod expectations;
pub(crate) mod facts;
pub(crate) mod fetch;
mod import_options;
mod kernels;
mod mlir;
pub(crate) mod module;
mod runnable;
mod source;

pub use expectations::Expectations;
pub use facts::SymbolicTypes;
pub use import_options::ImportOptions;
pub use kernels::Kernels;
pub use mlir::{act_as_mlir_worker, set_mlir_worker};
pub use module::{Module, ParseOptions};
pub use source::Source;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use chainrt_core::error::{Diagnostics, Error, Result};
use chainrt_core::ir::signature::Signature;
use chainrt_core::kernel::Dim;
use chainrt_core::tensor::DTypes;
use chainrt_core::tensor::attribute::tensor_type;
use chainrt_dialect::conventions::{DEFAULT_SIGNATURE, defined_functions, initialization_rank};
use chainrt_dialect::names::node_name;
use chainrt_dialect::views::{ExecuteOp, FuncOp};
use chainrt_dialect::{AttrData, Op, suggest};
use chainrt_syntax::{crt, verify};
use foldhash::HashSet;
use indexmap::IndexSet;
use parking_lot::Mutex;

use crate::analysis::calls::CallGraph;
use crate::analysis::effects;
use crate::lower::{self, Listing, LoadOptions, Lowered, MissingKernels, Probes};
use crate::runtime::code::{Code, FunctionId};

/// The functions that [`Program::entries`] describes: the public ones that are neither called nor initializers.
pub(crate) fn entry_functions(module: &chainrt_dialect::Module) -> IndexSet<Op> {
    let called = CallGraph::of(module, module.root).referenced();
    let is_entry =
        |&op: &Op| is_public(module, op) && initialization_rank(module, op).is_none() && !called.contains(&op);
    defined_functions(module).filter(is_entry).collect()
}

fn is_public(module: &chainrt_dialect::Module, function: Op) -> bool {
    FuncOp::of(module, function).is_some_and(|function| function.is_public())
}

/// A verified and lowered module. It never changes, and clones share it; a [`Session`](crate::Session) runs it.
///
/// ```
/// let program = chainrt::Program::load("examples/executeop.mlir")?;
/// let names: Vec<_> = program.function("hypotenuse")?.inputs().iter().map(|it| it.name().to_owned()).collect();
/// assert_eq!(names, ["a", "b"]);
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    pub(crate) module: Arc<Module>,
    pub(crate) code: Arc<Code>,
    missing_kernels: Arc<MissingKernels>,
    /// The signature of each function, by its id.
    signatures: Arc<[Signature]>,
    traceless: Arc<[OnceLock<bool>]>,
    pub(crate) options: Arc<LoadOptions>,
    /// The form that a session with probes last asked for.
    probed: Arc<Mutex<Option<Probed>>>,
}

type Probed = (Probes, Arc<Code>);

impl Program {
    /// Reads a program, or imports a TensorFlow model, and lowers it with the built-in kernels.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &LoadOptions::default())
    }

    /// As [`Self::load`], with kernels of your own, which then serve a model's custom ops too.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let mut importing = ImportOptions::default();
        importing.kernels = options.kernels.clone();
        Self::new(Module::import(Source::read(path)?, &importing)?, options)
    }

    /// Lowers a module. It fails if an op of a dialect has no meaning here, or a constant cannot be made.
    pub fn new(module: Module, options: &LoadOptions) -> Result<Self> {
        let (ir, refuse) = (&module.ir, |faults| source::refuse(&module.text, faults));
        verify(ir, true, true).map_err(refuse)?;
        let Lowered { code, missing_kernels } = lower::lower(ir, options, Probes::default()).map_err(refuse)?;
        let signatures: Arc<[Signature]> =
            defined_functions(ir).map(|function| Signature::of(ir, function, &options.kernels)).collect();
        Ok(Self {
            traceless: signatures.iter().map(|_| OnceLock::new()).collect(),
            module: Arc::new(module),
            code: Arc::new(code),
            missing_kernels: Arc::new(missing_kernels),
            signatures,
            options: options.clone().into(),
            probed: Arc::default(),
        })
    }

    pub(crate) fn code_with(&self, probes: Probes) -> Result<Arc<Code>> {
        if probes == Probes::default() {
            return Ok(Arc::clone(&self.code));
        }
        let mut probed = self.probed.lock();
        if let Some((_, code)) = probed.as_ref().filter(|known| known.0 == probes) {
            return Ok(Arc::clone(code));
        }
        let code = lower::lower(&self.module.ir, &self.options, probes);
        let code = code.map_err(|faults| source::refuse(&self.module.text, faults))?.code;
        Ok(Arc::clone(&probed.insert((probes, Arc::new(code))).1))
    }

    /// Every function, in the order of the text.
    pub fn functions(&self) -> &[Signature] {
        &self.signatures
    }

    /// The functions that are there to be called from outside: those that are public, that no op calls, and that
    /// a session does not run by itself.
    pub fn entries(&self) -> Vec<&Signature> {
        let (ir, entries) = (&self.module.ir, entry_functions(&self.module.ir));
        defined_functions(ir).zip(self.functions()).filter(|it| entries.contains(&it.0)).map(|it| it.1).collect()
    }

    /// The entry that is meant when none is named: the only one, or else `serving_default`.
    pub fn default_entry(&self) -> Option<&Signature> {
        match (&self.entries()[..], self.functions()) {
            (&[only], _) | (_, [only]) => Some(only),
            _ => self.lookup(DEFAULT_SIGNATURE).map(|found| found.1),
        }
    }

    /// Whether nothing but its results can show that a function has run.
    pub(crate) fn leaves_no_trace(&self, function: FunctionId) -> bool {
        *self.traceless[function.0].get_or_init(|| {
            let (ir, kernels) = (&self.module.ir, &self.options.kernels);
            defined_functions(ir).nth(function.0).is_some_and(|op| effects::leaves_no_trace(ir, op, kernels))
        })
    }

    /// The TensorFlow ops that the program runs, sorted by name, and in how many places each stands.
    pub fn op_counts(&self) -> Vec<(String, usize)> {
        let ir = &self.module.ir;
        let mut counts = BTreeMap::new();
        for execute in ir.walk(ir.root).filter_map(|op| ExecuteOp::of(ir, op)) {
            *counts.entry(execute.name().into_owned()).or_default() += 1;
        }
        counts.into_iter().collect()
    }

    /// How many elements the distinct floating-point constants have, scalars aside.
    pub fn parameter_count(&self) -> usize {
        let ir = &self.module.ir;
        let constants = ir.walk(ir.root).filter(|&op| ir.is(op, "tfrt_fallback_async.const_dense_tensor"));
        // Two weights can be equal, as biases that were never trained are; then their names tell them apart.
        let distinct: HashSet<_> =
            constants.filter_map(|op| Some((ir.attr(op, "value")?, node_name(ir, op)))).collect();
        let size = |(value, _)| {
            let (AttrData::Dense { ty, .. } | AttrData::DenseResource { ty, .. }) = ir[value] else { return None };
            let ty = tensor_type(ir, ty).filter(|ty| DTypes::FLOATS.contains(ty.dtype()))?;
            Dim::product(ty.dims().filter(|dims| !dims.is_empty())?).get()
        };
        distinct.into_iter().filter_map(size).fold(0, usize::saturating_add)
    }

    /// An error for each TensorFlow op that has no kernel, or none for its attributes.
    pub fn missing_kernels(&self) -> Diagnostics {
        self.missing_kernels.all(&self.module)
    }

    /// Whether a function exists, and has a kernel for every op that it or its callees hold.
    pub fn can_run(&self, function: &str) -> bool {
        self.lookup(function).is_some_and(|(id, _)| !self.missing_kernels.blocks(id))
    }

    /// Fails with the [`Self::missing_kernels`] if they keep an initializer, or every public function, from running.
    /// Any other function that needs one fails when it is called.
    pub fn check_kernels(&self) -> Result<()> {
        let missing = &self.missing_kernels;
        if missing.is_empty() {
            return Ok(());
        }
        let ir = &self.module.ir;
        let mut public = Vec::new();
        let mut can_start = true;
        for (index, function) in defined_functions(ir).enumerate() {
            if initialization_rank(ir, function).is_some() {
                can_start &= !missing.blocks(FunctionId(index));
            } else if is_public(ir, function) {
                public.push(FunctionId(index));
            }
        }
        let is_useless = !public.is_empty() && public.iter().all(|&function| missing.blocks(function));
        if can_start && !is_useless { Ok(()) } else { Err(Error::Program(self.missing_kernels())) }
    }

    /// The missing kernels that keep a function from running, if there are any.
    #[inline]
    pub(crate) fn blockers(&self, function: FunctionId) -> Option<&Diagnostics> {
        self.missing_kernels.of(&self.module, function)
    }

    /// Writes the program as a `.crt` file, which loads at once, and which every later release reads.
    pub fn write_compiled(&self, mut out: impl io::Write) -> io::Result<()> {
        crt::write(&self.module.ir, &mut out)
    }

    /// The function of this name. The error names those that there are.
    pub fn function(&self, name: &str) -> Result<&Signature> {
        self.find(name).map(|found| found.1)
    }

    pub(crate) fn lookup(&self, name: &str) -> Option<(FunctionId, &Signature)> {
        self.signatures
            .iter()
            .enumerate()
            .find(|found| found.1.name() == name)
            .map(|(index, signature)| (FunctionId(index), signature))
    }

    pub(crate) fn find(&self, name: &str) -> Result<(FunctionId, &Signature)> {
        self.lookup(name).ok_or_else(|| {
            let mut advice = suggest::hint(name, self.signatures.iter().map(Signature::name));
            if advice.is_empty() {
                advice = format!(
                    "; the entries are {:?}",
                    self.entries().iter().map(|entry| entry.name()).take(20).collect::<Vec<_>>()
                );
            }
            Error::Invalid(format!("{}: couldn't find function {name}{advice}", self.module.ir.source_name))
        })
    }

    /// The lowered form as text: streams, steps and registers. It is for reading, and may change in any release.
    pub fn listing(&self) -> impl fmt::Display {
        Listing { module: self.code.ir(&self.module), code: &self.code }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("functions", &self.signatures).finish_non_exhaustive()
    }
}
