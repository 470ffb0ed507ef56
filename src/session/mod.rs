//! Calling a program's functions.

mod bef_driver;
mod options;
mod trace;
mod variables;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use chainrt_core::device::guard::Levels;
use chainrt_core::device::transfer::Intent;
use chainrt_core::error::{Error, Result};
use chainrt_core::ir::signature::{Parameter, Role, Signature};
use chainrt_core::kernel::TensorType;
use chainrt_core::memory::{MemoryStats, Metered};
use chainrt_core::tensor::Tensor;
use chainrt_dialect::conventions::{KERNEL_INIT, RESOURCE_INIT};
use chainrt_net::rpc::Functions;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Device;
use crate::lower::Probes;
use crate::program::Program;
use crate::runtime::code::{Code, FunctionId};
use crate::runtime::{Call, Host, Outcome, Run, State, Value};

pub use bef_driver::{DriverOptions, DriverReport};
pub use options::{RunOptions, SessionOptions};

/// A program with its state: kernels, variables and resources, and the threads that run it.
///
/// Any number of threads may call it at once. Clones share everything.
///
/// ```
/// use std::time::Duration;
/// use chainrt::{Program, RunOptions, Session, Tensor};
///
/// let session = Session::new(&Program::load("examples/executeop.mlir")?)?;
/// let mut options = RunOptions::default();
/// options.timeout = Some(Duration::from_secs(60));
/// let outputs = session.call_with("hypotenuse", [Tensor::scalar(3.0_f32), Tensor::scalar(4.0_f32)], &options)?;
/// assert_eq!(outputs, [Tensor::scalar(5.0_f32)]);
/// # Ok::<(), chainrt::Error>(())
/// ```
#[derive(Clone)]
pub struct Session {
    program: Program,
    probes: Probes,
    pub(crate) state: Arc<State>,
    /// Calls that have ended, for their memory.
    ended: Arc<Mutex<Vec<Call>>>,
}

impl Session {
    /// [`Self::with_options`], with the defaults.
    pub fn new(program: &Program) -> Result<Self> {
        Self::with_options(program, &SessionOptions::default())
    }

    /// Starts the threads, and runs the program's initializers. It fails if [`Program::check_kernels`] does.
    pub fn with_options(program: &Program, options: &SessionOptions) -> Result<Self> {
        program.check_kernels()?;
        let state = new_state(program, program.code_with(options.probes())?, options.host()?);
        let session = Self { program: program.clone(), probes: options.probes(), state, ended: Arc::default() };
        let if_present = |name| program.lookup(name).map(|_| name);
        let chosen =
            options.initializers.iter().map(String::as_str).filter(|name| ![KERNEL_INIT, RESOURCE_INIT].contains(name));
        let marked = program.functions().iter().filter(|function| function.is_initializer).map(Signature::name);
        let marked = marked.filter(|name| !options.initializers.iter().any(|chosen| chosen == name));
        for name in if_present(KERNEL_INIT).into_iter().chain(marked).chain(chosen).chain(if_present(RESOURCE_INIT)) {
            session.call_with(name, [], &options.initialization)?;
        }
        session.state.resources.end_initialization();
        Ok(session)
    }

    /// A session in which the entry `function` gives just the `outputs` that are named, in the order of its signature,
    /// and leaves out the ops that only the others need. Effects and assertions stay.
    ///
    /// It shares this session's variables, tables and threads. Making it takes about as long as lowering the program.
    ///
    /// ```
    /// use chainrt::{Module, ParseOptions, Program, Session, Source, Tensor};
    ///
    /// let text = r#"
    ///     !T = !tfrt_fallback.tf_tensor
    ///     func.func @main(%x: !T) -> (!T, !T) {
    ///       %y = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.MatMul"(%x, %x) : 1
    ///       tfrt.return %y, %x : !T, !T
    ///     }"#;
    /// let module = Module::parse(Source::new("two.mlir", text), &ParseOptions::default())?;
    /// let session = Session::new(&Program::new(module, &Default::default())?)?;
    /// let x = Tensor::scalar(2.0_f32);
    /// assert!(session.call("main", [x.clone()]).is_err());
    /// assert_eq!(session.pruned("main", &["arr_1"])?.call("main", [x.clone()])?, [x]);
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn pruned(&self, function: &str, outputs: &[&str]) -> Result<Self> {
        let program = self.program.pruned(function, outputs)?;
        let state = self.state.for_pruned(Arc::clone(&program.module), program.code_with(self.probes)?);
        Ok(Self { program, probes: self.probes, state: Arc::new(state), ended: Arc::default() })
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// How many threads compute.
    pub fn threads(&self) -> usize {
        self.state.host.threads.pool.threads()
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
    /// [Optional](crate::Parameter::is_optional) inputs at the end may be left out. A function that needs an op
    /// without a kernel is refused before any of it runs.
    ///
    /// It returns when every op is done. If any failed, even one that no output needs, the error lists them; the
    /// effects of the others stay.
    pub fn call_with(
        &self,
        function: &str,
        inputs: impl IntoIterator<Item = Tensor>,
        options: &RunOptions,
    ) -> Result<Vec<Tensor>> {
        let (id, run, arguments) = self.prepare(function, inputs.into_iter().collect(), options)?;
        let earlier = self.ended.lock().pop();
        let mut call = Call::new(run, id, earlier);
        let outcome = call.execute(arguments, options.timeout)?;
        self.ended.lock().push(call);
        outputs(&self.program, id, outcome, options.timeout)
    }

    /// As [`Self::call_with`], but the session's threads do all the work, and start at once. Any executor can wait for
    /// the result. Dropping it cancels the call.
    pub fn call_async<I: IntoIterator<Item = Tensor>>(
        &self,
        function: &str,
        inputs: I,
        options: &RunOptions,
    ) -> impl Future<Output = Result<Vec<Tensor>>> + Send + use<I> {
        self.spawn(function, inputs.into_iter().collect(), options)
    }

    fn spawn(&self, function: &str, inputs: Inputs, options: &RunOptions) -> BoxFuture<'static, Result<Vec<Tensor>>> {
        struct CancelOnDrop(Arc<Run>);

        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }

        let (program, timeout) = (self.program.clone(), options.timeout);
        let started = self.prepare(function, inputs, options).and_then(|(id, run, arguments)| {
            let (run, (sender, receiver)) = (Arc::new(run), tokio::sync::oneshot::channel());
            Call::spawn(Arc::clone(&run), (id, arguments), timeout, |outcome| drop(sender.send(outcome)))?;
            Ok((id, receiver, CancelOnDrop(run)))
        });
        Box::pin(async move {
            let (id, receiver, _guard) = started?;
            outputs(&program, id, receiver.await.map_err(|_| Error::Cancelled)?, timeout)
        })
    }

