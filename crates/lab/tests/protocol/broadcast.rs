//! Signed broadcast and multicast.

use cll_lab::{ip, mac};
use cll_pki::Mac;

use crate::*;

const WHO_ARE_YOU: u8 = 10;

fn trio() -> Simulator {
    Simulator::new(1, [ALICE, BOB, MALLORY].map(Spec::new))
}

/// Returns the frames that Alice put on the wire for it.
fn broadcast(sim: &mut Simulator, payload: &[u8]) -> Vec<Vec<u8>> {
    let before = sim.wire.len();
    sim.send(ALICE, &packets::broadcast(ALICE, payload));
    sim.run_for(10 * MS);
    sim.wire[before..].iter().filter(|frame| sender(frame) == ALICE).cloned().collect()
}

fn replay(sim: &mut Simulator, frames: &[Vec<u8>]) {
    frames.iter().for_each(|frame| sim.inject_at(BOB, frame));
    sim.run_for(2 * SECOND);
}

#[test]
fn everyone_gets_a_broadcast_or_multicast_as_it_was_sent_and_needs_no_handshake() {
    let mut sim = trio();
    let full = packets::broadcast(ALICE, &[7; 1470 - 28]);
    let group = (Mac([1, 0, 0x5e, 0, 0, 0xfb]), [224, 0, 0, 251].into());
    let multicast = packets::datagram((mac(ALICE), ip(ALICE)), group, 5353, b"who is there?");
    let frames = [full, multicast, packets::arp_request(ALICE, ALICE)];
    frames.iter().for_each(|frame| sim.send(ALICE, frame));
    sim.run_for(10 * MS);
    assert_eq!([&sim[BOB].received, &sim[MALLORY].received], [&frames; 2]);
    assert!(sim.wire.iter().all(|frame| !is_plain(frame) && frame.len() <= 1514));
    assert!(sent(&sim, REQUEST).is_empty());
}

#[test]
fn under_load_frames_share_a_signature_and_wait_under_three_milliseconds() {
    let mut sim = pair(|_| {});
    for n in 0..1000u16 {
        sim.send(ALICE, &packets::broadcast(ALICE, &n.to_be_bytes()));
        sim.run_for(58 * MS / 1000); // 200 Mbit/s of full frames
        assert!(usize::from(n) < sim[BOB].received.len() + 3000 / 58);
    }
    sim.run_for(3 * MS);
    assert_eq!(sim[BOB].datagrams(), (0..1000).map(u16::to_be_bytes).collect::<Vec<_>>());
    assert!(sent(&sim, MANIFEST).len() <= 1000 / 30);
    assert_eq!(sent(&sim, CREDENTIAL).len(), 1);
}

#[test]
fn a_lost_frame_takes_no_other_with_it_and_disorder_loses_none() {
    let mut sim = pair(|_| {});
    (sim.faults.jitter, sim.faults.duplication) = (MS, 0.5);
    lose(&mut sim, 1, |frame| kind(frame) == PART && frame[54] == 7);
    (0..40).for_each(|n| sim.send(ALICE, &packets::broadcast(ALICE, &[n])));
    sim.run_for(SECOND);
    let mut received = sim[BOB].datagrams().concat();
    received.sort_unstable();
    assert_eq!(received, (0..40).filter(|&n| n != 7).collect::<Vec<_>>());
}

#[test]
fn a_newcomer_asks_for_the_certificate_and_loses_nothing() {
    let mut sim = pair(|_| {});
    broadcast(&mut sim, b"first");
    sim.restart(BOB);
    lose(&mut sim, 1, |frame| kind(frame) == WHO_ARE_YOU);
    broadcast(&mut sim, b"second");
    sim.run_for(SECOND);
    assert_eq!(sim[BOB].datagrams(), [b"second"]);
    assert_eq!([WHO_ARE_YOU, CREDENTIAL].map(|kind| sent(&sim, kind).len()), [2, 2]);

    sim.run_for(60 * SECOND);
    assert_eq!(kind(&broadcast(&mut sim, b"third")[0]), CREDENTIAL);
}

