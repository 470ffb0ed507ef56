//! One call from outside: its cancellation, its failures, and waiting for its end.

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;

use chainrt_core::device::guard::Levels;
use chainrt_core::device::transfer::Transfers;
use chainrt_core::error::{Code, Diagnostic, Severity};
use chainrt_core::kernel::{CancellationToken, Environment, KernelError};
use chainrt_core::memory::Metered;
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::{AttrData, LocationData, Op};
use chainrt_kernels::{Interrupt, cuda};
use chainrt_syntax::spell_attr;
use parking_lot::Mutex;

use super::call::Outcome;
use super::{Fault, State, StepError, Value};
use crate::Device;
use crate::runtime::profile::Profile;

/// A way to stop runs from another thread. Clones share their state.
///
/// Ops that have not started never do. A long op without effects stops midway, and any other finishes.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Stops every run that was given this, now or later.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`Self::cancel`] has been called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// What looks on while a run goes.
#[derive(Clone, Default)]
pub(crate) struct Watch {
    pub profile: Option<Profile>,
}

pub(crate) struct Run {
    pub state: Arc<State>,
    /// The transfer guard's levels on the thread that made the call.
    pub guard: Levels,
    pub watch: Watch,
    /// Each GPU that has been given work, and the op that gave it last.
    busy_gpus: Mutex<Vec<(Device, Op)>>,
    /// The streams on which the run queues that work.
    gpu_streams: OnceLock<cuda::Call>,
    is_cancelled: AtomicBool,
    has_timed_out: AtomicBool,
    /// The caller's cancellation. It may serve many runs, so a run never sets it.
    callers_cancellation: Option<Cancellation>,
    /// Whether cancellation has kept some op from running.
    was_cut_short: AtomicBool,
    /// At most one for each op, which may fail on every iteration of a loop.
    failures: Mutex<Vec<(Op, Arc<KernelError>)>>,
    results: Mutex<Vec<Value>>,
    is_done: AtomicBool,
    /// What instructions keep until the run ends, by its type.
    scratch: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    abandonment: OnceLock<CancellationToken>,
}

impl Interrupt for Run {
    fn is_requested(&self) -> bool {
        self.is_cancelled()
    }
}

impl Run {
    pub fn new(state: Arc<State>, callers_cancellation: Option<Cancellation>, guard: Levels, watch: Watch) -> Self {
        Self {
            state,
            guard,
            watch,
            busy_gpus: Mutex::default(),
            gpu_streams: OnceLock::new(),
            is_cancelled: AtomicBool::new(false),
            has_timed_out: AtomicBool::new(false),
            callers_cancellation,
            was_cut_short: AtomicBool::new(false),
            failures: Mutex::default(),
            results: Mutex::default(),
            is_done: AtomicBool::new(false),
            scratch: Mutex::default(),
            abandonment: OnceLock::new(),
        }
    }

