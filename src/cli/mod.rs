//! The command line: its subcommands, and how their failures become messages and exit statuses.

mod bench;
mod check;
mod colors;
mod compare;
mod compile;
mod devices;
mod editing;
mod entry;
mod fmt;
mod formats;
mod graph;
mod import;
mod inputs;
mod instrumentation;
mod literal;
mod loading;
mod lsp;
mod mlir_opt;
mod ops;
mod opt;
mod passes;
mod planning;
mod profile;
mod reduce;
mod run;
mod score;
mod serve;
mod show;
mod shuffle;
mod signals;
mod variables;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use chainrt::{Error, Source};
use clap::{CommandFactory, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "a process has one command")]
enum Command {
    /// Parse and verify programs, and warn of races, forgotten chains and ops that are sure to fail
    #[command(after_help = examples(&["check examples/race.mlir --deny-warnings", "check program.mlir --fix"]))]
    Check(check::Check),
    /// Lay programs out in place, keeping their comments, names and aliases
    #[command(after_help = examples(&["fmt examples/race.mlir --check"]))]
    Fmt(fmt::Fmt),
    /// Run a language server for an editor, on stdin and stdout
    #[command(after_help = examples(&["lsp --allow unknown-attribute"]))]
    Lsp(lsp::Lsp),
    /// Shrink a program while a command still shows its fault
    #[command(after_help = examples(&["reduce big.mlir --test ./still-fails.sh -o small.mlir"]))]
    Reduce(reduce::Reduce),
    /// Show a program's entries, the ops that it uses, and any that have no kernel
    #[command(after_help = examples(&["show my_model/"]))]
    Show(show::Show),
    /// Draw a function as SVG or DOT, with its chains, devices, transfers and races
    #[command(after_help = examples(&["graph examples/race.mlir -o race.svg"]))]
    Graph(graph::Graph),
    /// Parse and verify a program, run passes on it, and print the result
    #[command(after_help = examples(&["opt examples/race.mlir --repair-chains", "opt examples/executeop.mlir --gradient=@hypotenuse"]))]
    Opt(opt::Opt),
    /// Turn a SavedModel, a GraphDef, StableHLO or tf dialect text into a program
    #[command(after_help = examples(&["import my_model/ -o model.mlir"]))]
    Import(import::Import),
    /// Write a program or a model as a .crt file, which loads without parsing
    #[command(after_help = examples(&["compile my_model/ -o model.crt"]))]
    Compile(compile::Compile),
    /// Run a function; or, without --entry or --input, every function that takes no arguments
    #[command(after_help = examples(&["run examples/executeop.mlir --input a=3 --input b=4", "run my_model/ --input x=batch.npy --output out.npz --profile"]))]
    Run(run::Run),
    /// Run a function on every record of a CSV, JSON Lines or TFRecord file, or on every file of a folder
    #[command(after_help = examples(&["score my_model/ --input rows.csv --keep id --output scores.jsonl", "score my_model/ --input photos/ --output labels.csv"]))]
    Score(score::Score),
    /// Time the calls of a function
    #[command(after_help = examples(&["bench my_model/ --shape x=1x224x224x3 --json"]))]
    Bench(bench::Bench),
    /// Serve models to TensorFlow Serving's clients, over gRPC and REST
    #[command(after_help = examples(&["serve my_model/ --name model --rest-port 8501 --batching", "serve --model_config_file=models.config --port=8500"]))]
    Serve(serve::Serve),
    /// List or save the variables and mutable tables that a program starts with
    #[command(after_help = examples(&["variables my_model/ -o weights.npz"]))]
    Variables(variables::Variables),
    /// List the TensorFlow ops that have kernels
    #[command(after_help = examples(&["ops --json"]))]
    Ops(ops::Ops),
    /// List the devices, or say why there is no GPU
    #[command(after_help = examples(&["devices --cpu-devices 2"]))]
    Devices(devices::Devices),
    /// Print a script that makes a shell complete chainrt's commands and flags
    #[command(after_help = examples(&["completions bash"]))]
    Completions {
        /// The shell to write the script for
        shell: clap_complete::Shell,
    },
}

