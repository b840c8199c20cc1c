//! When to ask for puzzles, and how hard to make them.

use std::time::Duration;

use super::check_duration;
use crate::clock::Instant;
use crate::error::within;
use crate::{Error, Work};

/// How many intervals without overload [`Governor::update_sustained`] keeps raised work for.
const HOLD_INTERVALS: u32 = 10;

/// The settings of a [`Governor`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GovernorConfig {
    /// At this load or more, puzzles start, or get harder. The default is 40.
    pub high: usize,
    /// At this load or less, puzzles get easier, and stop. It is below `high`; the default is 10.
    pub low: usize,
    /// The work first asked for. The default is 2^18 hashes, some milliseconds.
    pub min_work: Work,
    /// The most work ever asked for. The default is 2^25 hashes, about a second.
    pub max_work: Work,
    /// The least time between changes, from 1 ms to 30 days. The default is a second. Make it
    /// longer than clients take to solve `max_work`, so that one change shows before the next.
    pub interval: Duration,
}

impl Default for GovernorConfig {
    fn default() -> Self {
        Self {
            high: 40,
            low: 10,
            min_work: Work::from_hashes(1 << 18),
            max_work: Work::from_hashes(1 << 25),
            interval: Duration::from_secs(1),
        }
    }
}

/// Detects overload with two thresholds, and makes the difficulty follow the load.
///
/// The load is a backlog, such as the costly operations that the server is committed to. Puzzles
/// start as soon as it reaches `high`. Their work doubles each interval while it is there, holds
/// between the thresholds, and halves for each whole interval at or below `low`. Below `min_work`
/// they stop.
///
/// ```
/// use std::time::{Duration, Instant};
/// use cll_puzzles::admission::{Governor, GovernorConfig};
///
/// let mut config = GovernorConfig::default();
/// (config.low, config.high) = (2, 8);
/// let mut governor = Governor::new(config.clone())?;
/// let at = { let start = Instant::now(); move |s| start + Duration::from_secs(s) };
///
/// assert_eq!(governor.update(at(0), 7), None);
/// assert_eq!(governor.update(at(1), 8), Some(config.min_work));
/// assert_eq!(governor.update(at(2), 9), Some(config.min_work.doubled()));
/// assert_eq!(governor.update(at(3), 5), Some(config.min_work.doubled()));
/// assert_eq!(governor.update(at(9), 0), None);
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Governor {
    config: GovernorConfig,
    demand: Option<Demand>,
    /// Since when every report to `update_sustained` was at or above `high`.
    overloaded_since: Option<Instant>,
    /// The last time at which that had lasted for a whole interval.
    last_sustained: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Demand {
    work: Work,
    changed: Instant,
    /// The later of `changed` and the last report of a load above `low`.
    calm_since: Instant,
}

impl Governor {
    /// A governor that asks for nothing yet.
    pub fn new(config: GovernorConfig) -> Result<Self, Error> {
        within("the high threshold", config.high, 1..=usize::MAX)?;
        within("the low threshold", config.low, 0..=config.high - 1)?;
        within("the least work", config.min_work.hashes(), 1..=config.max_work.hashes())?;
        check_duration("the interval in ms", config.interval)?;
        Ok(Self { config, demand: None, overloaded_since: None, last_sustained: None })
    }

    /// Takes the present load, and returns [`Self::demand`]. Call it whenever a request arrives.
    pub fn update(&mut self, now: Instant, load: usize) -> Option<Work> {
        let GovernorConfig { high, low, min_work, max_work, interval } = self.config;
        let intervals =
            |since| now.saturating_duration_since(since).as_nanos() / interval.as_nanos();
        let change_to = |work| Some(Demand { work, changed: now, calm_since: now });
        self.demand = match self.demand {
            None if load >= high => change_to(min_work),
            None => None,
            Some(demand) if load >= high && intervals(demand.changed) > 0 => {
                change_to(demand.work.doubled().min(max_work))
            }
            Some(demand) if load > low => Some(Demand { calm_since: now, ..demand }),
            Some(demand) => match intervals(demand.calm_since).min(64) {
                0 => Some(demand),
                halvings => (0..halvings)
                    .try_fold(demand.work, |work, _| {
                        (work > min_work)
                            .then(|| Work::from_hashes(work.hashes() / 2).max(min_work))
                    })
                    .and_then(change_to),
            },
        };
        self.demand()
    }

    /// As [`Self::update`], for a server whose ordinary load may lie between the thresholds, with
    /// peaks above them. There, `update` would keep puzzles on, and raise them at every peak.
    ///
    /// Puzzles still start as soon as the load reaches `high`. But the work doubles only when the
    /// load has stayed there for a whole interval. Between the thresholds, puzzles of `min_work`
    /// stop after one interval, and harder ones start to get easier after ten.
    ///
    /// Call it whenever the load changes, and do not mix it with `update`.
    pub fn update_sustained(&mut self, now: Instant, load: usize) -> Option<Work> {
        let GovernorConfig { high, min_work, interval, .. } = self.config;
        let age = |since: Option<Instant>| since.map(|since| now.saturating_duration_since(since));
        self.overloaded_since = self.overloaded_since.or(Some(now)).filter(|_| load >= high);
        let is_sustained = age(self.overloaded_since).is_some_and(|age| age >= interval);
        if is_sustained {
            self.last_sustained = Some(now);
        }
        let holds = age(self.last_sustained).is_some_and(|age| age < HOLD_INTERVALS * interval);
        let effective_load = match self.demand() {
            None => load,
            Some(_) if is_sustained => load,
            Some(work) if work > min_work && holds => load.min(high - 1),
            Some(_) => 0,
        };
        // If puzzles stop in the middle of a peak, they start again at once.
        self.update(now, effective_load).or_else(|| self.update(now, load))
    }

    /// The work to ask of each client, or `None` if puzzles are off.
    pub fn demand(&self) -> Option<Work> {
        self.demand.map(|demand| demand.work)
    }
}
