//! What a router does with a packet that is too large for the next link: it fragments the packet,
//! or answers with an ICMP error.

use pnet_packet::{
    MutablePacket, Packet,
    ethernet::EtherTypes,
    ip::IpNextHeaderProtocols,
    ipv4::{self, Ipv4Flags, Ipv4Packet, MutableIpv4Packet},
    ipv6::{Ipv6Packet, MutableIpv6Packet},
    util,
};

use crate::wire::Ethernet;

const IPV4_HEADER_LEN: usize = 20;
const IPV6_HEADER_LEN: usize = 40;
/// The longest ICMP error of each family: RFC 1812 and RFC 4443.
const MAX_ICMP_LEN: usize = 576;
const MAX_ICMPV6_LEN: usize = 1280;
/// Every IPv4 link carries packets of this length.
const MIN_MTU: usize = 68;

pub(crate) enum Remedy {
    /// Frames to send in place of the original.
    Fragments(Vec<Vec<u8>>),
    /// A frame for the sender's stack.
    Error(Vec<u8>),
}

/// `None` if the frame holds no IP packet.
///
/// A sender heeds no ICMP error about a broadcast or multicast, so that is fragmented in any case.
/// `new_id` gives the identification for a packet that its sender did not mean to be fragmented.
pub(crate) fn remedy(frame: &[u8], mtu: usize, new_id: impl FnOnce() -> [u8; 4]) -> Option<Remedy> {
    let (header, packet) = Ethernet::parse(frame).ok().filter(|_| mtu >= MIN_MTU)?;
    let back = Ethernet { destination: header.source, source: header.destination, ..header };
    let is_unicast = header.destination.is_unicast();
    let fragments = if header.ethertype == EtherTypes::Ipv6.0 {
        let ip = Ipv6Packet::new(packet)?;
        if is_unicast {
            return Some(Remedy::Error(back.frame(&packet_too_big(&ip, mtu)?)));
        }
        ipv6_fragments(&ip, mtu, new_id())?
    } else {
        let ip = Ipv4Packet::new(packet).filter(|_| header.ethertype == EtherTypes::Ipv4.0)?;
        if is_unicast && ip.get_flags() & Ipv4Flags::DontFragment != 0 {
            return Some(Remedy::Error(back.frame(&fragmentation_needed(&ip, mtu)?)));
        }
        let mut ip = MutableIpv4Packet::owned(packet.to_vec())?;
        if ip.get_flags() == Ipv4Flags::DontFragment && ip.get_fragment_offset() == 0 {
            ip.set_flags(0);
            ip.set_identification(u32::from_be_bytes(new_id()) as u16);
        }
        ipv4_fragments(&ip.to_immutable(), mtu)?
    };
    Some(Remedy::Fragments(fragments.iter().map(|it| header.frame(it)).collect()))
}

/// `None` if the packet has a header that each fragment would have to repeat.
fn ipv6_fragments(whole: &Ipv6Packet<'_>, mtu: usize, id: [u8; 4]) -> Option<Vec<Vec<u8>>> {
    use IpNextHeaderProtocols::{Hopopt, Ipv6Frag, Ipv6Opts, Ipv6Route};
    // `position` is the offset in bytes, with the flag "more fragments" as its lowest bit.
    let (next, position, id, payload) = match whole.get_next_header() {
        next if [Hopopt, Ipv6Opts, Ipv6Route].contains(&next) => return None,
        next if next == Ipv6Frag => {
            let (&[next, _, high, low, id @ ..], rest) =
                whole.payload().split_first_chunk::<8>()?;
            (next, u16::from_be_bytes([high, low]), id, rest)
        }
        next => (next.0, 0, id, whole.payload()),
    };
    let step = (mtu - IPV6_HEADER_LEN - 8) & !7;
    let fragment = |(index, piece): (usize, &[u8])| {
        let has_more = (index + 1) * step < payload.len();
        let position = position.checked_add((index * step) as u16)? | u16::from(has_more);
        let header = &whole.packet()[..IPV6_HEADER_LEN];
        let mut bytes = [header, &[next, 0], &position.to_be_bytes(), &id, piece].concat();
        let mut ip = MutableIpv6Packet::new(&mut bytes)?;
        ip.set_next_header(Ipv6Frag);
        ip.set_payload_length(8 + piece.len() as u16);
        Some(bytes)
    };
    payload.chunks(step).enumerate().map(fragment).collect()
}

fn ipv4_fragments(whole: &Ipv4Packet<'_>, mtu: usize) -> Option<Vec<Vec<u8>>> {
    let header = whole.packet().get(..usize::from(whole.get_header_length()) * 4)?;
    let (payload, step) = (whole.payload(), (mtu - header.len()) & !7);
    let fragment = |(index, piece): (usize, &[u8])| {
        let mut bytes = [header, piece].concat();
        let mut ip = MutableIpv4Packet::new(&mut bytes)?;
        ip.set_total_length((header.len() + piece.len()) as u16);
        ip.set_fragment_offset(whole.get_fragment_offset() + (index * step / 8) as u16);
        if (index + 1) * step < payload.len() {
            ip.set_flags(Ipv4Flags::MoreFragments);
        }
        ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
        Some(bytes)
    };
    payload.chunks(step).enumerate().map(fragment).collect()
}

/// An ICMP message without its checksum, which quotes as much of `packet` as fits in `room`.
fn quoting(kind: [u8; 2], mtu: usize, packet: &[u8], room: usize) -> Vec<u8> {
    let quote = &packet[..packet.len().min(room - 8)];
    [&kind[..], &[0; 2], &(mtu as u32).to_be_bytes(), quote].concat()
}

fn fragmentation_needed(original: &Ipv4Packet<'_>, mtu: usize) -> Option<Vec<u8>> {
    let mut icmp = quoting([3, 4], mtu, original.packet(), MAX_ICMP_LEN - IPV4_HEADER_LEN);
    let checksum = util::checksum(&icmp, 1);
    icmp[2..4].copy_from_slice(&checksum.to_be_bytes());
    let mut bytes = [&[0; IPV4_HEADER_LEN][..], &icmp].concat();
    let mut ip = MutableIpv4Packet::new(&mut bytes)?;
    ip.set_version(4);
    ip.set_header_length(5);
    ip.set_total_length((IPV4_HEADER_LEN + icmp.len()) as u16);
    ip.set_ttl(64);
    ip.set_next_level_protocol(IpNextHeaderProtocols::Icmp);
    ip.set_source(original.get_destination());
    ip.set_destination(original.get_source());
    ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
    Some(bytes)
}

fn packet_too_big(original: &Ipv6Packet<'_>, mtu: usize) -> Option<Vec<u8>> {
    let icmp = quoting([2, 0], mtu, original.packet(), MAX_ICMPV6_LEN - IPV6_HEADER_LEN);
    let (from, to) = (original.get_destination(), original.get_source());
    let checksum = util::ipv6_checksum(&icmp, 1, &[], &from, &to, IpNextHeaderProtocols::Icmpv6);
    let mut bytes = [&[0; IPV6_HEADER_LEN][..], &icmp].concat();
    let mut ip = MutableIpv6Packet::new(&mut bytes)?;
    ip.set_version(6);
    ip.set_payload_length(icmp.len() as u16);
    ip.set_next_header(IpNextHeaderProtocols::Icmpv6);
    ip.set_hop_limit(64);
    ip.set_source(from);
    ip.set_destination(to);
    ip.payload_mut()[2..4].copy_from_slice(&checksum.to_be_bytes());
    Some(bytes)
}
