//! `chainrt opt`

use std::io::{self, Write};
use std::path::PathBuf;

use chainrt::{Error, Expectations, LoadOptions, Module, ParseOptions, PrintOptions, Program, Source};

use super::formats::Format;
use super::passes::Passes;
use super::{Failure, Outcome, is_standard_stream, read_source, write_output};

#[derive(clap::Args)]
pub struct Opt {
    /// The program to read; - is stdin
    #[arg(default_value = "-")]
    file: PathBuf,
    /// The file to write; - is stdout
    #[arg(short, long, default_value = "-", value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    passes: Passes,
    /// After the passes, add @NAME_gradient: the gradient of the sum of a function's results, for each argument
    #[arg(long, value_name = "@NAME")]
    gradient: Vec<String>,
    /// Print every op in the generic form, which any MLIR tool reads
    #[arg(long)]
    mlir_print_op_generic: bool,
    /// Print the location of each op
    #[arg(long)]
    mlir_print_debuginfo: bool,
    /// Leave out the data of constants with more than N elements
    #[arg(long, value_name = "N")]
    mlir_elide_elementsattrs_if_larger: Option<usize>,
    /// Print the lowered program: streams, steps and registers
    #[arg(long)]
    print_lowered: bool,
    /// With --print-lowered, gather ops into regions for the optimizer, as `run` does without -O0
    #[arg(long, requires = "print_lowered")]
    optimized: bool,
    /// Write MLIR bytecode instead of text (needs the `mlir` feature)
    #[arg(long, conflicts_with_all = ["print_lowered", "split_input_file", "mlir_elide_elementsattrs_if_larger"])]
    emit_bytecode: bool,
    /// Run MLIR's own passes, such as 'builtin.module(symbol-dce)' (needs the `mlir` feature)
    #[arg(long, value_name = "PIPELINE")]
    mlir_pipeline: Option<String>,
    /// Treat the parts of the input between `// -----` lines as separate programs
    #[arg(long)]
    split_input_file: bool,
    /// Check the diagnostics against the input's `// expected-error {{...}}` comments
    #[arg(long)]
    verify_diagnostics: bool,
    /// Accept ops, types and attributes of any dialect
    #[arg(long)]
    allow_unregistered_dialect: bool,
}

enum Product {
    Module(Box<Module>),
    Lowered(Program),
    Bytecode(Vec<u8>),
    /// The part has just the errors that it expects.
    Nothing,
}

impl Opt {
    pub(super) fn execute(self) -> Outcome {
        self.format().check(&self.output)?;
        let source = read_source(&self.file)?;
        let parts = if self.split_input_file { source.split() } else { vec![source] };
        let report = |error: Error| Failure::from(error).report();
        let products: Vec<Option<Product>> =
            parts.into_iter().map(|part| self.process(part).map_err(report).ok()).collect();
        let has_failed = products.iter().any(Option::is_none);
        // A file is never replaced by a partial result.
        if !has_failed || is_standard_stream(&self.output) {
            write_output(&self.output, |out| self.write(&products, out))?;
        }
        // The process is about to end, and freeing millions of ops one by one would only delay that.
        std::mem::forget(products);
        if has_failed { Err(Failure::Reported) } else { Ok(()) }
    }

    fn format(&self) -> Format {
        if self.emit_bytecode {
            Format::MlirBytecode
        } else if self.print_lowered {
            Format::Listing
        } else {
            Format::MlirText
        }
    }

    fn process(&self, source: Source) -> Result<Product, Error> {
        let Some(expectations) = self.verify_diagnostics.then(|| Expectations::of(&source)) else {
            return self.transform(source);
        };
        match self.transform(source) {
            Err(Error::Program(diagnostics)) => expectations.check(&diagnostics).map(|()| Product::Nothing),
            outcome => expectations.check(&[]).and(outcome),
        }
    }

    fn transform(&self, source: Source) -> Result<Product, Error> {
        let mut options = ParseOptions::default();
        options.allow_unregistered_dialects = self.allow_unregistered_dialect;
        let mut module = Module::parse(source, &options)?;
        self.passes.0.iter().for_each(|&pass| module.run_pass(pass));
        self.gradient.iter().try_for_each(|name| module.add_gradient(name.trim_start_matches('@')))?;
        let module =
            self.mlir_pipeline.iter().try_fold(module, |module, passes| module.run_mlir_pipeline(passes, &options))?;
        Ok(if self.emit_bytecode {
            Product::Bytecode(module.to_bytecode()?)
        } else if self.print_lowered {
            let mut options = LoadOptions::default();
            options.as_written = !self.optimized;
            Product::Lowered(Program::new(module, &options)?)
        } else {
            Product::Module(module.into())
        })
    }

    fn write(&self, products: &[Option<Product>], out: &mut dyn Write) -> io::Result<()> {
        let mut options = PrintOptions::default();
        options.generic = self.mlir_print_op_generic;
        options.locations = self.mlir_print_debuginfo;
        options.elide_larger_than = self.mlir_elide_elementsattrs_if_larger;
        for (index, product) in products.iter().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"// -----\n" })?;
            match product {
                // As `mlir-opt` does, it ends with an empty line.
                Some(Product::Module(module)) => module.print(&options, &mut *out).and_then(|()| writeln!(out))?,
                Some(Product::Lowered(program)) => write!(out, "{}", program.listing())?,
                Some(Product::Bytecode(bytes)) => out.write_all(bytes)?,
                Some(Product::Nothing) | None => {}
            }
        }
        Ok(())
    }
}
