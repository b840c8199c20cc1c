//! What each release sent and saved, which every later version must still take. The files are in
//! `crates/cll-proto/tests/samples`.

mod memories;
mod messages;
mod record;
mod v2;

use std::fs;

use cll_lab::{ip, mac, sim::Dhcp};
use cll_proto::{Endpoint, Legacy};

use crate::{
    dhcp::{LAPTOP, SERVER},
    *,
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cll-proto/tests/samples/v1");
const HOUR: Duration = Duration::from_secs(3600);
const YEAR: Duration = Duration::from_secs(365 * 86_400);
const LEGACY_SERVER: u8 = 9;
const BANNED: [u8; 32] = [7; 32];

/// A LAN on which all random bytes of the first host are the same. So its keys do not depend on
/// how many it draws, or in which order.
fn around(subject: Spec, others: impl IntoIterator<Item = Spec>) -> Simulator {
    let (n, config, credentials) = (subject.n, subject.config.clone(), subject.credentials());
    let mut sim = Simulator::new(1, others.into_iter().chain([subject]));
    sim[n].endpoint =
        Endpoint::with_entropy(sim.now(n), config, credentials, |out| out.fill(0x42)).unwrap();
    sim
}

fn alone(subject: Spec) -> Simulator {
    around(subject, [])
}

fn play(sim: &mut Simulator, name: &str, n: u8) {
    play_from(FOLDER, sim, name, n);
}

/// Plays a recording to host `n`, each frame no earlier than it was sent.
fn play_from(folder: &str, sim: &mut Simulator, name: &str, n: u8) {
    let text = fs::read_to_string(format!("{folder}/{name}.txt")).unwrap();
    let fields = |line| <[&str; 3]>::try_from(Vec::from_iter(str::split(line, ' '))).unwrap();
    let lines: Vec<_> = text.lines().map(fields).collect();
    for &[millis, len, bytes] in &lines {
        let repeated = bytes.strip_prefix('=').map(|line| line.parse::<usize>().unwrap());
        let bytes = repeated.map_or(bytes, |line| lines[line - 1][2]);
        let mut frame = hex::decode(bytes).unwrap();
        frame.resize(len.parse().unwrap(), 0);
        sim.run_for((MS * millis.parse().unwrap()).saturating_sub(sim.now(n).monotonic));
        sim.inject_at(n, &frame);
        sim.run_for(MS);
    }
}

fn compressing(n: u8) -> Spec {
    Spec::new(n).with(|spec| spec.config.compression = true)
}

fn dhcp_server() -> Spec {
    Spec::router(SERVER).with(|spec| {
        (spec.dhcp, spec.template.addresses) = (Some(Dhcp::Server(0)), vec![ip(100).into()]);
    })
}

fn with_legacy_server(spec: Spec) -> Spec {
    let mut server = Legacy::new(ip(LEGACY_SERVER).into(), mac(LEGACY_SERVER));
    server.dhcp_pool = Some("192.0.2.128/25".parse().unwrap());
    spec.with(|spec| spec.config.legacy = vec![server])
}

fn long_lived(n: u8) -> Spec {
    Spec::new(n).with(|spec| spec.valid_for = 5 * YEAR)
}

/// Gives host `n` a revocation list, and returns the list's length.
fn give_list(sim: &mut Simulator, n: u8) -> usize {
    let ca = cll_lab::sim::authority(0);
    let list = ca.revoke_with_keys(None, &[], &[BANNED], cll_lab::sim::start().wall).unwrap();
    sim.call(n, |endpoint, now| endpoint.add_revocations(now, list.clone())).unwrap();
    list.der().len()
}
