//! What this host presents to its peers.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use cll_pki::{Mac, Role};

use super::owner::AddressOwner;
use crate::{
    Config, Credentials,
    wire::extensions::{Extensions, Features},
};

/// The address that DHCP gave us. Peers decide when the lease ends, since our clock may be wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LocalLease {
    pub(crate) address: Ipv4Addr,
    /// The lease certificate, or `None` if the lease came from a server without CLL.
    pub(crate) certificate: Option<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub(crate) struct LocalIdentity {
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) lease: Option<LocalLease>,
    pub(crate) compression: bool,
    pub(crate) features: Option<Features>,
    /// Counts the changes that peers must learn of. A job notes the generation that it ran under.
    pub(crate) generation: u32,
    /// A job of an earlier generation may have trusted a CA that has since been removed.
    pub(crate) trusted_generation: u32,
}

impl LocalIdentity {
    pub(crate) fn new(credentials: Credentials, config: &Config, epoch: u32) -> Self {
        Self {
            credentials: Arc::new(credentials),
            lease: None,
            compression: config.compression,
            features: config.features(epoch),
            generation: 0,
            trusted_generation: 0,
        }
    }

    pub(crate) fn extensions(&self) -> Extensions<'_> {
        let lease = self.lease.as_ref().and_then(|lease| lease.certificate.as_deref());
        let unsigned = self.lease.as_ref().filter(|_| lease.is_none());
        let claimed_address = unsigned.map(|unsigned| unsigned.address);
        let Self { compression, features, .. } = *self;
        Extensions { lease, claimed_address, compression, clock: None, features }
    }
}

impl AddressOwner for LocalIdentity {
    fn mac(&self) -> Mac {
        self.credentials.mac
    }

    fn owns(&self, address: IpAddr) -> bool {
        self.credentials.covers(address)
            || self.lease.as_ref().is_some_and(|lease| lease.address == address)
    }

    fn is_router(&self) -> bool {
        self.credentials.certificate.roles().contains(&Role::Router)
    }
}