fn examples(commands: &[&str]) -> String {
    commands.iter().fold("Examples:".to_owned(), |text, command| format!("{text}\n  chainrt {command}"))
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "chainrt", &mut script);
    print(|out| out.write_all(&script))
}

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Library(#[from] Error),
    /// The input is wrong.
    #[error("{0}")]
    Input(String),
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    /// The reasons are on stderr already.
    #[error("see above")]
    Reported,
}

type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    /// Writes the failure to stderr. Diagnostics say `error:` themselves, after their location.
    fn report(&self) {
        match self {
            Self::Reported => {}
            Self::Library(error) if error.diagnostics().is_some() => note(error),
            _ => note(format_args!("error: {self}")),
        }
    }
}

pub fn main() -> ExitCode {
    if let Err(error) = signals::install() {
        note(format_args!("error: cannot start a thread: {error}"));
        return ExitCode::FAILURE;
    }
    let outcome = match Arguments::parse_from(with_two_dashes(std::env::args_os())).command {
        Command::Check(command) => command.execute(),
        Command::Fmt(command) => command.execute(),
        Command::Lsp(command) => command.execute(),
        Command::Reduce(command) => command.execute(),
        Command::Opt(command) => command.execute(),
        Command::Graph(command) => command.execute(),
        Command::Show(command) => command.execute(),
        Command::Compile(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Score(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Serve(command) => command.execute(),
        Command::Import(command) => command.execute(),
        Command::Variables(command) => command.execute(),
        Command::Ops(command) => command.execute(),
        Command::Devices(command) => command.execute(),
        Command::Completions { shell } => completions(shell),
    };
    match ignore_closed_pipe(outcome) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            ExitCode::from(if matches!(failure, Failure::Usage(_)) { 2 } else { 1 })
        }
    }
}

/// A closed pipe is no failure: its reader, `head` perhaps, has all that it wants.
fn ignore_closed_pipe(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// LLVM's tools take a long option with one dash too, and their users' scripts rely on it.
fn with_two_dashes(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.collect();
    let command = Arguments::command();
    let Some(subcommand) = arguments.get(1).and_then(|name| command.find_subcommand(name)) else { return arguments };
    let names = subcommand
        .get_arguments()
        .flat_map(|option| option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default()));
    let names: Vec<&str> = names.chain(["help"]).collect();
    for argument in arguments.iter_mut().skip(2).take_while(|argument| *argument != "--") {
        let option = argument.to_str().and_then(|text| text.strip_prefix('-'));
        if let Some(option) = option.filter(|option| option.split('=').next().is_some_and(|name| names.contains(&name)))
        {
            *argument = format!("--{option}").into();
        }
    }
    arguments
}

/// Writes a line to stderr. Unlike `eprintln!`, this does not panic if stderr is closed.
fn note(line: impl std::fmt::Display) {
    let _ = io::stderr().write_all(colors::for_stderr(format!("{line}\n")).as_bytes());
}

fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

fn read_stdin() -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| Failure::Input(format!("cannot read stdin: {error}")))?;
    Ok(bytes)
}

fn read_source(path: &Path) -> Outcome<Source> {
    Ok(if is_standard_stream(path) { Source::from_bytes("<stdin>", read_stdin()?) } else { Source::map(path) }?)
}

/// Writes to stdout for `-`, and otherwise to a file, which appears whole or not at all.
fn write_output(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    if !is_standard_stream(path) {
        return Ok(chainrt::write_atomically(path, write)?);
    }
    Source::check_mapped_files();
    let mut out = io::BufWriter::new(io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    write_output(Path::new("-"), write)
}

#[test]
fn every_subcommand_has_examples_that_parse() {
    for subcommand in Arguments::command().get_subcommands() {
        let examples = subcommand.get_after_help().unwrap_or_else(|| panic!("{}", subcommand.get_name())).to_string();
        for example in examples.lines().skip(1) {
            assert!(Arguments::try_parse_from(example.split_whitespace()).is_ok(), "{example}");
        }
    }
}
