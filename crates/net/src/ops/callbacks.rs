//! Calls of the host's functions.

use std::panic::{self, AssertUnwindSafe};

use chainrt_core::device::transfer::Intent;
use chainrt_core::kernel::callbacks::{Callback, Invocation};
use chainrt_core::{Code, Device};
use chainrt_dialect::limits::MAX_CALLBACKS;
use chainrt_ops::prelude::*;
use tokio::sync::Semaphore;

use super::{reaching, unranked};
use crate::reactor;

pub(super) const KERNELS: &[Entry] =
    &[waiting_entry::<HostCall<0>>(), waiting_entry::<HostCall<1>>(), waiting_entry::<HostCall<EAGER>>()];

const EAGER: usize = 2;
const INPUT: Input = Input::of("input", DTypes::ANY).list();

const DEFS: [KernelDef; 3] = [
    reaching("tf.PyFunc", "Calls the host's function `token` with tensors on the host.").inputs(&[INPUT.steering()]),
    KernelDef::pure("tf.PyFuncStateless", "As `PyFunc`, for a function without effects.").inputs(&[INPUT.steering()]),
    reaching("tf.EagerPyFunc", "As `PyFunc`, with tensors that stay on the op's device.").inputs(&[INPUT]),
];

/// Waiting for a free thread could last for ever, when callbacks wait for the callbacks of programs that they run.
static THREADS: Semaphore = Semaphore::const_new(MAX_CALLBACKS);

/// `KIND` is an index into [`DEFS`].
struct HostCall<const KIND: usize> {
    token: ByteString,
    dtypes: Vec<DType>,
}

impl<const KIND: usize> HostCall<KIND> {
    fn name(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.token)
    }

    fn callback<'a>(&self, cx: &Context<'a>) -> KernelResult<&'a Callback> {
        cx.resources.access.callbacks.get(&self.token).ok_or_else(|| {
            let name = self.name();
            let token = &self.token;
            KernelError::new(format!(
                "ValueError: Could not find callback with key={name} in the registry. Register one with \
                 chainrt.load(..., callbacks={{{token:?}: function}}) in Python, or with SessionOptions::callbacks in Rust"
            ))
        })
    }
}

impl<const KIND: usize> WaitingKernel for HostCall<KIND> {
    const DEF: KernelDef =
        DEFS[KIND].outputs(&[Output::list("output", "Tout")]).on_cuda(DTypes::NUMBERS.or(DTypes::BOOL));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { token: attrs.get("token")?, dtypes: attrs.get_or("Tout", Vec::new())? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        unranked(&self.dtypes)
    }

    fn start(&self, cx: &Context<'_>, args: Args<'_>, _: &CancellationToken) -> KernelResult<Wait> {
        let function = self.callback(cx)?.function.clone();
        let levels = cx.transfers.levels;
        let invocation =
            Invocation::new(args.iter().cloned().collect(), self.dtypes.clone(), cx.device(), KIND == EAGER);
        let thread = THREADS.try_acquire().map_err(|_| {
            KernelError::new(format!("more than {MAX_CALLBACKS} callbacks would run at once"))
                .with_code(Code::ResourceExhausted)
        })?;
        let task = reactor::handle()?.spawn_blocking(move || {
            let _held = (thread, levels.enter());
            panic::catch_unwind(AssertUnwindSafe(|| function(invocation)))
                .unwrap_or_else(|payload| Err(KernelError::of_panic("the callback", &*payload)))
        });
        Ok(Wait::on(async { task.await.unwrap_or_else(|error| Err(KernelError::new(error.to_string()))) }))
    }

    fn finish(&self, cx: &Context<'_>, mut values: Vec<Tensor>) -> Tensors {
        if self.callback(cx)?.has_results_copied {
            for value in &mut values {
                *value = cx.send(value, cx.device(), Intent::Implicit)?;
            }
        }
        values.iter().try_for_each(|value| check_device(value, cx.device()))?;
        let name = self.name();
        let found = values.len();
        let wanted = self.dtypes.len();
        ensure!(found == wanted, "{name} returns {found} values, but expects to see {wanted} values.");
        for (index, (value, dtype)) in values.iter().zip(&self.dtypes).enumerate() {
            let found = value.dtype().tensorflow_name();
            let wanted = dtype.tensorflow_name();
            ensure!(found == wanted, "{index}-th value returned by {name} is {found}, but expects {wanted}");
        }
        // What the callback has lent may change once it is gone.
        values.into_iter().map(|value| Ok(value.into_owned()?)).collect()
    }
}

/// Checks that a callback's result is on `device`, so that no pointer into one device's memory is taken for another's.
fn check_device(value: &Tensor, device: Device) -> KernelResult<()> {
    const WANTED: &str = "the py_func to return a Tensor backed by memory in";
    let message = match value.device() {
        found if found == device || value.dtype().size().is_none() => return Ok(()),
        Device::HOST => {
            format!("Expected {WANTED} {device}, but is actually backed by local host memory. This is a bug.")
        }
        found => format!("expected {WANTED} {device}, but is actually in {found}. This is a bug."),
    };
    Err(KernelError::new(message).with_code(Code::Internal))
}
