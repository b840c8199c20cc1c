//! A small office under arbitrary events. Mallory is certified and has no checks of her own, so
//! what she sends reaches the code behind the tags and signatures.

#![no_main]

use std::{net::Ipv6Addr, time::Duration};

use arbitrary::Arbitrary;
use cll_fuzz::{Edits, pick};
use cll_lab::{
    dhcp::{Kind, Message},
    ip, mac, packets,
    sim::{Dhcp, Simulator, Spec, authority, start},
};
use cll_pki::Mac;
use cll_proto::{ETHERTYPE, Legacy, Mode, PostQuantum};

const ALICE: u8 = 1;
const BOB: u8 = 2;
const MALLORY: u8 = 66;
const LAPTOP: u8 = 130;
const SERVER: u8 = 254;
const PRINTER: u8 = 9;
const HOSTS: [u8; 5] = [ALICE, BOB, MALLORY, LAPTOP, SERVER];
const MAX_STEPS: usize = 48;
/// One more than the highest kind of message.
const KINDS: u8 = 27;

#[derive(Debug, Arbitrary)]
enum Content {
    Datagram,
    Tagged,
    Broadcast,
    ArpRequest,
    ArpReply,
    Icmpv6(Vec<u8>),
    Advertisement,
    Dhcp {
        kind: u8,
        address: u8,
        seconds: u32,
    },
    Control {
        kind: u8,
        body: Vec<u8>,
    },
    /// A control message whose body starts with the edition of a revocation list.
    AboutList {
        kind: u8,
        number: u8,
        len: u32,
        rest: Vec<u8>,
    },
}

#[derive(Debug, Arbitrary)]
struct Frame {
    to: u8,
    content: Content,
    edits: Edits,
}

#[derive(Debug, Arbitrary)]
enum Step {
    Send(u8, Frame),
    Connect(u8, u8),
    Lease(u16),
    Misbehave(Frame),
    MisbehaveInDhcp(Frame),
    Plaintext(u8, Frame),
    Replay(u16, Edits),
    WaitMillis(u8),
    WaitSeconds(u8),
    Suspend(u16),
    Lose(u8),
    Restart {
        host: u8,
        clock_ahead: u16,
        remembers: bool,
    },
    Restore(u8, Edits),
    Close(u8),
    Reload {
        host: u8,
        mode: u8,
        compression: bool,
        lists_printer: bool,
    },
    Renegotiate {
        host: u8,
        post_quantum: u8,
        versions: u8,
        link_mtu: u8,
    },
    /// An outsider's message of any kind, to one host or to all.
    Forge {
        to: Option<u8>,
        from: u8,
        kind: u8,
        body: Vec<u8>,
    },
    Revoke {
        given_to: u8,
        banned: u8,
    },
}

impl Frame {
    fn sent_by(&self, from: u8) -> Vec<u8> {
        let to = *pick(&HOSTS, self.to);
        let icmpv6 = |icmp: &[u8]| packets::ipv6(from, to, packets::link_local(from), 58, icmp);
        let control = |kind: u8, body: &[u8]| {
            let header = [&[1, kind % KINDS][..], &(body.len() as u16).to_be_bytes()].concat();
            packets::ethernet(mac(from), mac(to), ETHERTYPE, &[&header, body].concat())
        };
        self.edits.applied_to(&match &self.content {
            Content::Datagram => packets::udp(from, to, &[7; 200]),
            Content::Tagged => packets::tagged(&packets::udp(from, to, b"tagged"), 0),
            Content::Broadcast => packets::broadcast(from, b"to all"),
            Content::ArpRequest => packets::arp_request(from, to),
            Content::ArpReply => packets::arp_reply(from, to, (mac(from), ip(from))),
            Content::Icmpv6(icmp) => icmpv6(icmp),
            Content::Advertisement => {
                let prefix = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0).octets();
                icmpv6(&[&[134][..], &[0; 15], &[3, 4, 64, 0xc0], &[1; 12], &prefix].concat())
            }
            Content::Dhcp { kind, address, seconds } => match kind % 6 {
                0 => Message::new(Kind::Discover, from),
                1 => Message::request(from, *address),
                2 => Message::new(Kind::Inform, from),
                3 => Message::giving(Kind::Offer, to, *address, *seconds),
                4 => Message::giving(Kind::Ack, to, *address, *seconds),
                _ => Message::new(Kind::Nak, to),
            }
            .frame(from),
            Content::Control { kind, body } => control(*kind, body),
            Content::AboutList { kind, number, len, rest } => {
                let issuer = authority(0).certificate().public_key().fingerprint();
                let number = u64::from(*number).to_be_bytes();
                let edition = [&issuer[..8], &number, &len.to_be_bytes(), rest].concat();
                // An Inventory has flags in front.
                control(kind >> 1, &[&[0][..usize::from(kind & 1)], &edition].concat())
            }
        })
    }
}

struct Office {
    sim: Simulator,
    /// No host has been told to let plaintext through.
    is_strict: bool,
}

impl Office {
    fn new(seed: u64) -> Self {
        let server = Spec::router(SERVER).with(|spec| {
            (spec.dhcp, spec.template.addresses) = (Some(Dhcp::Server(0)), vec![ip(100).into()]);
        });
        let mallory = Spec::new(MALLORY).with(|spec| spec.dhcp = Spec::dhcp_client(MALLORY).dhcp);
        let specs = [Spec::new(ALICE), Spec::new(BOB), mallory, Spec::dhcp_client(LAPTOP), server];
        Self { sim: Simulator::new(seed, specs), is_strict: true }
    }

