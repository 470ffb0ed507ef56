//! Copying between devices, and running a kernel where it belongs.

use std::borrow::Cow;
use std::sync::Arc;

use chainrt_core::device::transfer::{Intent, Transfers};
use chainrt_core::error::Severity;
use chainrt_core::kernel::placement::{self, Placement, Request};
use chainrt_core::kernel::{Instance, KernelDef, KernelError, List};
use chainrt_core::memory::Metered;
use chainrt_core::tensor::Tensor;
use chainrt_dialect::Op;

use crate::Device;
use crate::runtime::{Run, StepContext, StepResult};

pub(crate) fn transfer(run: &Run, op: Op, tensor: &Tensor, to: Device, intent: Intent) -> StepResult<Tensor> {
    let transfers = Transfers { levels: run.guard, warn: &|message| run.log(op, Severity::Warning, message) };
    run.uses(to, op);
    let _streams = run.enter_gpu_streams();
    Ok(transfers.copy(tensor, to, intent, &run.state.host.memory.allocator(to)).map_err(KernelError::from)?)
}

/// Brings a tensor to the host, for an instruction that reads the elements itself.
#[inline]
pub(crate) fn on_host(run: &Run, op: Op, tensor: Tensor) -> StepResult<Tensor> {
    if tensor.device() == Device::HOST {
        Ok(tensor)
    } else {
        transfer(run, op, &tensor, Device::HOST, Intent::Implicit)
    }
}

/// Takes an operand, and brings it to the host.
pub(crate) fn host_operand(cx: &mut StepContext<'_>, index: usize) -> StepResult<Tensor> {
    on_host(cx.run, cx.op, cx.operands.take(index).into_tensor())
}

/// Falling back to the host is worth one warning, or under strict placement an error.
pub(crate) fn accept(run: &Run, op: Op, placement: Placement) -> StepResult<Device> {
    refuse_if_strict(run, &placement)?;
    warn_of_shortfall(run, op, &placement);
    Ok(placement.device)
}

fn refuse_if_strict(run: &Run, placement: &Placement) -> StepResult {
    match &placement.shortfall {
        Some(shortfall) if run.state.host.placement.is_strict => {
            Err(KernelError::from(crate::Error::Device(shortfall.clone())).into())
        }
        _ => Ok(()),
    }
}

fn warn_of_shortfall(run: &Run, op: Op, placement: &Placement) {
    if let Some(shortfall) = &placement.shortfall
        && run.state.host.log.is_first_on(shortfall)
    {
        run.log(op, Severity::Warning, &format!("{shortfall}; the op runs on the host"));
    }
}

/// Logs what the session is to be told of where an op runs.
pub(crate) fn announce(run: &Run, op: Op, def: &KernelDef, placement: &Placement) {
    let host = &run.state.host;
    let device = placement.device;
    warn_of_shortfall(run, op, placement);
    if host.placement.is_logged && host.log.is_first_on(&format!("{op:?} {device}")) {
        run.log(op, Severity::Note, &format!("{} runs on {device}", def.name()));
    }
}

pub(crate) fn place(
    run: &Run,
    op: Op,
    kernel: &Instance,
    request: &Request,
    operands: &[Cow<'_, Tensor>],
) -> StepResult<Device> {
    let host = &run.state.host;
    let def = kernel.def;
    let placement = host.placement.place(kernel, request, operands).map_err(|error| error.within(def.name()))?;
    refuse_if_strict(run, &placement)?;
    announce(run, op, def, &placement);
    run.uses(placement.device, op);
    Ok(placement.device)
}

/// Runs a kernel in a session that has more devices than the host, and says where.
pub(crate) fn run_placed(
    run: &Run,
    op: Op,
    kernel: &Instance,
    request: &Request,
    operands: &mut [Cow<'_, Tensor>],
    allocator: Option<&Arc<Metered>>,
) -> StepResult<(List<Tensor>, Device)> {
    let host = &run.state.host;
    let def = kernel.def;
    let blame = |error: KernelError| error.within(def.name());
    let device = place(run, op, kernel, request, operands)?;
    let is_from_constants = placement::gives_constants(def, operands);
    let default = host.memory.allocator(device);
    let warn = |message: &str| run.log(op, Severity::Warning, message);
    let environment = run.environment(device, allocator.unwrap_or(&default), &warn);
    let _streams = run.enter_gpu_streams();
    placement::bring_operands(kernel, environment, operands).map_err(blame)?;
    let mut results = kernel.run(environment, operands).map_err(blame)?;
    // A profile is to have the time that the kernel takes, and not just that of queueing it.
    if run.watch.profile.is_some()
        && let Ok(Some(gpu)) = device.open_gpu()
    {
        gpu.synchronize().map_err(|fault| blame(fault.into()))?;
    }
    results.iter_mut().for_each(|result| result.set_from_constants(is_from_constants));
    Ok((results, device))
}
