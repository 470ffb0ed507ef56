//! `chainrt reduce`

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use chainrt::{Error, Module, ParseOptions, PrintOptions, Source};
use regex::Regex;

use super::entry::parse_duration;
use super::formats::Format;
use super::{Failure, Outcome, is_standard_stream, note, read_source, write_output};

#[derive(clap::Args)]
pub struct Reduce {
    /// The program or TensorFlow model that shows a fault; - is stdin
    file: PathBuf,
    /// The shell command that shows the fault. A candidate's path takes the place of {}, or is $1, or else is appended.
    /// The candidate is kept if the command ends as it does for FILE
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Keep a candidate if the command's output matches REGEX, whatever its exit status
    #[arg(long = "match", value_name = "REGEX")]
    pattern: Option<Regex>,
    /// Stop a run of the command after TIME [default: ten times its time for FILE, and 5 seconds]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The file to write, which always holds the smallest program so far; - is stdout
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

/// How one run of the command has ended.
struct Run {
    /// `None` if it was stopped for taking too long.
    status: Option<ExitStatus>,
    output: String,
}

/// What a run must have in common with that of the original.
enum Fault {
    Matches(Regex),
    Ends { status: Option<ExitStatus>, complaint: Option<String> },
}

impl Run {
    /// Its errors, warnings and panics, without their places and numbers, which change as the program shrinks.
    fn complaints(&self) -> impl Iterator<Item = String> {
        static COMPLAINT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\b(error|warning): .*|panicked at .*").expect("the pattern is valid"));
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b\d+\b").expect("the pattern is valid"));
        COMPLAINT.find_iter(&self.output).map(|found| NUMBER.replace_all(found.as_str(), "N").into_owned())
    }

    fn shows(&self, fault: &Fault) -> bool {
        match fault {
            Fault::Matches(pattern) => pattern.is_match(&self.output),
            Fault::Ends { status, complaint } => {
                self.status == *status && complaint.iter().all(|wanted| self.complaints().any(|found| found == *wanted))
            }
        }
    }
}

/// The command, and the folder in which candidates are put for it.
struct Tester {
    script: String,
    folder: tempfile::TempDir,
    timeout: Option<Duration>,
    runs: usize,
}

impl Tester {
    fn run(&mut self, module: &Module, locations: bool) -> chainrt::Result<Run> {
        let candidate = self.folder.path().join("candidate.mlir");
        let log = self.folder.path().join("output");
        chainrt::write_atomically(&candidate, |out| write_module(module, locations, out))?;
        self.runs += 1;
        let run = || {
            let output = File::create(&log)?;
            let mut command = Command::new("sh");
            command.args(["-c", &self.script, "sh"]).arg(&candidate);
            let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
            let status = wait(child, self.timeout)?;
            io::Result::Ok(Run { status, output: String::from_utf8_lossy(&fs::read(&log)?).into_owned() })
        };
        run().map_err(|error| Error::Invalid(format!("cannot run the test: {error}")))
    }
}

/// Gives `None` if the command had to be stopped.
fn wait(mut child: Child, timeout: Option<Duration>) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while timeout.is_none_or(|timeout| start.elapsed() < timeout) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_micros(200), Duration::from_millis(50)));
    }
    kill_tree(child.id());
    child.kill()?;
    child.wait().map(|_| None)
}

/// Kills what a process has started. The command has no process group of its own, so that Ctrl-C reaches it too.
fn kill_tree(parent: u32) {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let listed: String = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    for child in listed.split_whitespace().filter_map(|id| id.parse().ok()) {
        kill_tree(child);
        #[cfg(unix)]
        // SAFETY: sending a signal touches no memory of this process.
        unsafe {
            libc::kill(child as libc::pid_t, libc::SIGKILL);
        }
    }
}

fn write_module(module: &Module, locations: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut options = PrintOptions::default();
    options.source_names = true;
    options.locations = locations;
    options.local_scope = true;
    module.print(&options, out)
}

