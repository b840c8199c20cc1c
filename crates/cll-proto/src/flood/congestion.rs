//! What a host overhears on the LAN: alerts, and the rate of everyone's handshakes.

use std::time::Duration;

use counterflood::{Detector, Sighting};

use super::parameters::PARAMETERS;
use crate::timer::RateLimit;

/// How long an alert is believed.
pub(super) const ALERT_LIFETIME: Duration = Duration::from_secs(1);
const CONGESTION_HOLD: Duration = Duration::from_secs(1);
const BUSY_HOLD: Duration = Duration::from_millis(50);

/// While no flood is heard, a host broadcasts 55 padded frames a second. With its
/// solicitations that is under 1% of 100 Mbit/s, where switches begin to limit broadcasts.
const BROADCAST_INTERVAL: Duration = Duration::from_millis(18);
const BROADCAST_BURST: u32 = 12;
/// While other hosts broadcast many handshakes, each of ours counts as this many.
const CROWDED_COST: u32 = 10;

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
    /// Above this lower rate the LAN is crowded, and our budget for broadcasts shrinks.
    crowd_rate: RateLimit,
    crowded_until: Duration,
    broadcasts: RateLimit,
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
            crowd_rate: RateLimit::new(Duration::from_millis(5), 100),
            crowded_until: Duration::ZERO,
            broadcasts: RateLimit::new(BROADCAST_INTERVAL, BROADCAST_BURST),
        }
    }

    pub(super) fn on_alert(&mut self, now: Duration) {
        self.alert_until = now + ALERT_LIFETIME;
    }

    pub(super) fn on_handshake(&mut self, now: Duration, frame: &[u8]) {
        if !self.handshake_rate.allows(now) {
            self.busy_until = now + BUSY_HOLD;
        }
        if !self.crowd_rate.allows(now) {
            self.crowded_until = now + BUSY_HOLD;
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

    /// Takes one padded broadcast out of the budget. Half of the burst is kept for addressees that
    /// are known to exist.
    pub(super) fn allows_broadcast(&mut self, now: Duration, is_known: bool) -> bool {
        let cost = if now < self.crowded_until { CROWDED_COST } else { 1 };
        self.is_flood_heard(now)
            || is_known && self.broadcasts.allows_many(now, cost)
            || self.broadcasts.allows_from_surplus(now, cost)
    }

    /// Whether any host is sending alerts, or large frames are filling the switch.
    pub(super) fn is_flood_heard(&self, now: Duration) -> bool {
        now < self.alert_until || self.is_congested(now)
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
