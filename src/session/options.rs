//! How a session is set up, and how one call is run.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chainrt_core::device::instruction_set;
use chainrt_core::error::Result;
use chainrt_core::kernel::placement::Policy;
use chainrt_core::kernel::{Access, Resources};
use chainrt_core::memory::{Allocator, Allocators, Metered};
use chainrt_kernels::Lane;
use parking_lot::Mutex;

use crate::lower::Probes;
use crate::runtime::{Cancellation, Host, Log, Shuffle, Watch};
use crate::{Callbacks, Device, Profile, ThreadPool};

/// How a [`Session`](super::Session) is set up.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// How many threads compute, the caller among them. The default is the cores that the process may use.
    pub threads: Option<usize>,
    /// Threads that are shared with other sessions, in place of [`Self::threads`] of its own.
    pub pool: Option<ThreadPool>,
    /// The allocator of the ops that are given none. The default is a [`memory::Pool`].
    pub allocator: Option<Arc<dyn Allocator>>,
    /// Says that the session will be called only once. A layer's weights are then packed as it runs, in memory that the
    /// next layer reuses, and are kept only if it runs again. The first result comes sooner, and in less memory. Further
    /// calls work, and give the same results.
    pub single_call: bool,
    /// Functions to run once, in order, after `_tfrt_fallback_init` and those marked `chainrt.initializer`, and
    /// before `_tfrt_resource_init`.
    pub initializers: Vec<String>,
    /// How each initializer is run.
    pub initialization: RunOptions,
    /// Runs the ops that are placed on `CPU:0`, shape arithmetic aside. Put the inputs there with
    /// [`Tensor::device_put`](crate::Tensor::device_put); the outputs stay there.
    pub device: Device,
    /// Makes `CPU:1` to `CPU:N-1` exist. The default is 1.
    pub cpu_devices: Option<usize>,
    /// Fails an op whose device is absent or has no kernel for it. Otherwise it runs on the host, with one warning.
    pub strict_placement: bool,
    /// Lets matmuls and convolutions of `f32` on a GPU round their operands to TF32, which has 10 bits of mantissa, so
    /// that they run on tensor cores. The sums stay in `f32`.
    pub allow_tf32: bool,
    /// Logs where each op runs.
    pub log_placement: bool,
    /// The folder of the files that the program may read, such as vocabularies. It must name them by relative paths
    /// without `..`; links within the folder are followed. By default it can read no file.
    pub assets: Option<PathBuf>,
    /// The folder in which `tf.SaveV2` and its kin may write, and in which `tf.RestoreV2` looks. By default nothing can
    /// be saved, and checkpoints are restored from [`Self::assets`].
    pub checkpoints: Option<PathBuf>,
    /// What `tf.PyFunc`, `tf.PyFuncStateless` and `tf.EagerPyFunc` call.
    pub callbacks: Callbacks,
    /// Lets the RPC ops listen and connect, at any address that the program names.
    pub allow_network: bool,
    /// Runs the ops as they are written, on one thread, in a random order that data and chains allow. The same seed
    /// gives the same order.
    pub shuffle: Option<u64>,
    /// Runs the ops as they are written, and stops a call at the first that gives a NaN, or makes an infinity from
    /// finite operands.
    pub check_numerics: bool,
    /// Records every op of every call that has no profile of its own, for [`Profile::write_trace`].
    pub trace: Option<Profile>,
    pub(crate) output: Option<Arc<Mutex<dyn Write + Send>>>,
    pub(crate) log: Option<Arc<Mutex<dyn Write + Send>>>,
}

impl SessionOptions {
    /// Sends what the program prints to `output`, and not to stdout.
    pub fn print_to(&mut self, output: impl Write + Send + 'static) -> &mut Self {
        self.output = Some(Arc::new(Mutex::new(output)));
        self
    }

    /// Sends warnings and the log of placements to `log`, and not to stderr.
    pub fn log_to(&mut self, log: impl Write + Send + 'static) -> &mut Self {
        self.log = Some(Arc::new(Mutex::new(log)));
        self
    }

    /// Writes a line where the session's warnings go. A reader that has gone away is no error.
    pub fn log_line(&self, line: impl std::fmt::Display) {
        let line = format!("{line}\n");
        let _ = match &self.log {
            Some(log) => log.lock().write_all(line.as_bytes()),
            None => io::stderr().write_all(line.as_bytes()),
        };
    }

    pub(crate) fn probes(&self) -> Probes {
        Probes { shuffles: self.shuffle.is_some(), checks_numerics: self.check_numerics, traces: self.trace.is_some() }
    }

    pub(crate) fn host(&self) -> Result<Arc<Host>> {
        let pool = match (&self.pool, self.shuffle) {
            (_, Some(_)) => ThreadPool::new(Some(1))?,
            (Some(shared), None) => shared.clone(),
            (None, None) => ThreadPool::new(self.threads)?,
        };
        let output = self.output.clone().unwrap_or_else(|| Arc::new(Mutex::new(io::stdout())));
        let log = Log::new(self.log.clone().unwrap_or_else(|| Arc::new(Mutex::new(io::stderr()))));
        let placement = Policy {
            default: self.device,
            cpu_count: Some(self.cpu_devices.unwrap_or(1).max(1)),
            is_strict: self.strict_placement,
            is_logged: self.log_placement,
        };
        placement.check_exists(self.device)?;
        let (level, memory) = (instruction_set()?, Allocators::new(self.allocator.clone()));
        Ok(Arc::new(Host {
            threads: pool.0,
            lane: Lane::default(),
            level,
            memory,
            packing_space: self.single_call.then(Metered::private_pool),
            placement,
            allows_tf32: self.allow_tf32,
            resources: Resources::default(),
            output,
            log,
            access: Access {
                assets: self.assets.clone(),
                checkpoints: self.checkpoints.clone(),
                callbacks: self.callbacks.clone(),
                allows_network: self.allow_network,
            },
            shuffle: self.shuffle.map(Shuffle::new),
            trace: self.trace.clone(),
        }))
    }
}

/// How one call is run.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Cancels the call after this long. An op with effects that is running then still finishes.
    pub timeout: Option<Duration>,
    /// Lets another thread cancel the call.
    pub cancellation: Option<Cancellation>,
    /// The allocator for the function's `!tfrt_fallback.tf_allocator` arguments. The default is the session's.
    pub allocator: Option<Arc<dyn Allocator>>,
    /// Records each kernel that runs.
    pub profile: Option<Profile>,
    /// Takes inputs of other shapes than the signature states, as TensorFlow's sessions do. An op that cannot take one fails.
    pub any_shapes: bool,
}

impl RunOptions {
    pub(crate) fn watch(&self, host: &Host) -> Watch {
        Watch { profile: self.profile.clone().or_else(|| host.trace.clone()) }
    }
}
