//! The threads on which callbacks run and the network is waited for, so that no thread of a pool has to.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use chainrt_core::error::{KernelError, KernelResult};
use chainrt_core::kernel::{CancellationToken, Wait};
use chainrt_core::{Code, Error, Tensor};
use chainrt_dialect::limits::MAX_CALLBACKS;
use chainrt_kernels::PerProcess;
use tokio::runtime::{Builder, Handle, Runtime};

/// How often something that waits looks whether its run has been cancelled.
pub const CANCELLATION_POLL: Duration = Duration::from_millis(20);

/// The runtime of those threads, which start at its first use.
pub fn handle() -> KernelResult<&'static Handle> {
    static RUNTIME: PerProcess<io::Result<Runtime>> = PerProcess::new();
    let start = || {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(4);
        let mut builder = Builder::new_multi_thread();
        // Large requests are decoded on blocking threads too, which callbacks must not use up.
        builder.worker_threads(threads).max_blocking_threads(2 * MAX_CALLBACKS).thread_stack_size(8 << 20);
        builder.thread_name("chainrt-wait").enable_all().build()
    };
    RUNTIME.get_or_init(start).as_ref().map(Runtime::handle).map_err(|error| {
        KernelError::new(format!("cannot start the threads that wait: {error}")).with_code(Code::ResourceExhausted)
    })
}

type Values = KernelResult<Vec<Tensor>>;

/// Gives `then` the values, or `None` soon after `is_cancelled` turns true. `then` must be brief.
pub fn when_over(
    wait: Wait,
    is_cancelled: impl Fn() -> bool + Send + 'static,
    then: impl FnOnce(Option<Values>) + Send + 'static,
) {
    match (wait, handle()) {
        (Wait::Over(values), _) => then(Some(Ok(values))),
        (_, Err(error)) => then(Some(Err(error))),
        (Wait::For(mut future), Ok(handle)) => drop(handle.spawn(async move {
            let values = loop {
                match tokio::time::timeout(CANCELLATION_POLL, &mut future).await {
                    Ok(values) => break Some(values),
                    Err(_) if is_cancelled() => break None,
                    Err(_) => {}
                }
            };
            then(values);
        })),
    }
}

/// Waits on this thread.
pub fn block_on(wait: Wait, is_cancelled: impl Fn() -> bool) -> Values {
    let (sender, receiver) = mpsc::channel();
    let given_up = CancellationToken::new();
    let _give_up = given_up.clone().drop_guard();
    when_over(wait, move || given_up.is_cancelled(), move |values| drop(sender.send(values)));
    loop {
        match receiver.recv_timeout(CANCELLATION_POLL) {
            Ok(Some(values)) => return values,
            Err(RecvTimeoutError::Timeout) if !is_cancelled() => {}
            _ => return Err(Error::Cancelled.into()),
        }
    }
}
