//! Calling a program's functions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chainrt_kernels::{Level, Pool};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Device;
use crate::device::placement::Policy;
use crate::device::transfer::Intent;
use crate::device::transfer_guard::Levels;
use crate::error::{Error, Result};
use crate::instructions::Probes;
use crate::kernel::{Fact, Resources};
use crate::memory::{self, Allocator, Allocators, MemoryStats, Metered};
use crate::profile::Profile;
use crate::program::{KERNEL_INIT, Program, RESOURCE_INIT};
use crate::runtime::{Call, Cancellation, Host, Log, Run, Shuffle, State, Value, Watch};
use crate::signature::{Role, Signature};
use crate::tensor::Tensor;

/// Far more than any machine has cores; beyond it, starting the threads could exhaust the system.
const MAX_THREADS: usize = 1024;

/// How a [`Session`] is set up.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// How many threads compute, the caller among them. The default is the cores that the process may use.
    pub threads: Option<usize>,
    /// For the ops that are given no allocator. The default is a [`memory::Pool`].
    pub allocator: Option<Arc<dyn Allocator>>,
    /// Functions to run once, in order, after `_tfrt_fallback_init` and those marked `chainrt.initializer`, and
    /// before `_tfrt_resource_init`.
    pub initializers: Vec<String>,
    /// How each of those is run.
    pub initialization: RunOptions,
    /// Runs the ops that are placed on `CPU:0`, shape arithmetic aside. Put the inputs there with
    /// [`Tensor::device_put`]; the outputs stay there.
    pub device: Device,
    /// Makes `CPU:1` to `CPU:N-1` exist. The default is 1.
    pub cpu_devices: Option<usize>,
    /// Fails an op whose device is absent or has no kernel for it. Otherwise it runs on the host, with one warning.
    pub strict_placement: bool,
    /// Logs where each op runs.
    pub log_placement: bool,
    /// The folder of the files that the program may read, such as vocabularies. It must name them by relative paths
    /// without `..`; links within the folder are followed. By default it can read no file.
    pub assets: Option<PathBuf>,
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

    pub(crate) fn probes(&self) -> Probes {
        Probes { shuffles: self.shuffle.is_some(), checks_numerics: self.check_numerics, traces: self.trace.is_some() }
    }

    pub(crate) fn host(&self) -> Result<Arc<Host>> {
        let threads = self
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Invalid(format!(
                "the number of threads is {threads}, but must be from 1 to {MAX_THREADS}"
            )));
        }
        let pool = Pool::new(if self.shuffle.is_some() { 1 } else { threads })
            .map_err(|error| Error::Invalid(format!("cannot start {threads} threads: {error}")))?;
        let name = self.allocator.as_ref().map_or("default", |allocator| allocator.name());
        let allocator = self.allocator.clone().unwrap_or_else(|| Arc::new(memory::Pool::default()));
        let output = self.output.clone().unwrap_or_else(|| Arc::new(Mutex::new(io::stdout())));
        let log = Log::new(self.log.clone().unwrap_or_else(|| Arc::new(Mutex::new(io::stderr()))));
        let placement = Policy {
            default: self.device,
            cpu_count: Some(self.cpu_devices.unwrap_or(1).max(1)),
            is_strict: self.strict_placement,
            is_logged: self.log_placement,
        };
        placement.check_exists(self.device)?;
        let (level, memory) = (instruction_set()?, Allocators::new(allocator, name));
        Ok(Arc::new(Host {
            pool,
            level,
            memory,
            placement,
            resources: Resources::default(),
            output,
            log,
            assets: self.assets.clone(),
            shuffle: self.shuffle.map(Shuffle::new),
            trace: self.trace.clone(),
        }))
    }
}

/// The best that the processor has, unless `CHAINRT_SIMD` names another.
pub(crate) fn instruction_set() -> Result<Level> {
    let Some(wanted) = std::env::var_os("CHAINRT_SIMD").filter(|wanted| !wanted.is_empty()) else {
        return Ok(Level::best());
    };
    let available = Level::available();
    available.iter().copied().find(|level| wanted == level.name()).ok_or_else(|| {
        let names: Vec<_> = available.iter().map(|level| level.name()).collect();
        Error::Invalid(format!("CHAINRT_SIMD is {wanted:?}, but this processor has only: {}", names.join(", ")))
    })
}

/// How one call is run.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Cancels the call after this long. An op that is running then still finishes.
    pub timeout: Option<Duration>,
    /// Lets another thread cancel the call.
    pub cancellation: Option<Cancellation>,
    /// For the function's `!tfrt_fallback.tf_allocator` arguments. The default is the session's.
    pub allocator: Option<Arc<dyn Allocator>>,
    /// Records each kernel that runs.
    pub profile: Option<Profile>,
}

impl RunOptions {
    pub(crate) fn watch(&self, host: &Host) -> Watch {
        Watch { profile: self.profile.clone().or_else(|| host.trace.clone()) }
    }
}

/// A program with its state: kernels, variables and resources, and the threads that run it.
///
/// Any number of threads may call it at once. Clones share everything.
#[derive(Clone)]
pub struct Session {
    program: Program,
    pub(crate) state: Arc<State>,
    /// Calls that have ended, for their memory.
    ended: Arc<Mutex<Vec<Call>>>,
}

impl Session {
    /// [`Self::with_options`], with the defaults.
    pub fn new(program: &Program) -> Result<Self> {
        Self::with_options(program, &SessionOptions::default())
    }

