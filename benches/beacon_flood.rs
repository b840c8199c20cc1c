//! How long a host with only the CA's certificate takes to get a beacon while its link is flooded.
//! It makes its own network namespaces, so it needs root or `unshare -Urn`. An argument
//! picks the floods whose names contain it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_beacon::{
    Client, ClientConfig, Folder, FolderConfig, Server, ServerConfig, Source, TrustBundle,
};
use cll_lab::{
    beacon::{Flood, Forger, Mix, broadcasts},
    lan::Lan,
};

const JOINS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(10);

fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let signatures = Mix { certificates: 1, headers: 1, ..Mix::default() };
    for (name, mix) in [
        ("no flood", None),
        ("headers and certificates", Some(signatures)),
        ("the same, 12 copies of each", Some(Mix { repeats: 11, ..signatures })),
        ("with beacons and parts", Some(Mix { beacons: 3, parts: 1, ..signatures })),
        ("beacons only", Some(Mix { beacons: 1, ..Mix::default() })),
    ] {
        if filter.as_ref().is_some_and(|word| !name.contains(word)) {
            continue;
        }
        let (mut times, rate) = join_under(mix);
        times.sort_by(f64::total_cmp);
        let (median, worst) = (times[JOINS / 2], times[JOINS - 1]);
        println!("{name:<30}{rate:>5.0} Mbit/s   median {median:.1} s, worst {worst:.1} s");
    }
}

/// The seconds that each join took, and the flood's rate.
fn join_under(mix: Option<Mix>) -> (Vec<f64>, f64) {
    let mut lan = Lan::default();
    let [origin, host, attacker] = [1, 2, 3].map(|n| lan.add_host(n, 1500));
    let folder = Folder::create(lan.folder(), &FolderConfig::default(), SystemTime::now()).unwrap();
    let trust = TrustBundle::load(&Folder::trust_file(lan.folder())).unwrap();
    let generator = Arc::clone(folder.generator());
    let mut config = ServerConfig::default();
    config.interfaces = vec!["eth0".to_owned()];
    let server = origin.within(|| Server::bind(folder, &config)).unwrap();
    let stop = Arc::new(AtomicBool::new(false));
    let stopped = Arc::clone(&stop);
    let server = thread::spawn(move || server.run(&stopped));

    let genuine = broadcasts(&generator, SystemTime::now());
    let flood = mix.map(|mix| Flood::start(&attacker, Forger::new(0, &genuine, mix)));
    let join = || {
        let config = ClientConfig::new(trust.clone(), Source::Interface("eth0".to_owned()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let start = Instant::now();
        let beacon = runtime.block_on(async {
            tokio::time::timeout(PATIENCE, Client::start(config).await.unwrap().beacon()).await
        });
        let beacon = beacon.expect("no beacon in ten seconds");
        assert_eq!(beacon, generator.beacon(beacon.index()));
        start.elapsed().as_secs_f64()
    };
    // The pauses vary, so that joins do not all begin at one point of the server's second.
    let times = (0..JOINS as u32).map(|n| {
        thread::sleep(n * Duration::from_millis(170));
        host.within(join)
    });
    let measured = (times.collect(), flood.map_or(0.0, |flood| flood.rate()));
    stop.store(true, Relaxed);
    server.join().unwrap().unwrap();
    measured
}
