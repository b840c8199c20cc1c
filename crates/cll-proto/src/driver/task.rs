//! The task that serves the wire, the jobs, the saved state and the timer.

use std::{
    error::Error,
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use futures_core::Stream;
use futures_sink::Sink;
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::{Sleep, sleep},
};

use super::shared::{Handle, Phase, Waiter};
use crate::{Endpoint, Outcome};

/// The frames in each direction before other tasks get their turn.
const BATCH: usize = 64;
const MAX_SOLVE_TIME: Duration = Duration::from_secs(1);
/// tokio's timers do not count suspend, so after a suspend the endpoint's are at most this late.
const MAX_SLEEP: Duration = Duration::from_secs(1);
/// How long a stalled wire may hold up the last frames.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type SaveHook = Arc<Mutex<dyn FnMut(&[u8]) -> io::Result<()> + Send>>;

pub(super) struct Task<R, W> {
    handle: Handle,
    from_wire: Pin<Box<R>>,
    to_wire: Pin<Box<W>>,
    job: Option<JoinHandle<Outcome>>,
    hook: Option<SaveHook>,
    save: Option<JoinHandle<io::Result<()>>>,
    timer: Pin<Box<Sleep>>,
    is_closing: bool,
    /// The wire's sink has had its last frame, and may only be closed.
    is_drained: bool,
    has_wire_ended: bool,
    /// Set once the wire is no longer served, and only the last save remains.
    result: Option<io::Result<()>>,
}