    /// Starts the threads, and runs the program's initializers. If ops have no kernel, the error lists them all.
    pub fn with_options(program: &Program, options: &SessionOptions) -> Result<Self> {
        if !program.code.missing_kernels.is_empty() {
            return Err(Error::Program(program.missing_kernels()));
        }
        let state = State::new(Arc::clone(&program.module), program.code_with(options.probes())?, options.host()?);
        let session = Self { program: program.clone(), state, ended: Arc::default() };
        let if_present = |name| program.lookup(name).map(|_| name);
        let chosen =
            options.initializers.iter().map(String::as_str).filter(|name| ![KERNEL_INIT, RESOURCE_INIT].contains(name));
        let marked = program.functions().iter().filter(|function| function.is_initializer).map(Signature::name);
        let marked = marked.filter(|name| !options.initializers.iter().any(|chosen| chosen == name));
        for name in if_present(KERNEL_INIT).into_iter().chain(marked).chain(chosen).chain(if_present(RESOURCE_INIT)) {
            session.call_with(name, [], &options.initialization)?;
        }
        Ok(session)
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// How many threads compute.
    pub fn threads(&self) -> usize {
        self.state.host.pool.threads()
    }

    /// What each allocator has given so far. Constants, packed weights and tiny tensors come from none.
    pub fn memory_stats(&self) -> Vec<MemoryStats> {
        self.state.host.memory.stats()
    }

    /// [`Self::call_with`], with the defaults.
    pub fn call(&self, function: &str, inputs: impl IntoIterator<Item = Tensor>) -> Result<Vec<Tensor>> {
        self.call_with(function, inputs, &RunOptions::default())
    }

    /// Calls a function with the inputs of its [`Signature`], in order, and gives its outputs.
    ///
    /// It returns when every op is done. If any failed, even one that no output needs, the error lists them; the
    /// effects of the others stay.
    pub fn call_with(
        &self,
        function: &str,
        inputs: impl IntoIterator<Item = Tensor>,
        options: &RunOptions,
    ) -> Result<Vec<Tensor>> {
        let (id, signature) = self.program.find(function)?;
        let arguments = self.arguments(signature, inputs.into_iter().collect(), options)?;
        let run = Run::new(
            Arc::clone(&self.state),
            options.cancellation.clone(),
            Levels::current(),
            options.watch(&self.state.host),
        );
        let earlier = self.ended.lock().pop();
        let mut call = Call::new(run, id, earlier);
        let mut outcome = call.execute(arguments, options.timeout)?;
        self.ended.lock().push(call);
        if !outcome.failures.is_empty() {
            return Err(Error::Run(self.program.module.source.annotate(outcome.failures)));
        }
        if outcome.was_cut_short {
            return Err(options.timeout.filter(|_| outcome.has_timed_out).map_or(Error::Cancelled, Error::TimedOut));
        }
        let results = outcome.results.drain(..).zip(&signature.result_roles).filter(|result| *result.1 == Role::Tensor);
        let mut outputs = Vec::with_capacity(signature.outputs().len());
        outputs.extend(results.map(|result| result.0.into_tensor()));
        Value::recycle(outcome.results);
        outputs.iter_mut().for_each(|output| output.set_from_constants(false));
        Ok(outputs)
    }

    fn arguments(
        &self,
        signature: &Signature,
        inputs: SmallVec<[Tensor; 8]>,
        options: &RunOptions,
    ) -> Result<Vec<Value>> {
        let (name, host) = (signature.name(), &self.state.host);
        if inputs.len() != signature.inputs().len() {
            let (wanted, given) = (signature.inputs().len(), inputs.len());
            return Err(Error::Invalid(format!("@{signature} takes {wanted} inputs, but was given {given}")));
        }
        for (input, parameter) in inputs.iter().zip(signature.inputs()) {
            if let Some(ty) = parameter.ty().filter(|ty| !ty.admits(input)) {
                return Err(Error::Invalid(format!(
                    "the input '{}' of @{name} must be {ty}, but is {}",
                    parameter.name(),
                    Fact::of(input).to_type()
                )));
            }
        }
        if inputs.iter().any(|input| input.device() != Device::HOST) {
            self.state.uses_devices.store(true, Relaxed);
        }
        let mut inputs = inputs.into_iter().zip(signature.inputs()).map(|(input, parameter)| {
            if parameter.may_be_on_device { Ok(input) } else { input.copy_for_caller(Device::HOST, Intent::Unguarded) }
        });
        let argument = |role: &Role| match (role, &options.allocator) {
            (Role::Chain, _) => Ok(Value::Chain),
            (Role::Tensor, _) => Ok(inputs.next().transpose()?.map(Value::Tensor).unwrap_or_default()),
            (Role::Allocator, Some(given)) => {
                Ok(Value::Allocator(Metered::explicit(Arc::clone(given), host.memory.ledger(given.name()), None)))
            }
            (Role::Allocator, None) => Ok(Value::Allocator(host.memory.host.made_explicit())),
            (Role::Other(ty), _) => {
                Err(Error::Invalid(format!("@{name} has an argument of the type {ty}, which no caller can give")))
            }
        };
        let mut arguments = Value::list();
        for argument in signature.argument_roles.iter().map(argument) {
            arguments.push(argument?);
        }
        Ok(arguments)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("program", &self.program)
            .field("threads", &self.threads())
            .finish_non_exhaustive()
    }
}
