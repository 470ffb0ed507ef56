//! The life of a worker process, which is the only place where MLIR runs.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use super::calls;
use super::protocol::{self, Task};

/// Answers one request. Stdin is a socket that carries the reply too, which leaves stdout to the passes that print.
pub(super) fn answer() -> io::Result<()> {
    forbid_core_dumps();
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (task, input) = protocol::read_request(BufReader::new(&socket))?;
    let reply = match task {
        Task::WriteBytecode { file } => calls::bytecode_of(&file, &input),
        Task::RunPipeline { file, pipeline } => calls::run_pipeline(&file, &input, &pipeline),
        Task::Verify { file } => calls::verify(&file, &input),
    };
    protocol::write_reply(&mut socket, &reply)
}

fn forbid_core_dumps() {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `none` is valid for the read.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &raw const none) };
}
