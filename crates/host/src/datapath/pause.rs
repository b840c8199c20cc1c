//! The data path's part of a pause: which plain frames pass, and looking out for a certified host,
//! which ends it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use cll_linux::Waker;
use cll_pki::Mac;
use cll_proto::{Credentials, Endpoint, HEADROOM, Now, OVERHEAD};
use pnet_packet::{
    Packet,
    ethernet::{EtherTypes, EthernetPacket},
    ipv6::Ipv6Packet,
};

/// Each probe shows this host's certificate to the foreign network, so they are few.
const PROBE_EVERY: Duration = Duration::from_secs(10);
const MAX_FORMER_PEERS: usize = 4;
/// The least time between two probes of hosts whose CLL frames were received.
const PROBE_HEARD_EVERY: Duration = Duration::from_secs(1);
/// The EtherType for local experiments, which a peer's stack ignores.
const PROBE_ETHERTYPE: [u8; 2] = [0x88, 0xb5];

/// Tells the link monitor that a certified host has ended a pause.
#[derive(Debug, Clone)]
pub(crate) struct PauseEnd {
    peer: Arc<OnceLock<String>>,
    monitor: Waker,
}

impl PauseEnd {
    pub(crate) fn new(monitor: Waker) -> Self {
        Self { peer: Arc::default(), monitor }
    }

    /// The name of the host that has completed a handshake, if one has.
    pub(crate) fn peer(&self) -> Option<&str> {
        self.peer.get().map(String::as_str)
    }
}

#[derive(Debug)]
pub(super) struct Pause {
    end: PauseEnd,
    former_peers: Vec<Mac>,
    probe_former_at: Duration,
    /// The source of the latest CLL frame. Anyone can forge it, so it only prompts a handshake.
    heard: Option<Mac>,
    probe_heard_at: Duration,
}

impl Pause {
    pub(super) fn new(end: PauseEnd, former_peers: impl Iterator<Item = Mac>) -> Self {
        Self {
            end,
            former_peers: former_peers.take(MAX_FORMER_PEERS).collect(),
            probe_former_at: Duration::ZERO,
            heard: None,
            probe_heard_at: Duration::ZERO,
        }
    }

    /// Whether plaintext still passes.
    pub(super) fn is_on(&self) -> bool {
        self.end.peer().is_none()
    }

    /// Whether a plain frame from the wire goes to the host. An interface on top of the TAP has a
    /// VLAN or a MAC of its own, and keeps its protected addresses, so it stays cut off.
    pub(super) fn lets_in(&self, host: &Credentials, frame: &[u8]) -> bool {
        let is_for_host = |to| to == host.mac().0 || !Mac(to).is_unicast();
        self.is_on()
            && untagged(frame).is_some_and(|frame| is_for_host(frame.get_destination().octets()))
    }

    /// The same for a frame from the host. An open IPv6 socket goes on sending from an address that
    /// the host has lost, which IPv4 does not.
    pub(super) fn lets_out(&self, host: &Credentials, frame: &[u8]) -> bool {
        let Some(frame) = untagged(frame) else { return false };
        let ipv6 =
            Ipv6Packet::new(frame.payload()).filter(|_| frame.get_ethertype() == EtherTypes::Ipv6);
        let source =
            ipv6.map(|packet| packet.get_source()).filter(|it| !it.is_unicast_link_local());
        self.is_on()
            && frame.get_source().octets() == host.mac().0
            && source.is_none_or(|source| !host.certificate().addresses().contains(&source.into()))
    }

    pub(super) fn note_cll_frame(&mut self, frame: &[u8]) {
        self.heard = frame.get(6..).and_then(<[u8]>::first_chunk).copied().map(Mac);
    }

    pub(super) fn end(&self, peer: &str) {
        let _ = self.end.peer.set(peer.to_owned());
        self.end.monitor.wake();
    }

    /// Begins the handshakes that are due.
    pub(super) fn probe(&mut self, endpoint: &mut Endpoint, now: Now) {
        if now.monotonic >= self.probe_former_at {
            self.probe_former_at = now.monotonic + PROBE_EVERY;
            self.former_peers.iter().for_each(|&mac| begin_handshake(endpoint, now, mac));
        }
        if let Some(mac) = self.heard.take_if(|_| now.monotonic >= self.probe_heard_at) {
            self.probe_heard_at = now.monotonic + PROBE_HEARD_EVERY;
            begin_handshake(endpoint, now, mac);
        }
    }
}

fn untagged(frame: &[u8]) -> Option<EthernetPacket<'_>> {
    let tags = [EtherTypes::Vlan, EtherTypes::PBridge, EtherTypes::QinQ];
    EthernetPacket::new(frame).filter(|frame| !tags.contains(&frame.get_ethertype()))
}

/// The endpoint begins a handshake for any frame to a host with which it has no keys.
fn begin_handshake(endpoint: &mut Endpoint, now: Now, peer: Mac) {
    let frame = [&peer.0[..], &endpoint.credentials().mac().0, &PROBE_ETHERTYPE].concat();
    let mut buffer = vec![0; frame.len() + OVERHEAD];
    buffer[HEADROOM..][..frame.len()].copy_from_slice(&frame);
    if peer.is_unicast() {
        let _ = endpoint.handle_outbound(now, &mut buffer, frame.len());
    }
}
