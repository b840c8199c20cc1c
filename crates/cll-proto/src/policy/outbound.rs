//! Applies the plaintext table to frames of ours for which there is no session.

use std::net::IpAddr;

use cll_pki::Mac;

use super::{addresses::check_destination, lan::Lan, plaintext::Case};
use crate::{
    DropReason,
    context::Context,
    drops::Result,
    packet::{self, PacketInfo},
    session::Peers,
    wire::handshake::Target,
};

/// How a frame travels when there is no session for it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Route {
    Plaintext,
    /// Plaintext, and a brief handshake too, in case the neighbour has come to run CLL.
    PlaintextAndProbe,
    /// The frame waits for a handshake, and is dropped if none comes about.
    Handshake,
    /// The frame waits briefly for a handshake, and then goes in plaintext.
    HandshakeOrPlaintext,
}

/// The route for a solicitation of an address that no connected peer owns.
pub(crate) fn route_solicitation(
    cx: &Context,
    lan: &mut Lan,
    peers: &Peers,
    address: IpAddr,
) -> Route {
    if lan.legacy().has_address(address) {
        return Route::Plaintext;
    }
    if !receiver(cx, lan, peers, None, Some(address)).is_allowed(cx.config()) {
        return Route::Handshake;
    }
    match lan.neighbours_mut().take_handshake_due(cx.now(), address) {
        Some(true) => Route::PlaintextAndProbe,
        Some(false) => Route::Plaintext,
        None => Route::HandshakeOrPlaintext,
    }
}

/// The route for any other unicast frame.
pub(crate) fn route_unicast(
    cx: &mut Context,
    (lan, peers): (&Lan, &Peers),
    (mac, frame): (Mac, &[u8]),
    packet: &PacketInfo,
) -> Result<Route> {
    if let Some(host) = lan.legacy().get(mac) {
        packet::is_ip_or_arp(frame).then_some(()).ok_or(DropReason::WrongDestination)?;
        return check_destination(packet, host, lan).map(|()| Route::Plaintext);
    }
    // An ARP reply names no destination, so it goes by the address that its receiver has used.
    let used = lan.neighbours().addresses_of(mac).filter(|_| packet.discovery.is_some());
    let address = packet
        .destination
        .into_iter()
        .chain(used.filter(|&it| lan.is_in_legacy_subnet(cx, peers, it)))
        .next();
    match receiver(cx, lan, peers, Some(mac), address) {
        case if !case.is_allowed(cx.config()) => Ok(Route::Handshake),
        case if lan.neighbours().has(mac) => {
            case.apply(cx, DropReason::NotCll).map(|()| Route::Plaintext)
        }
        _ => Ok(Route::HandshakeOrPlaintext),
    }
}

/// Sends a frame in plaintext after its handshake has gone unanswered. The table is asked again,
/// since the mode or what we know may have changed while the frame waited.
pub(crate) fn fall_back(
    cx: &mut Context,
    lan: &Lan,
    peers: &Peers,
    target: Target,
    frame: Vec<u8>,
) {
    let mac = if let Target::Mac(mac) = target { Some(mac) } else { None };
    let packet = PacketInfo::read(&frame).unwrap_or_default();
    let address = packet.solicited().or(packet.destination);
    match receiver(cx, lan, peers, mac, address).is_allowed(cx.config()) {
        true => cx.out.transmit(frame),
        false => cx.out.drops.add(DropReason::Downgrade, 1),
    }
}

/// Repeats a signed broadcast in plaintext, if there may be hosts without CLL that can take it.
pub(crate) fn copy_broadcast(cx: &mut Context, frame: Vec<u8>) {
    let is_for_legacy_hosts = cx.config().has_legacy_hosts() && packet::is_ip_or_arp(&frame);
    if is_for_legacy_hosts || Case::BroadcastCopy.is_allowed(cx.config()) {
        cx.out.transmit(frame);
    }
}

fn receiver(
    cx: &Context,
    lan: &Lan,
    peers: &Peers,
    mac: Option<Mac>,
    address: Option<IpAddr>,
) -> Case {
    let is_certified = mac.is_some_and(|mac| lan.directory().has(mac))
        || address.is_some_and(|address| lan.is_certified(cx, peers, address));
    if is_certified {
        Case::CertifiedHost
    } else if address.is_some_and(|address| lan.is_in_legacy_subnet(cx, peers, address)) {
        Case::LegacyHost
    } else {
        Case::UnknownHost
    }
}
