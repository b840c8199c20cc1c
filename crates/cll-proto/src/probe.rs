//! Frames for diagnosing a LAN without an [`Endpoint`](crate::Endpoint). Nothing that they bring
//! back is authenticated.

use cll_pki::{Certificate, Mac};

use crate::{
    ETHERTYPE, Now, time,
    wire::{
        Ethernet, Kind, Message,
        broadcast::{self, Credential, Manifest},
    },
};

/// A broadcast that every host with CLL answers, because it names a credential that nobody has.
pub fn roll_call(source: Mac, now: Now) -> Vec<u8> {
    let timestamp = time::timestamp(now);
    let credential = u128::from(timestamp).to_be_bytes();
    broadcast(source, &Manifest { credential, timestamp, hashes: &[[0; 32]] }.emit(&[]))
}

/// A broadcast that asks `host` for its certificate.
pub fn certificate_request(source: Mac, host: Mac) -> Vec<u8> {
    broadcast(source, &broadcast::who_are_you(host))
}

/// The certificate in an answer to a [`certificate_request`]. Anyone can send any certificate.
pub fn claimed_certificate(frame: &[u8]) -> Option<Certificate> {
    let (_, payload) = Ethernet::parse(frame).ok().filter(|(it, _)| it.ethertype == ETHERTYPE)?;
    let message = Message::parse(payload).ok().filter(|it| it.kind == Kind::Credential)?;
    Certificate::from_der(Credential::parse(message).ok()?.certificate).ok()
}

fn broadcast(source: Mac, message: &[u8]) -> Vec<u8> {
    Ethernet { destination: Mac::BROADCAST, source, ethertype: ETHERTYPE }.frame(message)
}
