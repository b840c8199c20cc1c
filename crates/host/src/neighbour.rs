//! ARP and neighbour discovery, for the probes of `doctor` and the forgery of the demo.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cll_pki::Mac;
use pnet_packet::{
    MutablePacket, Packet,
    arp::{ArpHardwareTypes, ArpOperation, ArpOperations, ArpPacket, MutableArpPacket},
    ethernet::{EtherType, EtherTypes, EthernetPacket, MutableEthernetPacket},
    icmpv6::{
        self, Icmpv6Packet, Icmpv6Types,
        ndp::{MutableNeighborSolicitPacket, NdpOption, NdpOptionTypes, NeighborAdvertPacket},
    },
    ip::IpNextHeaderProtocols,
    ipv6::{Ipv6Packet, MutableIpv6Packet},
};

const SIZED: &str = "the buffer was made for this packet";
/// A neighbour solicitation with the option that holds its source's MAC.
const SOLICITATION_LEN: usize = 32;

/// A frame that asks who has `target`. ARP comes from `source`; without that it is a probe as in
/// RFC 5227. Neighbour discovery comes from the link-local address.
pub(crate) fn solicitation(mac: Mac, source: Option<Ipv4Addr>, target: IpAddr) -> Vec<u8> {
    match target {
        IpAddr::V4(target) => {
            let sender = (mac, source.unwrap_or(Ipv4Addr::UNSPECIFIED));
            arp(ArpOperations::Request, sender, (Mac([0; 6]), target), Mac::BROADCAST)
        }
        IpAddr::V6(target) => neighbour_solicitation(mac, target),
    }
}

/// A frame that tells `target` which MAC and address `sender` has.
pub(crate) fn arp_reply(sender: (Mac, Ipv4Addr), target: (Mac, Ipv4Addr)) -> Vec<u8> {
    arp(ArpOperations::Reply, sender, target, target.0)
}

/// The source of `frame`, if it answers a solicitation for `target`.
pub(crate) fn advertiser(frame: &[u8], target: IpAddr) -> Option<Mac> {
    let ethernet = EthernetPacket::new(frame)?;
    let advertised: IpAddr = match ethernet.get_ethertype() {
        EtherTypes::Arp => {
            let arp = ArpPacket::new(ethernet.payload())?;
            (arp.get_operation() == ArpOperations::Reply)
                .then(|| arp.get_sender_proto_addr())?
                .into()
        }
        EtherTypes::Ipv6 => {
            let ip = Ipv6Packet::new(ethernet.payload())?;
            let icmp = NeighborAdvertPacket::new(ip.payload())?;
            let is_advertisement = ip.get_next_header() == IpNextHeaderProtocols::Icmpv6
                && icmp.get_icmpv6_type() == Icmpv6Types::NeighborAdvert;
            is_advertisement.then(|| icmp.get_target_addr())?.into()
        }
        _ => return None,
    };
    (advertised == target).then(|| Mac(ethernet.get_source().octets()))
}

fn arp(
    operation: ArpOperation,
    sender: (Mac, Ipv4Addr),
    target: (Mac, Ipv4Addr),
    to: Mac,
) -> Vec<u8> {
    let mut arp = MutableArpPacket::owned(vec![0; ArpPacket::minimum_packet_size()]).expect(SIZED);
    arp.set_hardware_type(ArpHardwareTypes::Ethernet);
    arp.set_protocol_type(EtherTypes::Ipv4);
    arp.set_hw_addr_len(6);
    arp.set_proto_addr_len(4);
    arp.set_operation(operation);
    arp.set_sender_hw_addr(sender.0.0.into());
    arp.set_sender_proto_addr(sender.1);
    arp.set_target_hw_addr(target.0.0.into());
    arp.set_target_proto_addr(target.1);
    ethernet(sender.0, to, EtherTypes::Arp, arp.packet())
}

fn neighbour_solicitation(mac: Mac, target: Ipv6Addr) -> Vec<u8> {
    let [.., a, b, c] = target.octets();
    let group = Ipv6Addr::from([0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, a, b, c]);
    let source = cll_linux::datagram::link_local(&mac.0);

    let mut icmp = MutableNeighborSolicitPacket::owned(vec![0; SOLICITATION_LEN]).expect(SIZED);
    icmp.set_icmpv6_type(Icmpv6Types::NeighborSolicit);
    icmp.set_target_addr(target);
    let option_type = NdpOptionTypes::SourceLLAddr;
    icmp.set_options(&[NdpOption { option_type, length: 1, data: mac.0.to_vec() }]);
    let checksum =
        icmpv6::checksum(&Icmpv6Packet::new(icmp.packet()).expect(SIZED), &source, &group);
    icmp.set_checksum(checksum);

    let len = Ipv6Packet::minimum_packet_size() + SOLICITATION_LEN;
    let mut ip = MutableIpv6Packet::owned(vec![0; len]).expect(SIZED);
    ip.set_version(6);
    ip.set_payload_length(SOLICITATION_LEN as u16);
    ip.set_next_header(IpNextHeaderProtocols::Icmpv6);
    ip.set_hop_limit(255);
    ip.set_source(source);
    ip.set_destination(group);
    ip.set_payload(icmp.packet());
    ethernet(mac, Mac([0x33, 0x33, 0xff, a, b, c]), EtherTypes::Ipv6, ip.packet())
}

fn ethernet(from: Mac, to: Mac, ethertype: EtherType, payload: &[u8]) -> Vec<u8> {
    let len = EthernetPacket::minimum_packet_size() + payload.len();
    let mut frame = MutableEthernetPacket::owned(vec![0; len]).expect(SIZED);
    frame.set_source(from.0.into());
    frame.set_destination(to.0.into());
    frame.set_ethertype(ethertype);
    frame.payload_mut().copy_from_slice(payload);
    frame.packet().to_vec()
}
