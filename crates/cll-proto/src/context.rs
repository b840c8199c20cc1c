//! What every component is lent: the time, the settings, our identity and the output queues.

use std::{sync::Arc, time::Duration};

use cll_pki::Mac;

use crate::{
    Config, Credentials, ETHERTYPE, Now,
    identity::{Clock, LocalIdentity, ValidationTime},
    output::Output,
    time,
    wire::{ETHERNET_LEN, Ethernet, handshake::PADDED_LEN},
};

pub(crate) type Entropy = Box<dyn FnMut(&mut [u8]) + Send>;

pub(crate) struct Context {
    /// As the driver gave it in the call that is under way.
    clocks: Now,
    started_at: Duration,
    config: Config,
    local: Arc<LocalIdentity>,
    epoch: u32,
    entropy: Entropy,
    pub(crate) clock: Clock,
    pub(crate) out: Output,
}

impl Context {
    pub(crate) fn new(
        now: Now,
        config: Config,
        credentials: Credentials,
        mut entropy: Entropy,
    ) -> Self {
        let mut epoch = [0; 4];
        entropy(&mut epoch);
        let epoch = u32::from_be_bytes(epoch);
        Self {
            clocks: now,
            started_at: now.monotonic,
            clock: Clock::new(now, credentials.certificate.not_before()),
            local: Arc::new(LocalIdentity::new(credentials, &config, epoch)),
            epoch,
            config,
            entropy,
            out: Output::new(),
        }
    }

    pub(crate) fn set_time(&mut self, now: Now) {
        self.clocks = now;
    }

    /// Returns the settings that were in force.
    pub(crate) fn set_config(&mut self, config: Config) -> Config {
        let features = config.features(self.epoch);
        let local = self.local_mut();
        (local.compression, local.features) = (config.compression, features);
        std::mem::replace(&mut self.config, config)
    }

    /// Begins a new epoch, which sets our broadcasts apart from all that we have signed so far.
    pub(crate) fn renew_epoch(&mut self) {
        self.epoch = u32::from_be_bytes(self.random());
        self.local_mut().features = self.config.features(self.epoch);
    }

    /// The monotonic time.
    pub(crate) fn now(&self) -> Duration {
        self.clocks.monotonic
    }

    pub(crate) fn clocks(&self) -> Now {
        self.clocks
    }

    /// The wall clock, as a timestamp for the wire.
    pub(crate) fn timestamp(&self) -> u64 {
        time::timestamp(self.clocks)
    }

    pub(crate) fn validation_time(&self) -> ValidationTime {
        self.clock.read(self.clocks)
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.now().saturating_sub(self.started_at)
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn local(&self) -> &Arc<LocalIdentity> {
        &self.local
    }

    /// Jobs that are running keep the identity that they started with.
    pub(crate) fn local_mut(&mut self) -> &mut LocalIdentity {
        Arc::make_mut(&mut self.local)
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.local.credentials
    }

    pub(crate) fn mac(&self) -> Mac {
        self.credentials().mac
    }

    pub(crate) fn fill_random(&mut self, bytes: &mut [u8]) {
        (self.entropy)(bytes);
    }

    pub(crate) fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill_random(&mut bytes);
        bytes
    }

    /// The frame that carries a CLL message from this host to `destination`.
    pub(crate) fn frame(&self, destination: Mac, message: &[u8]) -> Vec<u8> {
        Ethernet { destination, source: self.mac(), ethertype: ETHERTYPE }.frame(message)
    }

    pub(crate) fn broadcast(&mut self, message: &[u8]) {
        self.out.transmit(self.frame(Mac::BROADCAST, message));
    }

    /// The length that a broadcast handshake is padded to. Every host can take that much.
    pub(crate) fn padded_len(&self) -> usize {
        PADDED_LEN.min(self.config.link_mtu.into())
    }

    pub(crate) fn padded_frame(&self, message: &[u8]) -> Vec<u8> {
        let mut frame = self.frame(Mac::BROADCAST, message);
        frame.resize(ETHERNET_LEN + self.padded_len(), 0);
        frame
    }

    /// The longest frame that the link carries.
    pub(crate) fn max_frame_len(&self) -> usize {
        ETHERNET_LEN + usize::from(self.config.link_mtu)
    }
}
