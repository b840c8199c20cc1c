//! The DNS parsers without their sockets, for the fuzz targets.

use crate::{
    DomainName, Offer, Request,
    dns::{
        fast_path::FastPath,
        query,
        zone::{Transport, Zone},
    },
};

/// The query that a client sends.
pub fn question(zone: &DomainName, request: Request) -> Vec<u8> {
    query::question(zone, request)
}

/// The responses over UDP and over TCP. Panics if the fast path's differs from the zone's.
pub fn responses(zone: &DomainName, offer: &Offer, query: &[u8]) -> [Option<Vec<u8>>; 2] {
    let (beacon, address) = (offer.beacon(), [192, 0, 2, 1].into());
    let zone = Zone::new(zone.clone(), beacon.schedule(), &[], [address].into_iter());
    let [udp, tcp] =
        [Transport::Udp, Transport::Tcp].map(|on| zone.respond(query, Some(offer), on));
    if let Some(fast) = FastPath::new(&zone).respond(query, beacon) {
        assert_eq!(Some(fast), udp.as_deref());
    }
    [udp, tcp]
}

/// The message that a client finds in a response.
pub fn message(response: &[u8]) -> Option<Vec<u8>> {
    query::message(response).ok()
}