    pub fn scratch<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = self.scratch.lock();
        all.iter().find_map(|any| Arc::clone(any).downcast().ok()).unwrap_or_else(|| {
            let new = Arc::<T>::default();
            all.push(new.clone());
            new
        })
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Release);
    }

    pub fn time_out(&self) {
        self.has_timed_out.store(true, Relaxed);
        self.cancel();
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed) || self.callers_cancellation.as_ref().is_some_and(Cancellation::is_cancelled)
    }

    /// Whether a step may run a routine, which neither places its op, nor records it, nor notices cancellation.
    #[inline(always)]
    pub(super) fn allows_routines(&self) -> bool {
        !self.state.uses_devices.load(Relaxed) && self.watch.profile.is_none() && !self.is_cancelled()
    }

    /// The error that an op gives in place of running, if the run is cancelled.
    #[inline]
    pub fn cancellation(&self) -> Option<Fault> {
        self.is_cancelled().then(|| self.cut_short())
    }

    pub fn cut_short(&self) -> Fault {
        self.was_cut_short.store(true, Relaxed);
        Fault::Cancelled
    }

    /// Records that `op` has failed, and gives the error that its results become.
    #[cold]
    pub fn report(&self, op: Op, error: impl Into<StepError>) -> Fault {
        let (error, mut failures) = (Arc::new(error.into().0), self.failures.lock());
        if failures.len() < MAX_ERRORS && failures.iter().all(|failure| failure.0 != op) {
            failures.push((op, Arc::clone(&error)));
        }
        Fault::Failed(op, error)
    }

    pub fn log(&self, op: Op, severity: Severity, message: &str) {
        self.state.host.log.write(&self.diagnostic(op, severity, message));
    }

    /// What a kernel of this run is lent.
    #[inline]
    pub fn environment<'a>(
        &'a self,
        device: Device,
        allocator: &'a Arc<Metered>,
        warn: &'a (dyn Fn(&str) + Sync),
    ) -> Environment<'a> {
        let transfers = Transfers { levels: self.guard, warn };
        let environment = self.state.host.environment(device, allocator, transfers, &self.state.resources);
        Environment { cpu: environment.cpu.interrupted_by(self), ..environment }
    }

    /// Fires if the run ends by being cancelled.
    pub fn abandonment(&self) -> &CancellationToken {
        self.abandonment.get_or_init(CancellationToken::new)
    }

    /// Says that `op` may queue work on `device`, which the run then waits for at its end.
    pub fn uses(&self, device: Device, op: Op) {
        if device.is_gpu() {
            let mut busy = self.busy_gpus.lock();
            busy.retain(|entry| entry.0 != device);
            busy.push((device, op));
        }
    }

    /// Queues this thread's work for GPUs on the run's own streams, until the result is dropped.
    pub fn enter_gpu_streams(&self) -> cuda::Entered {
        self.gpu_streams.get_or_init(cuda::Call::default).enter()
    }

    /// A fault in queued work shows only now, if no op has waited for a value since.
    fn wait_for_gpus(&self) {
        let Some(streams) = self.gpu_streams.get() else { return };
        let _entered = streams.enter();
        let has_failed = !self.failures.lock().is_empty();
        for (device, op) in std::mem::take(&mut *self.busy_gpus.lock()) {
            let fault = device.open_gpu().ok().flatten().and_then(|gpu| gpu.synchronize().err());
            if let Some(fault) = fault.filter(|_| !has_failed) {
                let message = format!("{device} failed in this op or an earlier one: {fault}");
                self.report(op, KernelError::new(message).with_code(Code::Internal));
            }
        }
        streams.end();
    }

    pub(super) fn finish(&self, results: Vec<Value>, caller: ThreadId) {
        *self.results.lock() = results;
        self.is_done.store(true, Release);
        // The caller may be asleep in the pool, unless it is the one who says so.
        if std::thread::current().id() != caller {
            self.state.host.threads.pool.notify();
        }
    }

    /// Works for the pool until [`Self::finish`] has been called.
    pub(super) fn wait(&self) -> Outcome {
        if !self.is_done.load(Acquire) {
            self.state.host.threads.pool.work_until(|| self.is_done.load(Acquire));
        }
        self.outcome(std::mem::take(&mut self.results.lock()))
    }

    /// The outcome of a run whose ops are all done.
    pub(super) fn outcome(&self, results: Vec<Value>) -> Outcome {
        self.abandonment.get().filter(|_| self.is_cancelled()).inspect(|abandonment| abandonment.cancel());
        self.scratch.lock().clear();
        self.wait_for_gpus();
        let describe = |(op, error): &(Op, Arc<KernelError>)| {
            self.diagnostic(*op, Severity::Error, &format!("runtime error: {error}")).caused_by(error.cause())
        };
        let failures = self.failures.lock().iter().map(describe).collect();
        Outcome {
            results,
            failures,
            was_cut_short: self.was_cut_short.load(Relaxed),
            has_timed_out: self.is_cancelled.load(Acquire) && self.has_timed_out.load(Relaxed),
        }
    }

    fn diagnostic(&self, op: Op, severity: Severity, message: &str) -> Diagnostic {
        let module = self.state.ir();
        let location = module[op].location;
        let stated = location.stated.filter(|&stated| module[stated] != AttrData::Location(LocationData::Unknown));
        let note =
            stated.map(|stated| (location.position, format!("the op comes from {}", spell_attr(module, stated))));
        Diagnostic::new(severity, &module.source_name, location.position, message).with_notes(note)
    }
}
