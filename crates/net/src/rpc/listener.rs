//! Accepting connections, in HTTP/1 or HTTP/2, until told to stop.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::response::Response;
use chainrt_core::error::KernelResult;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::ServiceExt;

use super::Gate;
use super::connections::Connection;
use super::port::Port;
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
    /// A peer is asked to reconnect after about this long, so that a balancer can send it to a new replica.
    pub max_connection_age: Option<Duration>,
}

/// Dropping it stops it as [`Self::stop`] does, without waiting.
pub struct Listener {
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Listener {
    pub fn start(port: impl Port, site: Site) -> KernelResult<Self> {
        let stop = CancellationToken::new();
        let task = reactor::handle()?.spawn(accept(port, Arc::new(site), stop.clone()));
        Ok(Self { stop: stop.drop_guard(), task })
    }

    /// Closes the port and asks each peer to go. The result is ready when they have all gone.
    pub fn stop(self) -> JoinHandle<()> {
        drop(self.stop);
        self.task
    }
}

async fn accept<P: Port>(port: P, site: Arc<Site>, stop: CancellationToken) {
    let mut tasks = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = tasks.join_next() => {}
            accepted = port.accept() => match accepted {
                Ok(stream) => {
                    let connection = site.gate.connections.open();
                    let closing = connection.closing.clone();
                    let peer = Peer { site: Arc::clone(&site), connection, was_refused: Arc::default(), stop: stop.clone() };
                    tasks.spawn(closing.run_until_cancelled_owned(peer.greet::<P>(stream)));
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
    drop(port);
    let _ = timeout(site.grace, async { while tasks.join_next().await.is_some() {} }).await;
}

/// The other end of one connection. If that fails, it concerns no one else.
struct Peer {
    site: Arc<Site>,
    connection: Arc<Connection>,
    was_refused: Arc<AtomicBool>,
    stop: CancellationToken,
}

impl Peer {
    async fn greet<P: Port>(self, stream: P::Stream) {
        let first_byte = self.stop.run_until_cancelled(timeout(PATIENCE, P::readable(&stream))).await;
        let Some(Ok(Ok(()))) = first_byte else { return };
        let socket = Socket::new(stream, Arc::clone(&self.was_refused));
        // These futures are boxed so that a silent connection takes little memory.
        match self.site.tls.clone() {
            None => Box::pin(self.converse(socket)).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = Box::pin(timeout(PATIENCE, tls.accept(socket))).await {
                    Box::pin(self.converse(stream)).await;
                }
            }
        }
    }

    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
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
        // Connections that were opened together would otherwise all return together.
        let lifetime = self.site.max_connection_age.map(|age| age.mul_f64(1.0 - 0.1 * fastrand::f64()));
        let stop = self.stop.clone();
        let peer = Arc::new(self);
        let service = tower::service_fn(move |request: Request<_>| Arc::clone(&peer).respond(request.map(Body::new)));
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = stop.cancelled() => {}
            () = sleep(lifetime.unwrap_or(Duration::MAX)) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }

    async fn respond(self: Arc<Self>, mut request: Request<Body>) -> Result<Response, Infallible> {
        self.connection.touch();
        request.extensions_mut().insert(Arc::clone(&self.connection));
        let response = self.site.router.clone().oneshot(request).await?;
        self.was_refused.store(!response.status().is_success(), Relaxed);
        Ok(response)
    }
}
