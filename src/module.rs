//! A parsed and verified program, before it is lowered.

use std::path::Path;
use std::{fmt, io};

use chainrt_dialect as ir;

use crate::crt;
use crate::error::Diagnostic;
use crate::error::{Error, Result};
use crate::import::{self, ImportOptions};
use crate::limits::MAX_ERRORS;
use crate::passes::Pass;
use crate::source::Source;
use crate::syntax::{self, PrintOptions};

/// How text is parsed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ParseOptions {
    /// Accepts ops, types and attributes of any dialect, and keeps them as they are.
    pub allow_unregistered_dialects: bool,
}

/// The IR of a program that has been parsed and verified. It displays as MLIR text.
#[derive(Clone, Debug)]
pub struct Module {
    pub(crate) ir: ir::Module,
    /// Enough of the text for excerpts.
    pub(crate) source: Source,
}

impl Module {
    /// Reads, parses and verifies a file.
    pub fn read(path: impl AsRef<Path>, options: &ParseOptions) -> Result<Self> {
        Self::parse(Source::read(path)?, options)
    }

    /// Parses and verifies text. The error lists every fault found, up to a hundred.
    ///
    /// A SavedModel or a `GraphDef` has no such text, and is imported with the default options.
    pub fn parse(source: Source, options: &ParseOptions) -> Result<Self> {
        if source.model.is_some() {
            return Self::import(source, &ImportOptions::default());
        }
        let refuse = |diagnostics| Error::Program(source.annotate(diagnostics));
        if let Some(file) = &source.compiled {
            let ir = crt::read(file)
                .map_err(|error| Error::Format { path: source.name().into(), message: error.to_string() })?;
            verify(&ir, true, false).map_err(refuse)?;
            return Ok(Self { ir, source: source.abridged() });
        }
        let ir = syntax::parse(&source, options.allow_unregistered_dialects).map_err(refuse)?;
        verify(&ir, options.allow_unregistered_dialects, false).map_err(refuse)?;
        Ok(Self { ir, source: source.abridged() })
    }

    /// Turns a SavedModel, a frozen `GraphDef` or text in the `tf` dialect into a module that needs no other file.
    ///
    /// Any other source is parsed, with unregistered dialects allowed.
    pub fn import(source: Source, options: &ImportOptions) -> Result<Self> {
        if !import::is_model(&source) {
            return Self::parse(source, &ParseOptions { allow_unregistered_dialects: true });
        }
        let (no_text, ir) = (Source::new(source.name(), ""), import::import(source, options)?);
        verify(&ir, false, false).map_err(|diagnostics| Error::Program(no_text.annotate(diagnostics)))?;
        Ok(Self { ir, source: no_text })
    }

    /// Adds an intermediate value to the results of `function`, under `name`.
    ///
    /// That is the name of a node, as an op's location gives it, or its last parts; `node:1` is its second output.
    /// An SSA name will do too.
    pub fn fetch(&mut self, function: &str, name: &str) -> Result<()> {
        crate::fetch::fetch(&mut self.ir, function, name)
    }

    /// Adds `NAME_gradient`, which has the arguments of the function `NAME`. It returns the function's chains, and for
    /// each argument that is a tensor of floats, the gradient of the sum of all such results.
    ///
    /// It is an error if an op between the two has no [rule](crate::eager::differentiable_ops). Calls have none, so
    /// run [`Pass::Inline`] first.
    pub fn add_gradient(&mut self, function: &str) -> Result<()> {
        let function = crate::fetch::function_named(&self.ir, function)?;
        let extended = crate::passes::add_gradient(self.ir.clone(), function, crate::kernel::Kernels::built_in());
        self.ir = extended.map_err(|diagnostics| Error::Program(self.source.annotate(diagnostics)))?;
        Ok(())
    }

    /// Rewrites the module.
    pub fn run_pass(&mut self, pass: Pass) {
        pass.run(&mut self.ir);
    }

    /// Writes the module as MLIR text.
    pub fn print(&self, options: &PrintOptions, mut out: impl io::Write) -> io::Result<()> {
        syntax::print(&self.ir, options, &mut out)
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.print(&PrintOptions::default(), &mut text).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

pub(crate) fn verify(
    module: &ir::Module,
    allow_unregistered_dialects: bool,
    check_kernels: bool,
) -> Result<(), Vec<Diagnostic>> {
    let spell = &|ty| syntax::spell_type(module, ty);
    let violations =
        ir::verify::verify(module, ir::verify::Options { allow_unregistered_dialects, check_kernels, spell });
    if violations.is_empty() {
        return Ok(());
    }
    let located = |found: ir::verify::Violation| {
        Diagnostic::error(&module.source_name, found.position, found.message).with_notes(found.note)
    };
    Err(violations.into_iter().take(MAX_ERRORS).map(located).collect())
}
