//! Accepting connections, in HTTP/1 or HTTP/2, until told to stop.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{KernelError, KernelResult};
use crate::{Code, reactor};

/// For a peer to begin: its first byte, its TLS handshake, the head of its next request in HTTP/1.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn bind(address: impl ToSocketAddrs, shown: &str) -> KernelResult<std::net::TcpListener> {
    let bound = std::net::TcpListener::bind(address).and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
    bound.map_err(|error| KernelError::new(format!("cannot listen on {shown}: {error}")).with_code(Code::Unavailable))
}

/// Dropping it stops it as [`Self::stop`] does, without waiting.
pub(crate) struct Listener {
    pub address: SocketAddr,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Listener {
    /// `grace` is how long requests in progress may take once it is stopped.
    pub fn start(
        socket: std::net::TcpListener,
        router: Router,
        tls: Option<TlsAcceptor>,
        grace: Duration,
    ) -> KernelResult<Self> {
        let (handle, stop) = (reactor::handle()?, CancellationToken::new());
        let _context = handle.enter();
        let failure =
            |error: io::Error| KernelError::new(format!("cannot listen: {error}")).with_code(Code::Unavailable);
        let (address, socket) =
            (socket.local_addr().map_err(failure)?, TcpListener::from_std(socket).map_err(failure)?);
        let task = handle.spawn(accept(socket, router, tls, stop.clone(), grace));
        Ok(Self { address, stop: stop.drop_guard(), task })
    }

    /// Closes the port and asks each peer to go. The result is ready when they have all gone.
    pub fn stop(self) -> JoinHandle<()> {
        drop(self.stop);
        self.task
    }
}

async fn accept(
    socket: TcpListener,
    router: Router,
    tls: Option<TlsAcceptor>,
    stop: CancellationToken,
    grace: Duration,
) {
    let (graceful, mut connections) = (GracefulShutdown::new(), JoinSet::new());
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = socket.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(greet(stream, router.clone(), tls.clone(), graceful.watcher(), stop.clone()));
                }
                // Mostly there are no file descriptors left, until some connection ends.
                Err(_) => sleep(Duration::from_millis(20)).await,
            },
        }
    }
    drop(socket);
    let _ = timeout(grace, graceful.shutdown()).await;
}

/// A connection that fails concerns only its peer.
async fn greet(stream: TcpStream, router: Router, tls: Option<TlsAcceptor>, watcher: Watcher, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let Some(Ok(Ok(()))) = stop.run_until_cancelled(timeout(PATIENCE, stream.readable())).await else { return };
    match tls {
        None => converse(stream, router, watcher).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                converse(stream, router, watcher).await;
            }
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router, watcher: Watcher) {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PATIENCE)
        .max_concurrent_streams(4096)
        .auto_date_header(false);
    // Clients cancel by resetting a stream, so a burst of resets is no sign of abuse.
    builder.http2().max_pending_accept_reset_streams(4096);
    let _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))).await;
}
