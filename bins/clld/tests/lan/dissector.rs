//! Wireshark's dissector, on frames from the simulator.

use std::{collections::BTreeSet, process::Command};

use cll_lab::{
    beacon,
    dhcp::{Kind, Message},
    flood::{Aim, Forger, Style},
    packets,
    sim::{self, Dhcp, FRAME_TIME, Simulator, Spec},
};
use cll_pki::Mac;
use cll_proto::{Cipher, Defence, ETHERTYPE};

use crate::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/wireshark/cll.lua");
const SECOND: Duration = Duration::from_secs(1);
const SOLVED: u8 = 8;

fn from_beacon_server(message: &[u8]) -> Vec<u8> {
    packets::ethernet(mac(99), Mac::BROADCAST, ETHERTYPE, message)
}

/// Handshakes, a lease, broadcasts and a revocation, with a cipher that hides nothing.
fn ordinary_day() -> Vec<Vec<u8>> {
    let server = Spec::new(2).with(|spec| spec.dhcp = Some(Dhcp::Server(0)));
    let specs = [Spec::new(1), server, Spec::dhcp_client(130)].map(|mut spec| {
        (spec.config.cipher, spec.config.min_cipher) = (Cipher::AuthOnly, Cipher::AuthOnly);
        spec.with(|spec| spec.config.compression = true)
    });
    let mut sim = Simulator::new(1, specs);
    for (from, frame) in [
        (130, Message::request(130, 130).frame(130)),
        (2, Message::giving(Kind::Ack, 130, 130, 600).frame(2)),
        (130, packets::udp(130, 1, b"short")),
        (1, packets::udp(1, 2, &[0; 1000])),
        (1, packets::broadcast(1, b"hello")),
    ] {
        sim.send(from, &frame);
        sim.run_for(SECOND);
    }
    let banned = Spec::new(66).credentials().certificate().clone();
    let list = sim::authority(0).revoke(None, &[banned], sim::start().wall).unwrap();
    sim.call(1, |endpoint, now| endpoint.add_revocations(now, list)).unwrap();
    sim.run_for(SECOND);
    sim.restart(2);
    sim.send(1, &packets::broadcast(1, b"again"));
    sim.run_for(SECOND);
    sim.send(2, &packets::arp_request(2, 130));
    sim.run_for(SECOND);
    sim.block(|_| true);
    for _ in 0..3 {
        sim.send(130, &packets::udp(130, 1, b"unanswered"));
        sim.run_for(SECOND);
    }
    sim.close(1);
    sim.wire
}

/// Beacons, and a handshake that pays its way through a flood.
fn flooded_day() -> Vec<Vec<u8>> {
    let specs = [1, 2].map(|n| Spec::new(n).with(|spec| spec.config.defence = Defence::Puzzles));
    let mut sim = Simulator::new(1, specs);
    sim.job_time = 5 * FRAME_TIME;
    let began = sim::start().wall;
    let key = cll_pki::PrivateKey::from_ed25519_seed(&[99; 32]).unwrap();
    let template = cll_pki::Template::beacon("beacons");
    let certificate = sim::authority(0).issue(&template, key.public_key(), began, 86_400 * SECOND);
    let schedule = cll_beacon::Schedule::new(began, 60 * SECOND).unwrap();
    let server = cll_beacon::Generator::new(schedule, &[9; 32], certificate.unwrap(), key).unwrap();
    let (server, mut frames) = (server.into(), BTreeSet::new());
    for _ in 0..8 {
        for message in beacon::broadcasts(&server, sim.now(1).wall) {
            sim.inject(&from_beacon_server(&message));
            frames.insert(from_beacon_server(&message));
        }
        sim.run_for(SECOND);
    }
    frames.insert(from_beacon_server(&cll_beacon::Request::BEACON.to_bytes()));

    let absent = Spec::new(66).credentials().certificate().clone();
    let mut forger = Forger::new(absent, Aim::Responder(ip(2)), Style::Different, 1);
    for step in 0..3000 {
        (0..3).for_each(|_| sim.inject(&forger.forge(sim.now(1).wall)));
        if step == 400 {
            sim.send(1, &packets::arp_request(1, 2));
        }
        sim.run_for(FRAME_TIME);
    }
    frames.extend(sim.wire.into_iter().filter(|frame| (7..=SOLVED).contains(&frame[15])));
    frames.into_iter().collect()
}

