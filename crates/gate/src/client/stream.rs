//! A stream that deals with the gate underneath an unmodified TLS client.

use std::{
    fmt, io, mem,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Wake, Waker, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::{Connector, Exchange};
use crate::{ConnectError, hello::Scanner};

/// Bounds what one write can add to the buffer beyond the ClientHello.
const MAX_WRITE: usize = 16 << 10;

/// A stream to a gate, from [`Connector::wrap`].
///
/// It holds back the ClientHello that is written to it, gets that admitted, and from then on is
/// the stream underneath. Its errors until then contain a [`ConnectError`].
pub struct ClientStream<S> {
    state: State<S>,
    halves: Arc<Halves>,
}

enum State<S> {
    Collecting { connector: Connector, stream: S, written: Vec<u8>, scanner: Scanner },
    Exchanging(Pin<Box<dyn Future<Output = Result<S, ConnectError>> + Send>>),
    Open(S),
    Failed,
}

#[derive(Clone, Copy)]
enum Half {
    Reader,
    Writer,
}

/// Wakes both halves, which may be in different tasks, so that either can drive the exchange.
#[derive(Default)]
struct Halves(Mutex<[Option<Waker>; 2]>);

impl Halves {
    fn wakers(&self) -> MutexGuard<'_, [Option<Waker>; 2]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Halves {
    fn wake(self: Arc<Self>) {
        let wakers = mem::take(&mut *self.wakers());
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> ClientStream<S> {
    pub(super) fn new(connector: Connector, stream: S) -> Self {
        let (written, scanner, halves) = Default::default();
        Self { state: State::Collecting { connector, stream, written, scanner }, halves }
    }

    fn poll_open(&mut self, cx: &mut Context<'_>, half: Half) -> Poll<io::Result<Pin<&mut S>>> {
        if !matches!(self.state, State::Open(_)) {
            self.halves.wakers()[half as usize] = Some(cx.waker().clone());
        }
        if let State::Exchanging(exchange) = &mut self.state {
            let both = Waker::from(Arc::clone(&self.halves));
            let outcome = ready!(exchange.as_mut().poll(&mut Context::from_waker(&both)));
            self.change_to(State::Failed);
            self.state = State::Open(outcome?);
        }
        match &mut self.state {
            State::Open(stream) => Poll::Ready(Ok(Pin::new(stream))),
            State::Failed => Poll::Ready(Err(io::ErrorKind::NotConnected.into())),
            State::Collecting { .. } | State::Exchanging(_) => Poll::Pending,
        }
    }

    fn start_exchange(&mut self, hello_len: usize) {
        let State::Collecting { connector, mut stream, written, .. } =
            self.change_to(State::Failed)
        else {
            return;
        };
        self.state = State::Exchanging(Box::pin(async move {
            let (hello, early_data) = written.split_at(hello_len);
            Exchange::new(&connector, hello).run(&mut stream).await?;
            stream.write_all(early_data).await?;
            stream.flush().await?;
            Ok(stream)
        }));
    }

    fn change_to(&mut self, state: State<S>) -> State<S> {
        self.halves.wake_by_ref();
        mem::replace(&mut self.state, state)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> AsyncRead for ClientStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_open(cx, Half::Reader))?.poll_read(cx, buf)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> AsyncWrite for ClientStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let State::Collecting { written, scanner, .. } = &mut self.state else {
            return ready!(self.poll_open(cx, Half::Writer))?.poll_write(cx, buf);
        };
        let taken = buf.len().min(MAX_WRITE);
        written.extend_from_slice(&buf[..taken]);
        match scanner.scan(written) {
            Ok(None) => {}
            Ok(Some(hello_len)) => self.start_exchange(hello_len),
            Err(_) => {
                self.change_to(State::Failed);
                return Poll::Ready(Err(ConnectError::NotTls.into()));
            }
        }
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.state {
            // Part of a ClientHello is of no use to anyone.
            State::Collecting { .. } => Poll::Ready(Ok(())),
            _ => ready!(self.poll_open(cx, Half::Writer))?.poll_flush(cx),
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.state {
            State::Collecting { .. } => {
                self.change_to(State::Failed);
                Poll::Ready(Ok(()))
            }
            _ => ready!(self.poll_open(cx, Half::Writer))?.poll_shutdown(cx),
        }
    }
}

impl<S> fmt::Debug for ClientStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_open = matches!(self.state, State::Open(_));
        f.debug_struct("ClientStream").field("is_open", &is_open).finish_non_exhaustive()
    }
}
