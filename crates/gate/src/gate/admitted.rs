//! A stream that has passed the gate.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use cll_puzzles::KeyId;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::scheduler::Commitment;

/// An admitted connection. Reading it gives the ClientHello and all that follows.
///
/// It counts as a handshake that the server is committed to until the server first writes to it or
/// drops it, so start the handshake at once.
#[derive(Debug)]
pub struct Admitted<S> {
    pub(crate) stream: S,
    /// Read from the stream, but not yet by the server.
    pub(crate) received: io::Cursor<Vec<u8>>,
    /// A listed network's connection that is not TLS has no commitment.
    pub(crate) commitment: Option<Commitment>,
    pub(super) client: Option<KeyId>,
}

impl<S> Admitted<S> {
    /// The listed key that signed for this ClientHello.
    pub fn client_key(&self) -> Option<KeyId> {
        self.client
    }

    /// The stream underneath.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Admitted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.received.get_ref().is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let result = Pin::new(&mut self.received).poll_read(cx, buf);
        if self.received.position() == self.received.get_ref().len() as u64 {
            self.received = io::Cursor::default();
        }
        result
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Admitted<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.commitment = None;
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
