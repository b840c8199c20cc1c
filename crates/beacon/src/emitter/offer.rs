use std::sync::Arc;

use crate::{Beacon, request::RequestKind, wire::ENVELOPE_LEN};

/// The messages that a server may send at one moment. Threads that answer requests share it.
#[derive(Debug, Clone)]
pub struct Offer {
    pub(super) beacon: Beacon,
    pub(super) message: Vec<u8>,
    pub(super) certificate: Vec<u8>,
    pub(super) header: Vec<u8>,
    /// The parts of the present short package and of the previous, whose header may be cached.
    pub(super) parts: [Arc<[Vec<u8>]>; 2],
}

impl Offer {
    /// The current beacon.
    pub fn beacon(&self) -> Beacon {
        self.beacon
    }

    /// The reply to a unicast request. It is never longer than the request, so a forged sender
    /// address gains an attacker nothing.
    pub fn answer(&self, request: &[u8]) -> Option<&[u8]> {
        self.message(RequestKind::parse(request)?).filter(|reply| reply.len() <= request.len())
    }

    pub(crate) fn message(&self, wanted: RequestKind) -> Option<&[u8]> {
        Some(match wanted {
            RequestKind::Beacon => &self.message,
            RequestKind::Certificate => &self.certificate,
            RequestKind::Header => &self.header,
            RequestKind::Part(name) => (self.parts.iter())
                .filter_map(|parts| parts.get(usize::from(name[4])))
                .find(|part| part[ENVELOPE_LEN..].starts_with(&name))?,
        })
    }
}