#[test]
fn questions_for_a_certificate_draw_few_answers() {
    let mut sim = pair(|_| {});
    let message = [&[1, WHO_ARE_YOU, 0, 6][..], &mac(ALICE).0].concat();
    for _ in 0..1000 {
        sim.inject(&packets::ethernet(mac(MALLORY), Mac::BROADCAST, 0x07d0, &message));
        sim.run_for(MS);
    }
    assert!((10..=22).contains(&sent(&sim, CREDENTIAL).len()));
}

#[test]
fn changing_any_byte_of_a_broadcast_gets_it_refused() {
    let mut sim = pair(|_| {});
    sim.block(|_| true);
    let (first, second) = (broadcast(&mut sim, b"first"), broadcast(&mut sim, b"second"));
    // How many frames a new Bob takes, who hears `earlier` and then `frames`.
    let heard = |earlier: &[Vec<u8>], frames: &[Vec<u8>]| {
        let mut sim = Simulator::new(1, [Spec::new(BOB)]);
        replay(&mut sim, earlier);
        replay(&mut sim, frames);
        sim[BOB].received.len() - earlier.len().min(1)
    };
    for (earlier, genuine) in [(&[][..], &first), (&first, &second)] {
        assert_eq!(heard(earlier, genuine), 1);
        for (index, frame) in genuine.iter().enumerate() {
            for at in 0..frame.len() {
                let mut frames = genuine.clone();
                frames[index][at] ^= 1;
                assert_eq!(heard(earlier, &frames), 0, "frame {index}, byte {at}");
            }
        }
    }
}

#[test]
fn a_replay_is_refused_however_late() {
    let mut sim = pair(|_| {});
    let recording = broadcast(&mut sim, b"once");
    for (pause, later_ones) in [(MS, 0), (SECOND, 40), (200 * SECOND, 0)] {
        sim.run_for(pause);
        (0..later_ones).for_each(|_| _ = broadcast(&mut sim, b"later"));
        replay(&mut sim, &recording);
    }
    assert_eq!(sim[BOB].datagrams().iter().filter(|&payload| payload == b"once").count(), 1);
    assert_eq!(
        [DropReason::Replay, DropReason::StaleTimestamp].map(|reason| sim[BOB].dropped(reason)),
        [2, 1]
    );
}

#[test]
fn a_replay_is_refused_after_a_crash_even_from_a_clock_that_is_ahead() {
    for ahead in [0, 100] {
        let mut sim = pair(|spec| spec.clock_ahead = u32::from(spec.n == ALICE) * ahead * SECOND);
        let mut recording = broadcast(&mut sim, b"saved");
        sim.run_for(10 * SECOND);
        recording.extend(broadcast(&mut sim, b"not saved"));
        assert_eq!(sim[BOB].received.len(), 2);

        sim.restart_from_memory(BOB);
        replay(&mut sim, &recording);
        broadcast(&mut sim, b"new");
        assert_eq!(sim[BOB].datagrams(), [b"new"], "{ahead} s ahead");
    }
}

#[test]
fn the_marks_hold_when_the_clock_comes_back_a_minute_early() {
    let mut sim = pair(|_| {});
    let recording = broadcast(&mut sim, b"once");
    sim.run_for(SECOND);
    sim[BOB].spec.clock_behind = 60 * SECOND;
    sim.restart_from_memory(BOB);
    replay(&mut sim, &recording);
    assert!(sim[BOB].received.is_empty());
}

#[test]
fn an_insider_cannot_broadcast_as_another() {
    let mut sim = trio();
    let everyone = (Mac::BROADCAST, ip(255));
    let smurf = packets::datagram((mac(MALLORY), ip(BOB)), everyone, 7, b"answer me");
    let mut announcement = packets::arp_request(MALLORY, BOB);
    announcement[28..32].copy_from_slice(&ip(BOB).octets());
    let probe = |about| {
        let mut probe = packets::arp_request(MALLORY, about);
        probe[28..32].fill(0);
        probe
    };
    for frame in [smurf, announcement, probe(BOB)] {
        assert_refused(&mut sim, &frame, ALICE, DropReason::SpoofedAddress);
    }
    assert!(arrives(&mut sim, &probe(MALLORY), ALICE, SECOND));
}

#[test]
fn a_host_of_another_ca_is_not_heard() {
    let mut sim = pair(|spec| spec.authority = u8::from(spec.n == ALICE));
    broadcast(&mut sim, b"hello");
    assert!(sim[BOB].received.is_empty());
    assert_eq!(sim[BOB].dropped(DropReason::UntrustedCertificate), 2);
}

