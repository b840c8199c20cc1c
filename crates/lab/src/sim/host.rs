use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::OnceLock,
    time::{Duration, UNIX_EPOCH},
};

use cll_pki::{
    Authority, Certificate, PrivateKey, Role, Template, TrustBundle,
    dhcp::{ClientId, MasterKey},
};
use cll_proto::{Config, Credentials, DropReason, Endpoint, Event, Now};

use crate::{ip, mac, packets};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

const MAX_ISSUED: usize = 16;

thread_local! {
    /// The latest certificates by their terms. A fuzzer starts the same hosts again and again.
    static ISSUED: RefCell<BTreeMap<String, Certificate>> = RefCell::default();
}

/// What every host's clock reads when a simulation starts, unless it is set wrong.
pub fn start() -> Now {
    Now::new(Duration::ZERO, UNIX_EPOCH + Duration::from_secs(1_800_000_000))
}

/// The CA with this seed. Every host trusts number 0.
pub fn authority(seed: u8) -> &'static Authority {
    static AUTHORITIES: [OnceLock<Authority>; 256] = [const { OnceLock::new() }; 256];
    AUTHORITIES[usize::from(seed)].get_or_init(|| {
        let key = PrivateKey::from_ed25519_seed(&[!seed; 32]).unwrap();
        Authority::create("lab", key, start().wall, 10 * YEAR).unwrap()
    })
}

/// A host's part in DHCP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dhcp {
    /// It has a client's key.
    Client,
    /// It serves `192.0.2.128/25`, with the master key of this seed. Clients have keys of 0.
    Server(u8),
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
    /// The seed of the CA that issues its certificate.
    pub authority: u8,
    /// The CAs that it trusts besides that one.
    pub trusts: Vec<u8>,
    /// How long after the start its certificate was issued.
    pub issued_after: Duration,
    /// Its part in DHCP.
    pub dhcp: Option<Dhcp>,
    /// How far its wall clock is behind.
    pub clock_behind: Duration,
    /// How far its wall clock is ahead.
    pub clock_ahead: Duration,
}

impl Spec {
    /// An ordinary host.
    pub fn new(n: u8) -> Self {
        let mut config = Config::default();
        config.networks = vec!["192.0.2.0/24".parse().unwrap()];
        let template = Template::host(&format!("host{n}"), mac(n), [ip(n).into()]);
        Self {
            n,
            template,
            config,
            valid_for: YEAR,
            authority: 0,
            trusts: vec![0],
            issued_after: Duration::ZERO,
            dhcp: None,
            clock_behind: Duration::ZERO,
            clock_ahead: Duration::ZERO,
        }
    }

    /// A host with the router role.
    pub fn router(n: u8) -> Self {
        Self::new(n).with(|spec| spec.template.roles.push(Role::Router))
    }

    /// A host with a base certificate and a DHCP key.
    pub fn dhcp_client(n: u8) -> Self {
        Self::new(n).with(|spec| {
            (spec.template.addresses, spec.config.networks, spec.dhcp) =
                (Vec::new(), Vec::new(), Some(Dhcp::Client))
        })
    }

    /// This host, keeping to version 1 of the protocol.
    pub fn version_1(self) -> Self {
        self.with(|spec| spec.config.max_protocol = 1)
    }

    /// This, after `change`.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn certify(&self, template: &Template, seed: [u8; 32]) -> (Certificate, PrivateKey) {
        let (key, at) =
            (PrivateKey::from_ed25519_seed(&seed).unwrap(), start().wall + self.issued_after);
        let terms = format!("{:?}", (self.authority, template, seed, at, self.valid_for));
        let certificate = ISSUED.with_borrow_mut(|issued| {
            if issued.len() == MAX_ISSUED {
                issued.clear();
            }
            let issue =
                || authority(self.authority).issue(template, key.public_key(), at, self.valid_for);
            issued.entry(terms).or_insert_with(|| issue().unwrap()).clone()
        });
        (certificate, key)
    }

    /// The certificate that it signs leases under as a DHCP server, and its key.
    pub fn lease_signer(&self) -> (Certificate, PrivateKey) {
        let template = Template::dhcp_server("leases", "192.0.2.128/25".parse().unwrap());
        self.certify(&template, std::array::from_fn(|index| self.n ^ index as u8))
    }

    /// Its credentials, which are the same each time.
    pub fn credentials(&self) -> Credentials {
        let (certificate, key) = self.certify(&self.template, [self.n; 32]);
        let client = ClientId::of(&certificate).unwrap();
        let others = self.trusts.iter().filter(|&&seed| seed != self.authority);
        let cas =
            others.chain([&self.authority]).map(|&seed| authority(seed).certificate().clone());
        let credentials =
            Credentials::new(certificate, key, TrustBundle::new(cas).unwrap()).unwrap();
        let master = |seed| MasterKey::from_bytes([seed; 32]);
        match self.dhcp {
            None => credentials,
            Some(Dhcp::Client) => {
                credentials.with_dhcp_client(master(0).client_key(&client)).unwrap()
            }
            Some(Dhcp::Server(seed)) => {
                let (certificate, key) = self.lease_signer();
                credentials.with_dhcp_server(certificate, key, vec![master(seed)]).unwrap()
            }
        }
    }

    /// What its clocks read.
    pub fn now(&self, elapsed: Duration) -> Now {
        Now::new(elapsed, start().wall + elapsed + self.clock_ahead - self.clock_behind)
    }

    /// An endpoint that starts after `elapsed`, and whose every secret follows from `seed`.
    pub fn endpoint(&self, elapsed: Duration, seed: u64) -> Endpoint {
        let mut random = fastrand::Rng::with_seed(seed);
        Endpoint::with_entropy(
            self.now(elapsed),
            self.config.clone(),
            self.credentials(),
            move |out| random.fill(out),
        )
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
    /// What the endpoint last asked to have saved.
    pub memory: Option<Vec<u8>>,
    /// Its stack answers for no address, like the backup for a floating one.
    pub is_standby: bool,
    /// Counts restarts, so that work begun before one is lost with it.
    pub(super) life: u32,
    pub(super) is_working: bool,
    pub(super) is_flooding: bool,
}

impl Host {
    pub(super) fn new(spec: Spec, elapsed: Duration, seed: u64, life: u32) -> Self {
        let endpoint = spec.endpoint(elapsed, seed);
        Self {
            spec,
            endpoint,
            received: Vec::new(),
            events: Vec::new(),
            memory: None,
            is_standby: false,
            life,
            is_working: false,
            is_flooding: false,
        }
    }

    pub(super) fn now(&self, elapsed: Duration) -> Now {
        self.spec.now(elapsed)
    }

    /// Takes a frame into the stack, and returns the stack's answer.
    pub(super) fn deliver(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        self.received.push(frame.to_vec());
        let (n, asker) = (self.spec.n, frame[11]);
        let asked = frame.get(12..41) == packets::arp_request(asker, 0).get(12..41);
        let about = *frame.get(41).filter(|_| asked)?;
        let is_own = self.spec.template.addresses.contains(&ip(about).into())
            || self.endpoint.leased_address() == Some(ip(about));
        (is_own && !self.is_standby).then(|| packets::arp_reply(n, asker, (mac(n), ip(about))))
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
