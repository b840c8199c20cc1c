use std::sync::Arc;

use crate::{Beacon, request::Wanted, wire::ENVELOPE_LEN};

/// All that a server may hand out at one moment. Threads that answer requests share it.
#[derive(Debug, Clone)]
pub struct Offer {
    pub(super) beacon: Beacon,
    pub(super) message: Vec<u8>,
    pub(super) certificate: Vec<u8>,
    pub(super) header: Vec<u8>,
    /// Of the present short package, and of the one before, whose header may still be in a cache.
    pub(super) parts: [Arc<[Vec<u8>]>; 2],
}

impl Offer {
    /// The current beacon.
    pub fn beacon(&self) -> Beacon {
        self.beacon
    }

    /// The reply to a unicast request. It is never the longer of the two, so a forged sender
    /// address gains an attacker nothing.
    pub fn answer(&self, request: &[u8]) -> Option<&[u8]> {
        self.message(Wanted::parse(request)?).filter(|reply| reply.len() <= request.len())
    }

    pub(crate) fn message(&self, wanted: Wanted) -> Option<&[u8]> {
        Some(match wanted {
            Wanted::Beacon => &self.message,
            Wanted::Certificate => &self.certificate,
            Wanted::Header => &self.header,
            Wanted::Part(name) => (self.parts.iter())
                .filter_map(|parts| parts.get(usize::from(name[4])))
                .find(|part| part[ENVELOPE_LEN..].starts_with(&name))?,
        })
    }
}
