//! Applies the plaintext table to frames from the wire.

use std::{net::IpAddr, time::Duration};

use cll_pki::Mac;

use super::{
    addresses::{check_source, routes},
    lan::Lan,
    plaintext::{Case, Rule},
};
use crate::{
    DropReason::{self, Downgrade, NotCll, NotForUs, PlainCopy},
    context::Context,
    drops::Result,
    identity::AddressOwner,
    packet::{self, PacketInfo, Service, dhcp},
    session::Peers,
    wire::Ethernet,
};

/// A plain broadcast that comes this soon after a signed one is taken for its copy.
pub(crate) const COPY_WINDOW: Duration = Duration::from_secs(1);

/// Whether the frame is a snooping switch's query that may pass, whoever has sent it.
pub(crate) fn admit_membership_query(
    cx: &Context,
    lan: &mut Lan,
    (header, frame): (Ethernet, &[u8]),
) -> bool {
    cx.config().has_legacy_hosts()
        && Case::MembershipQuery.is_allowed(cx.config())
        && !lan.directory().has(header.source)
        && packet::is_membership_query(frame)
        && lan.allows_membership_query(cx.now())
}

/// Decides whether the sender may speak plaintext at all, and returns the case that allows it.
/// `has_signed` tells whether the sender has just signed a broadcast.
pub(crate) fn admit_sender(
    cx: &Context,
    (lan, peers): (&mut Lan, &Peers),
    (header, frame): (Ethernet, &[u8]),
    packet: PacketInfo,
    has_signed: impl FnOnce() -> bool,
) -> Result<Case> {
    let (Ethernet { destination, source, .. }, config) = (header, cx.config());
    if destination.is_unicast() && destination != cx.mac() {
        return Err(NotForUs);
    }
    if lan.legacy().get(source).is_some() {
        return Ok(Case::LegacyHost);
    }
    if !lan.directory().has(source) {
        note_neighbour(cx, (lan, peers), source, &packet, frame);
        let mut used = [packet.source, packet.claimed()].into_iter().flatten();
        if packet.source.is_some()
            && packet.service == Service::None
            && packet::is_ip_or_arp(frame)
            && used.all(|address| lan.is_in_legacy_subnet(cx, peers, address))
        {
            return Ok(Case::LegacyHost);
        }
        return Case::UnknownHost.is_allowed(config).then_some(Case::UnknownHost).ok_or(NotCll);
    }
    // Neither a solicitation nor DHCP has a signed twin.
    let may_be_copy = packet.solicited().is_none() && packet.service != Service::Dhcp;
    if !destination.is_unicast()
        && (!Case::UnsignedBroadcast.is_allowed(config) || may_be_copy && has_signed())
    {
        return Err(PlainCopy);
    }
    if !Case::CertifiedHost.is_allowed(config) {
        return Err(if Case::UnknownHost.is_allowed(config) { Downgrade } else { NotCll });
    }
    note_neighbour(cx, (lan, peers), source, &packet, frame);
    Ok(Case::CertifiedHost)
}

/// Checks the addresses in a packet, other than DHCP, from a sender that was admitted.
pub(crate) fn check_packet(
    cx: &Context,
    (lan, peers): (&Lan, &Peers),
    (source, frame): (Mac, &[u8]),
    mut packet: PacketInfo,
) -> Result {
    if let Some(host) = lan.legacy().get(source) {
        // The list of legacy hosts is for this LAN alone, so a VLAN tag is refused too.
        packet::is_ip_or_arp(frame).then_some(()).ok_or(DropReason::UnprotectedProtocol)?;
        // A gateway that sends from its address on another network solicits from that address too.
        if packet.solicited().is_some() {
            packet.source.take_if(|source| routes(host, *source, lan));
        }
        return check_source(&packet, host, lan);
    }
    let mut used = [packet.source, packet.claimed()].into_iter().flatten();
    if packet.mac.is_some_and(|mac| mac != source) {
        Err(DropReason::SpoofedMac)
    } else if packet.service != Service::None && lan.directory().has_router() {
        Err(DropReason::NotARouter)
    } else if used.clone().any(|address| lan.is_certified(cx, peers, address)) {
        Err(Downgrade)
    } else if used.any(|address| lan.legacy().has_address(address)) {
        Err(DropReason::SpoofedAddress)
    } else {
        Ok(())
    }
}

/// Settles a frame from an admitted `sender`, once the checks have given their `verdict`.
pub(crate) fn conclude(cx: &mut Context, sender: Case, verdict: Result) -> Result {
    match verdict {
        Ok(()) => sender.apply(cx, NotCll),
        Err(reason @ (NotForUs | PlainCopy)) => Err(reason),
        // Under `enforce` the frame would have been dropped for its sender, before any check.
        Err(_) if sender.rule(cx.config()) == Rule::Count => Case::FailedCheck.apply(cx, NotCll),
        Err(reason) => Case::FailedCheck.apply(cx, reason),
    }
}

/// Records a sender that is not listed, with what an entry in the list would need.
fn note_neighbour(
    cx: &Context,
    (lan, peers): (&mut Lan, &Peers),
    source: Mac,
    packet: &PacketInfo,
    frame: &[u8],
) {
    let address = packet.source.filter(|address| !address.is_unspecified());
    let is_remote = address.is_some_and(|address| lan.is_remote(address));
    let could_be_listed = |&address: &IpAddr| {
        !is_remote
            && !address.is_multicast()
            && address == address.to_canonical()
            && !lan.is_certified(cx, peers, address)
            && !lan.legacy().has_address(address)
    };
    let address = address.filter(could_be_listed);
    if let Some(neighbour) = lan.neighbours_mut().hear(cx.now(), source, address) {
        let is_for_us = packet.destination.is_some_and(|to| cx.local().owns(to));
        neighbour.is_router |=
            is_remote && is_for_us || packet.service == Service::RouterAdvertisement;
        neighbour.is_dhcp_server |= packet.service == Service::Dhcp
            && dhcp::Packet::parse(frame).is_ok_and(|message| !message.is_from_client());
    }
}
