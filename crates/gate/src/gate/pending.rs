//! A connection that awaits admission, and what it has sent.

use std::{future::pending, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::limiter::Permit;
use crate::{
    Refusal,
    hello::Scanner,
    wire::{HEADER_LEN, Header, Message},
};

/// Fits a usual ClientHello, with a post-quantum key share.
const FIRST_CAPACITY: usize = 2 << 10;
/// A connection counts once toward the limit for each time that it buffers this many bytes.
const BYTES_PER_PERMIT: usize = 16 << 10;
/// Our messages fit any send buffer, so only a stream without one can take this long.
const SEND_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct PendingConnection<S> {
    pub(super) stream: S,
    /// The bytes that the server is to get. A gate's messages are cut out as they are read.
    pub(super) received: Vec<u8>,
    /// Whether the client began with a gate's message. No other client is ever sent one.
    pub(super) speaks_protocol: bool,
    hello_len: usize,
    pub(super) permit: Permit,
}

impl<S: AsyncRead + AsyncWrite + Unpin> PendingConnection<S> {
    pub(super) fn new(stream: S, permit: Permit) -> Self {
        Self { stream, received: Vec::new(), speaks_protocol: false, hello_len: 0, permit }
    }

    /// The ClientHello's records, once they have been read.
    pub(super) fn hello(&self) -> &[u8] {
        &self.received[..self.hello_len]
    }

    pub(super) async fn peek<const N: usize>(&mut self) -> Result<[u8; N], Refusal> {
        loop {
            match self.received[self.hello_len..].first_chunk() {
                Some(bytes) => return Ok(*bytes),
                None => self.receive().await?,
            }
        }
    }

    pub(super) async fn read_hello(&mut self) -> Result<(), Refusal> {
        let mut scanner = Scanner::default();
        loop {
            if let Some(len) = scanner.scan(&self.received).map_err(|_| Refusal::Malformed)? {
                self.hello_len = len;
                return Ok(());
            }
            self.receive().await?;
        }
    }

    pub(super) async fn read_message(&mut self) -> Result<Message, Refusal> {
        let header = Header::parse(&self.peek().await?)?;
        let body = self.hello_len + HEADER_LEN..self.hello_len + HEADER_LEN + header.body_len;
        while self.received.len() < body.end {
            self.receive().await?;
        }
        let message = Message::parse(header, &self.received[body.clone()]);
        self.received.drain(self.hello_len..body.end);
        message.ok_or(Refusal::Malformed)
    }

    /// Resolves if the client hangs up. Early data is kept while it fits, and then left unread.
    pub(super) async fn hang_up(&mut self) -> Refusal {
        while self.received.len() < self.received.capacity() {
            if let Err(refusal) = self.receive().await {
                return refusal;
            }
        }
        pending().await
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let send = async {
            self.stream.write_all(bytes).await?;
            self.stream.flush().await
        };
        within(SEND_TIMEOUT, async { send.await.map_err(|_| Refusal::Closed) }).await
    }

    /// Sends the reason as a gate's message or as a TLS alert, if the client still listens.
    pub(super) async fn refuse(mut self, refusal: Refusal) {
        let reply = match refusal {
            Refusal::Closed => return,
            _ if self.speaks_protocol => Message::Refused { code: refusal as u8 }.to_bytes(),
            _ => refusal.alert().to_vec(),
        };
        // An evicted connection no longer counts toward the bound on memory.
        self.received = Vec::new();
        let _ = self.send(&reply).await;
    }

    async fn receive(&mut self) -> Result<(), Refusal> {
        let len = self.received.len();
        if len == self.received.capacity() {
            self.received.reserve_exact(len.max(FIRST_CAPACITY));
            if self.received.capacity() > BYTES_PER_PERMIT {
                self.permit.set_weight(self.received.capacity().div_ceil(BYTES_PER_PERMIT));
            }
        }
        match self.stream.read_buf(&mut self.received).await {
            Ok(1..) => Ok(()),
            Ok(0) | Err(_) => Err(Refusal::Closed),
        }
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    stage: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    timeout(limit, stage).await.unwrap_or(Err(Refusal::TimedOut))
}
