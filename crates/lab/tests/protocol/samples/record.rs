//! Makes the samples of today's formats.

use cll_lab::{
    dhcp::{Kind, Message},
    flood::{Aim, Forger, Style},
    sim::start,
};
use cll_pki::{Mac, PolicyDraft, SitePolicy};
use cll_proto::{Cipher, ETHERTYPE};

use super::*;
use crate::floods::beacon_server;

const OUT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/samples/cll-proto");
const WHO_ARE_YOU: u8 = 10;
const INVENTORY: u8 = 15;
const MOMENT: Duration = Duration::from_millis(50);

/// Frames, each with its time.
type Recording = Vec<(Duration, Vec<u8>)>;

/// What the others send to host `n` during `act` and in the time after it.
fn listen(
    sim: &mut Simulator,
    n: u8,
    time: Duration,
    act: impl FnOnce(&mut Simulator),
) -> Recording {
    sim.wire.clear();
    act(sim);
    let mut recording = Vec::new();
    for _ in 0..time.as_millis() {
        let now = sim.now(n).monotonic;
        let is_for = |frame: &Vec<u8>| sender(frame) != n && (frame[0] & 1 == 1 || frame[5] == n);
        recording.extend(sim.wire.drain(..).filter(is_for).map(|frame| (now, frame)));
        sim.run_for(MS);
    }
    recording
}

fn first_of(wanted: u8, recording: Recording) -> Recording {
    vec![recording.into_iter().find(|(_, frame)| kind(frame) == wanted).unwrap()]
}

fn save(name: &str, recording: Recording) {
    let mut text = String::new();
    for (index, (time, frame)) in recording.iter().enumerate() {
        let end = frame.iter().rposition(|&byte| byte != 0).unwrap() + 1;
        let repeated = recording[..index].iter().position(|(_, earlier)| earlier == frame);
        let bytes = repeated.map_or(hex::encode(&frame[..end]), |first| format!("={}", first + 1));
        text += &format!("{} {} {bytes}\n", time.as_millis(), frame.len());
    }
    fs::write(format!("{OUT}/{name}.txt"), text).unwrap();
}

fn save_memory(name: &str, sim: &Simulator, n: u8) {
    fs::write(format!("{OUT}/{name}.memory"), sim[n].endpoint.saved_state(sim.now(n))).unwrap();
}

/// A second after the start, since a host refuses what may be from before that.
fn started(subject: Spec, others: impl IntoIterator<Item = Spec>) -> Simulator {
    let mut sim = around(subject, others);
    sim.run_for(SECOND);
    sim
}

fn ask_for_bob(sim: &mut Simulator) {
    sim.send(ALICE, &packets::arp_request(ALICE, BOB));
}

fn associations() {
    let sim = &mut started(compressing(BOB), [compressing(ALICE)]);
    save("handshake", listen(sim, BOB, SECOND, ask_for_bob));
    let text = packets::udp(ALICE, BOB, &b"again and ".repeat(100));
    save("compressed", listen(sim, BOB, MOMENT, |sim| sim.send(ALICE, &text)));
    let change = |spec: &mut Spec| spec.config.cipher = Cipher::ChaCha20Poly1305;
    save("renewal", listen(sim, BOB, SECOND, |sim| sim.reload(ALICE, change)));
    save("close", listen(sim, BOB, MOMENT, |sim| sim.close(ALICE)));

    let sim = &mut around(Spec::new(BOB), [Spec::new(ALICE).with(|spec| spec.clock_ahead = HOUR)]);
    let ask = |sim: &mut Simulator| sim.send(BOB, &packets::arp_request(BOB, ALICE));
    save("reply-with-clock", listen(sim, BOB, MOMENT, ask));

    let late = [ALICE, BOB].map(|n| long_lived(n).with(|spec| spec.clock_ahead = 2 * YEAR));
    let mut sim = Simulator::new(1, late);
    sim.connect(ALICE, BOB);
    save_memory("two-years-on", &sim, BOB);
}

fn broadcasts() {
    let sim = &mut started(Spec::new(BOB), [Spec::new(ALICE)]);
    let send = |sim: &mut Simulator| {
        for text in [b"one", b"two", b"six"] {
            sim.send(ALICE, &packets::broadcast(ALICE, text));
        }
    };
    save("broadcasts", listen(sim, BOB, MOMENT, send));
    save_memory("listener", sim, BOB);

    lose(sim, 1, |frame| kind(frame) == CREDENTIAL);
    let heard = listen(sim, BOB, SECOND, |sim| sim.send(BOB, &packets::broadcast(BOB, b"hello")));
    save("who-are-you", first_of(WHO_ARE_YOU, heard));
}