impl<R, W, F> Task<R, W>
where
    R: Stream<Item = io::Result<F>>,
    F: Into<Vec<u8>>,
    W: Sink<Vec<u8>, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    pub(super) fn new(handle: Handle, from_wire: R, to_wire: W, hook: Option<SaveHook>) -> Self {
        let (from_wire, to_wire, timer) =
            (Box::pin(from_wire), Box::pin(to_wire), Box::pin(sleep(MAX_SLEEP)));
        Self {
            handle,
            from_wire,
            to_wire,
            job: None,
            hook,
            save: None,
            timer,
            is_closing: false,
            is_drained: false,
            has_wire_ended: false,
            result: None,
        }
    }

    /// The lock is never held while the wire is polled, since the wire may be slow or another link.
    fn with<T>(&self, call: impl FnOnce(&mut Endpoint, crate::Now) -> T) -> T {
        let mut shared = self.handle.lock();
        let now = shared.now();
        call(&mut shared.endpoint, now)
    }

    /// One round of work. Ready when the wire is no longer to be served.
    fn poll_wire(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut shared = self.handle.lock();
        shared.register(Waiter::Task, cx.waker());
        let is_running = match shared.phase {
            Phase::Ended(_) => return Poll::Ready(Ok(())),
            ref phase => matches!(phase, Phase::Running),
        };
        drop(shared);
        if !is_running {
            return self.poll_close(cx);
        }
        self.with(Endpoint::handle_timeout);
        self.receive(cx)?.then_some(()).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.run_jobs(cx)?;
        let _ = self.poll_transmit(cx)?;
        if self.poll_save(cx)?.is_ready()
            && let Some(state) = self.with(Endpoint::poll_saved_state)
        {
            self.begin_save(state);
            cx.waker().wake_by_ref(); // to poll the new save
        }
        let wait = self.with(|endpoint, now| {
            endpoint.poll_timeout().map(|at| at.saturating_sub(now.monotonic))
        });
        self.timer
            .as_mut()
            .reset(tokio::time::Instant::now() + wait.unwrap_or(MAX_SLEEP).min(MAX_SLEEP));
        if self.timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        let mut shared = self.handle.lock();
        for waiter in [Waiter::Reader, Waiter::Writer, Waiter::Events] {
            shared.wake(waiter);
        }
        Poll::Pending
    }

    /// Returns false once the wire has ended.
    fn receive(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        for _ in 0..BATCH {
            let mut frame: Vec<u8> = match self.from_wire.as_mut().poll_next(cx) {
                Poll::Ready(Some(frame)) => frame?.into(),
                Poll::Ready(None) => return Ok(false),
                Poll::Pending => return Ok(true),
            };
            self.with(|endpoint, now| {
                if let Some(plain) = endpoint.handle_inbound(now, &mut frame) {
                    let queued = endpoint.output().deliver(plain.to_vec());
                    endpoint.output().count(queued);
                }
            });
        }
        cx.waker().wake_by_ref();
        Ok(true)
    }

    fn run_jobs(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if let Some(job) = &mut self.job {
            let Poll::Ready(outcome) = Pin::new(job).poll(cx)? else { return Ok(()) };
            self.with(|endpoint, now| endpoint.handle_outcome(now, outcome));
        }
        self.job = self.with(Endpoint::poll_job).map(|job| {
            cx.waker().wake_by_ref(); // to poll the new job
            spawn_blocking(|| {
                let start = Instant::now();
                job.run_while(move || start.elapsed() < MAX_SOLVE_TIME)
            })
        });
        Ok(())
    }

    /// Ready when every frame has been given to the wire, and the wire is flushed.
    fn poll_transmit(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        for turn in 0..BATCH {
            ready!(self.to_wire.as_mut().poll_ready(cx)).map_err(io::Error::other)?;
            // A counter-flooding burst takes turns with the other frames.
            let frame = self.with(|endpoint, now| {
                let burst = (turn % 2 == 1).then(|| endpoint.poll_flood(now)).flatten();
                burst.or_else(|| endpoint.poll_transmit()).or_else(|| endpoint.poll_flood(now))
            });
            match frame {
                Some(frame) => self.to_wire.as_mut().start_send(frame).map_err(io::Error::other)?,
                None => return self.to_wire.as_mut().poll_flush(cx).map_err(io::Error::other),
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::replace(&mut self.is_closing, true) {
            self.timer.as_mut().reset(tokio::time::Instant::now() + CLOSE_TIMEOUT);
        }
        if self.timer.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        // The other end may be closing too, and cannot while its own frames are not taken.
        if !self.has_wire_ended {
            match self.from_wire.as_mut().poll_next(cx) {
                Poll::Pending => {}
                Poll::Ready(Some(Ok(_))) => cx.waker().wake_by_ref(),
                Poll::Ready(_) => self.has_wire_ended = true,
            }
        }
        if !self.is_drained {
            ready!(self.poll_transmit(cx))?;
            self.is_drained = true;
        }
        self.to_wire.as_mut().poll_close(cx).map_err(io::Error::other)
    }

    fn begin_save(&mut self, state: Vec<u8>) {
        self.save = self.hook.clone().map(|hook| {
            spawn_blocking(move || {
                hook.lock().map_err(|_| io::Error::other("the hook panicked"))?(&state)
            })
        });
    }

    /// Ready when no save is under way.
    fn poll_save(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(save) = &mut self.save else { return Poll::Ready(Ok(())) };
        let result = ready!(Pin::new(save).poll(cx));
        self.save = None;
        Poll::Ready(result?)
    }
}

impl<R, W, F> Future for Task<R, W>
where
    R: Stream<Item = io::Result<F>>,
    F: Into<Vec<u8>>,
    W: Sink<Vec<u8>, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.result.is_none() {
            self.result = Some(ready!(self.poll_wire(cx)));
        }
        let mut saved = ready!(self.poll_save(cx));
        if saved.is_ok() && self.hook.is_some() {
            let state = self.with(|endpoint, now| endpoint.saved_state(now));
            self.begin_save(state);
            self.hook = None;
            saved = ready!(self.poll_save(cx));
        }
        let error = self.result.take().and_then(Result::err).or(saved.err());
        self.handle.lock().end(error);
        Poll::Ready(())
    }
}

/// The link also ends if the task panics, or its runtime shuts down.
impl<R, W> Drop for Task<R, W> {
    fn drop(&mut self) {
        self.handle.lock().end(Some(io::Error::other("the driver's task was stopped")));
    }
}
