//! Runs an [`Endpoint`] on tokio, over any stream and sink of Ethernet frames.
//!
//! This is the only module of the crate that reads a clock.

mod link;
mod shared;
mod task;

use std::{
    error::Error,
    fmt, io,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use futures_core::Stream;
use futures_sink::Sink;

use self::task::{SaveHook, Task};
pub use self::{
    link::{Events, Link},
    shared::Handle,
};
use crate::{Config, ConfigError, Credentials, Endpoint, Now};

/// An endpoint that is ready to be attached to a wire.
#[must_use]
pub struct Driver {
    handle: Handle,
    on_saved_state: Option<SaveHook>,
}

impl Driver {
    /// A new endpoint on the system's clocks.
    ///
    /// On Linux [`Instant`] stops during suspend, which lets keys outlive their certificates by
    /// that long. On a machine that suspends, use [`with_clock`](Self::with_clock).
    pub fn new(config: Config, credentials: Credentials) -> Result<Self, ConfigError> {
        let start = Instant::now();
        let endpoint =
            Endpoint::new(Now::new(Duration::ZERO, SystemTime::now()), config, credentials)?;
        Ok(Self::with_clock(endpoint, move || Now::new(start.elapsed(), SystemTime::now())))
    }

    /// Drives an `endpoint` that was made with a reading of `clock`.
    pub fn with_clock(endpoint: Endpoint, clock: impl Fn() -> Now + Send + 'static) -> Self {
        Self { handle: Handle::new(endpoint, Box::new(clock)), on_saved_state: None }
    }

    /// Has `store` called with each new [saved state](Endpoint::saved_state), and once more at the
    /// end. It runs on a blocking thread, one call at a time. An error from it ends the link.
    pub fn on_saved_state(
        mut self,
        store: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static,
    ) -> Self {
        self.on_saved_state = Some(Arc::new(Mutex::new(store)));
        self
    }

    /// Access to the endpoint: to restore its state before [`spawn`](Self::spawn), and to read its
    /// status or reconfigure it afterwards.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Starts a task that moves frames between the wire and the returned [`Link`].
    ///
    /// Public-key work runs on tokio's blocking threads, one job at a time. The task ends when the
    /// link is closed or dropped, or when the wire ends or fails.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has timers.
    pub fn spawn<R, W, F>(self, from_wire: R, to_wire: W) -> (Link, Events)
    where
        R: Stream<Item = io::Result<F>> + Send + 'static,
        F: Into<Vec<u8>>,
        W: Sink<Vec<u8>, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.handle.with_endpoint(Endpoint::announce);
        tokio::spawn(Task::new(self.handle(), from_wire, to_wire, self.on_saved_state));
        (Link(self.handle.clone()), Events(self.handle))
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}
