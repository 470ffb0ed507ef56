//! `chainrt opt`

use std::io::{self, Write};
use std::path::PathBuf;

use chainrt::{
    Device, Error, Expectations, ImportOptions, Module, ParseOptions, Pass, PrintOptions, Program, Rewrite, Source,
};

use super::formats::Format;
use super::instrumentation::{Instrumentation, Measurements};
use super::mlir_opt::OtherFlags;
use super::passes::Passes;
use super::planning::{Planned, Planning};
use super::{Failure, Outcome, is_standard_stream, note, print, read_source, write_output};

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
    /// Before the passes, turn tf dialect text or a TensorFlow model into this dialect, as `import` does
    #[arg(
        long,
        aliases = ["tf-to-tfrt-pipeline", "tf-executor-to-tfrt-pipeline"],
        value_name = "OPTIONS",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = ""
    )]
    tf_to_tfrt: Option<String>,
    /// After the passes, add @NAME_gradient: the gradient of the sum of a function's results, for each argument
    #[arg(long, value_name = "@NAME")]
    gradient: Vec<String>,
    /// Print every op in the generic form, which any MLIR tool reads
    #[arg(long)]
    mlir_print_op_generic: bool,
    /// Print the location of each op
    #[arg(long)]
    mlir_print_debuginfo: bool,
    /// Print locations and affine maps where they are used, and not as aliases
    #[arg(long)]
    mlir_print_local_scope: bool,
    /// Print values with the names that they have in the input, and not with numbers
    #[arg(long)]
    keep_names: bool,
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
    /// List the passes, and read no program
    #[arg(long, exclusive = true)]
    list_passes: bool,
    /// List the dialects, and read no program
    #[arg(long, exclusive = true)]
    show_dialects: bool,
    /// Check that the input, printed in the custom form and in the generic form, parses to itself
    #[arg(long)]
    verify_roundtrip: bool,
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
    #[command(flatten)]
    _other_flags: OtherFlags,
    #[command(flatten)]
    instrumentation: Instrumentation,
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
            return print(|out| list(out, Rewrite::all().iter().map(|it| (it.name(), it.summary())).collect()));
        }
        if self.list_passes {
            return print(|out| list(out, Pass::all().map(|pass| (pass.name(), pass.summary())).collect()));
        }
        if self.show_dialects {
            return print(|out| writeln!(out, "Available Dialects: {}", Module::dialects().join(",")));
        }
        if let Some(options) = self.tf_to_tfrt.as_ref().filter(|options| !options.is_empty()) {
            note(format_args!(
                "warning: the options {options:?} are those of TensorFlow's compiler, and have no effect"
            ));
        }
        let mut measurements = Measurements::start();
        self.format().check(&self.output)?;
        let source = read_source(&self.file)?;
        let parts = if self.split_input_file { source.split() } else { vec![source] };
        let products: Vec<Option<Product>> = parts
            .into_iter()
            .map(|part| self.process(part, &mut measurements).map_err(|failure| failure.report()).ok())
            .collect();
        let has_failed = products.iter().any(Option::is_none);
        // A file is never replaced by a partial result.
        if !has_failed || is_standard_stream(&self.output) {
            measurements.timed("Output", || write_output(&self.output, |out| self.write(&products, out)))?;
        }
        self.instrumentation.report(measurements);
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

    fn process(&self, source: Source, measurements: &mut Measurements) -> Outcome<Product> {
        match self.verify_and_transform(source, measurements)? {
            Product::Module(module) if self.print_plan => {
                let Planned { program, entry, options } =
                    self.planning.prepare(*module, self.entry.as_deref(), self.device)?;
                Ok(Product::Module(program.plan(&entry, &options)?.into()))
            }
            product => Ok(product),
        }
    }

    fn verify_and_transform(&self, source: Source, measurements: &mut Measurements) -> Result<Product, Error> {
        let Some(expectations) = self.verify_diagnostics.then(|| Expectations::of(&source)) else {
            return self.transform(source, measurements);
        };
        match self.transform(source, measurements) {
            Err(Error::Program(diagnostics)) => expectations.check(&diagnostics).map(|()| Product::Nothing),
            outcome => expectations.check(&[]).and(outcome),
        }
    }

    fn transform(&self, source: Source, measurements: &mut Measurements) -> Result<Product, Error> {
        let mut options = ParseOptions::default();
        options.allow_unregistered_dialects = self.allow_unregistered_dialect;
        let mut module = if self.print_plan || self.tf_to_tfrt.is_some() {
            measurements.timed("Import", || Module::import(source, &ImportOptions::default()))?
        } else {
            measurements.timed("Parser", || Module::parse(source, &options))?
        };
        if self.verify_roundtrip {
            verify_round_trip(&module)?;
        }
        self.instrumentation.run(&self.passes.0, &mut module, &self.print_options(), measurements)?;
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

    fn print_options(&self) -> PrintOptions {
        let mut options = PrintOptions::default();
        options.generic = self.mlir_print_op_generic;
        options.locations = self.mlir_print_debuginfo;
        options.elide_larger_than = self.mlir_elide_elementsattrs_if_larger;
        options.local_scope = self.mlir_print_local_scope;
        options.source_names = self.keep_names;
        options
    }

    fn write(&self, products: &[Option<Product>], out: &mut dyn Write) -> io::Result<()> {
        let options = self.print_options();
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

/// Writes a line for each name and its summary.
fn list(out: &mut dyn Write, rows: Vec<(&str, &str)>) -> io::Result<()> {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().try_for_each(|(name, summary)| writeln!(out, "{name:width$}  {summary}"))
}

fn verify_round_trip(module: &Module) -> chainrt::Result<()> {
    let printed = |module: &Module, generic: bool| {
        let (mut options, mut text) = (PrintOptions::default(), Vec::new());
        options.generic = generic;
        module.print(&options, &mut text).expect("writing to memory succeeds");
        text
    };
    let mut parsing = ParseOptions::default();
    parsing.allow_unregistered_dialects = true;
    let original = printed(module, true);
    for (form, generic) in [("custom", false), ("generic", true)] {
        let again =
            Module::parse(Source::from_bytes(format!("<the {form} form>"), printed(module, generic))?, &parsing)?;
        if printed(&again, true) != original {
            return Err(Error::Invalid(format!("the module's {form} form parses to another module")));
        }
    }
    Ok(())
}
