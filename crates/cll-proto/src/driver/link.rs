//! The application's side of a driven endpoint.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use futures_sink::Sink;

use super::shared::{Handle, Phase, Waiter};
use crate::{Event, wire::sealed};

/// The sink is not ready while this many frames wait for the wire.
const MAX_BACKLOG: usize = 128;

/// The protected link: a stream of the frames that peers sent, and a sink for frames to them.
///
/// As on Ethernet, frames can be lost. Up to 4096 frames wait to be read, and more are dropped and
/// counted in [`Endpoint::drops`](crate::Endpoint::drops). Flushing waits until the wire's sink has
/// been given every sealed frame, but not for frames that wait for a handshake or a signature.
///
/// The stream ends when the link does, and the sink then fails with the cause. Closing the sink, or
/// dropping the link, tells the peers that this host is leaving. Frames that still wait for a
/// handshake or a signature are then lost.
#[derive(Debug)]
pub struct Link(pub(super) Handle);

/// The endpoint's events. Only the latest 256 are kept, so this stream may be left unread.
#[derive(Debug)]
pub struct Events(pub(super) Handle);

impl Link {
    fn poll_backlog_below(&self, cx: &Context<'_>, limit: usize) -> Poll<io::Result<()>> {
        let mut shared = self.0.lock();
        let backlog = shared.endpoint.output().backlog();
        match &shared.phase {
            Phase::Running if backlog < limit => Poll::Ready(Ok(())),
            Phase::Running | Phase::Closing => {
                shared.register(Waiter::Writer, cx.waker());
                Poll::Pending
            }
            Phase::Ended(error) => Poll::Ready(Err(error.as_ref().map_or_else(closed, copy))),
        }
    }
}

impl Stream for Link {
    type Item = Vec<u8>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Vec<u8>>> {
        poll_queue(&self.0, cx, Waiter::Reader, crate::Endpoint::poll_delivery)
    }
}

impl Sink<Vec<u8>> for Link {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_backlog_below(cx, MAX_BACKLOG)
    }

    fn start_send(self: Pin<&mut Self>, frame: Vec<u8>) -> io::Result<()> {
        let (mut shared, mut buffer) = (self.0.lock(), sealed::with_room(&frame));
        let now =
            matches!(shared.phase, Phase::Running).then(|| shared.now()).ok_or_else(closed)?;
        if let Some(len) = shared.endpoint.handle_outbound(now, &mut buffer, frame.len()) {
            buffer.truncate(len);
            shared.endpoint.output().transmit(buffer);
        }
        shared.wake(Waiter::Task);
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_backlog_below(cx, 1)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.lock().close();
        let result = ready!(self.poll_backlog_below(cx, 0));
        Poll::Ready(if matches!(self.0.lock().phase, Phase::Ended(None)) { Ok(()) } else { result })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.0.lock().close();
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        poll_queue(&self.0, cx, Waiter::Events, crate::Endpoint::poll_event)
    }
}

fn poll_queue<T>(
    handle: &Handle,
    cx: &Context<'_>,
    waiter: Waiter,
    pop: fn(&mut crate::Endpoint) -> Option<T>,
) -> Poll<Option<T>> {
    let mut shared = handle.lock();
    let item = pop(&mut shared.endpoint);
    if item.is_some() || matches!(shared.phase, Phase::Ended(_)) {
        return Poll::Ready(item);
    }
    shared.register(waiter, cx.waker());
    Poll::Pending
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, "the link has ended")
}

fn copy(error: &Arc<io::Error>) -> io::Error {
    io::Error::new(error.kind(), Arc::clone(error))
}
