//! Runs each task in a worker process, since a pass of MLIR may crash or abort.
//!
//! A worker is a freshly executed program and never a bare fork: a fork of a process that has other threads may find
//! any lock held for ever, and so cannot soundly run LLVM or even allocate.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{self, Child, Command};

use parking_lot::Mutex;

use super::protocol::{self, Reply, Task, unlocated};
use super::worker;

/// The argument that starts a worker. It holds the version, so that a program of another version is no worker.
const WORKER_ARGUMENT: &str = concat!("--mlir-worker=", env!("CARGO_PKG_VERSION"));

/// The program that is run as the worker, unless another has been chosen. It is looked for on `PATH`.
const DEFAULT_WORKER: &str = "chainrt";

static CHOSEN_WORKER: Mutex<Option<PathBuf>> = Mutex::new(None);

pub(crate) fn set_worker(program: PathBuf) {
    *CHOSEN_WORKER.lock() = Some(program);
}

pub(crate) fn act_as_worker() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == WORKER_ARGUMENT) {
        if let Err(error) = worker::answer() {
            eprintln!("error: the MLIR worker cannot answer: {error}");
            process::exit(1);
        }
        process::exit(0);
    }
    if let Ok(program) = std::env::current_exe() {
        set_worker(program);
    }
}

/// Has a new worker do `task` on `input`.
pub(super) fn isolated(task: &Task, input: &[u8]) -> Reply {
    let mut command = Command::new(CHOSEN_WORKER.lock().clone().unwrap_or_else(|| DEFAULT_WORKER.into()));
    command.arg(WORKER_ARGUMENT);
    ask(command, task, input)
}

fn ask(command: Command, task: &Task, input: &[u8]) -> Reply {
    let program = PathBuf::from(command.get_program());
    let no_worker = |reason: String| {
        unlocated(format!(
            "cannot use {program:?} as the MLIR worker: {reason}; call `chainrt::act_as_mlir_worker` at the start of \
             `main`, or install this version of the chainrt command with `--features mlir` (see docs/mlir.md)"
        ))
    };
    let (mut child, socket) = start(command).map_err(|error| no_worker(error.to_string()))?;
    // A worker that dies breaks the exchange, and then its status says more than the broken socket does.
    let answer = exchange(socket, task, input);
    let status = child.wait().map_err(|error| unlocated(format!("cannot wait for the MLIR worker: {error}")))?;
    if status.success()
        && let Some(reply) = answer.ok().and_then(protocol::decode_reply)
    {
        return reply;
    }
    Err(match status.code() {
        // The program has ignored the argument, or refused it as wrong usage.
        Some(0 | 2) => no_worker(format!("it gave no answer ({status})")),
        _ => unlocated(format!("MLIR stopped without an answer ({status})")),
    })
}

/// Gives the worker and the socket that is its stdin. The command is dropped, as it holds the worker's end open.
fn start(mut command: Command) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    Ok((command.stdin(OwnedFd::from(theirs)).spawn()?, ours))
}

fn exchange(mut socket: UnixStream, task: &Task, input: &[u8]) -> io::Result<Vec<u8>> {
    protocol::write_request(&mut socket, task, input)?;
    socket.shutdown(Shutdown::Write)?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The input is more than a socket holds, so a worker that does not read it breaks the write.
    fn refusal(command: Command) -> String {
        ask(command, &Task::Verify { file: String::new() }, &vec![0; 1 << 22]).unwrap_err().remove(0).error.text
    }

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn a_crash_is_an_error() {
        assert!(refusal(shell("ulimit -c 0; kill -ABRT $$")).contains("SIGABRT"));
    }

    #[test]
    fn a_program_that_is_no_worker_is_an_error_that_says_what_to_do() {
        for command in [Command::new("/nonexistent/chainrt"), shell("exit 2"), shell("cat >/dev/null")] {
            assert!(refusal(command).contains("act_as_mlir_worker"));
        }
    }
}
