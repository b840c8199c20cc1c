//! The server's side: what goes out, and when.

mod offer;
mod paced_clock;

use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

pub use self::offer::Offer;
use self::paced_clock::PacedClock;
use crate::{
    Error, Generator, Now,
    emergency::{MAX_BITS, PuzzleMessage, STRIDE, ShortPackage},
    time::Millis,
    wire::Kind,
};

/// The header and the certificate go out this often, and every part once in `TICKS_PER_ROUND`.
const TICK: Duration = Duration::from_millis(50);
const TICKS_PER_ROUND: usize = 20;
const MAX_REPETITION: Duration = Duration::from_secs(1);

/// What an [`Emitter`] sends besides beacons.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmitterConfig {
    /// Whether to broadcast short packages, for hosts that have none; on by default.
    pub emergency: bool,
    /// The zero bits that [`Emitter::solve`] works toward, up to 40; 0 by default.
    pub puzzle_bits: u8,
}

impl Default for EmitterConfig {
    fn default() -> Self {
        Self { emergency: true, puzzle_bits: 0 }
    }
}

/// Why an [`Emitter`] is silent. It displays as a line for a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// The wall clock has jumped this far ahead of the monotonic one.
    ClockJumped(Duration),
    /// The time is before the first beacon or after the last.
    OffSchedule,
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClockJumped(gain) => write!(
                f,
                "the clock has jumped {} ahead, and following it could reveal future beacons; set \
                 it back, or restart the server if it is right",
                humantime::format_duration(*gain)
            ),
            Self::OffSchedule => f.write_str("the time is outside the schedule; check the clock"),
        }
    }
}

/// Releases each beacon at its time and no sooner. It does no I/O and reads no clock.
///
/// Call [`handle_timeout`](Self::handle_timeout) when [`poll_timeout`](Self::poll_timeout) says,
/// then send whatever [`poll_transmit`](Self::poll_transmit) gives.
#[derive(Debug)]
pub struct Emitter {
    generator: Arc<Generator>,
    config: EmitterConfig,
    clock: PacedClock,
    certificate: PuzzleMessage,
    /// The previous, present and next short package, and the number of the present one.
    short_packages: [ShortPackage; 3],
    package_number: u32,
    offer: Result<Arc<Offer>, Pause>,
    outbox: VecDeque<Vec<u8>>,
    ticks: usize,
    next_tick: Duration,
    next_beacon: Duration,
}

impl Emitter {
    /// Takes the clock as right at this moment.
    pub fn new(generator: Arc<Generator>, config: EmitterConfig, now: Now) -> Result<Self, Error> {
        if config.puzzle_bits > MAX_BITS {
            let bits = config.puzzle_bits;
            let cause = format!("a puzzle of {bits} bits takes too long; use at most {MAX_BITS}");
            return Err(Error::Setting(cause));
        }
        let package_number = generator.schedule().index_at(now.wall).map_or(0, package_number_of);
        Ok(Self {
            certificate: PuzzleMessage::new(Kind::Certificate, generator.certificate().der()),
            short_packages: packages_around(&generator, package_number)?,
            package_number,
            generator,
            config,
            clock: PacedClock::new(now),
            offer: Err(Pause::OffSchedule),
            outbox: VecDeque::new(),
            ticks: 0,
            next_tick: now.monotonic,
            next_beacon: now.monotonic,
        })
    }

    /// Takes the clock as right again, however far it has jumped. A wrong clock then reveals
    /// future beacons, just as at the start.
    #[cfg(feature = "server")]
    pub(crate) fn reset_clock(&mut self, now: Now) {
        self.clock = PacedClock::new(now);
    }

    /// The monotonic time at which there is next something to do: within 50 ms.
    pub fn poll_timeout(&self) -> Duration {
        self.next_tick.min(self.next_beacon)
    }

