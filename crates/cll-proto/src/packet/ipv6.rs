//! Reads an IPv6 packet's addresses, and looks through its extension headers.

use std::{net::IpAddr, time::Duration};

use cll_pki::Mac;
use ipnet::IpNet;

use super::info::{Discovery, OnPrefix, PacketInfo, Service, UDP, destination_port};
use crate::{
    DropReason::{Malformed, SpoofedMac},
    drops::Result,
    wire::Reader,
};

const MAX_EXTENSION_HEADERS: usize = 8;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const ICMP: u8 = 58;
const DESTINATION_OPTIONS: u8 = 60;

const DHCP_CLIENT_PORT: u16 = 546;

const LISTENER_REPORTS: [u8; 3] = [131, 132, 143];
const ROUTER_SOLICITATION: u8 = 133;
const ROUTER_ADVERTISEMENT: u8 = 134;
const NEIGHBOUR_SOLICITATION: u8 = 135;
const NEIGHBOUR_ADVERTISEMENT: u8 = 136;
const REDIRECT: u8 = 137;
const LINK_ADDRESS_OPTIONS: [u8; 2] = [1, 2];
const PREFIX_OPTION: u8 = 3;
const ON_LINK_OR_AUTONOMOUS: u8 = 0xc0;

/// The MAC whose modified EUI-64 form is the second half of this IPv6 address.
pub(crate) fn eui64_mac(address: IpAddr) -> Option<Mac> {
    let IpAddr::V6(address) = address else { return None };
    let [.., a, b, c, 0xff, 0xfe, d, e, f] = address.octets() else { return None };
    Some(Mac([a ^ 2, b, c, d, e, f]))
}

pub(super) fn read(mut packet: Reader<'_>, learn: OnPrefix<'_>) -> Result<PacketInfo> {
    let [0x60..=0x6f, _, _, _, high, low, mut next, _] = packet.array()? else {
        return Err(Malformed);
    };
    let source = IpAddr::from(packet.array::<16>()?);
    let destination = Some(packet.array::<16>()?.into());
    // The kernel ignores what lies beyond the stated length, so we must too.
    let mut packet = Reader(packet.take(u16::from_be_bytes([high, low]).into())?);
    let info = PacketInfo { source: Some(source), destination, ..PacketInfo::default() };
    let mut is_fragment = false;

    for _ in 0..=MAX_EXTENSION_HEADERS {
        match next {
            HOP_BY_HOP | ROUTING | DESTINATION_OPTIONS | AUTHENTICATION => {
                let unit = if next == AUTHENTICATION { 4 } else { 8 };
                let [following, len] = packet.array()?;
                packet.take(6 + usize::from(len) * unit)?;
                next = following;
            }
            FRAGMENT => {
                let [following, _, high, low, ..] = packet.array::<8>()?;
                if u16::from_be_bytes([high, low]) >> 3 != 0 {
                    return Ok(info); // only the first fragment holds headers to check
                }
                (next, is_fragment) = (following, true);
            }
            ICMP => return read_icmp(packet, info, is_fragment, learn),
            UDP if destination_port(packet)? == DHCP_CLIENT_PORT => {
                return Ok(PacketInfo { service: Service::RouterOnly, ..info });
            }
            _ => return Ok(info),
        }
    }
    Err(Malformed)
}

fn read_icmp(
    mut icmp: Reader<'_>,
    mut info: PacketInfo,
    is_fragment: bool,
    learn: OnPrefix<'_>,
) -> Result<PacketInfo> {
    let kind = icmp.u8()?;
    let is_anonymous = info.source.is_some_and(|source| source.is_unspecified())
        && info.destination.is_some_and(|to| to.is_multicast());
    // A host sends these messages before it has an address.
    if is_anonymous
        && (LISTENER_REPORTS.contains(&kind)
            || matches!(kind, ROUTER_SOLICITATION | NEIGHBOUR_SOLICITATION))
    {
        info.source = None;
    }
    if !(ROUTER_SOLICITATION..=REDIRECT).contains(&kind) {
        return Ok(info);
    }
    if is_fragment {
        return Err(Malformed); // RFC 6980: options could hide in a later fragment
    }
    icmp.take(7)?;
    let mut target = || icmp.array::<16>().map(IpAddr::from);
    match kind {
        NEIGHBOUR_SOLICITATION if is_anonymous => info.probe = Some(target()?),
        NEIGHBOUR_SOLICITATION => info.discovery = Some(Discovery::Solicitation(target()?)),
        NEIGHBOUR_ADVERTISEMENT => info.discovery = Some(Discovery::Advertisement(target()?)),
        // A redirect names another host's MAC. A false MAC gains nothing, since a packet is
        // sealed only for the owner of its destination.
        REDIRECT => return Ok(PacketInfo { service: Service::RouterOnly, ..info }),
        ROUTER_ADVERTISEMENT => {
            icmp.take(8)?;
            info.service = Service::RouterAdvertisement;
        }
        _ => {}
    }
    while !icmp.0.is_empty() {
        let [option, len] = icmp.array()?;
        let mut value = Reader(icmp.take((usize::from(len) * 8).checked_sub(2).ok_or(Malformed)?)?);
        if LINK_ADDRESS_OPTIONS.contains(&option) {
            let mac = value.mac()?;
            if info.mac.replace(mac).is_some_and(|earlier| earlier != mac) {
                return Err(SpoofedMac);
            }
        } else if (kind, option) == (ROUTER_ADVERTISEMENT, PREFIX_OPTION) {
            let ([prefix_len, flags], lifetime, _) = (value.array()?, value.u32()?, value.u64()?);
            let network =
                IpNet::new(value.array::<16>()?.into(), prefix_len).map_err(|_| Malformed)?;
            if flags & ON_LINK_OR_AUTONOMOUS != 0 {
                learn(network, Duration::from_secs(lifetime.into()));
            }
        }
    }
    Ok(info)
}
