//! Unsigned broadcasts that tell the LAN which revocation lists we have.

use std::time::Duration;

use super::store::Store;
use crate::{
    context::Context,
    timer::{RateLimit, Timer, earliest},
};

/// A hint can be lost, and a forged hint can suppress ours. So one goes out this often regardless.
const PERIOD: Duration = Duration::from_secs(300);

pub(super) struct Hints {
    /// The hint that is suppressed if another host gives it first.
    planned: Timer,
    periodic: Timer,
    rate: RateLimit,
    is_muted: bool,
}

impl Hints {
    pub(super) fn new() -> Self {
        let rate = RateLimit::new(Duration::from_secs(1), 4);
        Self { planned: Timer::default(), periodic: Timer::default(), rate, is_muted: false }
    }

    /// From now on a hint goes out only when it is asked for.
    pub(super) fn mute(&mut self) {
        self.is_muted = true;
    }

    pub(super) fn send(&mut self, cx: &mut Context, store: &Store) {
        if self.rate.allows(cx.now()) {
            cx.broadcast(&store.inventory(false).emit());
        }
    }

    /// The hint goes out at a random time, so that one host speaks for all that have our lists.
    pub(super) fn plan(&mut self, cx: &mut Context) {
        if self.planned.deadline().is_none() {
            let wait = Duration::from_micros(u16::from_be_bytes(cx.random()).into()) * 8;
            self.planned.no_later_than(cx.now() + wait);
        }
    }

    pub(super) fn suppress(&mut self) {
        self.planned = Timer::default();
    }

    pub(super) fn on_new_list(&mut self, cx: &mut Context) {
        if !self.is_muted {
            self.plan(cx);
            self.periodic.no_later_than(cx.now() + PERIOD);
        }
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        earliest([self.planned.deadline(), self.periodic.deadline()])
    }

    pub(super) fn on_timeout(&mut self, cx: &mut Context, store: &Store) {
        let is_periodic = self.periodic.take_due(cx.now());
        if is_periodic {
            // Hosts that got a list together drift apart.
            let jitter = Duration::from_millis(u16::from_be_bytes(cx.random()).into());
            self.periodic.no_later_than(cx.now() + PERIOD - jitter);
        }
        if self.planned.take_due(cx.now()) || is_periodic {
            self.send(cx, store);
        }
    }
}
