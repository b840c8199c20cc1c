//! A thread that makes the call to send, which is most of a sender's work. Meanwhile the worker cuts
//! and seals the next frames, so one stream can use more than one core and stay in order.

use std::{
    sync::mpsc::{self, SyncSender},
    thread,
};

use cll_linux::{Flush, Sender};

use crate::{error::Error, threads::Supervisor};

#[derive(Debug)]
pub(super) struct SendThread(SyncSender<Flush>);

impl SendThread {
    /// `None` if there is only one core.
    pub(super) fn start(supervisor: &Supervisor) -> Result<Option<Self>, Error> {
        if thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
            return Ok(None);
        }
        let (flushes, queue) = mpsc::sync_channel(1);
        supervisor.spawn("send", &[], move || queue.into_iter().for_each(Flush::run))?;
        Ok(Some(Self(flushes)))
    }

    /// Has the thread send the frames in `sender`, and those that are added meanwhile. The sender's
    /// own flush finds any frame that is left, and the reason.
    pub(super) fn flush(&self, sender: &mut Sender) {
        if let Some(flush) = sender.flush_later() {
            let _ = self.0.send(flush);
        }
    }
}
