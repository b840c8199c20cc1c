use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use cll_beacon::{
    Beacon, Emitter, EmitterConfig, Generator, Heard, Now, Refusal, Status, Verifier,
    VerifierConfig,
};

use super::{
    Ca, broadcasts, epoch,
    forger::{Forger, LINK_RATE, Mix, wire_len},
};

const STEP: Duration = Duration::from_millis(50);
/// How long one signature check takes on a host that gives such checks a quarter of a core.
const CHECK_COST: Duration = Duration::from_micros(250);

fn read_clocks(elapsed: Duration, error_seconds: i64) -> Now {
    let (time, error) = (epoch() + elapsed, Duration::from_secs(error_seconds.unsigned_abs()));
    Now::new(elapsed, if error_seconds < 0 { time - error } else { time + error })
}

/// A host that follows the beacons.
#[derive(Debug)]
pub struct Listener {
    /// The host's verifier.
    pub verifier: Verifier,
    /// By how many seconds the host's wall clock is fast.
    pub clock_error: i64,
    /// Each new beacon that the host has accepted.
    pub accepted: Vec<Beacon>,
    /// How many signature checks the host has run.
    pub checks: usize,
    /// The most unverified messages that the host has held.
    pub most_candidates: usize,
    busy_until: Duration,
}

impl Listener {
    fn receive(&mut self, elapsed: Duration, message: &[u8]) -> Result<Heard, Refusal> {
        let heard = self.verifier.handle_message(read_clocks(elapsed, self.clock_error), message);
        if let Ok(Heard::Beacon(beacon)) = heard {
            self.accepted.push(beacon);
        }
        self.most_candidates = self.most_candidates.max(self.verifier.candidates());
        heard
    }

    fn run_checks(&mut self, from: Duration, until: Duration) {
        self.busy_until = self.busy_until.max(from);
        while self.busy_until < until
            && let Some(check) = self.verifier.poll_check(read_clocks(from, self.clock_error))
        {
            let _ = self.verifier.handle_checked(check.run());
            (self.checks, self.busy_until) = (self.checks + 1, self.busy_until + CHECK_COST);
        }
    }
}

/// A beacon server and a host on one link, in virtual time. One seed gives one run.
#[derive(Debug)]
pub struct Simulator {
    /// The CA that the host trusts.
    pub ca: Ca,
    /// The server's secrets.
    pub generator: Arc<Generator>,
    /// The server, unless it is stopped.
    pub server: Option<Emitter>,
    /// By how many seconds the server's wall clock is fast.
    pub server_clock_error: i64,
    /// The host.
    pub host: Listener,
    /// The share of the server's messages that is lost.
    pub loss: f64,
    /// The index of each beacon message that the server has sent, with the true time.
    pub sent: Vec<(SystemTime, u32)>,
    /// The forger, and how many links of 1 Gbit/s it fills.
    flood: Option<(Forger, f64)>,
    elapsed: Duration,
    random: fastrand::Rng,
}

impl Simulator {
    /// A running server whose schedule began `age` ago, and a host that has only the CA.
    pub fn new(seed: u64, period: Duration, age: Duration) -> Self {
        let ca = Ca::new(1);
        let mut simulator = Self {
            generator: ca.server(1, epoch() - age, period),
            server: None,
            server_clock_error: 0,
            host: Listener {
                verifier: Verifier::new(ca.trust(), VerifierConfig::default()),
                clock_error: 0,
                accepted: Vec::new(),
                checks: 0,
                most_candidates: 0,
                busy_until: Duration::ZERO,
            },
            ca,
            loss: 0.0,
            sent: Vec::new(),
            flood: None,
            elapsed: Duration::ZERO,
            random: fastrand::Rng::with_seed(seed),
        };
        simulator.start_server(true, 0);
        simulator
    }

    /// Starts the server afresh, and gives it time to solve its puzzles.
    pub fn start_server(&mut self, emergency: bool, puzzle_bits: u8) {
        let mut config = EmitterConfig::default();
        (config.emergency, config.puzzle_bits) = (emergency, puzzle_bits);
        let now = read_clocks(self.elapsed, self.server_clock_error);
        let mut server = Emitter::new(Arc::clone(&self.generator), config, now).unwrap();
        while server.solve(4096) {}
        self.server = Some(server);
    }

    /// Gives the host the package that the server would publish now.
    pub fn install_package(&mut self, span: Duration) {
        let package = self.generator.package(self.true_index(), span).unwrap();
        self.host.verifier.install(self.host_now(), package).unwrap();
    }

    /// From now on, forgeries come at `gigabits` a second.
    pub fn flood(&mut self, mix: Mix, gigabits: f64) {
        let genuine = broadcasts(&self.generator, self.time());
        self.flood = Some((Forger::new(self.random.u64(..), &genuine, mix), gigabits));
    }

    /// The true time.
    pub fn time(&self) -> SystemTime {
        epoch() + self.elapsed
    }

    /// The beacon that is due at the true time.
    pub fn true_index(&self) -> u32 {
        self.generator.schedule().index_at(self.time()).unwrap_or(0)
    }

    /// The readings of the host's clocks.
    pub fn host_now(&self) -> Now {
        read_clocks(self.elapsed, self.host.clock_error)
    }

    /// The status of the host's verifier.
    pub fn status(&self) -> Status {
        self.host.verifier.status(self.host_now())
    }

    /// Whether the host has exactly the beacon that is due.
    pub fn is_in_step(&self) -> bool {
        self.status() == Status::Current(self.generator.beacon(self.true_index()))
    }

    /// An attacker sends the host `message`.
    pub fn inject(&mut self, message: &[u8]) -> Result<Heard, Refusal> {
        self.host.receive(self.elapsed, message)
    }

    /// Lets `time` pass.
    pub fn run(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Lets up to `limit` pass, and tells how long it took until `is_done`.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut is_done: impl FnMut(&mut Self) -> bool,
    ) -> Option<Duration> {
        let start = self.elapsed;
        loop {
            self.serve();
            if is_done(self) {
                return Some(self.elapsed - start);
            }
            if self.elapsed >= start + limit {
                return None;
            }
            let next = self.server.as_ref().map_or(self.elapsed + STEP, Emitter::poll_timeout);
            self.advance(next.min(start + limit));
        }
    }

    fn serve(&mut self) {
        let time = self.time();
        let due = self.server.as_mut().filter(|server| server.poll_timeout() <= self.elapsed);
        let Some(server) = due else { return };
        server.handle_timeout(read_clocks(self.elapsed, self.server_clock_error)).unwrap();
        while let Some(message) = server.poll_transmit() {
            if message[1] == 0x20 {
                self.sent.push((time, u32::from_be_bytes(message[8..12].try_into().unwrap())));
            }
            if self.random.f64() >= self.loss {
                let _ = self.host.receive(self.elapsed, &message);
            }
        }
    }

    fn advance(&mut self, to: Duration) {
        if let Some((forger, gigabits)) = &mut self.flood {
            let mut budget = (to - self.elapsed).as_secs_f64() * LINK_RATE * *gigabits;
            while budget > 0.0 {
                let message = forger.forge();
                budget -= wire_len(message) as f64;
                let heard = self.host.receive(self.elapsed, message);
                assert!(matches!(heard, Ok(Heard::Nothing) | Err(_)), "a forgery gave {heard:?}");
            }
        }
        self.host.run_checks(self.elapsed, to);
        self.elapsed = to;
    }
}
