//! Plain frames that a peer could seal with software of its own.

use proptest::{collection::vec, prelude::*};

use super::*;
use crate::{
    DropReason::{self, Malformed, NotARouter, UnprotectedProtocol},
    identity::AddressOwner,
    packet::oversize::{Remedy, remedy},
    policy::{Lan, addresses::check_frame},
};

fn frame(ethertype: u16, packet: &[u8]) -> Vec<u8> {
    [&mac(2).0[..], &mac(1).0, &ethertype.to_be_bytes(), packet].concat()
}

fn ipv4(first: u8, fragment: u16, rest: &[u8]) -> Vec<u8> {
    let ([high, low], len) = (fragment.to_be_bytes(), 20 + rest.len() as u8);
    frame(
        0x0800,
        &[&[first, 0, 0, len, 0, 0, high, low, 64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2], rest]
            .concat(),
    )
}

fn ipv6(next: u8, rest: &[u8]) -> Vec<u8> {
    frame(0x86dd, &[&[0x60, 0, 0, 0, 0, rest.len() as u8, next, 255][..], &[1; 32], rest].concat())
}

fn samples() -> Vec<(Vec<u8>, Option<DropReason>)> {
    let (dhcp, advertisement) = ([0, 67, 0, 68, 0, 8, 0, 0], [&[134][..], &[0; 15]].concat());
    let advertisement = &advertisement[..];
    let options = |next| [next, 0, 1, 4, 0, 0, 0, 0];
    let neighbour = [&[136, 0, 0, 0, 0, 0, 0, 0][..], &[1; 16]].concat();
    let tags = |count: usize| {
        frame(0x8100, &[[0, 0, 0x81, 0].repeat(count - 1), vec![0, 0, 0x88, 0xb5]].concat())
    };
    vec![
        (arp_request(), None),
        (ipv4(0x45, 0, &dhcp), Some(UnprotectedProtocol)),
        (ipv4(0x46, 0x2000, &[&[1; 4][..], &dhcp].concat()), Some(UnprotectedProtocol)),
        // A later fragment that a client on a packet socket would take for a whole reply.
        (ipv4(0x45, 1, &dhcp), Some(UnprotectedProtocol)),
        (ipv4(0x45, 1, &[0, 67, 0, 68, 0, 9, 0, 0]), None),
        (ipv4(0x45, 1, &[0, 67, 0, 69, 0, 8, 0, 0]), None),
        (ipv4(0x45, 1, &[0]), None),
        (ipv4(0x44, 0, &[0; 8]), Some(Malformed)),
        (ipv4(0x65, 0, &[0; 8]), Some(Malformed)),
        (ipv6(17, &[2, 35, 2, 34, 0, 8, 0, 0]), Some(NotARouter)),
        (ipv6(17, &[2, 34, 2, 35, 0, 8, 0, 0]), None),
        (ipv6(58, advertisement), Some(NotARouter)),
        (ipv6(58, &[137, 0, 0, 0, 0, 0, 0, 0]), Some(NotARouter)),
        (ipv6(0, &[&options(43), &options(58), advertisement].concat()), Some(NotARouter)),
        (ipv6(51, &[&[58, 1][..], &[0; 10], advertisement].concat()), Some(NotARouter)),
        (ipv6(60, &[options(60); 9].concat()), Some(Malformed)),
        // A first fragment that leaves the telling header to the second.
        (ipv6(44, &[[60, 0, 0, 1, 0, 0, 0, 0], options(58)].concat()), Some(Malformed)),
        ([ipv6(44, &[58, 0, 0, 1, 0, 0, 0, 0]), vec![128]].concat(), Some(Malformed)),
        (ipv6(44, &[&[58, 0, 0, 1, 0, 0, 0, 0][..], &neighbour].concat()), Some(Malformed)),
        (ipv6(44, &[&[58, 0, 0, 8, 0, 0, 0, 0], advertisement].concat()), None),
        (ipv6(58, &neighbour), None),
        (ipv6(58, &[&neighbour[..], &[2, 0, 0, 0, 0, 0, 0, 0]].concat()), Some(Malformed)),
        (
            ipv6(58, &[&neighbour[..], &[2, 1], &mac(9).0, &[2, 1], &mac(1).0].concat()),
            Some(DropReason::SpoofedMac),
        ),
        (tags(2), None),
        (tags(3), Some(Malformed)),
    ]
}

/// Host 1, if it owned every address or none.
struct Host {
    owns_all: bool,
}

impl AddressOwner for Host {
    fn mac(&self) -> Mac {
        mac(1)
    }

    fn owns(&self, _: std::net::IpAddr) -> bool {
        self.owns_all
    }

    fn is_router(&self) -> bool {
        false
    }
}

fn verdict(frame: &[u8], owns_all: bool) -> Result<(), DropReason> {
    check_frame(frame, &Host { owns_all }, &Lan::default()).map(drop)
}

#[test]
fn no_header_hides_what_follows_it() {
    for (index, (frame, expected)) in samples().into_iter().enumerate() {
        assert_eq!(verdict(&frame, true).err(), expected, "sample {index}");
    }
}

#[test]
fn ip_and_arp_inside_llc_are_checked_like_any_other() {
    let snap = |outer, oui: u8, inner: &[u8]| {
        frame(outer, &[&[0xaa, 0xaa, 3, 0, 0, oui], &inner[12..]].concat())
    };
    for inner in [arp_request(), ipv4(0x45, 0, &[0; 8]), ipv6(59, &[])] {
        for (outer, oui) in [(100, 0), (100, 0xf8), (0x8870, 0)] {
            let verdicts = [true, false].map(|owns| verdict(&snap(outer, oui, &inner), owns));
            assert_eq!(verdicts, [Ok(()), Err(DropReason::SpoofedAddress)]);
        }
        assert_eq!(verdict(&snap(100, 0x0c, &inner), false), Ok(()), "a vendor's own protocol");
    }
    assert_eq!(verdict(&frame(100, &[0x06, 0x06, 3, 0x45]), true), Err(Malformed));
    assert_eq!(verdict(&frame(100, &[0x42, 0x42, 3, 0]), false), Ok(()), "spanning tree");
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn however_it_is_damaged_an_ip_frame_needs_its_senders_address(
        sample in any::<prop::sample::Index>(),
        changes in vec((14..100usize, 0..=255u8), 0..4),
        len in 14..120usize,
    ) {
        let mut frame = sample.get(&samples()).0.clone();
        frame.truncate(len);
        for (at, byte) in changes {
            frame.get_mut(at).into_iter().for_each(|old| *old = byte);
        }
        prop_assert!(verdict(&frame, false).is_err() || frame[12] == 0x81);
    }

    #[test]
    fn however_it_is_damaged_an_oversized_frames_fragments_fit_and_a_group_gets_no_error(
        sample in any::<prop::sample::Index>(),
        changes in vec((14..70usize, 0..=255u8), 0..4),
        is_group: bool,
        mtu in 0..300usize,
    ) {
        let mut frame = sample.get(&samples()).0.clone();
        frame.resize(400, 0);
        frame[0] |= u8::from(is_group);
        // This adds 256 to the packet's length.
        let length_at = if frame[12] == 0x86 { 18 } else { 16 };
        frame[length_at] = 1;
        changes.into_iter().for_each(|(at, byte)| frame[at] = byte);
        match remedy(&frame, mtu, || [7; 4]) {
            Some(Remedy::Fragments(all)) => prop_assert!(all.iter().all(|it| it.len() <= 14 + mtu)),
            Some(Remedy::Error(_)) => prop_assert!(!is_group),
            None => {}
        }
    }
}