fn leases() {
    let request = Message::request(LAPTOP, LAPTOP).frame(LAPTOP);
    let ack = Message::giving(Kind::Ack, LAPTOP, LAPTOP, HOUR.as_secs() as u32);
    let ask = |sim: &mut Simulator| sim.send(LAPTOP, &request);
    let speak = |sim: &mut Simulator| {
        let mut heard = listen(sim, BOB, MOMENT, |sim| {
            sim.send(LAPTOP, &packets::broadcast(LAPTOP, b"to all"));
        });
        heard.extend(listen(sim, BOB, MOMENT, |sim| {
            sim.send(LAPTOP, &packets::udp(LAPTOP, BOB, b"to bob"));
        }));
        heard
    };

    let sim = &mut started(Spec::dhcp_client(LAPTOP), [dhcp_server()]);
    save("dhcp-request", listen(sim, SERVER, MOMENT, ask));
    save("dhcp-ack", listen(sim, LAPTOP, MOMENT, |sim| sim.send(SERVER, &ack.frame(SERVER))));
    save_memory("laptop", sim, LAPTOP);
    save_memory("server", sim, SERVER);

    let ahead = dhcp_server().with(|spec| spec.clock_ahead = HOUR);
    save(
        "dhcp-clock",
        listen(&mut started(Spec::dhcp_client(LAPTOP), [ahead]), LAPTOP, MOMENT, ask),
    );

    let sim = &mut started(Spec::new(BOB), [Spec::dhcp_client(LAPTOP), dhcp_server()]);
    assert!(dhcp::leases(sim, LAPTOP, LAPTOP, 3600));
    save("signed-lease", speak(sim));

    let [bob, laptop] = [Spec::new(BOB), Spec::dhcp_client(LAPTOP)].map(with_legacy_server);
    let sim = &mut started(bob, [laptop]);
    ask(sim);
    sim.inject_at(LAPTOP, &ack.frame(LEGACY_SERVER));
    let mut heard = speak(sim);
    heard.retain(|(_, frame)| !is_plain(frame));
    save("claimed-address", heard);
}

fn lists() {
    let sim = &mut started(Spec::new(BOB), [Spec::new(ALICE)]);
    save(
        "list-hint",
        first_of(INVENTORY, listen(sim, BOB, SECOND, |sim| _ = give_list(sim, ALICE))),
    );

    for (name, holder) in [("list-offered", ALICE), ("list-fetched", BOB)] {
        let sim = &mut around(Spec::new(BOB), [Spec::new(ALICE)]);
        // Without hints, it is Alice who begins.
        sim.block(|frame| kind(frame) == INVENTORY);
        give_list(sim, holder);
        sim.run_for(SECOND);
        let mut heard = listen(sim, BOB, MOMENT, ask_for_bob);
        heard.retain(|(_, frame)| kind(frame) != INVENTORY);
        save(name, heard);
    }
}

fn floods() {
    let bob = Spec::new(BOB).with(|spec| spec.config.puzzle_copies = 3);
    let sim = &mut around(Spec::new(ALICE), [bob]);
    save("beacons", serve_beacons(sim));
    let absent = Spec::new(MALLORY).credentials().certificate().clone();
    let mut forger = Forger::new(absent, Aim::Responder(ip(BOB)), Style::Different, 1);
    let flood = |sim: &mut Simulator| {
        for _ in 0..100 {
            sim.inject_at(BOB, &forger.forge(start().wall));
            sim.run_for(MS / 10);
        }
    };
    save("alert", first_of(ALERT, listen(sim, ALICE, MOMENT, flood)));

    for (name, roots) in [("solved-root", true), ("solved-hash", false)] {
        let alice = Spec::new(ALICE).with(|spec| spec.config.square_root_puzzles = roots);
        let sim = &mut around(Spec::new(BOB), [alice]);
        serve_beacons(sim);
        sim.block(|_| true);
        let alert = packets::ethernet(mac(BOB), Mac::BROADCAST, ETHERTYPE, &[1, ALERT, 0, 1, 1]);
        sim.inject(&alert);
        save(name, first_of(SOLVED, listen(sim, BOB, MOMENT, ask_for_bob)));
    }
}

