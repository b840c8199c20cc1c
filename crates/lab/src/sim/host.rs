use std::time::{Duration, UNIX_EPOCH};

use cll_pki::{Authority, PrivateKey, Role, Template, TrustBundle};
use cll_proto::{Config, Credentials, DropReason, Endpoint, Event, Now};

use crate::{ip, mac, packets};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// What every host's clock reads when a simulation starts, unless it is set wrong.
pub fn start() -> Now {
    Now::new(Duration::ZERO, UNIX_EPOCH + Duration::from_secs(1_800_000_000))
}

/// The CA with this seed. Every host trusts number 0.
pub fn authority(seed: u8) -> Authority {
    let key = PrivateKey::from_ed25519_seed(&[!seed; 32]).unwrap();
    Authority::create("lab", key, start().wall, 10 * YEAR).unwrap()
}

/// How to make a simulated host.
#[derive(Debug, Clone)]
pub struct Spec {
    /// The host's number, which gives its MAC and address.
    pub n: u8,
    /// What its certificate says.
    pub template: Template,
    /// Its settings.
    pub config: Config,
    /// How long after the start its certificate ends.
    pub valid_for: Duration,
    /// The seed of the CA that issues its certificate. It trusts that CA and number 0.
    pub authority: u8,
    /// How far its wall clock is ahead.
    pub clock_ahead: Duration,
}

impl Spec {
    /// An ordinary host.
    pub fn new(n: u8) -> Self {
        let mut config = Config::default();
        config.networks = vec!["192.0.2.0/24".parse().unwrap()];
        let template = Template::host(&format!("host{n}"), mac(n), [ip(n).into()]);
        Self { n, template, config, valid_for: YEAR, authority: 0, clock_ahead: Duration::ZERO }
    }

    /// A host with the router role.
    pub fn router(n: u8) -> Self {
        Self::new(n).with(|spec| spec.template.roles.push(Role::Router))
    }

    /// This, after `change`.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// An endpoint whose every secret follows from `seed`.
    pub fn endpoint(&self, seed: u64) -> Endpoint {
        let (issuer, key) =
            (authority(self.authority), PrivateKey::from_ed25519_seed(&[self.n; 32]).unwrap());
        let certificate =
            issuer.issue(&self.template, key.public_key(), start().wall, self.valid_for);
        let trust = TrustBundle::new([issuer, authority(0)].map(|ca| ca.certificate().clone()));
        let credentials = Credentials::new(certificate.unwrap(), key, trust.unwrap()).unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        Endpoint::with_entropy(self.config.clone(), credentials, move |out| random.fill(out))
            .unwrap()
    }
}

/// An endpoint under a stack that answers ARP and records the rest.
#[derive(Debug)]
pub struct Host {
    /// How it was made. Changes to the clock apply at once, others at a restart.
    pub spec: Spec,
    /// The endpoint under test.
    pub endpoint: Endpoint,
    /// Every frame that reached the stack.
    pub received: Vec<Vec<u8>>,
    /// Every event.
    pub events: Vec<Event>,
    /// Counts restarts, so that work begun before one is lost with it.
    pub(super) life: u32,
    pub(super) is_working: bool,
    pub(super) is_flooding: bool,
}

impl Host {
    pub(super) fn new(spec: Spec, seed: u64, life: u32) -> Self {
        let endpoint = spec.endpoint(seed);
        Self {
            spec,
            endpoint,
            received: Vec::new(),
            events: Vec::new(),
            life,
            is_working: false,
            is_flooding: false,
        }
    }

    pub(super) fn now(&self, elapsed: Duration) -> Now {
        Now::new(elapsed, start().wall + elapsed + self.spec.clock_ahead)
    }

    /// Takes a frame into the stack, and returns the stack's answer.
    pub(super) fn deliver(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        self.received.push(frame.to_vec());
        let (n, asker) = (self.spec.n, frame[11]);
        let asked = frame.get(12..41) == packets::arp_request(asker, 0).get(12..41);
        let about = *frame.get(41).filter(|_| asked)?;
        let is_own = self.spec.template.addresses.contains(&ip(about).into());
        is_own.then(|| packets::arp_reply(n, asker, (mac(n), ip(about))))
    }

    /// The payloads of the IPv4 datagrams received.
    pub fn datagrams(&self) -> Vec<&[u8]> {
        self.received
            .iter()
            .filter(|frame| frame[12..14] == [8, 0])
            .map(|frame| &frame[42..])
            .collect()
    }

    /// How many frames it dropped for `reason`.
    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.endpoint.drops().get(reason)
    }

    /// How many frames it dropped in all.
    pub fn all_dropped(&self) -> u64 {
        self.endpoint.drops().iter().map(|(_, count)| count).sum()
    }
}