#[test]
fn forged_broadcasts_starve_neither_handshakes_nor_other_senders() {
    let mut sim = trio();
    sim.send(MALLORY, &packets::broadcast(MALLORY, b"hello"));
    broadcast(&mut sim, b"hello");
    let mut forged =
        sent(&sim, MANIFEST).into_iter().find(|frame| sender(frame) == MALLORY).unwrap();
    sim.job_time = MS;
    for step in 1..=2000u16 {
        forged[40..42].copy_from_slice(&(step | 0x8000).to_be_bytes());
        forged[8] = if step % 2 == 0 { 0 } else { step as u8 }; // Mallory's MAC, or a new one
        sim.inject_at(BOB, &forged);
        sim.run_for(MS / 20);
        if step == 1000 {
            sim.send(ALICE, &packets::broadcast(ALICE, b"to all"));
            sim.send(ALICE, &packets::udp(ALICE, BOB, b"to Bob"));
        }
    }
    assert_eq!(sim[BOB].received.len(), 4);
    assert!(sim[BOB].dropped(DropReason::Busy) > 1000);
}

#[test]
fn a_floating_address_is_found_at_the_host_that_has_it_now() {
    const FLOATING: u8 = 100;
    let backup = |n| Spec::new(n).with(|spec| spec.template.addresses.push(ip(FLOATING).into()));
    for (active, standby) in [(BOB, 3), (3, BOB)] {
        let mut sim = Simulator::new(1, [Spec::new(ALICE), backup(BOB), backup(3)]);
        sim[standby].is_standby = true;
        sim.send(ALICE, &packets::arp_request(ALICE, FLOATING));
        sim.run_for(10 * MS);
        assert_eq!(
            sim[ALICE].received,
            [packets::arp_reply(active, ALICE, (mac(active), ip(FLOATING)))]
        );
    }
}

#[test]
fn a_packet_for_one_host_is_never_broadcast() {
    let mut sim = connected(|_| {});
    let for_bob = [
        packets::udp(ALICE, BOB, b"secret"),
        packets::ipv6(ALICE, BOB, packets::link_local(ALICE), 59, b"secret"),
    ];
    for mut frame in for_bob {
        frame[..6].copy_from_slice(&[0x33, 0x33, 0, 0, 0, 1]);
        assert!(!arrives(&mut sim, &frame, BOB, SECOND));
    }
    assert!(sent(&sim, PART).is_empty());
}

#[test]
fn a_recording_from_before_the_senders_clock_was_set_reopens_nothing() {
    let mut sim = pair(|spec| spec.clock_behind = u32::from(spec.n == ALICE) * 86_400 * SECOND);
    sim.connect(ALICE, BOB);
    let early = broadcast(&mut sim, b"early");
    sim[ALICE].spec.clock_behind = Duration::ZERO;
    let current = broadcast(&mut sim, b"current");
    (0..3).for_each(|_| [&early, &current].into_iter().for_each(|frames| replay(&mut sim, frames)));
    assert_eq!(sim[BOB].datagrams(), [&b"early"[..], b"current"]);
}

#[test]
fn frames_that_no_credential_will_ever_verify_leave_room_for_the_rest() {
    let mut sim = Simulator::new(1, (1..=6).map(Spec::new));
    (1..=6).for_each(|n| sim.send(n, &packets::broadcast(n, b"hello")));
    sim.run_for(SECOND);
    (0..64).for_each(|_| sim.send(3, &packets::broadcast(3, &[0; 1400])));
    sim.run_for(SECOND);
    let [mut manifest, mut part] = [MANIFEST, PART].map(|kind| sent(&sim, kind).pop().unwrap());
    manifest[18] ^= 1;
    for (source, _) in (4..=6).flat_map(|source| (0..64).map(move |group| (source, group))) {
        (manifest[11], part[11]) = (source, source);
        sim.inject_at(BOB, &manifest);
        (0..32).for_each(|_| sim.inject_at(BOB, &part));
    }
    assert!(arrives(&mut sim, &packets::broadcast(ALICE, &[7; 1400]), BOB, 10 * MS));
}

