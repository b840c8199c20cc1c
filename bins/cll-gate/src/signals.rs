//! Running a proxy until a signal stops it.

use std::io;

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
};

use crate::Result;

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    /// Call it before saying that the port is open, so that no signal comes too early.
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// The first SIGTERM or SIGINT tells `proxy` to drain, and the second ends it.
    pub(crate) async fn supervise<F>(
        mut self,
        proxy: impl FnOnce(oneshot::Receiver<()>) -> F,
        on_hangup: impl Fn(),
    ) -> Result
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (stop, stopped) = oneshot::channel();
        // On a worker, a new connection's task starts without waking another thread.
        let (mut stop, mut proxy) = (Some(stop), tokio::spawn(proxy(stopped)));
        loop {
            tokio::select! {
                ended = &mut proxy => return Ok(ended?),
                _ = self.hangup.recv() => {
                    on_hangup();
                    continue;
                }
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
            }
            let Some(stop) = stop.take() else { return Ok(()) };
            let _ = stop.send(());
        }
    }
}
