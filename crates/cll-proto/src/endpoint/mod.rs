//! The state machine of one host. Each file adds one side of it.

mod association;
mod flood;
mod inbound;
mod initiator;
mod outbound;
mod responder;
mod timers;
mod work;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    fmt,
    hash::{BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use cll_pki::Mac;
use ring::rand::{SecureRandom, SystemRandom};

use self::work::Work;
use crate::{
    Config, ConfigError, Credentials, DefenceStatus, Drops, Event, Now, PeerStatus,
    attempt::Attempt,
    defence::{Admission, Echoes, Insistence},
    peer::Peer,
    rate::RateLimit,
    time::Alarm,
    wire::handshake::Target,
};

const MAX_EVENTS: usize = 256;

/// One host's end of a protected LAN.
///
/// After each `handle_*` call, or batch of them, drain [`poll_transmit`](Self::poll_transmit),
/// [`poll_flood`](Self::poll_flood), [`poll_job`](Self::poll_job) and [`poll_event`](Self::poll_event), and set a timer for
/// [`poll_timeout`](Self::poll_timeout). Frames of an established association are sealed and
/// opened in the caller's buffer, with no allocation.
pub struct Endpoint {
    config: Config,
    credentials: Arc<Credentials>,
    /// A fixed hash keeps simulations repeatable. Only certified MACs get in, so none can be
    /// chosen to collide.
    peers: HashMap<Mac, Peer, BuildHasherDefault<DefaultHasher>>,
    attempts: BTreeMap<Target, Attempt>,
    /// The bytes in all attempts' queues.
    queued_bytes: usize,
    recoveries: RateLimit,
    last_timestamp: u64,
    work: Work,
    admission: Admission,
    insistence: Insistence,
    echoes: Echoes,
    /// `None` if the defence has no use for beacons.
    beacons: Option<cll_beacon::Verifier>,
    alerts: RateLimit,
    /// Which of the defences' queues was served last.
    turn: u8,
    defence: DefenceStatus,
    attempt_alarm: Alarm,
    peer_alarm: Alarm,
    /// Set while an attack has been reported and its end has not.
    attack_alarm: Alarm,
    transmits: VecDeque<Vec<u8>>,
    events: VecDeque<Event>,
    drops: Drops,
}

impl Endpoint {
    /// An endpoint that takes its secrets from the system's random number generator.
    ///
    /// # Panics
    ///
    /// Here or later, if that generator fails: there is no safe way to go on.
    pub fn new(config: Config, credentials: Credentials) -> Result<Self, ConfigError> {
        let system =
            |out: &mut [u8]| SystemRandom::new().fill(out).expect("the system gives no randomness");
        Self::with_entropy(config, credentials, system)
    }

    /// An endpoint that takes its secrets from `fill`. Whoever can predict it can read the traffic.
    pub fn with_entropy(
        config: Config,
        credentials: Credentials,
        fill: impl FnMut(&mut [u8]) + Send + 'static,
    ) -> Result<Self, ConfigError> {
        config.check(&credentials)?;
        let follow = || cll_beacon::Verifier::new(credentials.trust.clone(), Default::default());
        Ok(Self {
            admission: Admission::new(config.puzzle_copies),
            insistence: Insistence::new(),
            echoes: Echoes::new(),
            beacons: config.defence.uses_beacons().then(follow),
            alerts: RateLimit::new(Duration::from_millis(10), 1),
            turn: 0,
            defence: DefenceStatus::default(),
            config,
            credentials: Arc::new(credentials),
            peers: HashMap::default(),
            attempts: BTreeMap::new(),
            queued_bytes: 0,
            recoveries: RateLimit::new(Duration::from_millis(10), 200),
            last_timestamp: 0,
            work: Work::new(Box::new(fill)),
            attempt_alarm: Alarm::default(),
            peer_alarm: Alarm::default(),
            attack_alarm: Alarm::default(),
            transmits: VecDeque::new(),
            events: VecDeque::new(),
            drops: Drops::new(),
        })
    }

    /// The next frame to put on the wire.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.transmits.pop_front()
    }

    /// The next event. Only the latest 256 are kept.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Every known peer, in no order.
    pub fn peers(&self, now: Now) -> impl Iterator<Item = PeerStatus> {
        self.peers.iter().map(move |(&mac, peer)| peer.status(now.monotonic, mac))
    }

    /// The frames dropped so far.
    pub fn drops(&self) -> &Drops {
        &self.drops
    }

    /// Who this host is.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    fn report(&mut self, event: Event) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(event);
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("mac", &self.credentials.mac).finish_non_exhaustive()
    }
}
