//! Frames are built with `pnet`'s checksums, so that ours are held against another's.

use std::net::{Ipv4Addr, Ipv6Addr};

use pnet_packet::{ip::IpNextHeaderProtocol, util};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

#[derive(Debug, Clone, Copy)]
struct Flow {
    ipv6: bool,
    tcp: bool,
    port: u8,
}

const TCP4: Flow = Flow { ipv6: false, tcp: true, port: 1 };
const TCP6: Flow = Flow { ipv6: true, ..TCP4 };

impl Flow {
    fn frame(self, index: usize, offset: usize, payload: &[u8]) -> Vec<u8> {
        let mut transport = vec![0, self.port, 0, 80];
        let (protocol, checksum_at) = if self.tcp {
            transport.extend((u32::MAX - 999).wrapping_add(offset as u32).to_be_bytes());
            transport.extend([0, 0, 0, 7, 0x60, 0x10, 1, 0, 0, 0, 0, 0, 1, 1, 1, 1]);
            (IpNextHeaderProtocol(6), 16)
        } else {
            transport.extend((8 + payload.len() as u16).to_be_bytes());
            transport.extend([0, 0]);
            (IpNextHeaderProtocol(17), 6)
        };
        transport.extend(payload);

        let (len, skip) = (transport.len() as u16, checksum_at / 2);
        let mut frame = vec![2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];
        let checksum = if self.ipv6 {
            let (from, to) = (Ipv6Addr::from([1; 16]), Ipv6Addr::from([2; 16]));
            frame.extend([0x86, 0xdd, 0x60, 0, 0, 0]);
            frame.extend([&len.to_be_bytes()[..], &[protocol.0, 64], &[1; 16], &[2; 16]].concat());
            util::ipv6_checksum(&transport, skip, &[], &from, &to, protocol)
        } else {
            let (from, to) = (Ipv4Addr::from([1; 4]), Ipv4Addr::from([2; 4]));
            frame.extend([0x08, 0x00, 0x45, 0]);
            frame.extend(
                [20 + len, 65_530u16.wrapping_add(index as u16)].map(u16::to_be_bytes).concat(),
            );
            frame.extend([0, 0, 64, protocol.0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2]);
            let checksum = util::checksum(&frame[14..], 5);
            layout::set_word(&mut frame, 24, checksum);
            util::ipv4_checksum(&transport, skip, &[], &from, &to, protocol)
        };
        layout::set_word(
            &mut transport,
            checksum_at,
            if checksum == 0 { 0xffff } else { checksum },
        );
        [frame, transport].concat()
    }

    fn frames(self, payload: &[u8], segment_len: usize) -> Vec<Vec<u8>> {
        let parts = payload.chunks(segment_len).enumerate();
        parts.map(|(index, part)| self.frame(index, index * segment_len, part)).collect()
    }
}

fn coalesce(offloads: Offloads, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut written = Vec::new();
    let mut write =
        |header: &[u8; HEADER_LEN], frame: &[u8]| written.push([header, frame].concat());
    let mut coalescer = Coalescer::new(offloads);
    frames.iter().for_each(|frame| coalescer.push(frame, &mut write));
    coalescer.flush(&mut write);
    written
}

fn segment(reads: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for segmenter in reads.iter().filter_map(|read| Segmenter::new(read)) {
        for index in 0..segmenter.count() {
            let mut out = [0; 2048];
            frames.extend(segmenter.write(index, &mut out).map(|len| out[..len].to_vec()));
        }
    }
    frames
}