/// The ops within functions.
fn op_count(module: &Module) -> usize {
    let is_container = |name: &str| matches!(name, "builtin.module" | "func.func");
    module.op_counts().iter().filter(|(name, _)| !is_container(name)).map(|(_, count)| count).sum()
}

impl Reduce {
    pub(super) fn execute(self) -> Outcome {
        Format::MlirText.check(&self.output)?;
        if !is_standard_stream(&self.file) && is_same_file(&self.file, &self.output) {
            return Err(Failure::Usage(
                "the output would replace the original, which a wrong test would then lose".to_owned(),
            ));
        }
        let mut parsing = ParseOptions::default();
        parsing.allow_unregistered_dialects = true;
        let source = read_source(&self.file)?;
        // The nodes of a model are known by their locations.
        let locations = !source.is_text() || source.text().contains(" loc(");
        let module = Module::parse(source, &parsing)?;
        let folder = tempfile::Builder::new().prefix("chainrt-reduce").tempdir()?;
        let mut tester = Tester { script: self.script(), folder, timeout: self.timeout, runs: 0 };
        let fault = self.find_fault(&mut tester, &module, locations)?;

        let original_count = op_count(&module);
        let reduced = module.reduce(|candidate| {
            let is_kept = tester.run(candidate, locations)?.shows(&fault);
            if is_kept && !is_standard_stream(&self.output) {
                chainrt::write_atomically(&self.output, |out| write_module(candidate, locations, out))?;
            }
            if is_kept {
                show_progress(&format!(
                    "{} of {original_count} ops are left after {} runs",
                    op_count(candidate),
                    tester.runs
                ));
            }
            Ok(is_kept)
        });
        show_progress("");
        let reduced = reduced?;
        note(format_args!(
            "reduced {original_count} ops to {} in {} runs of the test",
            op_count(&reduced),
            tester.runs
        ));
        write_output(&self.output, |out| write_module(&reduced, locations, out))
    }

    fn script(&self) -> String {
        let names_the_file = ["{}", "$1", "${1}", "$@"].iter().any(|marker| self.test.contains(marker));
        if names_the_file { self.test.replace("{}", "\"$1\"") } else { format!("{} \"$1\"", self.test) }
    }

    /// Runs the command on the original and on an empty program, and gives what tells the two apart.
    fn find_fault(&self, tester: &mut Tester, module: &Module, locations: bool) -> Outcome<Fault> {
        let start = Instant::now();
        let original = tester.run(module, locations)?;
        tester.timeout.get_or_insert(10 * start.elapsed() + Duration::from_secs(5));
        let empty = tester.run(&Module::parse(Source::new("empty", ""), &ParseOptions::default())?, false)?;

        // A command that succeeds for the fault alone is a test of its own. Any other must also complain as it did.
        let is_own_test = original.status.is_some_and(|status| status.success()) && empty.status != original.status;
        let complaint = original.complaints().next().filter(|_| !is_own_test);
        let fault = self.pattern.clone().map_or(Fault::Ends { status: original.status, complaint }, Fault::Matches);
        let output: String =
            original.output.lines().take(10).map(|line| format!("\n  | {}", line.escape_debug())).collect();
        if !original.shows(&fault) {
            return Err(Failure::Input(format!("the test's output for the whole program does not match{output}")));
        }
        if empty.shows(&fault) {
            let status = original.status.map_or("it timed out".to_owned(), |status| status.to_string());
            return Err(Failure::Input(format!(
                "the test ends in the same way for an empty program ({status}), so it does not show a fault of this one{output}"
            )));
        }
        if let Fault::Ends { status, complaint } = &fault {
            let status = status.map_or("a timeout".to_owned(), |status| status.to_string());
            let complaint = complaint.as_ref().map(|complaint| format!(" and {complaint:?}")).unwrap_or_default();
            note(format_args!("keeping what gives {status}{complaint}"));
        }
        Ok(fault)
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
}

fn show_progress(line: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{line}");
    }
}
