//! `chainrt run`

use std::path::{Path, PathBuf};

use chainrt::{DriverOptions, Error, Expectations, Program, Session, Source, Tensor, npy};

use super::compare::Comparison;
use super::devices::Placement;
use super::entry::{Target, choose_an_entry};
use super::variables::Checkpoints;
use super::{Failure, Outcome, is_standard_stream, print, read_source};

#[derive(clap::Args)]
pub struct Run {
    /// Write the results to an .npz file, or a single one to an .npy file; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    comparison: Comparison,
    /// Add an intermediate value to the results: a node's name, node:1, or an SSA name
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    #[command(flatten)]
    checkpoints: Checkpoints,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    driver: Driver,
}

/// The flags of `bef_executor`.
#[derive(clap::Args)]
#[group(conflicts_with_all = ["entry", "input", "output", "expect", "init"])]
#[command(next_help_heading = "Without an entry, as bef_executor")]
struct Driver {
    /// Run only these, in this order
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    functions: Vec<String>,
    /// Run this first, if the program has it
    #[arg(long = "test_init_function", alias = "test-init-function", value_name = "NAME")]
    test_init_function: Option<String>,
    /// Show the status code of each error that is returned
    #[arg(long = "print_error_code", alias = "print-error-code")]
    print_error_code: bool,
    /// s is one thread, mstd all cores, mstd:N is N
    #[arg(long = "work_queue_type", value_name = "TYPE", value_parser = parse_work_queue, conflicts_with = "threads")]
    work_queue_type: Option<WorkQueue>,
}

/// A number of threads, or the default.
#[derive(Clone)]
struct WorkQueue(Option<usize>);

fn parse_work_queue(text: &str) -> Result<WorkQueue, &'static str> {
    match text {
        "s" => Ok(WorkQueue(Some(1))),
        "mstd" => Ok(WorkQueue(None)),
        _ => text
            .strip_prefix("mstd:")
            .and_then(|count| count.parse().ok())
            .map(|count| WorkQueue(Some(count)))
            .ok_or("expected s, mstd or mstd:N"),
    }
}

impl Run {
    pub(super) fn execute(self) -> Outcome {
        let (target, source) = (&self.target, read_source(&self.target.file)?);
        let wants_entry = target.entry.is_some() || !target.init.is_empty() || target.inputs.are_given();
        let wants_entry = wants_entry || !self.fetch.is_empty() || self.checkpoints.are_wanted();
        if wants_entry || self.output.is_some() || self.comparison.is_wanted() {
            self.call_entry(source)
        } else {
            self.run_functions(source)
        }
    }

    fn load_with_fetches(&self, source: Source) -> Outcome<Program> {
        let loading = &self.target.loading;
        let mut module = loading.importing.module(source, &self.fetch)?;
        if !self.fetch.is_empty() {
            let unchanged = loading.lower(module.clone())?;
            let entry = self.target.entry(&unchanged)?.name();
            self.fetch.iter().try_for_each(|name| module.fetch(entry, name))?;
        }
        Ok(loading.lower(module)?)
    }

    fn call_entry(&self, source: Source) -> Outcome {
        let program = self.load_with_fetches(source)?;
        let entry = self.target.entry(&program)?;
        let inputs = self.target.inputs.read(entry)?;
        let mut options = self.target.session_options();
        if self.output.as_deref().is_some_and(is_standard_stream) {
            options.print_to(std::io::stderr());
        }
        let session = Session::with_options(&program, &options)?;
        self.checkpoints.restore(&session)?;
        let inputs = self.target.placement.feed(inputs)?;
        let outputs = session.call_with(entry.name(), inputs, &self.target.run_options());
        self.target.show_memory(&session.memory_stats());
        let outputs = Placement::fetch(outputs?)?;
        self.checkpoints.save(&session)?;
        let named: Vec<(&str, &Tensor)> = entry.outputs().iter().map(|output| output.name()).zip(&outputs).collect();
        match &self.output {
            Some(path) => write_results(path, &named)?,
            None => print(|out| {
                named.iter().try_for_each(|(name, tensor)| writeln!(out, "{} = {tensor:?}", name.escape_debug()))
            })?,
        }
        self.comparison.check(&named)
    }

    fn run_functions(&self, source: Source) -> Outcome {
        let expectations = Expectations::of(&source);
        let program = match self.target.loading.load(source) {
            Err(Error::Program(diagnostics)) if !expectations.is_empty() => {
                return Ok(expectations.check(&diagnostics)?);
            }
            loaded => loaded?,
        };
        if self.driver.functions.is_empty() && !program.functions().iter().any(|function| function.takes_no_arguments())
        {
            return Err(choose_an_entry(&program));
        }
        let mut options = DriverOptions::default();
        options.functions.clone_from(&self.driver.functions);
        options.init_function.clone_from(&self.driver.test_init_function);
        options.print_error_code = self.driver.print_error_code;
        options.run = self.target.run_options();
        options.session = self.target.session_options();
        if let Some(WorkQueue(threads)) = self.driver.work_queue_type {
            options.session.threads = threads;
        }
        let report = program.run_functions(&options)?;
        self.target.show_memory(&report.memory);
        Ok(expectations.check(&report.failures)?)
    }
}

fn write_results(path: &Path, results: &[(&str, &Tensor)]) -> Outcome {
    match (path.extension().is_some_and(|extension| extension == "npy"), results) {
        _ if is_standard_stream(path) => npy::to_archive_bytes(results.iter().copied())
            .map_err(Failure::from)
            .and_then(|bytes| print(|out| out.write_all(&bytes))),
        (false, _) => Ok(npy::write_archive(path, results.iter().copied())?),
        (true, [(_, only)]) => Ok(npy::write_array(path, only)?),
        (true, _) => Err(Failure::Usage(format!(
            "an .npy file holds one array, but there are {} results; write an .npz file",
            results.len()
        ))),
    }
}
