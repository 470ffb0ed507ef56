//! The life of a worker process, which is the only place where MLIR runs.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use super::calls;
use super::protocol::{self, Task};

/// What a task may use.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// Bytes of memory, beyond what the process has already.
    pub memory: u64,
    /// Seconds of processor time.
    pub seconds: u64,
}

impl Budget {
    /// A damaged count in bytecode can make MLIR allocate or loop without end.
    fn for_bytecode(length: usize) -> Self {
        Self { memory: (1 << 30) + 64 * length as u64, seconds: 10 + (length >> 20) as u64 }
    }

    /// Holds this process to the budget for the rest of its life.
    pub fn impose(self) {
        lower_limit(Limit::ProcessorSeconds, self.seconds);
        if let Some(used) = data_size() {
            lower_limit(Limit::DataBytes, used + self.memory);
        }
    }
}

/// Answers one request. Stdin is a socket that carries the reply too, which leaves stdout to the passes that print.
pub(super) fn answer() -> io::Result<()> {
    lower_limit(Limit::CoreDumpBytes, 0);
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (task, input) = protocol::read_request(BufReader::new(&socket))?;
    let reply = match task {
        Task::ReadBytecode => {
            Budget::for_bytecode(input.len()).impose();
            calls::text_of_bytecode(&input)
        }
        Task::WriteBytecode { file } => calls::bytecode_of(&file, &input),
        Task::RunPipeline { file, pipeline } => calls::run_pipeline(&file, &input, &pipeline),
        Task::Verify { file } => calls::verify(&file, &input),
    };
    protocol::write_reply(&mut socket, &reply)
}

/// The type of libc's constants for these differs between systems.
enum Limit {
    CoreDumpBytes,
    DataBytes,
    ProcessorSeconds,
}

fn lower_limit(limit: Limit, most: u64) {
    let resource = match limit {
        Limit::CoreDumpBytes => libc::RLIMIT_CORE,
        Limit::DataBytes => libc::RLIMIT_DATA,
        Limit::ProcessorSeconds => libc::RLIMIT_CPU,
    };
    let bounds = libc::rlimit { rlim_cur: most as libc::rlim_t, rlim_max: most as libc::rlim_t };
    // SAFETY: `bounds` is valid for the read. If the hard limit is lower already, the call fails and that stays.
    unsafe { libc::setrlimit(resource, &raw const bounds) };
}

/// How much of `RLIMIT_DATA` the process uses, where the system tells.
fn data_size() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmData:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
