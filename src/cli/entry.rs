//! What the commands that load a program share: loading a program, choosing its entry, and starting a session.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chainrt::memory::MemoryStats;
use chainrt::{Program, RunOptions, SessionOptions, Signature};

use super::devices::Placement;
use super::inputs::Inputs;
use super::loading::Loading;
use super::{Failure, Outcome, is_standard_stream, note};

#[derive(clap::Args)]
pub struct Target {
    /// The program or TensorFlow model to run; - is stdin
    pub file: PathBuf,
    /// The function to call [default: the only entry, or serving_default]
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    #[command(flatten)]
    pub inputs: Inputs,
    /// Cancel a call that takes longer than TIME, which is in seconds or has the unit ms, s or m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub setup: Setup,
    /// Show on stderr how many allocations each allocator made, their bytes, and its peak
    #[arg(long)]
    memory_stats: bool,
    #[command(flatten)]
    pub loading: Loading,
}

/// How a session is started.
#[derive(clap::Args)]
pub struct Setup {
    /// Functions to run once, before the entry is called
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    pub init: Vec<String>,
    /// How many threads compute in all [default: the cores that the process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Let the RPC ops listen and connect, at any address that the program names
    #[arg(long)]
    allow_network: bool,
    /// The folder in which the program may save and restore checkpoints [default: its own, which `serve` only reads]
    #[arg(long, value_name = "FOLDER")]
    checkpoint_dir: Option<PathBuf>,
    #[command(flatten)]
    pub placement: Placement,
}

impl Setup {
    pub(super) fn options(&self) -> SessionOptions {
        let mut options = SessionOptions::default();
        (options.threads, options.allow_network) = (self.threads.map(usize::from), self.allow_network);
        options.initializers.clone_from(&self.init);
        options.checkpoints.clone_from(&self.checkpoint_dir);
        self.placement.apply(&mut options);
        options
    }
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = [("ms", 1e-3), ("s", 1.0), ("m", 60.0)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1.0));
    let seconds = number.parse::<f64>().map_err(|_| "expected a time such as 2.5, 300ms or 1m")? * unit;
    Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())
}

impl Target {
    pub(super) fn entry<'a>(&self, program: &'a Program) -> Outcome<&'a Signature> {
        if let Some(name) = &self.entry {
            return Ok(program.function(name.strip_prefix('@').unwrap_or(name))?);
        }
        default_entry(program, &self.setup.init)
    }

    pub(super) fn run_options(&self) -> RunOptions {
        let mut options = RunOptions::default();
        options.timeout = self.timeout;
        options
    }

    pub(super) fn session_options(&self) -> SessionOptions {
        let mut options = self.setup.options();
        options.initialization = self.run_options();
        options.assets = asset_folder(&self.file);
        options.checkpoints = options.checkpoints.or(options.assets.clone());
        options
    }

    pub(super) fn show_memory(&self, stats: &[MemoryStats]) {
        if self.memory_stats {
            for MemoryStats { name, count, bytes, peak, .. } in stats {
                note(format_args!("allocator '{}': count {count}, bytes {bytes}, peak {peak}", name.escape_debug()));
            }
        }
    }
}

/// The only entry that is none of the `initializers`, or else `serving_default`.
pub(super) fn default_entry<'a>(program: &'a Program, initializers: &[String]) -> Outcome<&'a Signature> {
    let mut entries = program.entries();
    entries.retain(|entry| !initializers.iter().any(|name| name == entry.name()));
    match entries[..] {
        [only] => Ok(only),
        _ => program.default_entry().ok_or_else(|| choose_an_entry(program)),
    }
}

/// A program may read the files beside it.
pub(super) fn asset_folder(program: &Path) -> Option<PathBuf> {
    program.parent().filter(|_| !is_standard_stream(program) && program.is_file()).map(Path::to_owned)
}

pub(super) fn choose_an_entry(program: &Program) -> Failure {
    let describe = |entry: &&Signature| format!("\n  {entry}");
    let mut entries = program.entries();
    if entries.is_empty() {
        entries = program.functions().iter().collect();
    }
    Failure::Usage(match entries.iter().map(describe).collect::<String>() {
        list if list.is_empty() => "the program has no function to run".to_owned(),
        list => format!("choose a function with --entry, and give its inputs with --input:{list}"),
    })
}