    /// Queues what is due, in place of anything left unsent. It fails only if signing does.
    pub fn handle_timeout(&mut self, now: Now) -> Result<(), Error> {
        self.outbox.clear();
        let is_tick = self.next_tick <= now.monotonic;
        if is_tick {
            // Ticks keep a steady rate, but ticks missed in a pause are skipped.
            self.next_tick = (self.next_tick + TICK).max(now.monotonic + TICK / 2);
        }
        let (time, index) = match self.due(now) {
            Ok(due) => due,
            Err(pause) => {
                (self.offer, self.next_beacon) = (Err(pause), self.next_tick);
                return Ok(());
            }
        };
        let is_new = self.offer().map(|offer| offer.beacon.index()) != Ok(index);
        self.switch_package(package_number_of(index))?;
        let offer = Arc::new(self.make_offer(index));

        if is_new || self.next_beacon <= now.monotonic {
            let schedule = self.generator.schedule();
            let left = Duration::from_millis(schedule.ends(index) - time);
            self.next_beacon = now.monotonic + left.min(schedule.period() / 4).min(MAX_REPETITION);
            self.outbox.push_back(offer.message.clone());
        }
        if is_tick && self.config.emergency {
            self.ticks = (self.ticks + 1) % TICKS_PER_ROUND;
            let parts = offer.parts[0].iter().skip(self.ticks).step_by(TICKS_PER_ROUND);
            let messages = [&offer.certificate, &offer.header].into_iter().chain(parts);
            self.outbox.extend(messages.cloned());
        }
        self.offer = Ok(offer);
        Ok(())
    }

    /// The next message to broadcast: a datagram, or what follows an Ethernet header.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.outbox.pop_front()
    }

    /// The messages that requests are answered with, as of the last timeout.
    pub fn offer(&self) -> Result<&Arc<Offer>, Pause> {
        self.offer.as_ref().map_err(|pause| *pause)
    }

    /// Spends `tries` hashes on the puzzles of the certificate and the present header, or else
    /// on the next header's. False if every puzzle is as hard as configured.
    pub fn solve(&mut self, tries: u32) -> bool {
        let [_, present, next] = &mut self.short_packages;
        let mut puzzles = [&mut self.certificate, &mut present.header, &mut next.header];
        // A new host needs both the certificate and the header, so the easier puzzle comes first.
        puzzles[..2].sort_by_key(|puzzle| puzzle.bits());
        let unsolved = puzzles.into_iter().find(|puzzle| puzzle.bits() < self.config.puzzle_bits);
        unsolved.map(|puzzle| puzzle.improve(tries)).is_some()
    }

    fn due(&mut self, now: Now) -> Result<(Millis, u32), Pause> {
        let time = self.clock.time(now).map_err(Pause::ClockJumped)?;
        Ok((time, self.generator.schedule().index(time).ok_or(Pause::OffSchedule)?))
    }

    fn switch_package(&mut self, number: u32) -> Result<(), Error> {
        if number != self.package_number {
            let mut short_packages = packages_around(&self.generator, number)?;
            if number == self.package_number + 1 {
                // That header's puzzle is solved already.
                short_packages[1] = self.short_packages[2].clone();
            }
            (self.short_packages, self.package_number) = (short_packages, number);
        }
        Ok(())
    }

    fn make_offer(&self, index: u32) -> Offer {
        let ([previous, present, _], beacon) = (&self.short_packages, self.generator.beacon(index));
        Offer {
            beacon,
            message: beacon.raw.message(),
            certificate: self.certificate.message.clone(),
            header: present.header.message.clone(),
            parts: [Arc::clone(&present.parts), Arc::clone(&previous.parts)],
        }
    }
}

fn package_number_of(index: u32) -> u32 {
    (index - 1) / STRIDE
}

fn packages_around(generator: &Generator, number: u32) -> Result<[ShortPackage; 3], Error> {
    let make = |number: u32| ShortPackage::new(generator, (number + 1).saturating_mul(STRIDE));
    Ok([make(number.saturating_sub(1))?, make(number)?, make(number + 1)?])
}
