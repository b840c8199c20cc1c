//! Sleeping until a descriptor, another thread or a signal needs attention.

use std::{
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        eventfd::{EfdFlags, EventFd},
        signal::{SigSet, Signal},
    },
};

use crate::{Error, error::Doing};

const MAX_INTERESTS: usize = 4;

/// What to wait for on one descriptor. Errors always end the wait.
#[derive(Debug, Clone, Copy)]
pub struct Interest<'a> {
    /// The descriptor.
    pub fd: BorrowedFd<'a>,
    /// Wake when it can be read.
    pub read: bool,
    /// Wake when it can be written.
    pub write: bool,
}

/// Lets one thread sleep on up to four descriptors, and any other thread wake it.
#[derive(Debug, Clone)]
pub struct Waker(Arc<EventFd>);

impl Waker {
    /// A waker that has not been woken.
    pub fn new() -> Result<Self, Error> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        Ok(Self(Arc::new(event.doing("create an eventfd")?)))
    }

    /// Ends the current or the next [`wait`](Self::wait).
    pub fn wake(&self) {
        // This fails only when the counter is full, which wakes the sleeper too.
        let _ = self.0.write(1);
    }

    /// Sleeps until `fd` can be read, for at most `timeout`.
    pub fn wait_to_read(&self, fd: BorrowedFd<'_>, timeout: Duration) -> Result<(), Error> {
        self.wait([Interest { fd, read: true, write: false }], timeout).map(drop)
    }

    /// Sleeps for at most `timeout`. Tells which descriptors failed.
    pub fn wait<const N: usize>(
        &self,
        on: [Interest<'_>; N],
        timeout: Duration,
    ) -> Result<[bool; N], Error> {
        const { assert!(N <= MAX_INTERESTS) };
        let woken = Interest { fd: self.0.as_fd(), read: true, write: false };
        let mut fds: [_; MAX_INTERESTS + 1] = std::array::from_fn(|index| {
            let Interest { fd, read, write } = *on.get(index).unwrap_or(&woken);
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::POLLIN, read);
            flags.set(PollFlags::POLLOUT, write);
            PollFd::new(fd, flags)
        });
        match ppoll(&mut fds[..=N], Some(timeout.into()), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno).doing("wait for frames"),
        }
        let has = |fd: &PollFd<'_>, flag| fd.revents().is_some_and(|events| events.contains(flag));
        if has(&fds[N], PollFlags::POLLIN) {
            self.0.read().doing("read an eventfd")?;
        }
        Ok(std::array::from_fn(|index| has(&fds[index], PollFlags::POLLERR)))
    }
}

/// SIGINT and SIGTERM, held back so that one thread can wait for them.
#[derive(Debug)]
pub struct StopSignals(SigSet);

impl StopSignals {
    /// Blocks the signals. Call it before starting threads, which inherit the mask.
    pub fn block() -> Result<Self, Error> {
        let set = Signal::SIGINT | Signal::SIGTERM;
        set.thread_block().doing("block signals")?;
        Ok(Self(set))
    }

    /// Sleeps until one arrives.
    pub fn wait(&self) -> Result<(), Error> {
        self.0.wait().map(drop).doing("wait for a signal")
    }
}

/// What a signal asks of a service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// SIGINT or SIGTERM.
    Stop,
    /// SIGHUP.
    Reload,
}

/// Like [`StopSignals`], with SIGHUP.
#[derive(Debug)]
pub struct ServiceSignals(SigSet);

impl ServiceSignals {
    /// Blocks the signals. Call it before starting threads, which inherit the mask.
    pub fn block() -> Result<Self, Error> {
        let set = Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP;
        set.thread_block().doing("block signals")?;
        Ok(Self(set))
    }

    /// Sleeps until one arrives.
    pub fn wait(&self) -> Result<Order, Error> {
        let signal = self.0.wait().doing("wait for a signal")?;
        Ok(if signal == Signal::SIGHUP { Order::Reload } else { Order::Stop })
    }
}
