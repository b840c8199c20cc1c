//! A thread that makes the call to send, which is most of a sender's work. Meanwhile the lane cuts
//! and seals the next frames, so one stream can use more than one core and stay in order.

use std::{
    sync::mpsc::{self, SyncSender},
    thread,
};

use cll_linux::{Flush, Sender};

use crate::{Error, threads};

#[derive(Debug)]
pub(crate) struct Pump(SyncSender<Flush>);

impl Pump {
    /// `None` if there is only one core.
    pub(crate) fn start() -> Result<Option<Self>, Error> {
        if thread::available_parallelism().is_ok_and(|cores| cores.get() == 1) {
            return Ok(None);
        }
        let (flushes, queue) = mpsc::sync_channel(1);
        threads::spawn("send", &[], move || queue.into_iter().for_each(Flush::run))?;
        Ok(Some(Self(flushes)))
    }

    /// Has it send what `sender` holds, and what is added before it is through. Whatever it leaves,
    /// and the reason, is for the sender's own flush to find.
    pub(crate) fn run(&self, sender: &mut Sender) {
        if let Some(flush) = sender.flush_later() {
            let _ = self.0.send(flush);
        }
    }
}
