//! Source and destination validation: a host may use only the addresses that it owns.

use std::net::IpAddr;

use super::lan::Lan;
use crate::{
    DropReason,
    drops::Result,
    identity::AddressOwner,
    packet::{PacketInfo, Service},
};

/// Knows which addresses are behind a router. It may err only by saying no.
pub(crate) trait Topology {
    fn is_remote(&self, address: IpAddr) -> bool;
}

impl Topology for Lan {
    fn is_remote(&self, address: IpAddr) -> bool {
        Lan::is_remote(self, address)
    }
}

/// Checks a packet that came from `sender`.
pub(crate) fn check_source(
    packet: &PacketInfo,
    sender: &impl AddressOwner,
    lan: &impl Topology,
) -> Result {
    if packet.mac.is_some_and(|mac| mac != sender.mac()) {
        return Err(DropReason::SpoofedMac);
    }
    match packet.service {
        Service::None => {}
        Service::Dhcp => return Err(DropReason::UnprotectedProtocol),
        Service::RouterAdvertisement | Service::RouterOnly if sender.is_router() => {}
        Service::RouterAdvertisement | Service::RouterOnly => return Err(DropReason::NotARouter),
    }
    let is_forwarded = |source| packet.discovery.is_none() && routes(sender, source, lan);
    let is_valid = packet.source.is_none_or(|source| sender.owns(source) || is_forwarded(source))
        && packet.claimed().is_none_or(|address| sender.owns(address));
    is_valid.then_some(()).ok_or(DropReason::SpoofedAddress)
}

/// Parses a frame that `sender` has sealed or signed, and checks its source.
pub(crate) fn check_frame(
    frame: &[u8],
    sender: &impl AddressOwner,
    lan: &Lan,
) -> Result<PacketInfo> {
    let packet = PacketInfo::read(frame)?;
    check_source(&packet, sender, lan).map(|()| packet)
}

/// Checks that `receiver` may see a packet of ours. The stack chose the receiver by its MAC alone,
/// and two certificates can name one MAC.
pub(crate) fn check_destination(
    packet: &PacketInfo,
    receiver: &impl AddressOwner,
    lan: &impl Topology,
) -> Result {
    let may_receive =
        |to: IpAddr| receiver.owns(to) || routes(receiver, to, lan) || to.is_multicast();
    let is_valid = packet.discovery.is_some() || packet.destination.is_none_or(may_receive);
    is_valid.then_some(()).ok_or(DropReason::WrongDestination)
}

/// Checks that a packet of ours may be broadcast. Anyone can read a broadcast, and the stack may
/// have been told that a neighbour has a group MAC.
pub(crate) fn check_broadcast(packet: &PacketInfo, lan: &Lan) -> Result {
    let is_unicast = |to: IpAddr| {
        !to.is_multicast() && (to.is_ipv6() || lan.directory().owners(to).next().is_some())
    };
    if packet.destination.is_some_and(is_unicast) {
        Err(DropReason::WrongDestination)
    } else {
        Ok(())
    }
}

pub(super) fn routes(host: &impl AddressOwner, address: IpAddr, lan: &impl Topology) -> bool {
    host.is_router() && lan.is_remote(address)
}
