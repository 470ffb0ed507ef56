//! From a file on the command line to a program.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use chainrt::{ImportOptions, LoadOptions, Module, Program, Source};

use super::note;
use super::planning::Rewrites;

/// An import that is over sooner shows no progress.
const QUIET_TIME: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(next_help_heading = "Importing a TensorFlow model")]
pub struct Importing {
    /// The tags of the graph to take from a SavedModel [default: its only graph, or serve]
    #[arg(long, value_delimiter = ',', value_name = "TAG,...")]
    tags: Vec<String>,
    /// The nodes of a GraphDef that become inputs [default: its placeholders]
    #[arg(long = "inputs", id = "fed_nodes", value_delimiter = ',', value_name = "NODE,...")]
    inputs: Vec<String>,
    /// The nodes of a GraphDef that become outputs [default: the nodes that nothing uses]
    #[arg(long = "outputs", id = "computed_nodes", value_delimiter = ',', value_name = "NODE,...")]
    outputs: Vec<String>,
}

impl Importing {
    pub(super) fn options(&self) -> ImportOptions {
        let mut options = ImportOptions::default();
        (options.tags, options.inputs, options.outputs) =
            (self.tags.clone(), self.inputs.clone(), self.outputs.clone());
        options
    }

    /// A model is imported, and anything else is parsed.
    pub(super) fn module(&self, source: Source, kept_nodes: &[String]) -> chainrt::Result<Module> {
        let mut options = self.options();
        options.kept_nodes = kept_nodes.to_vec();
        let start = Instant::now();
        let is_shown = move || start.elapsed() > QUIET_TIME && io::stderr().is_terminal();
        let show = |line: &str| drop(write!(io::stderr(), "\r\x1b[K{line}"));
        options.on_progress(move |done, total| {
            if is_shown() {
                show(&format!("importing: {done} of {total} weights"));
            }
        });
        let module = Module::import(source, &options);
        if is_shown() {
            show("");
        }
        let module = module?;
        module.unknown_attributes(&options.kernels).iter().for_each(note);
        Ok(module)
    }
}

#[derive(clap::Args)]
pub struct Loading {
    /// Optimization level: 0 runs every op as it is written, and 1 to 3 all turn the optimizer on
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=3))]
    optimization: u8,
    /// Ignored, since it is always on; accepted so that one command line serves `opt` too
    #[arg(long, hide = true)]
    allow_unregistered_dialect: bool,
    #[command(flatten)]
    rewrites: Rewrites,
    #[command(flatten)]
    pub importing: Importing,
}

impl Loading {
    pub(super) fn load(&self, source: Source) -> chainrt::Result<Program> {
        self.lower(self.importing.module(source, &[])?)
    }

    pub(super) fn lower(&self, module: Module) -> chainrt::Result<Program> {
        Program::new(module, &self.options())
    }

    pub(super) fn options(&self) -> LoadOptions {
        let mut options = self.rewrites.load_options();
        options.as_written = self.optimization == 0;
        options
    }
}
