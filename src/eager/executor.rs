//! The threads and memory that all eager ops of a process share, and running one kernel on them.

use std::borrow::Cow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

use chainrt_core::device::guard::Levels;
use chainrt_core::device::transfer::Transfers;
use chainrt_core::kernel::placement::{self, Policy, Request};
use chainrt_core::kernel::{CancellationToken, Instance, KernelError, KernelResult, List, Resources};
use chainrt_kernels::denormals::Flush;
use chainrt_net::reactor;
use smallvec::SmallVec;

use super::EagerTensor;
use crate::runtime::Host;
use crate::{Cancellation, Device, Error, Result, SessionOptions, Tensor};

struct Executor {
    host: Arc<Host>,
    resources: Resources,
    request: Request,
}

static EXECUTOR: OnceLock<Executor> = OnceLock::new();

impl Executor {
    fn new(options: &SessionOptions) -> Result<Self> {
        let host = options.host()?;
        let resources = Resources::new(host.access.clone(), host.placement.default);
        Ok(Self { resources, host, request: Request::new("") })
    }

    fn get() -> Result<&'static Self> {
        match EXECUTOR.get() {
            Some(executor) => Ok(executor),
            None => Self::new(&SessionOptions::default()).map(|new| EXECUTOR.get_or_init(|| new)),
        }
    }

    fn warn(&self, message: &str) {
        let _ = writeln!(self.host.log.output.lock(), "warning: {message}");
    }

    /// Chooses the op's device, which by default is that of the first operand that is not on the host.
    fn place(&self, kernel: &Instance, operands: &[Cow<'_, Tensor>]) -> KernelResult<Device> {
        let elsewhere = operands.iter().map(|operand| operand.device()).find(|&device| device != Device::HOST);
        let policy = Policy::assuming_all_devices(elsewhere.unwrap_or(self.host.placement.default));
        let placement = policy.place(kernel, &self.request, operands)?;
        match placement.shortfall {
            Some(shortfall) if self.host.placement.is_strict => return Err(KernelError::new(shortfall)),
            Some(shortfall) if self.host.log.is_first_on(&shortfall) => {
                self.warn(&format!("{shortfall}; the op runs on the host"));
            }
            _ => {}
        }
        Ok(placement.device)
    }

    fn run(
        &self,
        kernel: &Instance,
        mut operands: SmallVec<[Cow<'_, Tensor>; 4]>,
        cancellation: Option<&Cancellation>,
    ) -> KernelResult<List<Tensor>> {
        let device = self.place(kernel, &operands)?;
        let transfers = Transfers { levels: Levels::current(), warn: &|message| self.warn(message) };
        let allocator = self.host.memory.allocator(device);
        let environment = self.host.environment(device, &allocator, transfers, &self.resources);
        let is_from_constants = placement::gives_constants(kernel.def, &operands);
        placement::bring_operands(kernel, environment, &mut operands)?;
        if kernel.def.waits {
            let abandoned = CancellationToken::new();
            let (wait, types) = kernel.start(environment, &mut operands, &abandoned)?;
            let values = reactor::block_on(wait, || cancellation.is_some_and(Cancellation::is_cancelled));
            return kernel.finish(environment, values?, &types);
        }
        let _flush = Flush::begin();
        let mut results = kernel.run(environment, &mut operands)?;
        results.iter_mut().for_each(|result| result.set_from_constants(is_from_constants));
        Ok(results)
    }
}

/// Sets the threads, allocator, device, callbacks, network access and output of eager ops, for the whole process. It
/// fails once an op has run.
pub fn configure(options: &SessionOptions) -> Result<()> {
    let too_late = |_| Error::Invalid("eager ops can be configured only once, and before the first one runs".into());
    EXECUTOR.set(Executor::new(options)?).map_err(too_late)
}

pub(super) fn run(
    kernel: &Instance,
    inputs: &[&EagerTensor],
    cancellation: Option<&Cancellation>,
) -> KernelResult<List<Tensor>> {
    let (executor, operands) = (Executor::get()?, inputs.iter().map(|input| Cow::Borrowed(&input.value)).collect());
    panic::catch_unwind(AssertUnwindSafe(|| executor.run(kernel, operands, cancellation)))
        .unwrap_or_else(|payload| Err(KernelError::of_panic("the kernel", &*payload)))
        .map_err(|error| error.within(kernel.def.name()))
}
