//! `chainrt run`

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chainrt::transfer_guard::{self, Level};
use chainrt::{
    DriverOptions, Error, Expectations, Profile, Program, Session, SessionOptions, Signature, Source, Tensor, npy,
};

use super::compare::Comparison;
use super::devices::Placement;
use super::entry::{Target, choose_an_entry};
use super::formats::Format;
use super::shuffle::{Observed, Part, compare_orders};
use super::signals::Termination;
use super::variables::{Checkpoints, write_archive};
use super::{Failure, Outcome, ignore_closed_pipe, is_standard_stream, note, print, read_source, write_output};

/// Profiling stops at the first of these limits.
const MAX_PROFILED_CALLS: usize = 31;
const PROFILING_TIME: Duration = Duration::from_secs(1);

const RESULT_FORMATS: [Format; 3] = [Format::Archive, Format::Array, Format::Json];

#[derive(clap::Args)]
pub struct Run {
    /// Write the results to an .npz or .json file, or a single one to an .npy file; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    comparison: Comparison,
    /// Add an intermediate value to the results. NAME is a node's name, node:1 for another output, or an SSA name
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// Show on stderr the time, GFLOP/s and GB/s of each op and each kind of op. The figures come from the median of
    /// several extra calls, made in a separate session
    #[arg(long)]
    profile: bool,
    /// Write a trace of the run, which https://ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// After the call, keep running until SIGTERM or Ctrl-C, so that the program's RPC servers go on serving
    #[arg(long)]
    stay: bool,
    /// Stop at the first op that gives a NaN, or makes an infinity
    #[arg(long)]
    check_numerics: bool,
    /// Run the ops one by one, in a random order that data and chains allow; the same seed gives the same order
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Before the run, try N random orders of the ops, and fail if their results, variables or printed lines differ
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shuffle_runs: Option<u32>,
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
#[command(next_help_heading = "Running every function, as bef_executor does")]
struct Driver {
    /// Run only the functions that are named, in the order given
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    functions: Vec<String>,
    /// Run the function NAME before the others, if the program has it
    #[arg(long = "test_init_function", alias = "test-init-function", value_name = "NAME")]
    test_init_function: Option<String>,
    /// Show the status code of each error that is returned
    #[arg(long = "print_error_code", alias = "print-error-code")]
    print_error_code: bool,
    /// How many threads compute: s is one, mstd is one for each core, and mstd:N is N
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
        self.check_destinations()?;
        let (target, source) = (&self.target, read_source(&self.target.file)?);
        let wants_entry = target.entry.is_some() || !target.setup.init.is_empty() || target.inputs.are_given();
        let wants_entry =
            wants_entry || !self.fetch.is_empty() || self.checkpoints.are_wanted() || self.profile || self.stay;
        let mut options = target.session_options();
        (options.shuffle, options.check_numerics) = (self.shuffle, self.check_numerics);
        options.trace = self.trace.as_ref().map(|_| Profile::default());
        let outcome = if wants_entry || self.output.is_some() || self.comparison.is_wanted() {
            self.call_entry(source, options.clone()).map(Some)
        } else {
            self.run_functions(source, options.clone()).map(|()| None)
        };
        // The trace of a run that has failed is worth the most; without a run there is none.
        let has_run = matches!(outcome, Ok(_) | Err(Failure::Library(Error::Run(_) | Error::TimedOut(_))));
        let traced = match (&self.trace, options.trace) {
            (Some(path), Some(trace)) if has_run => write_output(path, |out| trace.write_trace(out)),
            _ => Ok(()),
        };
        let session = outcome?;
        ignore_closed_pipe(traced)?;
        // The state is saved last, so that a command that has failed can be repeated without its call counting twice.
        session.map_or(Ok(()), |session| self.checkpoints.save(&session))
    }

