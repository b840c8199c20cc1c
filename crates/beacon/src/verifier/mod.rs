//! The host's side: which beacon is current, and getting a package when there is none.

mod latest;
mod package_cache;
mod status;

use std::{sync::Arc, time::Duration};

use cll_pki::TrustBundle;

pub use self::status::{Heard, Status};
use self::{
    latest::{LatestBeacon, SETTLING},
    package_cache::{CachedPackage, PackageCache},
};
use crate::{
    Beacon, Check, Checked, Error, Now, Package, Refusal, Request,
    beacon::RawBeacon,
    emergency::{self, Collector, Header, Signer},
    request::RequestKind,
    time::{self, Millis, Window},
    wire::{self, Kind},
};

/// What a [`Verifier`] tolerates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifierConfig {
    /// How far this host's clock may be from the server's; two minutes by default. It also bounds
    /// how old a replayed beacon can be while the server is not heard.
    pub max_skew: Duration,
    /// Drops headers and certificates whose hash puzzle has fewer zero bits; 0 by default.
    pub min_puzzle_bits: u8,
}

impl Default for VerifierConfig {
    fn default() -> Self {
        Self { max_skew: Duration::from_secs(120), min_puzzle_bits: 0 }
    }
}

/// Follows a beacon server. It does no I/O and reads no clock.
///
/// Give it every message, and between messages run its checks. It needs no timer. It holds at most
/// eight packages and, only while it lacks a package or a beacon, 12 MB of unverified messages.
///
/// ```
/// # use cll_beacon::{Beacon, Now, Verifier};
/// fn on_frame(verifier: &mut Verifier, now: Now, frame: &[u8]) -> Option<Beacon> {
///     let _ = verifier.handle_message(now, frame.get(14..)?);
///     // A driver with a CPU budget runs these elsewhere, and only as many as it can afford.
///     while let Some(check) = verifier.poll_check(now) {
///         let _ = verifier.handle_checked(check.run());
///     }
///     verifier.status(now).beacon()
/// }
/// ```
#[derive(Debug)]
pub struct Verifier {
    trust: Arc<TrustBundle>,
    config: VerifierConfig,
    packages: PackageCache,
    latest: Option<LatestBeacon>,
    collector: Collector,
}

impl Verifier {
    /// A verifier with no package. It follows any server that a CA of `trust` has certified.
    pub fn new(trust: TrustBundle, config: VerifierConfig) -> Self {
        let (packages, collector) = Default::default();
        Self { trust: Arc::new(trust), config, packages, latest: None, collector }
    }

    /// Verifies a package and adds it to those already here. A refused one changes nothing.
    pub fn install(&mut self, now: Now, package: Package) -> Result<(), Error> {
        let window = self.window(now);
        let trusted_until = package.verify(&self.trust, time::system_time(window.time))?;
        self.collector
            .add_signer(Arc::new(Signer::new(package.certificate.clone(), trusted_until)));
        self.cache_package(window, package, time::since_epoch(trusted_until));
        Ok(())
    }

    /// Takes a datagram, or what follows the Ethernet header of a frame: at most 1500 bytes. It
    /// checks no signature, and refusing a beacon costs at most one hash.
    pub fn handle_message(&mut self, now: Now, message: &[u8]) -> Result<Heard, Refusal> {
        let (kind, body) = wire::open(message)?;
        let window = self.window(now);
        match kind {
            Kind::Beacon => return self.receive(now, window, body).map(|(_, heard)| heard),
            Kind::Request => return Ok(Heard::Nothing),
            _ if !self.needs_package(now, window) => {
                self.collector.clear();
                return Ok(Heard::Nothing);
            }
            Kind::Part => {
                let Some((package, trusted_until)) = self.collector.add_part(body)? else {
                    return Ok(Heard::Nothing);
                };
                self.cache_package(window, package, trusted_until);
                return Ok(Heard::Package);
            }
            Kind::Header => {
                let metadata = Header::parse(body).ok_or(Refusal::Malformed)?.metadata;
                if !window.meets(metadata.begins(), metadata.ends()) {
                    return Err(Refusal::OutsideWindow);
                }
                if self.packages.includes(window.time, metadata)
                    || self.collector.is_reassembling(metadata)
                {
                    return Ok(Heard::Nothing);
                }
            }
            Kind::Certificate => {}
        }
        self.collector.observe(now.monotonic, (kind, body), message, self.config.min_puzzle_bits)
    }