fn flows() -> impl Strategy<Value = Flow> {
    (any::<bool>(), any::<bool>()).prop_map(|(ipv6, tcp)| Flow { ipv6, tcp, port: 1 })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sums_agree_with_pnet(bytes in vec(prop_oneof![any::<u8>(), Just(0xff)], 1..3000)) {
        prop_assert_eq!(!checksum::sum(&bytes), util::checksum(&bytes, bytes.len()));
    }

    #[test]
    fn a_run_is_joined_and_cut_back(flow in flows(), payload in vec(any::<u8>(), 1..6000), len in 100..1400usize) {
        let frames = flow.frames(&payload, len);
        let joined = coalesce(Offloads::TcpAndUdp, &frames);
        prop_assert_eq!(joined.len(), 1);
        prop_assert_eq!(segment(&joined), frames);
    }

    #[test]
    fn damage_is_never_repaired_or_spread(flow in flows(), victim in 0..5usize, at in 0..100usize, bit in 0..8u8) {
        let mut frames = flow.frames(&[7; 500], 100);
        frames[victim][at] ^= 1 << bit;
        let mut back = segment(&coalesce(Offloads::TcpAndUdp, &frames));
        back.sort();
        frames.sort();
        prop_assert_eq!(back, frames);
    }

    #[test]
    fn each_flow_keeps_its_order(flow in flows(), steps in vec((0..12u8, 0..8usize, 99..102usize), 1..200)) {
        let mut sent = [(0, 0); 12];
        let frames: Vec<_> = steps.iter().map(|&(port, gap, len)| {
            let (index, offset) = &mut sent[usize::from(port)];
            *offset += usize::from(gap == 0);
            let frame = Flow { port, ..flow }.frame(*index, *offset, &vec![*index as u8; len]);
            (*index, *offset) = (*index + 1, *offset + len);
            frame
        }).collect();
        let by_flow = |mut frames: Vec<Vec<u8>>| {
            frames.sort_by_key(|frame| frame[if flow.ipv6 { 55 } else { 35 }]);
            frames
        };
        prop_assert_eq!(by_flow(segment(&coalesce(Offloads::TcpAndUdp, &frames))), by_flow(frames));
    }

    #[test]
    fn a_damaged_read_never_yields_more_than_it_held(flow in flows(), changes in vec((0..90usize, any::<u8>()), 1..4), len in 0..400usize) {
        let mut read = coalesce(Offloads::TcpAndUdp, &flow.frames(&[7; 300], 100)).remove(0);
        changes.iter().for_each(|&(at, byte)| read[at] = byte);
        read.truncate(len);
        prop_assert!(segment(&[read]).iter().all(|frame| frame.len() <= len));
    }
}

#[test]
fn a_joined_frame_stays_within_the_kernels_limits() {
    for (segment_len, writes) in [(1400, 3), (1000, 3), (500, 5)] {
        let frames = TCP4.frames(&[7; 129_000 - 200], segment_len);
        let joined = coalesce(Offloads::Tcp, &frames);
        assert!(joined.iter().all(|write| write.len() <= HEADER_LEN + 65_535));
        assert!(joined.len() <= writes, "{} writes", joined.len());
        assert_eq!(segment(&joined), frames);
    }
}

#[test]
fn only_what_the_tap_takes_is_joined() {
    let udp = Flow { tcp: false, ..TCP4 }.frames(&[7; 300], 100);
    assert_eq!(coalesce(Offloads::Tcp, &udp).len(), 3);
    assert_eq!(coalesce(Offloads::None, &TCP4.frames(&[7; 300], 100)).len(), 3);
}

#[test]
fn only_the_last_segment_pushes_and_finishes() {
    let mut joined = coalesce(Offloads::Tcp, &TCP4.frames(&[7; 300], 100));
    joined[0][HEADER_LEN + 34 + layout::TCP_FLAGS] |= layout::FIN | layout::PSH;
    let flags: Vec<u8> =
        segment(&joined).iter().map(|frame| frame[34 + layout::TCP_FLAGS]).collect();
    assert_eq!(flags, [0x10, 0x10, 0x19]);
}

/// `frame` behind a virtio header that asks for TCP segments of 100 bytes.
fn with_header(frame: &[u8], flags: u8, checksum_start: usize) -> Vec<u8> {
    let header = Header {
        flags,
        gso_type: if frame[12] == 0x86 { GSO_TCP_V6 } else { GSO_TCP_V4 },
        segment_len: 100,
        checksum_start: checksum_start as u16,
        checksum_offset: if flags == NEEDS_CHECKSUM { 16 } else { 0 },
        ..Header::default()
    };
    [&header.emit(), frame].concat()
}

