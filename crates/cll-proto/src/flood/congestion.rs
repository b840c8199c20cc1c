//! What a host overhears on the LAN: alerts, and the rate of everyone's handshakes.

use std::time::Duration;

use counterflood::{Detector, Sighting};

use super::parameters::PARAMETERS;
use crate::timer::RateLimit;

/// How long an alert is believed.
pub(super) const ALERT_LIFETIME: Duration = Duration::from_secs(1);
const CONGESTION_HOLD: Duration = Duration::from_secs(1);
const BUSY_HOLD: Duration = Duration::from_millis(50);

pub(super) struct Congestion {
    handshakes: Detector,
    /// Until when we believe that some host is receiving forgeries.
    alert_until: Duration,
    /// Copies are no attack on the CPU, but they fill the switch like any other frames. This rate
    /// of full frames is most of a port of 100 Mbit/s.
    volume: RateLimit,
    congested_until: Duration,
    /// Above this rate of handshakes the LAN is busy, and our requests are paced.
    handshake_rate: RateLimit,
    busy_until: Duration,
    /// The pace of first requests, and of retransmissions.
    pacing: [RateLimit; 2],
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self {
            handshakes: Detector::new(PARAMETERS.period(), PARAMETERS.verifications() / 2),
            alert_until: Duration::ZERO,
            volume: RateLimit::new(Duration::from_micros(200), 500),
            congested_until: Duration::ZERO,
            handshake_rate: RateLimit::new(Duration::from_millis(1), 200),
            busy_until: Duration::ZERO,
            pacing: [8, 16].map(|burst| RateLimit::new(Duration::from_millis(100), burst)),
        }
    }

    pub(super) fn on_alert(&mut self, now: Duration) {
        self.alert_until = now + ALERT_LIFETIME;
    }

    pub(super) fn on_handshake(&mut self, now: Duration, frame: &[u8]) {
        if !self.handshake_rate.allows(now) {
            self.busy_until = now + BUSY_HOLD;
        }
        if self.handshakes.observe(now, frame) == Sighting::Flood && now < self.alert_until {
            self.congested_until = now + CONGESTION_HOLD;
        }
        self.on_large_frame(now);
    }

    pub(super) fn on_large_frame(&mut self, now: Duration) {
        if !self.volume.allows(now) {
            self.congested_until = now + CONGESTION_HOLD;
        }
    }

    /// When all hosts resolve all others at once, each must pace its requests, or the replies come
    /// too late to be of use.
    pub(super) fn allows_request(&mut self, now: Duration, is_retry: bool) -> bool {
        now >= self.busy_until
            || self.is_lan_flooded(now)
            || self.pacing[usize::from(is_retry)].allows(now)
    }

    /// Whether the switch is likely to be dropping frames because of handshakes.
    pub(super) fn is_congested(&self, now: Duration) -> bool {
        now < self.congested_until
    }

    /// Many honest hosts sound like a flood too, and our bursts would make that a real flood. Only
    /// the victim can tell the difference, so its alert must confirm what we overhear.
    pub(super) fn is_lan_flooded(&self, now: Duration) -> bool {
        self.handshakes.is_flooded(now) && now < self.alert_until
    }
}
