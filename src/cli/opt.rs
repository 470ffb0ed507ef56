//! `chainrt opt`

use std::io::{self, Write};
use std::path::PathBuf;

use chainrt::{
    Device, Error, Expectations, ImportOptions, Module, ParseOptions, PrintOptions, Program, Rewrite, Source,
};

use super::formats::Format;
use super::passes::Passes;
use super::planning::{Planned, Planning};
use super::{Failure, Outcome, is_standard_stream, print, read_source, write_output};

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
    /// Print the entry as the optimizer leaves it: MLIR with one op for each kernel
    #[arg(id = "plan", long = "print-plan", conflicts_with_all = ["print_lowered", "emit_bytecode"])]
    print_plan: bool,
    /// The function whose plan is printed [default: the only entry, or serving_default]
    #[arg(long, value_name = "NAME", requires = "plan")]
    entry: Option<String>,
    /// Print the plan as it is when `run` is given this --device
    #[arg(long, value_name = "NAME", requires = "plan")]
    device: Option<Device>,
    #[command(flatten)]
    planning: Planning,
    /// List the optimizer's rewrites, and read no program
    #[arg(long, exclusive = true)]
    list_rewrites: bool,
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
        if self.list_rewrites {
            return print(list_rewrites);
        }
        self.format().check(&self.output)?;
        let source = read_source(&self.file)?;
        let parts = if self.split_input_file { source.split() } else { vec![source] };
        let products: Vec<Option<Product>> =
            parts.into_iter().map(|part| self.process(part).map_err(|failure| failure.report()).ok()).collect();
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

    fn process(&self, source: Source) -> Outcome<Product> {
        match self.verify_and_transform(source)? {
            Product::Module(module) if self.print_plan => {
                let Planned { program, entry, options } =
                    self.planning.prepare(*module, self.entry.as_deref(), self.device)?;
                Ok(Product::Module(program.plan(&entry, &options)?.into()))
            }
            product => Ok(product),
        }
    }

    fn verify_and_transform(&self, source: Source) -> Result<Product, Error> {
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
        let mut module = if self.print_plan {
            Module::import(source, &ImportOptions::default())?
        } else {
            Module::parse(source, &options)?
        };
        self.passes.0.iter().for_each(|&pass| module.run_pass(pass));
        self.gradient.iter().try_for_each(|name| module.add_gradient(name.trim_start_matches('@')))?;
        let module =
            self.mlir_pipeline.iter().try_fold(module, |module, passes| module.run_mlir_pipeline(passes, &options))?;
        Ok(if self.emit_bytecode {
            Product::Bytecode(module.to_bytecode()?)
        } else if self.print_lowered {
            let mut options = self.planning.rewrites.load_options();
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

fn list_rewrites(out: &mut dyn Write) -> io::Result<()> {
    let rewrites = Rewrite::all();
    let width = rewrites.iter().map(|rewrite| rewrite.name().len()).max().unwrap_or(0);
    rewrites.iter().try_for_each(|rewrite| writeln!(out, "{:width$}  {}", rewrite.name(), rewrite.summary()))
}
