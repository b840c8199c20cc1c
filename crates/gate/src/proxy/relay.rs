//! Copying between two sockets, with no buffer for a connection whose receiver keeps up.

use std::{
    cell::RefCell,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep_until},
};

use crate::gate::limiter::Permit;

const CHUNK: usize = 64 << 10;
/// How often at most the limiter is told of activity, since each time takes its lock.
const ACTIVITY_RESOLUTION: Duration = Duration::from_secs(1);

thread_local! {
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; CHUNK].into());
}

/// How long a connection may be silent.
#[derive(Debug, Clone, Copy)]
pub(super) struct IdleTimeouts {
    /// Until the client follows up its ClientHello, and after the server has closed.
    pub(super) handshake: Duration,
    pub(super) idle: Duration,
}

/// Copies both ways until both have ended. Silence ends it with [`io::ErrorKind::TimedOut`].
pub(super) async fn relay(
    client: &mut TcpStream,
    server: &mut TcpStream,
    timeouts: IdleTimeouts,
    mut permit: Permit,
) -> io::Result<()> {
    let (mut up, mut down) = (Direction::default(), Direction::default());
    let (mut active, mut marked) = (Instant::now(), Instant::now());
    let mut timer = pin!(sleep_until(active + timeouts.handshake));
    poll_fn(|cx| {
        let before = up.moved + down.moved;
        let ended = [up.poll(cx, client, server)?, down.poll(cx, server, client)?];
        if ended.iter().all(Poll::is_ready) {
            return Poll::Ready(Ok(()));
        }
        if up.moved + down.moved != before {
            active = Instant::now();
        }
        if active - marked >= ACTIVITY_RESOLUTION {
            permit.mark_active();
            marked = active;
        }

        let is_established = up.moved > 0 && !down.ended;
        let deadline = active + if is_established { timeouts.idle } else { timeouts.handshake };
        // Moving the timer costs more than letting it fire early.
        if deadline < timer.deadline() {
            timer.as_mut().reset(deadline);
        }
        loop {
            ready!(timer.as_mut().poll(cx));
            if timer.deadline() >= deadline {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            timer.as_mut().reset(deadline);
        }
    })
    .await
}

/// One direction of the copying.
#[derive(Default)]
struct Direction {
    /// What the receiver has not yet taken: at most one chunk.
    backlog: Vec<u8>,
    moved: u64,
    ended: bool,
}

impl Direction {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut TcpStream,
        to: &mut TcpStream,
    ) -> Poll<io::Result<()>> {
        while !self.ended {
            if self.backlog.is_empty() {
                ready!(SCRATCH.with_borrow_mut(|scratch| self.pass_on(cx, from, to, scratch)))?;
                continue;
            }
            let written = ready!(Pin::new(&mut *to).poll_write(cx, &self.backlog));
            let written = self.count(written);
            self.backlog = self.backlog.split_off(written);
        }
        Poll::Ready(Ok(()))
    }

    fn pass_on(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut TcpStream,
        to: &mut TcpStream,
        scratch: &mut [u8],
    ) -> Poll<io::Result<()>> {
        let mut chunk = ReadBuf::new(scratch);
        ready!(Pin::new(from).poll_read(cx, &mut chunk))?;
        if chunk.filled().is_empty() {
            self.ended = true;
            // It never waits, and fails only if the receiver is gone already.
            let _ = Pin::new(to).poll_shutdown(cx);
            return Poll::Ready(Ok(()));
        }
        let written = match Pin::new(to).poll_write(cx, chunk.filled()) {
            Poll::Ready(written) => self.count(written),
            Poll::Pending => 0,
        };
        self.backlog = chunk.filled()[written..].to_vec();
        Poll::Ready(Ok(()))
    }

    /// A receiver that has closed ends this direction only: its own last bytes may be on their way.
    fn count(&mut self, written: io::Result<usize>) -> usize {
        let written = written.unwrap_or(0);
        self.ended = written == 0;
        self.moved += written as u64;
        written
    }
}