    /// Refuses, before any work is done, files that could not hold what they are asked to.
    fn check_destinations(&self) -> Outcome {
        let destinations: [(Option<&Path>, &[Format]); 3] = [
            (self.output.as_deref(), &RESULT_FORMATS),
            (self.trace.as_deref(), &[Format::Trace]),
            (self.checkpoints.destination(), &[Format::Archive]),
        ];
        let mut earlier = Vec::new();
        for (path, formats) in destinations {
            let Some(path) = path else { continue };
            Format::choose(path, formats)?;
            let resolved = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            // A device such as /dev/null can take several files.
            if earlier.contains(&resolved) && (path.is_file() || !path.exists()) {
                return Err(Failure::Usage(format!("{} is given for two different outputs", path.display())));
            }
            earlier.push(resolved);
        }
        Ok(())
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

    /// Calls the entry, and gives the session, whose state has yet to be saved.
    fn call_entry(&self, source: Source, mut options: SessionOptions) -> Outcome<Session> {
        let program = self.load_with_fetches(source)?;
        let entry = self.target.entry(&program)?;
        let inputs = self.target.inputs.read(entry)?;
        if let Some(count) = self.shuffle_runs {
            compare_orders(&options, count, |options| self.observe(&program, entry, &inputs, &options))?;
        }
        if self.output.as_deref().is_some_and(is_standard_stream) {
            options.print_to(std::io::stderr());
        }
        options.single_call = !self.stay;
        let session = Session::with_options(&program, &options)?;
        self.checkpoints.restore(&session)?;
        let inputs = self.target.setup.placement.feed(inputs)?;
        let kept = self.profile.then(|| inputs.clone());
        let outputs = session.call_with(entry.name(), inputs, &self.target.run_options());
        self.target.show_memory(&session.memory_stats());
        let outputs = Placement::fetch(outputs?)?;
        kept.into_iter().try_for_each(|inputs| self.show_profile(&program, entry.name(), &inputs))?;
        let named: Vec<(&str, &Tensor)> = entry.outputs().iter().map(|output| output.name()).zip(&outputs).collect();
        // The expected arrays are read first, because the results may be about to replace their file.
        let expected = self.comparison.read();
        ignore_closed_pipe(match &self.output {
            Some(path) => write_results(path, &named),
            None => print(|out| {
                named.iter().try_for_each(|(name, tensor)| writeln!(out, "{} = {tensor:?}", name.escape_debug()))
            }),
        })?;
        self.comparison.check(&expected?, &named)?;
        if self.stay {
            let termination = Termination::catch()?;
            // The call is complete, so its state is kept even if the process is killed while it stays.
            self.checkpoints.save(&session)?;
            note("staying until SIGTERM or Ctrl-C");
            termination.wait();
        }
        Ok(session)
    }

    fn observe(
        &self,
        program: &Program,
        entry: &Signature,
        inputs: &[Tensor],
        options: &SessionOptions,
    ) -> Outcome<Observed> {
        let errors = |error: Error| ("the error".to_owned(), Part::lines(&error.to_string()));
        let session = match Session::with_options(program, options) {
            Err(error @ Error::Run(_)) => return Ok([errors(error)].into()),
            session => session?,
        };
        self.checkpoints.restore(&session)?;
        let mut observed = match session.call_with(
            entry.name(),
            self.target.setup.placement.feed(inputs.to_vec())?,
            &self.target.run_options(),
        ) {
            Err(error @ Error::Run(_)) => Observed::from([errors(error)]),
            outputs => {
                let names = entry.outputs().iter().map(|output| format!("the result {}", output.name().escape_debug()));
                names.zip(Placement::fetch(outputs?)?.into_iter().map(Part::Tensor)).collect()
            }
        };
        let _unguarded = transfer_guard::scope(None, Level::Allow);
        observed.extend(
            session
                .variables()?
                .into_iter()
                .map(|(name, value)| (format!("the variable {name:?}"), Part::Tensor(value))),
        );
        Ok(observed)
    }

    /// A first call plans and packs, which later ones do not. The session is a new one, so that these calls leave no
    /// trace in the variables that are saved.
    fn show_profile(&self, program: &Program, entry: &str, inputs: &[Tensor]) -> Outcome {
        let session = Session::with_options(program, self.target.session_options().print_to(std::io::sink()))?;
        let (profile, mut options) = (Profile::default(), self.target.run_options());
        self.checkpoints.restore(&session)?;
        session.call_with(entry, inputs.to_vec(), &options)?;
        options.profile = Some(profile.clone());
        let (began, mut calls) = (Instant::now(), Vec::new());
        while calls.is_empty() || calls.len() < MAX_PROFILED_CALLS && began.elapsed() < PROFILING_TIME {
            let start = Instant::now();
            session.call_with(entry, inputs.to_vec(), &options)?;
            calls.push((start.elapsed(), profile.take_events()));
        }
        calls.sort_by_key(|call| call.0);
        let (time, events) = &calls[(calls.len() - 1) / 2];
        note(super::profile::tables(events, *time));
        Ok(())
    }

    fn run_functions(&self, source: Source, session: SessionOptions) -> Outcome {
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
        options.session = session;
        if let Some(WorkQueue(threads)) = self.driver.work_queue_type {
            options.session.threads = threads;
        }
        if let Some(count) = self.shuffle_runs {
            compare_orders(&options.session, count, |session| {
                let mut options = options.clone();
                options.session = session;
                Ok([("the error".to_owned(), Part::lines(&program.run_functions(&options)?.failures.to_string()))]
                    .into())
            })?;
        }
        let report = program.run_functions(&options)?;
        self.target.show_memory(&report.memory);
        Ok(expectations.check(&report.failures)?)
    }
}

fn write_results(path: &Path, results: &[(&str, &Tensor)]) -> Outcome {
    match (Format::choose(path, &RESULT_FORMATS)?, results) {
        (Format::Archive, _) => write_archive(path, results.iter().copied()),
        (Format::Json, _) => write_output(path, |out| chainrt::score::write_json_object(results, out)),
        (_, [(_, only)]) => Ok(npy::write_array(path, only)?),
        _ => Err(Failure::Usage(format!(
            "an .npy file holds one array, but there are {} results; write an .npz file",
            results.len()
        ))),
    }
}
