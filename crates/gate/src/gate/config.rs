//! A gate's settings and their limits.

use std::time::Duration;

use cll_puzzles::{
    Difficulty, Scheme,
    admission::{GovernorConfig, Secret},
    fvds::VerifyingKey,
};
use cll_replay::SharedReplay;
use ipnet::IpNet;

use crate::{
    Error,
    error::{check_range, check_timeout},
};

/// How long an issued puzzle can be redeemed.
pub(super) const PUZZLE_LIFETIME: Duration = Duration::from_secs(60);

/// When a gate asks for puzzles.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Puzzles {
    /// Under load.
    #[default]
    Auto,
    /// At all times. Only clients that solve one, and listed networks, get through.
    Always,
    /// Never. Handshakes still take turns, and keys are still checked.
    Never,
}

/// The settings of a [`Gate`](crate::Gate).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GateConfig {
    /// When to ask for puzzles.
    pub puzzles: Puzzles,
    /// The kind of puzzle; GPuz by default. Where it is a partial preimage, which only a gate can
    /// pose, a beacon's puzzle is GPuz.
    pub scheme: Scheme,
    /// The thresholds in committed handshakes, and the range of work. `high` is also the most
    /// handshakes that the server is given at once.
    pub load: GovernorConfig,
    /// The percentage of those handshakes that is reserved under load for clients that cannot
    /// solve; 20 by default. Such clients also get any place that is free. With 0, they are refused
    /// under load.
    pub share: u8,
    /// The networks whose connections always pass, whatever they send.
    pub allow: Vec<IpNet>,
    /// Part of what solutions and signatures are bound to, so that those for one gate are useless
    /// at another. Clients must use the same; it is empty by default.
    pub name: String,
    /// Puzzles are issued under the first and accepted under all, up to eight. With none, the gate
    /// makes its own.
    pub secrets: Vec<Secret>,
    /// Makes a solution good once among all replicas that share this store. With none, each gate
    /// has only its own memory.
    pub replay_store: Option<SharedReplay>,
    /// The keys of the clients that go first.
    pub clients: Vec<VerifyingKey>,
    /// Admits only the clients with those keys, and listed networks.
    pub authenticated_only: bool,
    /// Also accepts puzzles that clients derive from these beacons.
    pub beacons: Option<cll_beacon::Client>,
    /// How many connections may await admission, from 128 to 2^20; 4096 by default. A connection
    /// counts once for every 16 KiB that it has buffered.
    pub max_waiting: usize,
    /// The time for a ClientHello to arrive; 10 s by default.
    pub hello_timeout: Duration,
    /// The time for a solution to arrive, up to a minute; 20 s by default.
    pub solve_timeout: Duration,
    /// The time that a connection may wait for its turn; 5 s by default.
    pub queue_timeout: Duration,
}

impl Default for GateConfig {
    fn default() -> Self {
        Self {
            puzzles: Puzzles::default(),
            scheme: Scheme::Gpuz,
            load: GovernorConfig::default(),
            share: 20,
            allow: Vec::new(),
            name: String::new(),
            secrets: Vec::new(),
            replay_store: None,
            clients: Vec::new(),
            authenticated_only: false,
            beacons: None,
            max_waiting: 4096,
            hello_timeout: Duration::from_secs(10),
            solve_timeout: Duration::from_secs(20),
            queue_timeout: Duration::from_secs(5),
        }
    }
}

impl GateConfig {
    /// Checks that every setting is within its limits, as [`Gate::new`](crate::Gate::new) does.
    pub fn check(&self) -> Result<(), Error> {
        let GovernorConfig { high, low, min_work, max_work, interval, .. } = self.load;
        check_range("the high threshold", high, 1..=1 << 20)?;
        check_range("the low threshold", low, 0..=high - 1)?;
        Difficulty::for_work(self.scheme, max_work)?;
        check_range("the least work", min_work.hashes(), 1..=max_work.hashes())?;
        check_range("the number of secrets", self.secrets.len(), 0..=8)?;
        check_range("the share in percent", self.share, 0..=100)?;
        check_range("the number of waiting connections", self.max_waiting, 128..=1 << 20)?;
        check_timeout("the interval between changes of the work", interval)?;
        check_timeout("the time-out for a ClientHello", self.hello_timeout)?;
        check_timeout("the time-out for a turn", self.queue_timeout)?;
        let solving = Duration::from_millis(1)..=PUZZLE_LIFETIME;
        check_range("the time-out for a solution", self.solve_timeout, solving)
    }

    /// The number of places that `share` stands for.
    pub(super) fn unproven_share(&self) -> usize {
        (self.load.high * usize::from(self.share)).div_ceil(100)
    }
}
