//! Runs a job in a forked process, since MLIR crashes on some damaged bytecode and a pass may abort.

use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;

use super::{Reply, unlocated};

/// The last byte of a reply says what the rest is.
const OUTPUT: u8 = 0;
const FAULTS: u8 = 1;

/// What a job may use.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// In bytes, beyond what the process has already.
    pub memory: u64,
    /// Of processor time.
    pub seconds: u64,
}

pub(super) fn isolated(budget: Option<Budget>, job: impl FnOnce() -> Reply) -> Reply {
    let (status, mut reply) =
        fork_and_wait(budget, job).map_err(|error| unlocated(format!("cannot start a process for MLIR: {error}")))?;
    match reply.pop().filter(|_| status.success()) {
        Some(OUTPUT) => Ok(reply),
        Some(_) => Err(serde_json::from_slice(&reply).unwrap_or_else(unlocated)),
        None => Err(unlocated(format!("MLIR stopped without an answer ({status})"))),
    }
}

fn fork_and_wait(budget: Option<Budget>, job: impl FnOnce() -> Reply) -> io::Result<(ExitStatus, Vec<u8>)> {
    // The child would wait for ever on a table that another thread was building at the fork.
    chainrt_dialect::ops::all();
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child has only this thread, so it must take no lock that another may hold. The C library frees the
    // allocator's at a fork, and MLIR's are never taken in this process. The child never returns from `serve`.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            drop(reader);
            serve(budget, job, writer)
        }
        child => child,
    };
    drop(writer);
    let mut reply = Vec::new();
    let read = reader.read_to_end(&mut reply);
    drop(reader);
    let status = wait_for(child)?;
    read.map(|_| (status, reply))
}

fn wait_for(child: libc::pid_t) -> io::Result<ExitStatus> {
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    while unsafe { libc::waitpid(child, &raw mut status, 0) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(ExitStatus::from_raw(status))
}

/// The life of the child.
fn serve(budget: Option<Budget>, job: impl FnOnce() -> Reply, mut writer: PipeWriter) -> ! {
    let sent = panic::catch_unwind(AssertUnwindSafe(|| {
        restrict(budget);
        let (bytes, kind) = match job() {
            Ok(output) => (output, OUTPUT),
            Err(faults) => (serde_json::to_vec(&faults)?, FAULTS),
        };
        writer.write_all(&bytes).and_then(|()| writer.write_all(&[kind]))
    }));
    // SAFETY: it ends the process at once, without the exit handlers and the buffers that are the parent's.
    unsafe { libc::_exit(i32::from(!matches!(sent, Ok(Ok(()))))) }
}

fn restrict(budget: Option<Budget>) {
    let lower = |resource, most: u64| {
        let limit = libc::rlimit { rlim_cur: most as libc::rlim_t, rlim_max: most as libc::rlim_t };
        // SAFETY: `limit` is valid for the read. If the hard limit is lower already, the call fails and that stays.
        unsafe { libc::setrlimit(resource, &raw const limit) };
    };
    lower(libc::RLIMIT_CORE, 0);
    let Some(budget) = budget else { return };
    lower(libc::RLIMIT_CPU, budget.seconds);
    if let Some(used) = data_size() {
        lower(libc::RLIMIT_DATA, used + budget.memory);
    }
}

/// How much of `RLIMIT_DATA` the process uses, where the system tells.
fn data_size() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmData:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reason(reply: Reply) -> String {
        reply.unwrap_err().remove(0).0.2
    }

    #[test]
    fn a_crash_is_an_error() {
        assert!(reason(isolated(None, || std::process::abort())).contains("SIGABRT"));
    }

    #[test]
    fn an_endless_job_is_stopped() {
        let spin = || loop {
            std::hint::spin_loop();
        };
        assert!(reason(isolated(Some(Budget { memory: 1 << 30, seconds: 1 }), spin)).contains("without an answer"));
    }
}
