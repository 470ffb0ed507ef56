//! The threads on which callbacks run and the network is waited for, so that no thread of a pool has to.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use chainrt_kernels::PerProcess;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::{KernelError, KernelResult};
use crate::limits::MAX_CALLBACKS;
use crate::{Code, Error, Tensor};

/// How often something that waits looks whether its run has been cancelled.
pub(crate) const CANCELLATION_POLL: Duration = Duration::from_millis(20);

/// Tells work that outlives its op, such as an RPC, that the run which started it was cancelled.
pub(crate) type Abandonment = tokio_util::sync::CancellationToken;

/// They start at the first use.
pub(crate) fn handle() -> KernelResult<&'static Handle> {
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

/// What a kernel that may wait has started.
pub(crate) enum Wait {
    Over(Vec<Tensor>),
    /// It is dropped if the run is cancelled.
    For(BoxFuture<'static, Values>),
}

impl Wait {
    pub fn on(future: impl Future<Output = Values> + Send + 'static) -> Self {
        Self::For(Box::pin(future))
    }

    /// Gives `then` the values, or `None` soon after `is_cancelled` turns true. It must be brief.
    pub fn then(
        self,
        is_cancelled: impl Fn() -> bool + Send + 'static,
        then: impl FnOnce(Option<Values>) + Send + 'static,
    ) {
        match (self, handle()) {
            (Self::Over(values), _) => then(Some(Ok(values))),
            (_, Err(error)) => then(Some(Err(error))),
            (Self::For(mut future), Ok(handle)) => drop(handle.spawn(async move {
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
    pub fn block(self, is_cancelled: impl Fn() -> bool) -> Values {
        let ((sender, receiver), given_up) = (mpsc::channel(), Abandonment::new());
        let _give_up = given_up.clone().drop_guard();
        self.then(move || given_up.is_cancelled(), move |values| drop(sender.send(values)));
        loop {
            match receiver.recv_timeout(CANCELLATION_POLL) {
                Ok(Some(values)) => return values,
                Err(RecvTimeoutError::Timeout) if !is_cancelled() => {}
                _ => return Err(Error::Cancelled.into()),
            }
        }
    }
}
