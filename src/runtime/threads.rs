//! The threads that compute, which several sessions may share.

use std::fmt;
use std::sync::Arc;

use chainrt_core::error::{Error, Result};
use chainrt_kernels::Pool;

use super::fairness::Fairness;

/// Far more than any machine has cores; beyond it, starting the threads could exhaust the system.
const MAX_THREADS: usize = 1024;

/// Threads for several sessions, which take turns on them. Clones share the threads.
///
/// ```
/// use chainrt::{Program, Session, SessionOptions, ThreadPool};
///
/// let mut options = SessionOptions::default();
/// options.pool = Some(ThreadPool::new(Some(2))?);
/// let program = Program::load("examples/executeop.mlir")?;
/// let sessions = [Session::with_options(&program, &options)?, Session::with_options(&program, &options)?];
/// assert_eq!(sessions[1].threads(), 2);
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone)]
pub struct ThreadPool(pub(crate) Arc<Threads>);

pub(crate) struct Threads {
    pub pool: Pool,
    pub(super) fairness: Fairness,
}

impl ThreadPool {
    /// Starts the threads. Their number counts a caller, and by default is that of the cores that the process may use.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let threads = threads.unwrap_or_else(cores);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Invalid(format!(
                "the number of threads is {threads}, but must be from 1 to {MAX_THREADS}"
            )));
        }
        let pool =
            Pool::new(threads).map_err(|error| Error::Invalid(format!("cannot start {threads} threads: {error}")))?;
        Ok(Self(Arc::new(Threads { pool, fairness: Fairness::default() })))
    }

    /// How many threads compute.
    pub fn threads(&self) -> usize {
        self.0.pool.threads()
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("threads", &self.threads()).finish()
    }
}