    fn take(&mut self, step: &Step) {
        let (sim, host) = (&mut self.sim, |index: &u8| *pick(&HOSTS, *index));
        match step {
            Step::Send(from, frame) => sim.send(host(from), &frame.sent_by(host(from))),
            Step::Connect(from, to) => sim.connect(host(from), host(to)),
            Step::Lease(seconds) => {
                sim.send(LAPTOP, &Message::request(LAPTOP, LAPTOP).frame(LAPTOP));
                sim.run_for(Duration::from_millis(10));
                let ack = Message::giving(Kind::Ack, LAPTOP, LAPTOP, (*seconds).into());
                sim.send(SERVER, &ack.frame(SERVER));
            }
            Step::Misbehave(frame) => {
                let victim = host(&frame.to);
                if victim != MALLORY && sim.peer(MALLORY, victim).is_none() {
                    sim.connect(MALLORY, victim);
                }
                sim.call(MALLORY, |it, now| it.send_unchecked(now, &frame.sent_by(MALLORY)));
            }
            Step::MisbehaveInDhcp(frame) => {
                sim.call(MALLORY, |it, now| it.send_unchecked_dhcp(now, &frame.sent_by(MALLORY)));
            }
            Step::Plaintext(from, frame) => {
                sim.inject(&frame.sent_by(*pick(&[PRINTER, 7, BOB, SERVER], *from)));
            }
            Step::Replay(..) if sim.wire.is_empty() => {}
            Step::Replay(index, edits) => {
                sim.inject(&edits.applied_to(pick::<Vec<u8>>(&sim.wire, *index)))
            }
            Step::WaitMillis(millis) => sim.run_for(Duration::from_millis((*millis).into())),
            Step::WaitSeconds(seconds) => sim.run_for(Duration::from_secs((*seconds).into())),
            Step::Suspend(seconds) => sim.suspend_for(Duration::from_secs((*seconds).into())),
            Step::Lose(share) => sim.faults.loss = f64::from(*share) / 400.0,
            Step::Restart { host: n, clock_ahead, remembers } => {
                sim[host(n)].spec.clock_ahead = Duration::from_secs((*clock_ahead).into());
                match remembers {
                    true => sim.restart_from_memory(host(n)),
                    false => sim.restart(host(n)),
                }
            }
            Step::Restore(n, edits) => {
                let memory = sim.call(host(n), |it, now| it.saved_state(now));
                let mut memory = edits.applied_to(&memory[..memory.len() - 32]);
                memory.extend(ring::digest::digest(&ring::digest::SHA256, &memory).as_ref());
                sim.restart(host(n));
                let _ = sim.call(host(n), |it, now| it.restore(now, &memory));
            }
            Step::Close(n) => sim.close(host(n)),
            Step::Reload { host: n, mode, compression, lists_printer } => {
                let mode = *pick(&[Mode::Enforce, Mode::Mixed, Mode::Observe], *mode);
                self.is_strict &= mode == Mode::Enforce && !lists_printer;
                let mut printer = Legacy::new(ip(PRINTER).into(), mac(PRINTER));
                printer.dhcp_pool = "192.0.2.128/25".parse().ok();
                sim.reload(host(n), |spec| {
                    (spec.config.mode, spec.config.compression) = (mode, *compression);
                    spec.config.legacy = lists_printer.then_some(printer).into_iter().collect();
                });
            }
            Step::Renegotiate { host: n, post_quantum, versions, link_mtu } => {
                use PostQuantum::{Off, Prefer, Require};
                let (min, max) = *pick(&[(1, 1), (1, 2), (2, 2)], *versions);
                let settings = &[Off, Prefer, Require][..usize::from(max) + 1];
                sim.reload(host(n), |Spec { config, .. }| {
                    (config.min_protocol, config.max_protocol) = (min, max);
                    config.post_quantum = *pick(settings, *post_quantum);
                    config.link_mtu = 1245 + u16::from(*link_mtu);
                });
            }
            Step::Forge { to, from, kind, body } => {
                let to = to.as_ref().map_or(Mac::BROADCAST, |to| mac(host(to)));
                let header = [&[1, kind % KINDS][..], &(body.len() as u16).to_be_bytes()].concat();
                let message = [&header[..], body].concat();
                sim.inject(&packets::ethernet(mac(host(from)), to, ETHERTYPE, &message));
            }
            Step::Revoke { given_to, banned } => {
                let banned = [sim[host(banned)].spec.credentials().certificate().clone()];
                sim.call(host(given_to), |it, now| {
                    let list = authority(0).revoke(it.revocations().first(), &banned, start().wall);
                    it.add_revocations(now, list.unwrap()).unwrap();
                });
            }
        }
        sim.run_for(Duration::from_millis(5));
    }

    fn check(&self) {
        if !self.is_strict {
            return;
        }
        let is_cll = |frame: &Vec<u8>| frame[12..14] == ETHERTYPE.to_be_bytes();
        assert!(self.sim.wire.iter().all(is_cll), "plaintext left a host");
        for frame in &self.sim[ALICE].received {
            let source = match frame[12..] {
                [8, 0, ..] => frame.get(26..30),
                [8, 6, ..] => frame.get(28..32),
                [0x81, 0, _, _, 8, 0, ..] => frame.get(30..34),
                _ => None,
            };
            if source == Some(&ip(BOB).octets()) {
                assert_eq!(Mac(frame[6..12].try_into().unwrap()), mac(BOB), "{frame:02x?}");
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Step>)| {
    let mut office = Office::new(input.0.into());
    for step in input.1.iter().take(MAX_STEPS) {
        office.take(step);
        office.check();
    }
});
