//! Finds the ARP or IP packet in a plain frame, and reads ARP and IPv4.

use std::net::IpAddr;

use super::{
    info::{Discovery, OnPrefix, PacketInfo, Service, UDP, destination_port},
    ipv6,
};
use crate::{
    DropReason::Malformed,
    drops::Result,
    wire::{Ethernet, Reader},
};

const IPV4: u16 = 0x0800;
const ARP: u16 = 0x0806;
const IPV6: u16 = 0x86dd;
const VLAN_TAGS: [u16; 2] = [0x8100, 0x88a8];
/// Below this value the field is not an EtherType but a length, and an LLC header follows.
const MIN_ETHERTYPE: u16 = 0x0600;
/// An LLC header follows this EtherType too, in frames that are too long for a length field.
const JUMBO_LLC: u16 = 0x8870;
const SAP_SNAP: u8 = 0xaa;
const SAPS_OF_IP_AND_ARP: [u8; 2] = [0x06, 0x98];
/// The SNAP organisations whose protocol ids are EtherTypes: RFC 1042's and IEEE 802.1H's.
const ETHERTYPE_OUIS: [[u8; 3]; 2] = [[0, 0, 0], [0, 0, 0xf8]];
/// VLAN tags and SNAP headers together.
const MAX_ENCAPSULATIONS: usize = 2;
const ICMP: u8 = 1;
const IGMP: u8 = 2;
const ICMP_REDIRECT: u8 = 5;
const ICMP_ROUTER_ADVERTISEMENT: u8 = 9;
const IGMP_QUERY: u8 = 0x11;

/// Whether frames of this EtherType are checked for addresses.
pub(crate) fn is_inspected(ethertype: u16) -> bool {
    [IPV4, ARP, IPV6].contains(&ethertype) || VLAN_TAGS.contains(&ethertype)
}

/// Whether a frame is ARP or IP with no VLAN tag.
pub(crate) fn is_ip_or_arp(frame: &[u8]) -> bool {
    Ethernet::parse(frame).is_ok_and(|(header, _)| [IPV4, ARP, IPV6].contains(&header.ethertype))
}

impl PacketInfo {
    pub(crate) fn read(frame: &[u8]) -> Result<Self> {
        Self::read_with_prefixes(frame, &mut |_, _| {})
    }

    pub(crate) fn read_with_prefixes(frame: &[u8], learn: OnPrefix<'_>) -> Result<Self> {
        let (Ethernet { mut ethertype, .. }, payload) = Ethernet::parse(frame)?;
        let mut payload = Reader(payload);
        // Linux takes a frame tagged with VLAN 0 as untagged, so a tag must hide nothing from us.
        for _ in 0..=MAX_ENCAPSULATIONS {
            match ethertype {
                IPV4 => return read_ipv4(payload),
                ARP => return read_arp(payload),
                IPV6 => return ipv6::read(payload, learn),
                _ if VLAN_TAGS.contains(&ethertype) => ethertype = payload.u32()? as u16,
                ..MIN_ETHERTYPE | JUMBO_LLC => match read_llc(&mut payload)? {
                    Some(inner) => ethertype = inner,
                    None => return Ok(Self::default()),
                },
                _ => return Ok(Self::default()),
            }
        }
        Err(Malformed)
    }
}

/// Returns the EtherType in an LLC/SNAP header. Some stacks take IP and ARP in that form.
fn read_llc(llc: &mut Reader<'_>) -> Result<Option<u16>> {
    // The lowest bit of a service access point only marks a group address.
    match llc.u8()? & !1 {
        SAP_SNAP => {
            let [_, _, oui @ .., high, low] = llc.array::<7>()?;
            Ok(ETHERTYPE_OUIS.contains(&oui).then_some(u16::from_be_bytes([high, low])))
        }
        sap if SAPS_OF_IP_AND_ARP.contains(&sap) => Err(Malformed),
        _ => Ok(None),
    }
}

fn read_arp(mut packet: Reader<'_>) -> Result<PacketInfo> {
    const ETHERNET_AND_IPV4: [u8; 6] = [0, 1, 8, 0, 6, 4];
    if packet.array()? != ETHERNET_AND_IPV4 {
        return Err(Malformed);
    }
    let operation = packet.u16()?;
    let (mac, source) = (packet.mac()?, IpAddr::from(packet.array::<4>()?));
    let (_, target) = (packet.mac()?, IpAddr::from(packet.array::<4>()?));
    let info = PacketInfo { mac: Some(mac), ..PacketInfo::default() };
    let discovery = match operation {
        1 if source.is_unspecified() => return Ok(PacketInfo { probe: Some(target), ..info }),
        1 if target != source => Discovery::Solicitation(target),
        1 | 2 => Discovery::Advertisement(source),
        _ => return Err(Malformed),
    };
    Ok(PacketInfo { source: Some(source), discovery: Some(discovery), ..info })
}

fn read_ipv4(mut packet: Reader<'_>) -> Result<PacketInfo> {
    let [first @ 0x45..=0x4f, _] = packet.array()? else {
        return Err(Malformed);
    };
    let (len, [_, _, high, low, _, protocol, _, _]) = (packet.u16()?, packet.array()?);
    let (source, destination) =
        (IpAddr::from(packet.array::<4>()?), IpAddr::from(packet.array::<4>()?));
    let mut info = PacketInfo {
        source: Some(source),
        destination: Some(destination),
        ..PacketInfo::default()
    };
    let header_len = u16::from(first & 0xf) * 4;
    packet.take(usize::from(header_len) - 20)?;
    let is_first_fragment = u16::from_be_bytes([high, low]) & 0x1fff == 0;
    match protocol {
        // udhcpc reads from a packet socket, and takes a later fragment for a whole datagram.
        UDP if is_whole_dhcp_reply(packet, len.saturating_sub(header_len)) => {
            info.service = Service::Dhcp;
        }
        _ if !is_first_fragment => {}
        UDP if matches!(destination_port(packet)?, 67 | 68) => info.service = Service::Dhcp,
        ICMP if matches!(packet.u8()?, ICMP_REDIRECT | ICMP_ROUTER_ADVERTISEMENT) => {
            info.service = Service::RouterOnly;
        }
        IGMP if source.is_unspecified()
            && destination.is_multicast()
            && packet.u8()? != IGMP_QUERY =>
        {
            info.source = None;
        }
        _ => {}
    }
    Ok(info)
}

fn is_whole_dhcp_reply(mut udp: Reader<'_>, len: u16) -> bool {
    matches!(udp.array(), Ok([_, _, 0, 68, high, low]) if [high, low] == len.to_be_bytes())
}