/// `frame` with IPv4 options, or with two IPv6 extension headers: 24 bytes of padding.
fn with_options(frame: &[u8]) -> Vec<u8> {
    let mut frame = frame.to_vec();
    let is_ipv6 = frame[12] == 0x86;
    let length_at = if is_ipv6 { 18 } else { 16 };
    let length = layout::word(&frame, length_at) + 24;
    layout::set_word(&mut frame, length_at, length);
    if is_ipv6 {
        let mut headers = [0; 24];
        (headers[0], headers[8], headers[9], frame[20]) = (60, frame[20], 1, 0);
        frame.splice(54..54, headers);
    } else {
        frame[14] = 0x4b;
        frame.splice(34..34, [1; 24]);
        let checksum = util::checksum(&frame[14..58], 5);
        layout::set_word(&mut frame, 24, checksum);
    }
    frame
}

#[test]
fn what_a_nic_joined_gets_fresh_checksums() {
    for (flow, tcp_at) in [(TCP4, 34), (TCP6, 54)] {
        let (mut joined, frames) = (flow.frame(0, 0, &[7; 251]), flow.frames(&[7; 251], 100));
        layout::set_word(&mut joined, tcp_at + 16, 0xdead);
        assert_eq!(segment(&[with_header(&joined, DATA_VALID, 0)]), frames);
        assert_eq!(
            segment(&[with_header(&with_options(&joined), DATA_VALID, 0)]),
            frames.iter().map(|frame| with_options(frame)).collect::<Vec<_>>()
        );
        assert!(Segmenter::new(&with_header(&joined, 0, 0)).is_none(), "nobody checked it");
    }
}

