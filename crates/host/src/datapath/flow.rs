//! Which flow a frame of the host's belongs to.

use std::hash::{BuildHasher, RandomState};

use pnet_packet::{
    ethernet::EtherTypes,
    ip::IpNextHeaderProtocols::{Ipv6Frag, Tcp, Udp},
    ipv4::{Ipv4Flags, Ipv4Packet},
    ipv6::Ipv6Packet,
};

/// The dynamic ports of RFC 6335.
const FIRST_SOURCE_PORT: u16 = 0xc000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Flow {
    /// Under a secret key, so that it reveals no address or port.
    pub(super) hash: u64,
    pub(super) dscp: u8,
    pub(super) is_tcp: bool,
}

impl Flow {
    pub(super) fn source_port(self) -> u16 {
        FIRST_SOURCE_PORT | (self.hash >> 48) as u16
    }
}

/// The fields of an IP header that name a flow.
struct Fields<'a> {
    addresses: &'a [u8],
    protocol: u8,
    dscp: u8,
    payload: &'a [u8],
    /// The identification of a fragment, and whether it is the first.
    fragment: Option<(u32, bool)>,
}

#[derive(Debug, Default)]
pub(super) struct Classifier {
    key: RandomState,
    /// The identification and the flow of the last first fragment. The others lack the ports.
    fragmented: (u32, Flow),
}

impl Classifier {
    pub(super) fn classify(&mut self, frame: &[u8]) -> Flow {
        let Some(Fields { addresses, protocol, dscp, payload, fragment }) = read(frame) else {
            return Flow { hash: self.key.hash_one(frame.get(..14)), ..Flow::default() };
        };
        if fragment == Some((self.fragmented.0, false)) {
            return self.fragmented.1;
        }
        let has_ports =
            [Tcp.0, Udp.0].contains(&protocol) && fragment.is_none_or(|(_, is_first)| is_first);
        let ports = payload.get(..4).filter(|_| has_ports);
        let hash = self.key.hash_one((addresses, protocol, ports));
        let flow = Flow { hash, dscp, is_tcp: protocol == Tcp.0 };
        if let Some((id, true)) = fragment {
            self.fragmented = (id, flow);
        }
        flow
    }
}

fn read(frame: &[u8]) -> Option<Fields<'_>> {
    let ethertype = |at: usize| frame.get(at..)?.first_chunk().copied().map(u16::from_be_bytes);
    let at = if ethertype(12)? == EtherTypes::Vlan.0 { 16 } else { 12 };
    let (ethertype, packet) = (ethertype(at)?, &frame[at + 2..]);
    if ethertype == EtherTypes::Ipv4.0 {
        let ip = Ipv4Packet::new(packet)?;
        let is_first = ip.get_fragment_offset() == 0;
        let is_fragment = !is_first || ip.get_flags() & Ipv4Flags::MoreFragments != 0;
        return Some(Fields {
            addresses: &packet[12..20],
            protocol: ip.get_next_level_protocol().0,
            dscp: ip.get_dscp(),
            payload: packet.get(usize::from(ip.get_header_length()) * 4..)?,
            fragment: is_fragment.then(|| (ip.get_identification().into(), is_first)),
        });
    }
    let ip = Ipv6Packet::new(packet).filter(|_| ethertype == EtherTypes::Ipv6.0)?;
    let (mut protocol, mut payload, mut fragment) = (ip.get_next_header().0, &packet[40..], None);
    if protocol == Ipv6Frag.0 {
        let (&[next, _, high, low, ref id @ ..], rest) = payload.split_first_chunk::<8>()?;
        let is_first = u16::from_be_bytes([high, low]) >> 3 == 0;
        (protocol, payload, fragment) = (next, rest, Some((u32::from_be_bytes(*id), is_first)));
    }
    Some(Fields {
        addresses: &packet[8..40],
        protocol,
        dscp: ip.get_traffic_class() >> 2,
        payload,
        fragment,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn datagram(port: u8, fragment: [u8; 2]) -> Vec<u8> {
        let ip = [
            0x45,
            46 << 2,
            0,
            28,
            0,
            7,
            fragment[0],
            fragment[1],
            64,
            17,
            0,
            0,
            192,
            0,
            2,
            1,
            192,
            0,
            2,
            2,
        ];
        [&[0; 12][..], &[8, 0], &ip, &[0, port, 0, 9, 0, 8, 0, 0]].concat()
    }

    #[test]
    fn a_flow_has_its_ports_and_fragments_and_a_secret_hash() {
        let mut classifier = Classifier::default();
        let flow = classifier.classify(&datagram(1, [0, 0]));
        assert_eq!((flow.dscp, flow.is_tcp), (46, false));
        assert_ne!(classifier.classify(&datagram(2, [0, 0])), flow);
        assert_eq!(classifier.classify(&datagram(1, [0x20, 0])), flow);
        assert_eq!(classifier.classify(&datagram(99, [0, 1])), flow);
        assert_ne!(Classifier::default().classify(&datagram(1, [0, 0])), flow);
        let whole = datagram(1, [0, 0]);
        assert!((0..38).all(|len| classifier.classify(&whole[..len]) != flow));
    }
}
