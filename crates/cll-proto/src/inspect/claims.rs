//! Reading what a plain frame says about its sender.

use std::net::IpAddr;

use cll_pki::Mac;

use super::ipv6;
use crate::{
    DropReason::{self, Malformed, UnprotectedProtocol},
    wire::{Ethernet, Reader},
};

const IPV4: u16 = 0x0800;
const ARP: u16 = 0x0806;
const IPV6: u16 = 0x86dd;
const VLAN_TAGS: [u16; 2] = [0x8100, 0x88a8];
const MAX_VLAN_TAGS: usize = 2;
pub(super) const UDP: u8 = 17;

/// A step of ARP or of IPv6 neighbour discovery.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Discovery {
    /// Who has this address?
    Question(IpAddr),
    /// I have this address.
    Answer(IpAddr),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Claims {
    /// The sender's IP address.
    pub(super) source: Option<IpAddr>,
    /// The packet's destination.
    pub(super) destination: Option<IpAddr>,
    /// The sender's MAC, where the payload repeats it.
    pub(super) mac: Option<Mac>,
    pub(crate) discovery: Option<Discovery>,
}

impl Claims {
    pub(crate) fn read(frame: &[u8]) -> Result<Self, DropReason> {
        let (Ethernet { mut ethertype, .. }, payload) = Ethernet::parse(frame)?;
        let mut payload = Reader(payload);
        // Linux takes a frame tagged with VLAN 0 as untagged, so a tag must hide nothing from us.
        for _ in 0..=MAX_VLAN_TAGS {
            match ethertype {
                IPV4 => return read_ipv4(payload),
                ARP => return read_arp(payload),
                IPV6 => return ipv6::read(payload),
                _ if VLAN_TAGS.contains(&ethertype) => ethertype = payload.u32()? as u16,
                _ => return Ok(Self::default()),
            }
        }
        Err(Malformed)
    }
}

fn read_arp(mut packet: Reader<'_>) -> Result<Claims, DropReason> {
    const ETHERNET_AND_IPV4: [u8; 6] = [0, 1, 8, 0, 6, 4];
    if packet.array()? != ETHERNET_AND_IPV4 {
        return Err(Malformed);
    }
    let operation = packet.u16()?;
    let (mac, source) = (packet.mac()?, IpAddr::from(packet.array::<4>()?));
    let (_, target) = (packet.mac()?, IpAddr::from(packet.array::<4>()?));
    let discovery = match operation {
        _ if source.is_unspecified() => return Err(UnprotectedProtocol),
        1 if target != source => Discovery::Question(target),
        1 | 2 => Discovery::Answer(source),
        _ => return Err(Malformed),
    };
    Ok(Claims {
        source: Some(source),
        mac: Some(mac),
        discovery: Some(discovery),
        destination: None,
    })
}

fn read_ipv4(mut packet: Reader<'_>) -> Result<Claims, DropReason> {
    let [first @ 0x45..=0x4f, _, _, _, _, _, high, low, _, protocol, _, _, a, b, c, d] =
        packet.array()?
    else {
        return Err(Malformed);
    };
    let destination = Some(packet.array::<4>()?.into());
    packet.take(usize::from(first & 0xf) * 4 - 20)?;
    let is_first_fragment = u16::from_be_bytes([high, low]) & 0x1fff == 0;
    if protocol == UDP && is_first_fragment {
        refuse_ports(packet, [67, 68])?;
    }
    Ok(Claims { source: Some([a, b, c, d].into()), destination, ..Claims::default() })
}

/// DHCP configures hosts, so no mere neighbour may speak it.
pub(super) fn refuse_ports(mut udp: Reader<'_>, dhcp: [u16; 2]) -> Result<(), DropReason> {
    let (_source, destination) = (udp.u16()?, udp.u16()?);
    if dhcp.contains(&destination) { Err(UnprotectedProtocol) } else { Ok(()) }
}
