//! Accepting connections, in HTTP/1 or HTTP/2, until told to stop.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::response::Response;
use chainrt_core::Code;
use chainrt_core::error::{KernelError, KernelResult};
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
use tower::ServiceExt;

use super::Gate;
use super::connections::Connection;
use super::socket::Socket;
use crate::reactor;

/// How long a peer may take over its first byte, its TLS handshake, or the head of its next request in HTTP/1.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most bytes that a connection buffers in HTTP/1, and so the longest head of a request.
const MAX_HEAD: usize = 64 << 10;

/// What a port offers, and on what terms.
pub struct Site {
    pub router: Router,
    pub gate: Arc<Gate>,
    pub tls: Option<TlsAcceptor>,
    /// How long requests in progress may take once the listener is stopped.
    pub grace: Duration,
}

pub fn bind(address: impl ToSocketAddrs, shown: &str) -> KernelResult<std::net::TcpListener> {
    let bound = std::net::TcpListener::bind(address).and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
    bound.map_err(|error| KernelError::new(format!("cannot listen on {shown}: {error}")).with_code(Code::Unavailable))
}

/// Dropping it stops it as [`Self::stop`] does, without waiting.
pub struct Listener {
    pub address: SocketAddr,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Listener {
    pub fn start(socket: std::net::TcpListener, site: Site) -> KernelResult<Self> {
        let handle = reactor::handle()?;
        let stop = CancellationToken::new();
        let _context = handle.enter();
        let failure =
            |error: io::Error| KernelError::new(format!("cannot listen: {error}")).with_code(Code::Unavailable);
        let address = socket.local_addr().map_err(failure)?;
        let socket = TcpListener::from_std(socket).map_err(failure)?;
        let task = handle.spawn(accept(socket, Arc::new(site), stop.clone()));
        Ok(Self { address, stop: stop.drop_guard(), task })
    }

    /// Closes the port and asks each peer to go. The result is ready when they have all gone.
    pub fn stop(self) -> JoinHandle<()> {
        drop(self.stop);
        self.task
    }
}

async fn accept(socket: TcpListener, site: Arc<Site>, stop: CancellationToken) {
    let graceful = GracefulShutdown::new();
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = tasks.join_next() => {}
            accepted = socket.accept() => match accepted {
                Ok((stream, _)) => {
                    let connection = site.gate.connections.open();
                    let closing = connection.closing.clone();
                    let peer = Peer { site: Arc::clone(&site), connection, was_refused: Arc::default() };
                    tasks.spawn(closing.run_until_cancelled_owned(peer.greet(stream, graceful.watcher(), stop.clone())));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // The process or the system has run out of file descriptors or of buffers.
                Err(_) => {
                    site.gate.connections.close_longest_idle();
                    sleep(Duration::from_millis(1)).await;
                }
            },
        }
    }
    drop(socket);
    let _ = timeout(site.grace, graceful.shutdown()).await;
}

/// The other end of one connection. If that fails, it concerns no one else.
struct Peer {
    site: Arc<Site>,
    connection: Arc<Connection>,
    was_refused: Arc<AtomicBool>,
}

impl Peer {
    async fn greet(self, stream: TcpStream, watcher: Watcher, stop: CancellationToken) {
        let _ = stream.set_nodelay(true);
        let Some(Ok(Ok(()))) = stop.run_until_cancelled(timeout(PATIENCE, stream.readable())).await else { return };
        let socket = Socket::new(stream, Arc::clone(&self.was_refused));
        // These futures are boxed so that a silent connection takes little memory.
        match self.site.tls.clone() {
            None => Box::pin(self.converse(socket, watcher)).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = Box::pin(timeout(PATIENCE, tls.accept(socket))).await {
                    Box::pin(self.converse(stream, watcher)).await;
                }
            }
        }
    }

    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, watcher: Watcher) {
        let mut builder = Builder::new(TokioExecutor::new());
        // Without `writev`, an answer would be copied into a buffer that nothing counts.
        builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD).writev(true);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(PATIENCE)
            .max_concurrent_streams(4096)
            .auto_date_header(false);
        // Clients cancel by resetting a stream, so a burst of resets is no sign of abuse.
        builder.http2().max_pending_accept_reset_streams(4096);
        let peer = Arc::new(self);
        let service = tower::service_fn(move |request: Request<_>| Arc::clone(&peer).respond(request.map(Body::new)));
        let _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))).await;
    }

    async fn respond(self: Arc<Self>, mut request: Request<Body>) -> Result<Response, Infallible> {
        self.connection.touch();
        request.extensions_mut().insert(Arc::clone(&self.connection));
        let response = self.site.router.clone().oneshot(request).await?;
        self.was_refused.store(!response.status().is_success(), Relaxed);
        Ok(response)
    }
}
