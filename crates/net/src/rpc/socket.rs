//! A socket that lets its peer read a refusal.
//!
//! A request can be refused while its body is still on the way. Closing the socket then would reset the connection,
//! and a client that sends everything before it reads would never see the status. So the rest is read and discarded.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

/// The socket closes once the peer has sent nothing for this long.
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// The socket closes after this long even if the peer goes on sending.
const MAX_LINGER: Duration = Duration::from_secs(30);

pub(super) struct Socket<S> {
    stream: S,
    /// Whether the last response was a refusal.
    was_refused: Arc<AtomicBool>,
    linger: Option<Linger>,
}

struct Linger {
    pause: Pin<Box<Sleep>>,
    end: Instant,
}

impl<S> Socket<S> {
    pub fn new(stream: S, was_refused: Arc<AtomicBool>) -> Self {
        Self { stream, was_refused, linger: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, was_refused, linger } = self.get_mut();
        if linger.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
            if !was_refused.load(Relaxed) {
                return Poll::Ready(Ok(()));
            }
        }
        let begin = || Linger { pause: Box::pin(sleep(MAX_PAUSE)), end: Instant::now() + MAX_LINGER };
        let linger = linger.get_or_insert_with(begin);
        let mut scrap = [0; 16 << 10];
        while linger.pause.as_mut().poll(cx).is_pending() {
            let mut buffer = ReadBuf::new(&mut scrap);
            ready!(Pin::new(&mut *stream).poll_read(cx, &mut buffer))?;
            let now = Instant::now();
            if buffer.filled().is_empty() || now >= linger.end {
                break;
            }
            linger.pause.as_mut().reset(now + MAX_PAUSE);
        }
        Poll::Ready(Ok(()))
    }
}