    fn prepare(
        &self,
        function: &str,
        mut inputs: Inputs,
        options: &RunOptions,
    ) -> Result<(FunctionId, Run, Vec<Value>)> {
        let (id, signature) = self.program.find(function)?;
        if let Some(missing) = self.program.blockers(id) {
            return Err(Error::Program(missing.clone()));
        }
        if inputs.iter().any(Tensor::is_lent) && !self.program.leaves_no_trace(id) {
            inputs = inputs.into_iter().map(Tensor::into_owned).collect::<Result<_>>()?;
        }
        inputs.iter_mut().for_each(|input| input.set_from_constants(false));
        let (arguments, watch) = (self.arguments(signature, inputs, options)?, options.watch(&self.state.host));
        Ok((id, Run::new(Arc::clone(&self.state), options.cancellation.clone(), Levels::current(), watch), arguments))
    }

    fn arguments(&self, signature: &Signature, mut inputs: Inputs, options: &RunOptions) -> Result<Vec<Value>> {
        let (name, host) = (signature.name(), &self.state.host);
        let given = inputs.len();
        let wanted = signature.inputs().len();
        inputs.extend(signature.inputs().iter().skip(given).map_while(Parameter::omitted));
        if inputs.len() != wanted {
            return Err(Error::Invalid(format!("@{signature} takes {wanted} inputs, but was given {given}")));
        }
        let admits = |ty: &TensorType, input: &Tensor| {
            if options.any_shapes { ty.dtype() == input.dtype() } else { ty.admits(input) }
        };
        for (input, parameter) in inputs.iter_mut().zip(signature.inputs()) {
            if parameter.is_omitted(input) {
                // The default goes where the session's other inputs are put.
                *input = input.clone().with_residence(host.placement.default, false);
            } else if let Some(ty) = parameter.ty().filter(|ty| !admits(ty, input)) {
                return Err(Error::Invalid(format!(
                    "the input '{}' of @{name} must be {ty}, but is {}",
                    parameter.name(),
                    TensorType::of(input)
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

type Inputs = SmallVec<[Tensor; 8]>;

fn outputs(
    program: &Program,
    function: FunctionId,
    mut outcome: Outcome,
    timeout: Option<Duration>,
) -> Result<Vec<Tensor>> {
    if !outcome.failures.is_empty() {
        return Err(Error::Run(program.module.text.annotate(outcome.failures)));
    }
    if outcome.was_cut_short {
        return Err(timeout.filter(|_| outcome.has_timed_out).map_or(Error::Cancelled, Error::TimedOut));
    }
    let signature = &program.functions()[function.0];
    let mut outputs = Vec::with_capacity(signature.outputs().len());
    for (result, _) in outcome.results.drain(..).zip(&signature.result_roles).filter(|it| *it.1 == Role::Tensor) {
        let mut output = result.into_tensor().into_owned()?;
        output.set_from_constants(false);
        outputs.push(output);
    }
    Value::recycle(outcome.results);
    Ok(outputs)
}

impl Session {
    /// How often a plan of the optimiser has failed where its ops, run one by one, then succeeded. The results are right
    /// all the same, but anything above zero is a bug, unless memory ran out.
    pub fn plan_fallbacks(&self) -> u64 {
        self.state.plan_counts.fallbacks.load(Relaxed)
    }

    /// How often the optimiser has fused a region. A new shape adds none, unless it has other sizes of 0 or 1, or
    /// crosses a limit of some kernel.
    pub fn plan_fusions(&self) -> u64 {
        self.state.plan_counts.fusions.load(Relaxed)
    }
}

/// Fresh state for a program, whose kernels can call its functions.
pub(crate) fn new_state(program: &Program, code: Arc<Code>, host: Arc<Host>) -> Arc<State> {
    let state = Arc::new(State::new(Arc::clone(&program.module), code, host));
    let functions: Arc<dyn Functions> = Arc::new(OwnSession(program.clone(), Arc::downgrade(&state)));
    state.resources.get_or_create(&Default::default(), &Default::default(), || functions);
    state
}

/// Lets a kernel call the functions of its own session. The state holds this, so the reference back to it is weak.
struct OwnSession(Program, Weak<State>);

impl Functions for OwnSession {
    fn signature(&self, name: &str) -> Result<Signature> {
        self.0.function(name).cloned()
    }

    fn call(&self, name: &str, inputs: Vec<Tensor>) -> BoxFuture<'static, Result<Vec<Tensor>>> {
        let Some(state) = self.1.upgrade() else { return Box::pin(async { Err(Error::Cancelled) }) };
        let session = Session { program: self.0.clone(), probes: Probes::default(), state, ended: Arc::default() };
        session.spawn(name, inputs.into(), &RunOptions::default())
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