#[test]
fn options_and_extension_headers_are_kept() {
    for (flow, tcp_at) in [(TCP4, 34), (TCP6, 54)] {
        let frames = flow.frames(&[7; 251], 100);
        let joined = with_options(&coalesce(Offloads::Tcp, &frames)[0][HEADER_LEN..]);
        assert_eq!(
            segment(&[with_header(&joined, NEEDS_CHECKSUM, tcp_at + 24)]),
            frames.iter().map(|frame| with_options(frame)).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_joined_tunnel_frame_is_refused() {
    let inner = TCP4.frame(0, 0, &[7; 300]);
    let vxlan = [&[8, 0, 0, 0, 0, 0, 1, 0], &inner[..]].concat();
    for (flow, protocol_at, ip_end) in [(TCP4, 23, 34), (TCP6, 20, 54)] {
        let in_udp = Flow { tcp: false, ..flow }.frame(0, 0, &vxlan);
        let carried = |protocol: u8, header: &[u8]| {
            let mut frame = [&in_udp[..ip_end], header, &inner[14..]].concat();
            frame[protocol_at] = protocol;
            frame
        };
        for frame in [carried(47, &[0, 0, 8, 0]), carried(4, &[]), in_udp.clone()] {
            let tcp_at = frame.len() - (inner.len() - 34);
            assert!(Segmenter::new(&with_header(&frame, NEEDS_CHECKSUM, tcp_at)).is_none());
            assert!(Segmenter::new(&with_header(&frame, DATA_VALID, 0)).is_none());
        }
        // With UDP inside UDP, only the offset tells. Without one nothing does.
        for (flags, start) in [(NEEDS_CHECKSUM, ip_end + 16 + 34), (DATA_VALID, 0)] {
            let mut read = with_header(&in_udp, flags, start);
            read[1] = GSO_UDP;
            read[8..10].copy_from_slice(&6u16.to_ne_bytes());
            assert!(Segmenter::new(&read).is_none());
        }
    }
}

#[test]
fn only_the_first_segment_reports_a_reduced_window() {
    for (flow, tcp_at) in [(TCP4, 34), (TCP6, 54)] {
        let frames = flow.frames(&[7; 300], 100);
        let mut joined = coalesce(Offloads::Tcp, &frames);
        let flags_at = tcp_at + layout::TCP_FLAGS;
        joined[0][HEADER_LEN + flags_at] |= layout::CWR;
        // Accurate ECN uses the bit in a counter, and the header does not announce it.
        let counting = segment(&joined);
        assert_eq!(counting.iter().map(|frame| frame[flags_at]).collect::<Vec<_>>(), [0x90; 3]);

        joined[0][1] |= GSO_ECN;
        assert_eq!(segment(&joined), [&counting[..1], &frames[1..]].concat());
    }
}

/// A TCP segment without options, behind an empty virtio header.
fn bare_segment(flow: Flow, index: usize, offset: usize, payload: &[u8]) -> Vec<u8> {
    let mut frame = flow.frame(index, offset, payload);
    let tcp_at = if flow.ipv6 { 54 } else { 34 };
    frame.drain(tcp_at + 20..tcp_at + 24);
    frame[tcp_at + 12] = 0x50;
    let layout = layout::Layout::new(&frame, layout::Transport::Tcp).unwrap();
    layout.write_lengths(&mut frame);
    layout::set_word(&mut frame, tcp_at + 16, 0);
    let pseudo = checksum::add([layout.flow_sum(&frame), (frame.len() - tcp_at) as u16]);
    let sum = !checksum::add([pseudo, util::checksum(&frame[tcp_at..], 8) ^ 0xffff]);
    layout::set_word(&mut frame, tcp_at + 16, sum);
    [&[0; HEADER_LEN][..], &frame].concat()
}

fn cut_within(read: &[u8], max_len: usize) -> Option<Vec<Vec<u8>>> {
    let (segments, mut out) = (Segmenter::new(read)?.within(max_len)?, [0; 2048]);
    (0..segments.count())
        .map(|index| segments.write(index, &mut out).map(|len| out[..len].to_vec()))
        .collect()
}

#[test]
fn tcp_is_cut_smaller_and_nothing_else_is() {
    for (flow, headers) in [(TCP4, 54), (TCP6, 74)] {
        let joined = coalesce(Offloads::Tcp, &flow.frames(&[7; 300], 100));
        assert_eq!(cut_within(&joined[0], headers + 4 + 70), Some(flow.frames(&[7; 300], 70)));

        let lone = bare_segment(flow, 0, 0, &[7; 100]);
        let parts = [bare_segment(flow, 0, 0, &[7; 70]), bare_segment(flow, 1, 70, &[7; 30])];
        assert_eq!(
            cut_within(&lone, headers + 70),
            Some(parts.map(|it| it[HEADER_LEN..].to_vec()).into())
        );

        let mut damaged = lone.clone();
        *damaged.last_mut().unwrap() ^= 1;
        let unusual_options = [&[0; HEADER_LEN][..], &flow.frame(0, 0, &[7; 100])].concat();
        let udp =
            coalesce(Offloads::TcpAndUdp, &Flow { tcp: false, ..flow }.frames(&[7; 300], 100));
        for read in [&damaged, &unusual_options, &udp[0]] {
            assert_eq!(cut_within(read, headers + 70), None);
        }
        assert_eq!(cut_within(&lone, headers), None);
    }
}

#[test]
fn a_syn_announces_no_more_than_fits_and_keeps_a_valid_checksum() {
    for (flow, tcp_at, mss) in [(TCP4, 34, 1430), (TCP6, 54, 1410)] {
        let with = |flags: u8, option: [u8; 4]| {
            let mut frame = flow.frame(0, 0, &[]);
            frame[tcp_at + layout::TCP_FLAGS] = flags;
            frame[tcp_at + 20..].copy_from_slice(&option);
            frame
        };
        let syn = with(2, [2, 4, 5, 180]);
        let clamped = clamp_mss(&syn, 1470, true).unwrap();
        assert_eq!(layout::word(&clamped, tcp_at + 22), mss);
        assert_eq!(util::checksum(&clamped[tcp_at..], 99), util::checksum(&syn[tcp_at..], 99));
        assert_eq!(clamp_mss(&syn, 1470, false).unwrap()[..tcp_at + 22], syn[..tcp_at + 22]);
        for other in [
            with(0x10, [2, 4, 5, 180]),
            with(2, [2, 4, 2, 0]),
            with(2, [1, 1, 2, 4]),
            with(2, [8, 0, 0, 0]),
        ] {
            assert_eq!(clamp_mss(&other, 1470, true), None);
        }
    }
}

#[test]
fn a_checksum_cannot_be_written_over_an_address() {
    for (flow, tcp_at) in [(TCP4, 34), (TCP6, 54)] {
        let is_taken = |start| {
            let mut read = with_header(&flow.frame(0, 0, &[7; 100]), NEEDS_CHECKSUM, start);
            read[1] = GSO_NONE;
            Segmenter::new(&read).is_some()
        };
        assert!(is_taken(tcp_at) && !(0..tcp_at).any(is_taken));
    }
}
