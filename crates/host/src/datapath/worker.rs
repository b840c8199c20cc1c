//! One queue of the TAP, which has rings on the raw interface once that has appeared.

use std::{
    os::fd::AsFd,
    sync::{Arc, Mutex},
};

use cll_linux::{Interest, Link, PacketRing, Tap, Waker};
use cll_proto::Endpoint;

use super::{
    engine::{Engine, read_clocks},
    losses::Losses,
    mover::FrameMover,
    outbound::WorkerSettings,
    send_thread::SendThread,
    slow_path::SlowPath,
};
use crate::{
    error::{Error, fail},
    threads::Supervisor,
};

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

    /// Makes this the first worker on `link`, which alone receives multicast and plaintext.
    pub(crate) fn make_first(&mut self, link: Link) {
        if let Some(mover) = &mut self.mover {
            mover.make_first(link);
        }
    }

    pub(crate) fn configure(&mut self, settings: WorkerSettings) {
        self.mover.iter_mut().for_each(|mover| mover.configure(settings));
    }

    /// Opens or closes the way round the guard.
    pub(crate) fn admit_plaintext(&mut self, admits: bool) -> Result<(), Error> {
        self.mover.as_mut().map_or(Ok(()), |mover| mover.admit_plaintext(admits))
    }

    /// Drops the frames that the host has sent and that have not been handled yet.
    pub(crate) fn discard_outbound(&mut self) {
        self.mover.iter_mut().for_each(|mover| mover.outbound.discard_all());
    }

    /// Takes the frames that the endpoint has queued.
    pub(crate) fn take_queued(&mut self, endpoint: &mut Endpoint) {
        match &mut self.mover {
            Some(mover) => _ = mover.take_queued(endpoint),
            None => while endpoint.poll_transmit().is_some() {},
        }
    }

    /// Moves a batch of frames each way, and sleeps if that was all.
    pub(crate) fn run_round(&mut self, engine: &Mutex<Engine>, waker: &Waker) -> Result<(), Error> {
        if let Some(mover) = &mut self.mover {
            return mover.run_round(engine, waker);
        }
        let timeout = SlowPath::new(engine, read_clocks()).with(|engine| {
            engine.begin_round();
            engine.end_round(0);
            self.take_queued(&mut engine.endpoint);
            engine.due_in()
        });
        // The kernel wakes only readers when it deletes a TAP, so this is noticed at the timeout.
        let tap = Interest { fd: self.tap.as_fd(), read: false, write: false };
        if waker.wait([tap], timeout)? == [true] {
            fail!("the TAP was deleted");
        }
        Ok(())
    }

    pub(crate) fn losses(&mut self) -> Losses {
        self.mover.as_mut().map(FrameMover::losses).unwrap_or_default()
    }
}
