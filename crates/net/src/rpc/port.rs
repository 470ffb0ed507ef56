//! What a server listens on: a TCP port, or a Unix socket.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;

use chainrt_core::Code;
use chainrt_core::error::{KernelError, KernelResult};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use crate::reactor;

/// A socket that is bound. Connections wait in its backlog until a [`Listener`](super::Listener) takes it.
pub trait Port: Send + Sync + 'static {
    type Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static;

    fn accept(&self) -> impl Future<Output = io::Result<Self::Stream>> + Send;

    /// Waits for the peer's first byte.
    fn readable(stream: &Self::Stream) -> impl Future<Output = io::Result<()>> + Send;
}

fn cannot_listen(shown: impl std::fmt::Display, error: io::Error) -> KernelError {
    KernelError::new(format!("cannot listen on {shown}: {error}")).with_code(Code::Unavailable)
}

pub struct TcpPort {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl TcpPort {
    pub fn bind(address: impl ToSocketAddrs, shown: &str) -> KernelResult<Self> {
        let _context = reactor::handle()?.enter();
        let bind = || {
            let listener = std::net::TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener: TcpListener::from_std(listener)? })
        };
        bind().map_err(|error| cannot_listen(shown, error))
    }
}

impl Port for TcpPort {
    type Stream = TcpStream;

    async fn accept(&self) -> io::Result<TcpStream> {
        let (stream, _) = self.listener.accept().await?;
        let _ = stream.set_nodelay(true);
        Ok(stream)
    }

    fn readable(stream: &TcpStream) -> impl Future<Output = io::Result<()>> + Send {
        stream.readable()
    }
}

/// A Unix socket, whose file is removed when it is dropped.
#[cfg(unix)]
pub struct UnixPort {
    listener: tokio::net::UnixListener,
    path: std::path::PathBuf,
}

#[cfg(unix)]
impl UnixPort {
    /// Replaces a socket that nothing listens on any more, and no other file.
    pub fn bind(path: &Path) -> KernelResult<Self> {
        use std::os::unix::fs::FileTypeExt;

        let _context = reactor::handle()?.enter();
        let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
        let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused) {
            let _ = std::fs::remove_file(path);
        }
        let listener = tokio::net::UnixListener::bind(path).map_err(|error| cannot_listen(path.display(), error))?;
        Ok(Self { listener, path: path.to_owned() })
    }
}

#[cfg(unix)]
impl Port for UnixPort {
    type Stream = tokio::net::UnixStream;

    async fn accept(&self) -> io::Result<Self::Stream> {
        Ok(self.listener.accept().await?.0)
    }

    fn readable(stream: &Self::Stream) -> impl Future<Output = io::Result<()>> + Send {
        stream.readable()
    }
}

#[cfg(unix)]
impl Drop for UnixPort {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
