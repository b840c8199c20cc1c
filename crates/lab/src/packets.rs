//! Plain frames, true or false as a test needs them.

use std::net::{Ipv4Addr, Ipv6Addr};

use cll_pki::Mac;
use cll_proto::fast_path::UDP_PORT;
use pnet_packet::{
    MutablePacket,
    arp::{ArpHardwareTypes, ArpOperation, MutableArpPacket},
    ethernet::EtherTypes,
    ip::IpNextHeaderProtocols,
    ipv4::{self, Ipv4Flags, MutableIpv4Packet},
    udp::MutableUdpPacket,
};

use crate::{ip, mac};

/// An Ethernet frame.
pub fn ethernet(from: Mac, to: Mac, ethertype: u16, payload: &[u8]) -> Vec<u8> {
    [&to.0[..], &from.0, &ethertype.to_be_bytes(), payload].concat()
}

fn arp(operation: u16, sender: (Mac, Ipv4Addr), target: Ipv4Addr) -> Vec<u8> {
    let mut bytes = vec![0; MutableArpPacket::minimum_packet_size()];
    let mut arp = MutableArpPacket::new(&mut bytes).unwrap();
    arp.set_hardware_type(ArpHardwareTypes::Ethernet);
    arp.set_protocol_type(EtherTypes::Ipv4);
    arp.set_hw_addr_len(6);
    arp.set_proto_addr_len(4);
    arp.set_operation(ArpOperation(operation));
    arp.set_sender_hw_addr(sender.0.0.into());
    arp.set_sender_proto_addr(sender.1);
    arp.set_target_proto_addr(target);
    bytes
}

/// Host `from` asks everyone for host `about`.
pub fn arp_request(from: u8, about: u8) -> Vec<u8> {
    who_has((mac(from), ip(from)), ip(about))
}

/// An ARP request from any place.
pub fn who_has(from: (Mac, Ipv4Addr), about: Ipv4Addr) -> Vec<u8> {
    ethernet(from.0, Mac::BROADCAST, 0x0806, &arp(1, from, about))
}

/// A truthful ARP reply between any two places.
pub fn is_at(from: (Mac, Ipv4Addr), to: (Mac, Ipv4Addr)) -> Vec<u8> {
    ethernet(from.0, to.0, 0x0806, &arp(2, from, to.1))
}

/// Host `from` tells host `to` that an address is at a MAC.
pub fn arp_reply(from: u8, to: u8, claim: (Mac, Ipv4Addr)) -> Vec<u8> {
    ethernet(mac(from), mac(to), 0x0806, &arp(2, claim, ip(to)))
}

/// A UDP datagram from host `from` to the discard port of host `to`.
pub fn udp(from: u8, to: u8, payload: &[u8]) -> Vec<u8> {
    udp_as(from, to, ip(from), 9, payload)
}

/// A UDP datagram with any source address and port. It has no UDP checksum.
pub fn udp_as(from: u8, to: u8, source: Ipv4Addr, port: u16, payload: &[u8]) -> Vec<u8> {
    datagram((mac(from), source), (mac(to), ip(to)), port, payload)
}

/// A UDP datagram from host `from` to the discard port of everyone.
pub fn broadcast(from: u8, payload: &[u8]) -> Vec<u8> {
    datagram((mac(from), ip(from)), (Mac::BROADCAST, ip(255)), 9, payload)
}

/// A UDP datagram between any two places.
pub fn datagram(from: (Mac, Ipv4Addr), to: (Mac, Ipv4Addr), port: u16, payload: &[u8]) -> Vec<u8> {
    let (len, mut bytes) = (payload.len() as u16, vec![0; 28 + payload.len()]);
    let mut ip = MutableIpv4Packet::new(&mut bytes).unwrap();
    ip.set_version(4);
    ip.set_header_length(5);
    ip.set_total_length(28 + len);
    ip.set_flags(Ipv4Flags::DontFragment);
    ip.set_ttl(64);
    ip.set_next_level_protocol(IpNextHeaderProtocols::Udp);
    ip.set_source(from.1);
    ip.set_destination(to.1);
    ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
    let mut udp = MutableUdpPacket::new(ip.payload_mut()).unwrap();
    udp.set_source(port);
    udp.set_destination(port);
    udp.set_length(8 + len);
    udp.set_payload(payload);
    ethernet(from.0, to.0, EtherTypes::Ipv4.0, &bytes)
}

/// An IPv6 packet whose first header after its own is of the type `next`.
pub fn ipv6(from: u8, to: u8, source: Ipv6Addr, next: u8, payload: &[u8]) -> Vec<u8> {
    let [high, low] = (payload.len() as u16).to_be_bytes();
    let head = [0x60, 0, 0, 0, high, low, next, 255];
    let packet = [&head[..], &source.octets(), &link_local(to).octets(), payload].concat();
    ethernet(mac(from), mac(to), 0x86dd, &packet)
}

/// The link-local IPv6 address that follows from the MAC of host `n`.
pub fn link_local(n: u8) -> Ipv6Addr {
    Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0xff, 0xfe00, n.into())
}

/// `frame` with a VLAN tag.
pub fn tagged(frame: &[u8], vlan: u8) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0, vlan], &frame[12..]].concat()
}

/// `frame` in a datagram for CLL's port, from host `from` to host `to`.
pub fn in_datagram(from: u8, to: u8, frame: &[u8]) -> Vec<u8> {
    let header = [50_000, UDP_PORT, 8 + frame.len() as u16, 0].map(u16::to_be_bytes).concat();
    ipv6(from, to, link_local(from), 17, &[&header, frame].concat())
}

/// The frames in a datagram for CLL's port, if it holds nothing but sealed frames.
pub fn sealed_frames_in(datagram: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (headers, payload) = datagram.split_at_checked(62)?;
    let len = 18 + usize::from(u16::from_be_bytes([*payload.get(16)?, *payload.get(17)?]));
    let is_sealed =
        |frame: &[u8]| frame.starts_with(&[&headers[..12], &[0x07, 0xd0, 1, 1]].concat());
    let is_ours = headers[12..14] == [0x86, 0xdd]
        && headers[20] == 17
        && headers[56..58] == UDP_PORT.to_be_bytes();
    (is_ours && payload.chunks(len).all(is_sealed))
        .then(|| payload.chunks(len).map(<[u8]>::to_vec).collect())
}