#[test]
fn stale_manifests_draw_few_handshakes() {
    let mut sim = pair(|_| {});
    let mut stale = broadcast(&mut sim, b"hello").remove(1);
    sim.run_for(200 * SECOND);
    for n in 1..=10_000u16 {
        stale[7..9].copy_from_slice(&n.to_be_bytes());
        sim.inject_at(BOB, &stale);
        sim.run_for(MS);
    }
    let padded = sent(&sim, REQUEST).iter().filter(|frame| is_broadcast(frame)).count();
    assert!(padded <= 3 * 30 && (20..=3 * 30).contains(&(sent(&sim, REQUEST).len() - padded)));
}

#[test]
fn a_handshake_shows_our_start_when_the_clock_comes_back_a_minute_early() {
    let mut sim = pair(|_| {});
    broadcast(&mut sim, b"saved");
    sim.run_for(10 * SECOND);
    let recording = broadcast(&mut sim, b"not saved");
    sim.run_for(5 * SECOND);
    sim[BOB].spec.clock_behind = 60 * SECOND;
    sim.restart_from_memory(BOB);
    sim.connect(BOB, ALICE);
    replay(&mut sim, &recording);
    broadcast(&mut sim, b"new");
    assert_eq!(sim[BOB].datagrams(), [b"new"]);
}

#[test]
fn an_unsaved_broadcast_is_refused_after_a_crash_with_a_clock_that_comes_back_early() {
    for alice in [Spec::new(ALICE), Spec::new(ALICE).version_1()] {
        let mut sim = Simulator::new(1, [alice, Spec::new(BOB)]);
        broadcast(&mut sim, b"saved");
        sim.run_for(30 * SECOND);
        let recording = [sent(&sim, CREDENTIAL), broadcast(&mut sim, b"not saved")].concat();
        sim.run_for(10 * SECOND);
        sim[BOB].spec.clock_behind = 30 * SECOND;
        sim.restart_from_memory(BOB);

        // The attacker also keeps the handshake from happening.
        sim.block(|_| true);
        replay(&mut sim, &recording);
        sim.run_for(3 * SECOND);
        sim.block(|_| false);
        replay(&mut sim, &recording);
        broadcast(&mut sim, b"new");
        assert_eq!(sim[BOB].datagrams(), [b"new"]);
    }
}

#[test]
fn only_a_crash_makes_the_next_broadcast_wait_for_a_handshake() {
    for has_crashed in [true, false] {
        let mut sim = pair(|_| {});
        broadcast(&mut sim, b"before");
        sim.run_for(SECOND);
        if !has_crashed {
            sim.close(BOB);
            sim[BOB].memory = Some(sim.call(BOB, |it, now| it.saved_state(now)));
        }
        sim.restart_from_memory(BOB);
        sim.run_for(SECOND);
        assert!(arrives(&mut sim, &packets::broadcast(ALICE, b"after"), BOB, SECOND));
        assert_eq!(sent(&sim, REQUEST).len(), usize::from(has_crashed));
    }
}

#[test]
fn broadcasts_that_were_dated_ahead_stay_refused_after_the_clock_is_corrected() {
    const AHEAD: Duration = Duration::from_secs(3600);
    for restarts in [false, true] {
        let mut sim = pair(|spec| spec.clock_ahead = u32::from(spec.n == ALICE) * AHEAD);
        sim.connect(ALICE, BOB);
        let recording: Vec<_> = (0..20).flat_map(|n| broadcast(&mut sim, &[n])).collect();
        assert_eq!(sim[BOB].datagrams().len(), 20);
        sim[ALICE].spec.clock_ahead = Duration::ZERO;
        sim.run_for(5 * SECOND);
        broadcast(&mut sim, b"draws a handshake");
        assert!(arrives(&mut sim, &packets::broadcast(ALICE, b"corrected"), BOB, SECOND));
        if restarts {
            sim.restart_from_memory(BOB);
        }

        sim.run_for(AHEAD - 60 * SECOND);
        sim[BOB].received.clear();
        (0..2).for_each(|_| replay(&mut sim, &recording));
        sim.run_for(3 * SECOND);
        broadcast(&mut sim, b"new");
        assert_eq!(sim[BOB].datagrams(), [b"new"]);
    }
}
