//! An `executeop` whose kernel waits: it starts on the pool, waits off it, and finishes on it again.

use std::sync::Arc;
use std::time::Instant;

use chainrt_core::error::Severity;
use chainrt_core::kernel::placement::{self, Request};
use chainrt_core::kernel::{Instance, KernelError, KernelResult, List, TensorType, Wait};
use chainrt_core::memory::Metered;

use super::devices;
use super::kernels::check_count;
use crate::runtime::profile::Work;
use crate::runtime::{Deferred, Scheduler, StepContext, StepResult, Value};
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
    (kernel, request): (&Arc<Instance>, &Request),
    first_tensor: usize,
    has_chain: bool,
    allocator: Option<Value>,
) -> StepResult {
    let (run, op, name, since) = (cx.run, cx.op, kernel.def.name(), Instant::now());
    let wanted = cx.result_count - usize::from(has_chain);
    check_count(name, kernel.def.result_count(&kernel.attrs)?, wanted)?;
    let mut operands = cx.operands.tensors_from(first_tensor);
    let device = devices::place((run, op), kernel, request, &operands)?;
    let allocator = match allocator {
        Some(Value::Allocator(explicit)) => explicit,
        _ => run.state.host.memory.allocator(device),
    };
    let warn = |message: &str| run.log(op, Severity::Warning, message);
    let (environment, blame) = (run.environment(device, &allocator, &warn), |error: KernelError| error.within(name));
    placement::bring_operands(kernel, environment, &mut operands).map_err(blame)?;
    let (wait, types) = kernel.start(environment, operands, run.abandonment()).map_err(blame)?;
    let (started, deferred) =
        (Started { kernel: Arc::clone(kernel), device, allocator, types, has_chain, since }, cx.defer());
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
        let (run, op, name) = (Arc::clone(deferred.run()), deferred.op(), self.kernel.def.name());
        let Some(values) = values.filter(|_| !run.is_cancelled()) else {
            return deferred.poison(run.cut_short(), scheduler);
        };
        let warn = |message: &str| run.log(op, Severity::Warning, message);
        let environment = run.environment(self.device, &self.allocator, &warn);
        let results = values.and_then(|values| self.kernel.finish(environment, values, &self.types));
        if let Some(profile) = &run.watch.profile {
            profile.record(&run.state.module.ir, (op, 1), (name, self.device), self.since, Work { flops: 0, bytes: 0 });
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
