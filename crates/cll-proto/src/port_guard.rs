//! Takes this host's place in the switch's table back from a device that sends from its MAC.

use std::time::Duration;

use crate::{
    Event,
    context::Context,
    timer::Timer,
    wire::{Kind, solicitation},
};

/// After the last sign of theft, the host keeps broadcasting for this long, at this interval.
const HOLD: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(50);
/// Some links send a host's broadcasts back to it, at the latest after this time.
const ECHO_TIME: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct PortGuard {
    echoes_until: Duration,
    stolen_at: Option<Duration>,
    report_from: Duration,
    timer: Timer,
}

impl PortGuard {
    /// Notes a frame that is going to the wire.
    pub(crate) fn on_sent(&mut self, now: Duration, frame: &[u8]) {
        if frame.first().is_some_and(|first| first & 1 == 1) {
            self.echoes_until = now + ECHO_TIME;
        }
    }

    /// A frame from the wire had our MAC as its source.
    pub(crate) fn on_own_source(&mut self, cx: &mut Context) {
        if cx.now() >= self.echoes_until {
            self.on_stolen(cx, None);
        }
    }

    pub(crate) fn on_stolen(&mut self, cx: &mut Context, reported_by: Option<String>) {
        let now = cx.now();
        if now >= self.report_from {
            self.report_from = now + REPORT_INTERVAL;
            cx.out.report(Event::PortStolen { reported_by });
        }
        self.stolen_at = Some(now);
        if self.timer.deadline().is_none() {
            self.reclaim(cx);
        }
    }

    /// Every switch learns from a broadcast. A solicitation of no address draws no answer.
    fn reclaim(&mut self, cx: &mut Context) {
        if cx.config().max_protocol >= Kind::Solicitation.protocol() {
            cx.broadcast(&solicitation::emit(Kind::Solicitation, &[]));
            self.timer.no_later_than(cx.now() + INTERVAL);
        }
    }

    pub(crate) fn stolen_at(&self) -> Option<Duration> {
        self.stolen_at
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.timer.deadline()
    }

    pub(crate) fn on_timeout(&mut self, cx: &mut Context) {
        if self.timer.take_due(cx.now()) && self.stolen_at.is_some_and(|at| cx.now() < at + HOLD) {
            self.reclaim(cx);
        }
    }
}
