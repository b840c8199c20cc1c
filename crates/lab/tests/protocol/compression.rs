//! LZ4 inside an association.

use cll_lab::mac;

use crate::*;

fn wire_len(compresses: [bool; 2], payload: &[u8]) -> usize {
    let mut sim =
        connected(|spec| spec.config.compression = compresses[usize::from(spec.n == BOB)]);
    assert!(arrives(&mut sim, &packets::udp(ALICE, BOB, payload), BOB, MS));
    sim.wire.last().unwrap().len() - 42 - 30
}

#[test]
fn frames_shrink_only_if_both_hosts_want_it_and_never_grow() {
    let (text, mut random) = (b"again and ".repeat(144), fastrand::Rng::with_seed(1));
    assert!(wire_len([true, true], &text) < 100);
    for compresses in [[false, false], [true, false], [false, true]] {
        assert_eq!(wire_len(compresses, &text), 1440);
    }
    let noise: Vec<u8> = (0..1442).map(|_| random.u8(..)).collect();
    assert_eq!(wire_len([true, true], &noise), 1442);
}

#[test]
fn a_frame_expands_to_no_more_than_the_mtu() {
    let mut sim = connected(|spec| {
        (spec.config.compression, spec.config.link_mtu) =
            (true, if spec.n == ALICE { 9000 } else { 1500 });
        version_1(spec); // a later sender knows the receiver's MTU, and keeps to it
    });
    let frame = |len| packets::ethernet(mac(ALICE), mac(BOB), 0x88b5, &vec![0; len]);
    assert!(arrives(&mut sim, &frame(1470), BOB, MS));
    assert_refused(&mut sim, &frame(1471), BOB, DropReason::BadCompression);
}

#[test]
fn compression_hides_no_forgery() {
    let mut sim = connected(|spec| spec.config.compression = true);
    let forged = packets::udp_as(ALICE, BOB, cll_lab::ip(3), 9, &[0; 1000]);
    assert_refused(&mut sim, &forged, BOB, DropReason::SpoofedAddress);
}
