//! Waiting to be told to stop.

use std::io;

use tokio::runtime::{Builder, Runtime};

use super::{Failure, Outcome};

/// While there is one, SIGTERM and Ctrl-C do not end the process.
pub struct Termination {
    runtime: Runtime,
    signalled: std::pin::Pin<Box<dyn Future<Output = ()>>>,
}

#[cfg(unix)]
fn signalled() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
    })
}

#[cfg(not(unix))]
fn signalled() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

impl Termination {
    pub(super) fn catch() -> Outcome<Self> {
        let catch = || {
            let runtime = Builder::new_current_thread().enable_io().build()?;
            let signalled = Box::pin(runtime.block_on(async { signalled() })?);
            io::Result::Ok(Self { runtime, signalled })
        };
        catch().map_err(|error| Failure::Input(format!("cannot wait for signals: {error}")))
    }

    pub(super) fn wait(self) {
        self.runtime.block_on(self.signalled);
    }
}
