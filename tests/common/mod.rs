//! What the test files share.
#![allow(dead_code, reason = "each test file uses some of it")]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use chainrt::kernel::Kernels;
use chainrt::{Element, LoadOptions, Module, ParseOptions, Program, Session, SessionOptions, Source, Tensor};

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its stdout, if it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, message: &str) {
        assert!(self.status == status && self.stderr.contains(message), "status {}: {}", self.status, self.stderr);
    }

    /// Everything, for a snapshot.
    pub fn transcript(&self) -> String {
        format!("status: {}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chainrt"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs the command in `folder`.
pub fn chainrt_in(folder: &Path, arguments: &[&str], stdin: impl AsRef<[u8]>) -> Finished {
    finish(command(arguments).current_dir(folder), stdin)
}

pub fn finish(command: &mut Command, stdin: impl AsRef<[u8]>) -> Finished {
    let mut child = command.spawn().unwrap();
    // A command that refuses its arguments exits without reading.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Finished {
        status: output.status.code().expect("no signal"),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// Runs the command at the top of the repository.
pub fn chainrt(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Finished {
    chainrt_in(Path::new(env!("CARGO_MANIFEST_DIR")), arguments, stdin)
}

pub fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> Tensor {
    Tensor::new(shape, elements).unwrap()
}

pub fn vector<T: Element>(elements: &[T]) -> Tensor {
    tensor(&[elements.len()], elements)
}

/// Expands a shorthand: `!T`, `!C` and `!A` are the types, `const` is a dense constant, and `exec`, with the suffixes
/// of `executeop`, is one of those with its clauses; each has a key of its own, and is expensive enough for a stream.
/// It is on the host, unless its line ends in ` @ ` and another device.
pub fn expand(text: &str) -> String {
    let mut expanded = "!T = !tfrt_fallback.tf_tensor !C = !tfrt.chain !A = !tfrt_fallback.tf_allocator ".to_owned();
    for (key, line) in text.lines().enumerate() {
        let line = line.replace("= const ", "= tfrt_fallback_async.const_dense_tensor ");
        let (line, device) = line.rsplit_once(" @ ").unwrap_or((&line, "CPU:0"));
        expanded += &match line.split_once(" exec").and_then(|(before, rest)| Some((before, rest.split_once(" \"")?))) {
            Some((before, (form, rest))) => {
                format!(
                    "{before} tfrt_fallback_async.executeop{form} key({key}) cost(5000) device(\"{device}\") \"{rest}\n"
                )
            }
            None => format!("{line}\n"),
        };
    }
    expanded
}

pub fn program_with(text: &str, kernels: Kernels) -> Program {
    let module = Module::parse(Source::new("test.mlir", expand(text)), &ParseOptions::default());
    let mut options = LoadOptions::default();
    options.kernels = kernels;
    module.and_then(|module| Program::new(module, &options)).unwrap_or_else(|error| panic!("{error}"))
}

pub fn program(text: &str) -> Program {
    program_with(text, Kernels::default())
}

pub fn session(program: &Program, threads: usize) -> Session {
    let mut options = SessionOptions::default();
    options.threads = Some(threads);
    Session::with_options(program, &options).unwrap_or_else(|error| panic!("{error}"))
}

pub fn session_for_one_call(program: &Program, threads: usize) -> Session {
    let mut options = SessionOptions::default();
    (options.threads, options.single_call) = (Some(threads), true);
    Session::with_options(program, &options).unwrap_or_else(|error| panic!("{error}"))
}

/// Holds a generated file to `text`, or with `CHAINRT_REGENERATE` set, rewrites it.
pub fn assert_current(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("CHAINRT_REGENERATE").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|found| found == text);
    assert!(is_current, "{file} is stale; run `CHAINRT_REGENERATE=1 cargo test`");
}

/// What a session prints or logs.
#[derive(Clone, Default)]
pub struct Captured(std::sync::Arc<std::sync::Mutex<Vec<u8>>>);

impl Captured {
    /// All that was written since the last time.
    pub fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap()
    }
}

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A session with `CPU:0` to `CPU:2`, and its log.
pub fn on_three_cpus(program: &Program, adjust: impl FnOnce(&mut SessionOptions)) -> (Session, Captured) {
    let (mut options, log) = (SessionOptions::default(), Captured::default());
    (options.threads, options.cpu_devices) = (Some(3), Some(3));
    adjust(options.log_to(log.clone()));
    (Session::with_options(program, &options).unwrap_or_else(|error| panic!("{error}")), log)
}
