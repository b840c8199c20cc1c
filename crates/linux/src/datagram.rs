//! Frames inside UDP datagrams, which kernels and NICs can cut, join and spread over queues.
//!
//! The datagrams are sent and received on packet sockets, so the interface needs no address. They
//! go between the link-local IPv6 addresses that follow from the two MACs of the frame inside.
//!
//! This module is for `clld` alone, and is no part of the library's API.

use std::{
    io,
    net::{Ipv6Addr, SocketAddr},
};

use nix::sys::socket::{setsockopt, sockopt::UdpGroSegment};
use pnet_packet::{ip::IpNextHeaderProtocols, ipv6::MutableIpv6Packet, udp::MutableUdpPacket};
use socket2::{Domain, Socket, Type};

use crate::{
    bpf::{self, Condition, Field, Program},
    offload::{self, GSO_UDP, Header, NEEDS_CHECKSUM, checksum},
};

/// The Ethernet, IPv6 and UDP headers in front of a frame.
pub const OVERHEAD: usize = UDP_AT + UDP_LEN;

/// The most frames, and the most bytes of them, that every kernel takes behind one header.
pub(crate) const MAX_SEGMENTS: usize = 64;
pub(crate) const MAX_PAYLOAD_LEN: usize = 65_535 - OVERHEAD;
pub(crate) const SOURCE_PORT: Field = Field::Half(UDP_AT as u32);
pub(crate) const IPV6: u16 = libc::ETH_P_IPV6 as u16;

const IP_AT: usize = 14;
const UDP_AT: usize = IP_AT + 40;
const UDP_LEN: usize = 8;
const CHECKSUM_OFFSET: u16 = 6;

/// The fields of the outer headers that differ between flows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Label {
    /// The UDP source port.
    pub source_port: u16,
    /// The IPv6 header's DSCP.
    pub dscp: u8,
}

/// What a datagram that a [`PacketRing`](crate::PacketRing) has received carries. `None` for any
/// other frame. The checksum is not verified, since the frames inside have tags of their own.
pub fn payload(frame: &mut [u8]) -> Option<&mut [u8]> {
    let (headers, payload) = frame.split_first_chunk_mut::<OVERHEAD>()?;
    let len = usize::from(u16::from_be_bytes([headers[UDP_AT + 4], headers[UDP_AT + 5]]));
    let len = len.saturating_sub(UDP_LEN).min(payload.len());
    (headers[12..IP_AT] == IPV6.to_be_bytes()).then(|| &mut payload[..len])
}

/// What a filter tests to find the datagrams for `port`.
pub(crate) fn conditions(port: u16) -> [Condition; 5] {
    [
        bpf::ETHERTYPE.is(IPV6),
        Field::Length.is_at_least(OVERHEAD as u32),
        Field::Byte(IP_AT as u32 + 6).is(IpNextHeaderProtocols::Udp.0),
        Field::Half(IP_AT as u32 + 24).is(0xfe80u16),
        Field::Half(UDP_AT as u32 + 2).is(port),
    ]
}

/// The virtio header and the outer headers for `frames`, which the kernel cuts at `segment_len`.
pub(crate) fn headers(
    port: u16,
    label: Label,
    frames: &[u8],
    segment_len: usize,
) -> [u8; offload::HEADER_LEN + OVERHEAD] {
    let mut all = [0; offload::HEADER_LEN + OVERHEAD];
    let (virtio, outer) = all.split_at_mut(offload::HEADER_LEN);
    let is_cut = frames.len() > segment_len;
    let header = Header {
        flags: NEEDS_CHECKSUM,
        gso_type: if is_cut { GSO_UDP } else { 0 },
        header_len: if is_cut { OVERHEAD as u16 } else { 0 },
        segment_len: if is_cut { segment_len as u16 } else { 0 },
        checksum_start: UDP_AT as u16,
        checksum_offset: CHECKSUM_OFFSET,
    };
    virtio.copy_from_slice(&header.emit());
    outer[..12].copy_from_slice(&frames[..12]);
    outer[12..IP_AT].copy_from_slice(&IPV6.to_be_bytes());

    let len = (UDP_LEN + frames.len()) as u16;
    let mut ip = MutableIpv6Packet::new(&mut outer[IP_AT..]).expect("the header fits");
    ip.set_version(6);
    ip.set_traffic_class(label.dscp << 2);
    ip.set_payload_length(len);
    ip.set_next_header(IpNextHeaderProtocols::Udp);
    ip.set_hop_limit(64);
    ip.set_source(link_local(&frames[6..12]));
    ip.set_destination(link_local(&frames[..6]));

    let addresses = checksum::sum(&outer[IP_AT + 8..UDP_AT]);
    let mut udp = MutableUdpPacket::new(&mut outer[UDP_AT..]).expect("the header fits");
    udp.set_source(label.source_port);
    udp.set_destination(port);
    udp.set_length(len);
    // The kernel or the NIC goes on from the sum of the pseudo-header.
    udp.set_checksum(checksum::add([addresses, IpNextHeaderProtocols::Udp.0.into(), len]));
    all
}

/// The link-local EUI-64 address of the MAC that `mac` begins with.
pub fn link_local(mac: &[u8]) -> Ipv6Addr {
    let mut octets =
        [0xfe, 0x80, 0, 0, 0, 0, 0, 0, mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, 0, 0, 0];
    octets[13..].copy_from_slice(&mac[3..6]);
    octets.into()
}

/// The kernel joins a port's datagrams only while a UDP socket asks for that. This one takes none.
pub(crate) fn ask_for_gro(port: u16) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV6, Type::DGRAM, None)?;
    socket.attach_filter(&Program::default().otherwise(bpf::REJECT).for_socket())?;
    socket.set_only_v6(true)?;
    socket.set_reuse_port(true)?;
    setsockopt(&socket, UdpGroSegment, &true)?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    Ok(socket)
}
