//! One queue of the TAP, which has rings on the raw interface once that has appeared.

use std::sync::Arc;

use cll_linux::{Link, PacketRing, Tap, Waker};
use cll_proto::Endpoint;

use super::{
    engine::{Access, read_clocks},
    losses::Losses,
    mover::FrameMover,
    send_thread::SendThread,
};
use crate::{error::Error, threads::Supervisor};

#[derive(Debug)]
pub(crate) struct Worker {
    tap: Arc<Tap>,
    send_thread: Option<SendThread>,
    /// `None` while the daemon waits for the interface to appear for the first time.
    mover: Option<FrameMover>,
}

impl Worker {
    pub(crate) fn new(tap: Tap, supervisor: &Supervisor) -> Result<Self, Error> {
        Ok(Self { tap: Arc::new(tap), send_thread: SendThread::start(supervisor)?, mover: None })
    }

    /// Goes on with `ring`, in place of any earlier one.
    pub(crate) fn attach(&mut self, ring: PacketRing) {
        match &mut self.mover {
            Some(mover) => mover.replace_ring(ring),
            None => {
                let (tap, send_thread) = (Arc::clone(&self.tap), self.send_thread.take());
                self.mover = Some(FrameMover::new(tap, ring, send_thread));
            }
        }
    }

    /// Makes this the first worker on `link`, which alone receives plaintext and may use AF_XDP.
    pub(crate) fn make_first(&mut self, link: Link, xdp: bool) {
        if let Some(mover) = &mut self.mover {
            mover.make_first(link, xdp);
        }
    }

    /// Opens or closes the way round the guard.
    pub(crate) fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        self.mover.as_mut().map_or(Ok(()), |mover| mover.admit_plaintext(admits))
    }

    /// Drops the frames that the host has sent and that have not been handled yet.
    pub(crate) fn discard_outbound(&mut self) {
        self.mover.iter_mut().for_each(FrameMover::discard_outbound);
    }

    /// Takes the frames that the endpoint has queued.
    pub(crate) fn take_queued(&mut self, endpoint: &mut Endpoint) {
        match &mut self.mover {
            Some(mover) => _ = mover.take_queued(endpoint),
            None => while endpoint.poll_transmit().is_some() {},
        }
    }

    /// Moves a batch of frames each way, and sleeps if that was all.
    pub(crate) fn run_round(&mut self, mut access: Access<'_>, waker: &Waker) -> Result<(), Error> {
        if let Some(mover) = &mut self.mover {
            return mover.run_round(access, waker);
        }
        let timeout = access.with(|engine| {
            engine.begin_round(read_clocks());
            engine.end_round(0);
            self.take_queued(&mut engine.endpoint);
            engine.due_in()
        });
        drop(access);
        FrameMover::wait_detached(&self.tap, waker, timeout)
    }

    pub(crate) fn losses(&mut self) -> Losses {
        self.mover.as_mut().map(FrameMover::losses).unwrap_or_default()
    }
}
