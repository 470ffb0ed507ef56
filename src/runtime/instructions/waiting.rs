//! An `executeop` whose kernel waits: it starts on the pool, waits off it, and finishes on it again.

use std::sync::Arc;
use std::time::Instant;

use chainrt_core::error::Severity;
use chainrt_core::kernel::placement::{self, Request};
use chainrt_core::kernel::{Instance, KernelError, KernelResult, List, TensorType, Wait, Work};
use chainrt_core::memory::Metered;

use super::devices;
use super::kernels::check_count;
use crate::runtime::profile::Subject;
use crate::runtime::{Deferred, Scheduler, StepContext, StepResult, Tensors, Value};
use crate::{Device, Tensor};

struct Started {
    kernel: Arc<Instance>,
    device: Device,
    allocator: Arc<Metered>,
    types: List<TensorType>,
    has_chain: bool,
    since: Instant,
}

pub(super) fn start(
    cx: &mut StepContext<'_>,
    kernel: &Arc<Instance>,
    request: &Request,
    first_tensor: usize,
    has_chain: bool,
    allocator: Option<Arc<Metered>>,
) -> StepResult {
    let StepContext { run, op, .. } = *cx;
    let name = kernel.def.name();
    let since = Instant::now();
    let wanted = cx.result_count - usize::from(has_chain);
    check_count(name, kernel.def.result_count(&kernel.attrs)?, wanted)?;
    let mut operands = Tensors::new();
    cx.operands.tensors_from(first_tensor, &mut operands);
    let device = devices::place(run, op, kernel, request, &operands)?;
    let allocator = allocator.unwrap_or_else(|| run.state.host.memory.allocator(device));
    let warn = |message: &str| run.log(op, Severity::Warning, message);
    let environment = run.environment(device, &allocator, &warn);
    let blame = |error: KernelError| error.within(name);
    placement::bring_operands(kernel, environment, &mut operands).map_err(blame)?;
    let (wait, types) = kernel.start(environment, &mut operands, run.abandonment()).map_err(blame)?;
    drop(operands);
    let started = Started { kernel: Arc::clone(kernel), device, allocator, types, has_chain, since };
    let deferred = cx.defer();
    if let Wait::Over(values) = wait {
        started.finish(deferred, Some(Ok(values)), cx.scheduler);
        return Ok(());
    }
    let watched = Arc::clone(deferred.run());
    chainrt_net::reactor::when_over(
        wait,
        move || watched.is_cancelled(),
        |values| deferred.spawn(|deferred, scheduler| started.finish(deferred, values, scheduler)),
    );
    Ok(())
}

impl Started {
    /// There are no values only if the run is cancelled.
    fn finish(self, deferred: Deferred, values: Option<KernelResult<Vec<Tensor>>>, scheduler: &mut Scheduler) {
        let run = Arc::clone(deferred.run());
        let op = deferred.op();
        let name = self.kernel.def.name();
        let Some(values) = values.filter(|_| !run.is_cancelled()) else {
            return deferred.poison(run.cut_short(), scheduler);
        };
        let warn = |message: &str| run.log(op, Severity::Warning, message);
        let environment = run.environment(self.device, &self.allocator, &warn);
        let results = values.and_then(|values| self.kernel.finish(environment, values, &self.types));
        if let Some(profile) = &run.watch.profile {
            profile.record(run.state.ir(), Subject::single(name, op, self.device), self.since, Work::default());
        }
        match results {
            Ok(results) => {
                let chain = self.has_chain.then_some(Value::Chain);
                deferred.resolve(chain.into_iter().chain(results.0.into_iter().map(Value::Tensor)), scheduler);
            }
            Err(error) => deferred.fail(error.within(name), scheduler),
        }
    }
}
