//! Bounds the memory that an upload in progress takes.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

/// Just below 16 KiB, since hyper doubles its buffer whenever a read fills it.
const MAX_READ_LEN: usize = (1 << 14) - 1;

/// A reader that returns little at a time. Hyper and the multipart parser each keep a few reads'
/// worth of buffers for a connection, and hyper's own limit on those is also its limit on headers.
pub(super) struct ShortReads<R>(pub(super) R);

impl<R: AsyncRead + Unpin> AsyncRead for ShortReads<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let len = buffer.remaining().min(MAX_READ_LEN);
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(len));
        ready!(Pin::new(&mut self.0).poll_read(context, &mut part))?;
        let read = part.filled().len();
        buffer.advance(read);
        Poll::Ready(Ok(()))
    }
}