fn version_2() {
    let office = || started(v2::member(BOB), [v2::member(ALICE)]);
    let sim = &mut office();
    save("hybrid-request", listen(sim, BOB, SECOND, ask_for_bob));
    let send = |from, to| move |sim: &mut Simulator| sim.send(from, &packets::udp(from, to, b"hi"));
    save("udp-probe", listen(sim, BOB, SECOND, send(ALICE, BOB)));
    save("udp-answer", listen(sim, BOB, SECOND, send(BOB, ALICE)));
    sim.block(|_| true);
    let keep_sending = |sim: &mut Simulator| {
        for _ in 0..40 {
            send(ALICE, BOB)(sim);
            sim.run_for(MOMENT);
        }
    };
    save("unreachable", first_of(UNREACHABLE, listen(sim, BOB, MOMENT, keep_sending)));

    let ask = |sim: &mut Simulator| sim.send(BOB, &packets::arp_request(BOB, ALICE));
    // The request is dated by the Advertisement, which must come at a whole millisecond as in a replay.
    let sim = &mut office();
    sim.block(|frame| kind(frame) == ADVERTISEMENT);
    let (_, advertisement) = listen(sim, BOB, 2 * MS, ask).remove(0);
    let mut heard = vec![(sim.now(BOB).monotonic, advertisement.clone())];
    heard.extend(listen(sim, BOB, SECOND, |sim| sim.inject_at(BOB, &advertisement)));
    save("hybrid-reply", heard);

    let multicast = |sim: &mut Simulator| sim.send(ALICE, &v2::multicast());
    save("multicast", listen(&mut office(), BOB, MOMENT, multicast));

    let sim = &mut office();
    // Without hints, it is Alice who begins.
    sim.block(|frame| kind(frame) == INVENTORY);
    let (ca, settings) = (cll_lab::sim::authority(0), v2::SETTINGS);
    let root = ca.certificate();
    let draft = PolicyDraft { root, lan: "office", number: 7, authorities: &[], settings };
    let policy = SitePolicy::sign(draft, ca.key(), None).unwrap();
    let sign = |sim: &mut Simulator| {
        sim.call(ALICE, |endpoint, now| endpoint.add_policy(now, &policy)).unwrap();
    };
    save("policy-hint", first_of(INVENTORY, listen(sim, BOB, SECOND, sign)));
    let mut heard = listen(sim, BOB, MOMENT, ask_for_bob);
    heard.retain(|(_, frame)| kind(frame) != INVENTORY);
    save("policy-offered", heard);

    let ahead = v2::on_lan(5, "office").with(|spec| spec.clock_ahead = HOUR);
    let others =
        [v2::on_lan(ALICE, "office"), v2::on_lan(3, "lab"), Spec::new(4).version_1(), ahead];
    let sim = &mut started(v2::on_lan(BOB, "office"), others);
    [ALICE, 3, 4, 5].into_iter().for_each(|n| sim.connect(n, BOB));
    assert!(arrives(sim, &packets::broadcast(5, b"early"), BOB, SECOND));
    sim[5].spec.clock_ahead = Duration::ZERO;
    assert!((0..5).any(|_| arrives(sim, &packets::broadcast(5, b"corrected"), BOB, SECOND)));
    save_memory("crashed", sim, BOB);
}

/// Until Alice and Bob have a beacon.
fn serve_beacons(sim: &mut Simulator) -> Recording {
    let (mut server, mut recording) = (beacon_server(), Vec::new());
    let has_beacon = |sim: &Simulator, n| sim[n].endpoint.defence(sim.now(n)).beacon.is_some();
    while !has_beacon(sim, ALICE) || !has_beacon(sim, BOB) {
        let now = sim.now(BOB);
        assert!(now.monotonic < 10 * SECOND, "no beacon");
        server.handle_timeout(now).unwrap();
        while let Some(message) = server.poll_transmit() {
            let frame = packets::ethernet(mac(99), Mac::BROADCAST, ETHERTYPE, &message);
            sim.inject(&frame);
            recording.push((now.monotonic, frame));
        }
        sim.run_for(MS);
    }
    recording
}

#[test]
#[ignore = "it writes new samples, and checks nothing"]
fn record() {
    fs::create_dir_all(OUT).unwrap();
    associations();
    broadcasts();
    leases();
    lists();
    floods();
    version_2();
    println!("the samples are in {OUT}");
}