/// What tshark shows of `fields`, on a line for each frame. Frames come with their original lengths.
fn dissect(frames: &[(&[u8], usize)], is_auth_only: bool, fields: &[&str]) -> Vec<String> {
    let mut pcap = [0xa1b2_c3d4, 0x0002_0004, 0, 0, 65_535, 1].map(u32::to_be_bytes).concat();
    for &(frame, len) in frames {
        pcap.extend([0, 0, frame.len() as u32, len as u32].map(u32::to_be_bytes).concat());
        pcap.extend(frame);
    }
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("frames.pcap"), pcap).unwrap();
    let output = Command::new("tshark")
        .args(["-n", "-r", "frames.pcap", "-X", &format!("lua_script:{SCRIPT}"), "-T", "fields"])
        .args(["-o", &format!("cll.auth_only:{is_auth_only}")])
        .args(fields.iter().flat_map(|field| ["-e", field]))
        .current_dir(&home)
        .env("WIRESHARK_CONFIG_DIR", home.path())
        .env("HOME", home.path())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !errors.contains("Lua"), "{errors}");
    let lines: Vec<_> = String::from_utf8_lossy(&output.stdout).lines().map(Into::into).collect();
    assert_eq!(lines.len(), frames.len());
    lines
}

#[test]
fn every_kind_is_named_and_wireshark_reads_certificates_and_broadcasts() {
    let frames = [ordinary_day(), flooded_day()].concat();
    let whole: Vec<_> = frames.iter().map(|frame| (&frame[..], frame.len())).collect();
    let mut kinds = BTreeSet::new();
    for line in dissect(&whole, true, &["cll.kind", "_ws.expert.message", "cll.data"]) {
        let [found, complaint, rest] = line.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        // Only a chunk and a compressed frame have bytes that stay unexplained.
        assert!(
            complaint.is_empty() && (rest.is_empty() || ["1,17", "1,18"].contains(&found)),
            "{line}"
        );
        kinds.extend(found.split(',').map(|kind| kind.parse::<u8>().unwrap()));
    }
    assert_eq!(kinds, (1..=23).chain(32..=36).collect());

    let fields = [
        "_ws.col.Info",
        "x509sat.uTF8String",
        "cll_mac.address",
        "cll.address",
        "ip.dst",
        "udp.payload",
    ];
    let lines = dissect(&whole, false, &fields);
    for parts in [
        &["Request for 02:00:00:00:00:01", "host130", "leases", "192.0.2.130"][..],
        &["Reply to 02:00:00:00:00:82", "host1", "02:00:00:00:00:01"],
        &["Solved: Request for 192.0.2.2", "host1"],
        &["Beacon certificate", "beacons"],
        &["192.0.2.255", &hex::encode("hello")],
    ] {
        let is_found = lines.iter().any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(is_found, "{parts:?} not in: {lines:#?}");
    }
}

#[test]
fn a_sealed_frame_is_found_inside_its_datagram() {
    let sealed = ordinary_day().into_iter().find(|frame| frame[15] == 1).unwrap();
    let datagram = packets::in_datagram(1, 2, &sealed);
    assert_eq!(dissect(&[(&datagram, datagram.len())], false, &["cll.kind"]), ["1"]);
}

#[test]
fn truncated_and_altered_frames_cause_no_lua_error() {
    let mut frames = [ordinary_day(), flooded_day()].concat();
    let mut seen = BTreeSet::new();
    frames.retain(|frame| seen.insert(frame[15..18].to_vec()));
    let ends = |frame: &[u8]| 15..18 + usize::from(u16::from_be_bytes([frame[16], frame[17]]));
    let mut cut = Vec::new();
    let mut altered = Vec::new();
    for frame in &frames {
        for end in ends(frame).filter(|end| *end < 130 || end % 11 == 0) {
            cut.extend([(&frame[..end], end), (&frame[..end], frame.len())]);
            altered
                .extend([0, 0xff].map(|byte| [&frame[..end - 1], &[byte], &frame[end..]].concat()));
        }
    }
    altered.extend((0..=255).map(|kind| from_beacon_server(&[1, kind, 0, 0])));
    let all =
        [cut.clone(), altered.iter().map(|frame| (&frame[..], frame.len())).collect()].concat();
    for is_auth_only in [false, true] {
        let lines = dissect(&all, is_auth_only, &["_ws.expert.message"]);
        assert_eq!(lines.iter().find(|line| line.contains("Lua")), None);
        assert_eq!(lines[..cut.len()].iter().find(|line| !line.contains("cut short")), None);
    }
}
