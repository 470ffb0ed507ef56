//! A parsed and verified program, before it is lowered.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use chainrt_core::error::{Error, Result};
use chainrt_dialect as ir;
use chainrt_import::{Import, ModelFile};
use chainrt_syntax::{PrintOptions, Text, crt, verify};

use super::ImportOptions;
use super::source::{Content, Source, refuse};
use crate::passes::Pass;
use crate::program::mlir;

/// How text is parsed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ParseOptions {
    /// Accepts ops, types and attributes of any dialect, and keeps them as they are.
    pub allow_unregistered_dialects: bool,
}

/// The IR of a program that has been parsed and verified. It displays as MLIR text.
///
/// ```
/// use chainrt::{LintOptions, Module, ParseOptions};
///
/// let module = Module::read("examples/race.mlir", &ParseOptions::default())?;
/// assert!(module.to_string().contains("tfrt_fallback_async.executeop.seq"));
/// assert!(module.lint(&LintOptions::default())[0].message().starts_with("race on the variable"));
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Module {
    pub(crate) ir: ir::Module,
    /// Enough of the text for excerpts.
    pub(crate) text: Text,
    signature_defs: BTreeMap<String, Vec<u8>>,
}

impl Module {
    pub(crate) fn of(ir: ir::Module, text: Text) -> Self {
        Self { ir, text, signature_defs: BTreeMap::new() }
    }

    /// Reads, parses and verifies a file.
    pub fn read(path: impl AsRef<Path>, options: &ParseOptions) -> Result<Self> {
        Self::parse(Source::read(path)?, options)
    }

    /// Parses and verifies text. The error lists every fault found, up to a hundred.
    ///
    /// A SavedModel or a `GraphDef` has no such text, and is imported with the default options.
    pub fn parse(source: Source, options: &ParseOptions) -> Result<Self> {
        let ir = match &source.content {
            Content::Model(_) => return Self::import(source, &ImportOptions::default()),
            Content::Compiled(file) => {
                let ir = crt::read(file).map_err(|error| Error::format(source.name(), error))?;
                verify(&ir, true, false).map_err(|faults| refuse(&source.text, faults))?;
                ir
            }
            Content::Text => source.text.parse_verified(options.allow_unregistered_dialects).map_err(Error::Program)?,
        };
        Ok(Self::of(ir, source.text.abridged()))
    }

    /// Turns a SavedModel, a frozen `GraphDef`, StableHLO or text in the `tf` dialect into a module that needs no other
    /// file.
    ///
    /// Any other source is parsed, with unregistered dialects allowed.
    pub fn import(source: Source, options: &ImportOptions) -> Result<Self> {
        let no_text = Text::new(source.name(), "");
        let model = match source.content {
            Content::Model(model) => model,
            Content::Text if chainrt_import::is_model_text(source.text().as_bytes()) => ModelFile::Mlir(source.text),
            _ => return Self::parse(source, &ParseOptions { allow_unregistered_dialects: true }),
        };
        let Import { module: ir, signature_defs } =
            chainrt_import::import(no_text.name(), model, &options.for_importer())?;
        verify(&ir, false, false).map_err(|faults| refuse(&no_text, faults))?;
        Ok(Self { ir, text: no_text, signature_defs })
    }

    /// The encoded `SignatureDef`s of the SavedModel that the module was imported from, if it was. Text and `.crt` files
    /// do not hold them.
    pub fn signature_defs(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.signature_defs
    }

    /// Adds an intermediate value to the results of `function`, under `name`.
    ///
    /// That is the name of a node, as an op's location gives it, or its last parts; `node:1` is its second output.
    /// An SSA name will do too. The value may be in a function that is reached through `tfrt.call`s; `callee/name`, or
    /// `result/name` with the name of a call's result, says which call is meant.
    pub fn fetch(&mut self, function: &str, name: &str) -> Result<()> {
        crate::program::fetch::fetch(&mut self.ir, function, name)
    }

    /// Adds `NAME_gradient`, which has the arguments of the function `NAME`. It returns the function's chains, and for
    /// each argument that is a tensor of floats, the gradient of the sum of all such results.
    ///
    /// It is an error if an op between the two has no [rule](crate::eager::differentiable_ops). Calls have none, so
    /// run [`Pass::Inline`] first.
    pub fn add_gradient(&mut self, function: &str) -> Result<()> {
        let function = crate::program::fetch::function_named(&self.ir, function)?;
        let extended = crate::passes::add_gradient(self.ir.clone(), function, super::Kernels::built_in());
        self.ir = extended.map_err(|faults| refuse(&self.text, faults))?;
        Ok(())
    }

    /// Rewrites the module by one pass.
    pub fn run_pass(&mut self, pass: Pass) {
        pass.run(&mut self.ir);
    }

    /// The dialects that are registered, in alphabetical order.
    pub fn dialects() -> Vec<&'static str> {
        ir::ops::known_dialects()
    }

    /// Runs the verifier again. A failure is a fault of a pass.
    pub fn verify(&self) -> Result<()> {
        verify(&self.ir, true, false).map_err(|faults| refuse(&self.text, faults))
    }

    /// How many ops of each name the module has, the outermost `builtin.module` among them.
    pub fn op_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for op in self.ir.walk(self.ir.root) {
            *counts.entry(self.ir.text(self.ir[op].name).into_owned()).or_default() += 1;
        }
        counts
    }

    /// Runs MLIR's own passes, then parses and verifies what they give. It fails without the `mlir` feature.
    ///
    /// The pipeline is written as for `mlir-opt --pass-pipeline`; the outer `builtin.module(...)` may be left out.
    pub fn run_mlir_pipeline(self, pipeline: &str, options: &ParseOptions) -> Result<Self> {
        let text = mlir::run_pipeline(self.ir, pipeline, &|faults| refuse(&self.text, faults))?;
        Self::parse(Source::from_bytes(format!("{} (after MLIR's passes)", self.text.name()), text)?, options)
    }

    /// The module as MLIR bytecode, with its locations. It fails without the `mlir` feature.
    pub fn to_bytecode(&self) -> Result<Vec<u8>> {
        mlir::bytecode_of(self.ir.clone(), &|faults| refuse(&self.text, faults))
    }

    /// Writes the module as MLIR text.
    pub fn print(&self, options: &PrintOptions, mut out: impl io::Write) -> io::Result<()> {
        chainrt_syntax::print(&self.ir, options, &mut out)
    }
}

impl Source {
    /// Parses the text and has MLIR's verifier, in place of chainrt's, check it against the IRDL of the dialects.
    /// It fails without the `mlir` feature.
    pub fn verify_with_mlir(&self, options: &ParseOptions) -> Result<()> {
        let module = self.text.parse(options.allow_unregistered_dialects).map_err(Error::Program)?;
        mlir::verify(module, &|faults| refuse(&self.text, faults))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.print(&PrintOptions::default(), &mut text).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
