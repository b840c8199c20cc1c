//! Tests that need to make messages which no endpoint would. The rest run in the simulator.

mod forgeries;
mod growth;
mod jobs;
mod leases;
mod lists;
mod packets;
#[cfg(target_os = "linux")]
mod secrets;
mod sessions;
#[cfg(feature = "_checkout")]
mod vectors;

use std::time::{Duration, UNIX_EPOCH};

use cll_pki::{Authority, Mac, PrivateKey, Template, TrustBundle};
use proptest::test_runner::RngSeed;

use crate::{Config, Credentials, Endpoint, HEADROOM, Now, OVERHEAD, identity::LocalIdentity};

pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

fn now() -> Now {
    Now::new(Duration::ZERO, UNIX_EPOCH + Duration::from_secs(1_800_000_000))
}

fn mac(n: u8) -> Mac {
    Mac([2, 0, 0, 0, 0, n])
}

/// Host `n` has the address 192.0.2.n, and an Ed25519 seed of 32 times `n`.
fn credentials(n: u8) -> Credentials {
    let (key, year) =
        (|n| PrivateKey::from_ed25519_seed(&[n; 32]).unwrap(), Duration::from_secs(365 * 86_400));
    let ca = Authority::create("lab", key(0xca), now().wall, year).unwrap();
    let holder = Template::host(&format!("host{n}"), mac(n), [[192, 0, 2, n].into()]);
    let certificate = ca.issue(&holder, key(n).public_key(), now().wall, year).unwrap();
    Credentials::new(certificate, key(n), TrustBundle::new([ca.certificate().clone()]).unwrap())
        .unwrap()
}

/// Every random byte of host `n` is `0x11 * n`.
fn endpoint(n: u8, config: Config) -> Endpoint {
    Endpoint::with_entropy(now(), config, credentials(n), move |out| out.fill(0x11 * n)).unwrap()
}

fn version_1() -> Config {
    Config { max_protocol: 1, ..Config::default() }
}

/// Runs the endpoint's jobs, and returns what it then sends.
fn drain(endpoint: &mut Endpoint) -> Vec<Vec<u8>> {
    while let Some(job) = endpoint.poll_job(now()) {
        endpoint.handle_outcome(now(), job.run());
    }
    std::iter::from_fn(|| endpoint.poll_transmit()).collect()
}

fn send(endpoint: &mut Endpoint, plain: &[u8]) -> Vec<Vec<u8>> {
    let mut buffer = [&[0; HEADROOM], plain, &[0; OVERHEAD - HEADROOM]].concat();
    let sealed = endpoint.handle_outbound(now(), &mut buffer, plain.len());
    sealed.map(|_| buffer).into_iter().chain(drain(endpoint)).collect()
}

/// Hosts 1 and 2, with a confirmed session.
fn connected() -> [Endpoint; 2] {
    let [mut alice, mut bob] = [1, 2].map(|n| endpoint(n, Config::default()));
    let first = send(&mut alice, &arp_request());
    converse([&mut alice, &mut bob], first);
    [alice, bob]
}

/// Gives the second host these frames, and then each host the other's answers. Returns all frames.
fn converse(mut hosts: [&mut Endpoint; 2], mut frames: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    while !frames.is_empty() {
        hosts.swap(0, 1);
        let answers = frames.iter().flat_map(|frame| deliver(hosts[0], frame)).collect();
        all.extend(std::mem::replace(&mut frames, answers));
    }
    all
}

fn deliver(endpoint: &mut Endpoint, frame: &[u8]) -> Vec<Vec<u8>> {
    let _ = endpoint.handle_inbound(now(), &mut frame.to_vec());
    drain(endpoint)
}

/// Host 1 asks who has 192.0.2.2.
fn arp_request() -> Vec<u8> {
    hex::decode(
        "ffffffffffff02000000000108060001080006040001020000000001c0000201000000000000c0000202",
    )
    .unwrap()
}
