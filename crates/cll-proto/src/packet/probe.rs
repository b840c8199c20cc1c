//! Probes that ask whether another host uses an address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cll_pki::Mac;
use pnet_packet::{
    MutablePacket,
    arp::{ArpHardwareTypes, ArpOperations, MutableArpPacket},
    ethernet::EtherTypes,
    icmpv6::{Icmpv6Types, ndp::MutableNeighborSolicitPacket},
    ip::IpNextHeaderProtocols,
    ipv6::MutableIpv6Packet,
    util::ipv6_checksum,
};

use crate::wire::Ethernet;

const FITS: &str = "the buffer has the packet's length";

pub(crate) fn address_probe(source: Mac, address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => arp_probe(source, address),
        IpAddr::V6(address) => duplicate_address_detection(source, address),
    }
}

/// An ARP request with no sender address, as in RFC 5227.
fn arp_probe(source: Mac, address: Ipv4Addr) -> Vec<u8> {
    let mut bytes = [0; MutableArpPacket::minimum_packet_size()];
    let mut arp = MutableArpPacket::new(&mut bytes).expect(FITS);
    arp.set_hardware_type(ArpHardwareTypes::Ethernet);
    arp.set_protocol_type(EtherTypes::Ipv4);
    arp.set_hw_addr_len(6);
    arp.set_proto_addr_len(4);
    arp.set_operation(ArpOperations::Request);
    arp.set_sender_hw_addr(source.0.into());
    arp.set_target_proto_addr(address);
    Ethernet { destination: Mac::BROADCAST, source, ethertype: EtherTypes::Arp.0 }.frame(&bytes)
}

/// A neighbour solicitation from no address to the solicited-node group, as in RFC 4862.
fn duplicate_address_detection(source: Mac, address: Ipv6Addr) -> Vec<u8> {
    const ICMP_LEN: usize = MutableNeighborSolicitPacket::minimum_packet_size();
    let [.., a, b, c] = address.octets();
    let group = Ipv6Addr::from([0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, a, b, c]);
    let mut bytes = [0; MutableIpv6Packet::minimum_packet_size() + ICMP_LEN];
    let mut ip = MutableIpv6Packet::new(&mut bytes).expect(FITS);
    ip.set_version(6);
    ip.set_payload_length(ICMP_LEN as u16);
    ip.set_next_header(IpNextHeaderProtocols::Icmpv6);
    ip.set_hop_limit(255);
    ip.set_destination(group);
    let mut icmp = MutableNeighborSolicitPacket::new(ip.payload_mut()).expect(FITS);
    icmp.set_icmpv6_type(Icmpv6Types::NeighborSolicit);
    icmp.set_target_addr(address);
    let (from, protocol) = (Ipv6Addr::UNSPECIFIED, IpNextHeaderProtocols::Icmpv6);
    let checksum = ipv6_checksum(icmp.packet_mut(), 1, &[], &from, &group, protocol);
    icmp.set_checksum(checksum);
    let destination = Mac([0x33, 0x33, 0xff, a, b, c]);
    Ethernet { destination, source, ethertype: EtherTypes::Ipv6.0 }.frame(&bytes)
}