    /// The most likely certificate or header to verify next. There are none while the packages
    /// here suffice, and at most 8208 after each half second of observing.
    pub fn poll_check(&mut self, now: Now) -> Option<Check> {
        let window = self.window(now);
        if !self.needs_package(now, window) {
            self.collector.clear();
        }
        self.collector.next_check(now.monotonic, window.time, &self.trust)
    }

    /// Takes the outcome of one of this verifier's checks, and tells why it failed if it did.
    pub fn handle_checked(&mut self, checked: Checked) -> Result<(), Error> {
        checked.0.map(|verified| self.collector.add_verified(verified))
    }

    /// What to ask for now, where the server does not broadcast.
    pub fn requests(&self, now: Now) -> Vec<Request> {
        let mut wanted = Vec::new();
        if self.needs_package(now, self.window(now)) {
            wanted.extend([RequestKind::Certificate, RequestKind::Header]);
            wanted.extend(self.collector.missing().map(RequestKind::Part));
        }
        // The beacon is requested last, so that it arrives when the package is complete.
        wanted.into_iter().map(Request).chain([Request::BEACON]).collect()
    }

    /// How many unverified certificates and headers the verifier holds.
    pub fn candidates(&self) -> usize {
        self.collector.candidates()
    }

    /// The current beacon, or why there is none.
    pub fn status(&self, now: Now) -> Status {
        let window = self.window(now);
        match (self.live(now, window), self.packages.ends(), self.latest) {
            (Some(live), ..) if live.usable_at <= now.monotonic => Status::Current(live.beacon),
            (Some(_), ..) => Status::Synchronising,
            (_, None, _) => Status::NoPackage,
            (_, Some(ends), _) if ends <= window.time => Status::RunOut(time::system_time(ends)),
            (.., Some(latest)) => Status::Silent(latest.beacon),
            (.., None) => Status::Synchronising,
        }
    }

    /// Checks the beacon that a client built its puzzle from, as [`Beacon::to_bytes`] gave it.
    ///
    /// The current and the previous beacon pass. So does a newer one, which becomes current: the
    /// client may simply have heard it first. This costs at most one hash.
    pub fn accept(&mut self, now: Now, claimed: &[u8]) -> Result<Beacon, Refusal> {
        // Otherwise a client could pick the beacon for a host that cannot hear the server.
        self.status(now).beacon().ok_or(Refusal::NoBeacon)?;
        self.receive(now, self.window(now), claimed).map(|(beacon, _)| beacon)
    }

    /// As [`accept`](Self::accept), for a client that sends only the index. This finds only
    /// beacons that were heard here.
    pub fn accept_index(&self, now: Now, index: u32) -> Result<Beacon, Refusal> {
        let current = self.status(now).beacon().ok_or(Refusal::NoBeacon)?;
        let latest = self.latest.filter(|latest| latest.allows_previous(now.monotonic));
        let mut recent = [current].into_iter().chain(latest.and_then(|latest| latest.previous));
        recent.find(|beacon| beacon.index() == index).ok_or(Refusal::Outdated)
    }

    /// While beacons keep coming, a clock that steps back does not make old beacons valid again.
    fn window(&self, now: Now) -> Window {
        let projected = self.latest.as_ref().and_then(|last| last.projected_time(now.monotonic));
        let time = time::since_epoch(now.wall).max(projected.unwrap_or(0));
        Window { time, skew: time::millis(self.config.max_skew) }
    }

    fn live(&self, now: Now, window: Window) -> Option<&LatestBeacon> {
        self.latest.as_ref().filter(|latest| latest.is_live(now.monotonic, window))
    }

    /// Whether the packages here are about to run out, or no beacon matches them.
    fn needs_package(&self, now: Now, window: Window) -> bool {
        self.live(now, window).is_none_or(|LatestBeacon { beacon, .. }| {
            // This index is beyond a short package as soon as the server sends the next one.
            let ahead = beacon.index().saturating_add(emergency::overlap(beacon.schedule));
            self.packages.find(window.time, beacon.raw.series, ahead).is_none()
        })
    }

    fn cache_package(&mut self, window: Window, package: Package, trusted_until: Millis) {
        let followed = self.latest.map(|latest| latest.beacon.raw.series);
        self.packages.add(CachedPackage { package, trusted_until }, window, followed);
    }

    fn receive(
        &mut self,
        now: Now,
        window: Window,
        bytes: &[u8],
    ) -> Result<(Beacon, Heard), Refusal> {
        let raw = RawBeacon::parse(bytes).ok_or(Refusal::Malformed)?;
        let live = self.live(now, window);
        if let Some(live) = live.filter(|live| live.beacon.raw == raw) {
            return Ok((live.beacon, Heard::Nothing));
        }

        let cached = self.packages.find(window.time, raw.series, raw.index);
        let CachedPackage { package, trusted_until } = cached.ok_or(Refusal::NotCovered)?;
        let beacon = Beacon { raw, schedule: package.schedule() };
        if !beacon.is_within(window) {
            return Err(Refusal::OutsideWindow);
        }
        let is_previous = live.is_some_and(|live| {
            follows(&beacon, &live.beacon) && live.allows_previous(now.monotonic)
        });
        if !is_previous {
            self.check_order(window, &beacon, live.is_some())?;
        }
        if !package.matches(&raw) {
            return Err(Refusal::Forged);
        }

        if let Some(latest) = self.latest.as_mut().filter(|_| is_previous) {
            latest.previous = Some(beacon);
            return Ok((beacon, Heard::Nothing));
        }
        self.advance(now, window, beacon, *trusted_until);
        Ok((beacon, Heard::Beacon(beacon)))
    }

    fn check_order(&self, window: Window, beacon: &Beacon, is_live: bool) -> Result<(), Refusal> {
        // A known beacon that is now in the future came while both clocks were fast. Ignore it.
        let known = self.latest.as_ref().map(|latest| &latest.beacon);
        let Some(known) = known.filter(|known| !window.is_before(known.begins())) else {
            return Ok(());
        };
        // Hosts that hear two servers and hold both packages follow the later server.
        let server_rank = |beacon: &Beacon| (beacon.schedule.start, beacon.raw.series);
        if is_live && server_rank(beacon) < server_rank(known) {
            return Err(Refusal::OtherServer);
        }
        let order = |beacon: &Beacon| (beacon.begins(), server_rank(beacon));
        if order(beacon) <= order(known) { Err(Refusal::Outdated) } else { Ok(()) }
    }

    fn advance(&mut self, now: Now, window: Window, beacon: Beacon, trusted_until: Millis) {
        let live = self.live(now, window);
        let looks_current = window.time < beacon.schedule.ends(beacon.index());
        let usable_at = match live {
            _ if looks_current => now.monotonic,
            Some(live) => live.usable_at,
            None => now.monotonic.saturating_add(SETTLING),
        };
        let previous = live.map(|live| live.beacon).filter(|old| follows(old, &beacon));
        // The wall clock counts again as soon as it agrees with the server.
        let wall = Window { time: time::since_epoch(now.wall), ..window };
        let clock = if beacon.is_within(wall) { wall.time } else { window.time };
        let received_at = now.monotonic;
        self.latest =
            Some(LatestBeacon { beacon, previous, received_at, clock, usable_at, trusted_until });
    }
}

fn follows(earlier: &Beacon, later: &Beacon) -> bool {
    earlier.raw.series == later.raw.series && earlier.index().checked_add(1) == Some(later.index())
}
