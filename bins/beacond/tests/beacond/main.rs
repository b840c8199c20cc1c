//! The real program, on real kernels, in namespaces with no link out of them.

mod dns;
mod files;
mod resilience;
mod transports;

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cll_beacon::{Folder, Generator};
use cll_lab::lan::{Host, Lan, Process, wait_until};
use serde_json::Value;

const BEACOND: &str = env!("CARGO_BIN_EXE_beacond");
const UNICAST: &str = "--unicast 192.0.2.1:7208";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A server at 192.0.2.1 with the folder `b`, and a host beside it.
struct Site {
    lan: Lan,
    server: Host,
    host: Host,
    generator: Arc<Generator>,
}

impl Site {
    fn new(init_options: &str) -> Self {
        let mut lan = Lan::default();
        let [server, host] = [1, 2].map(|n| lan.add_host(n, 1500));
        server.sh(&format!("{BEACOND} init --dir b {init_options}"));
        let folder = Folder::open(&lan.folder().join("b"), SystemTime::now()).unwrap();
        Self { lan, server, host, generator: Arc::clone(folder.generator()) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.lan.folder().join(name)
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path("copying")).unwrap();
        fs::rename(self.path("copying"), self.path(to)).unwrap();
    }

    fn serve(&self, options: &str) -> Process {
        let server = self.server.spawn(BEACOND, &words(&format!("run --dir b {options}")));
        server.wait_for("serving from beacon");
        server
    }

    fn watch(&self, options: &str) -> Process {
        self.host.spawn(BEACOND, &words(&format!("watch --trust b/ca.crt --json {options}")))
    }

    fn index_now(&self) -> u32 {
        self.generator.schedule().index_at(SystemTime::now()).unwrap()
    }

    /// Runs `get`, and checks that it prints a genuine beacon that is not from the future.
    #[track_caller]
    fn get(&self, options: &str) -> u32 {
        let command = format!("{BEACOND} get --trust b/ca.crt --json --timeout 30s {options}");
        self.check(&self.host.sh(&command))
    }

    #[track_caller]
    fn check(&self, line: &str) -> u32 {
        let printed: Value = serde_json::from_str(line).unwrap();
        let index = printed["index"].as_u64().unwrap() as u32;
        assert_eq!(printed["beacon"], self.generator.beacon(index).to_string());
        assert!(index <= self.index_now());
        index
    }

    /// The beacons that `watch` has printed, each checked.
    fn watched(&self, watcher: &Process) -> Vec<u32> {
        let log = watcher.log();
        let lines = log.lines().filter(|line| line.starts_with('{') && line.ends_with('}'));
        lines.map(|line| self.check(line)).collect()
    }

    /// Waits until `watch` prints a beacon that is not yet due.
    #[track_caller]
    fn sees_a_new_beacon(&self, watcher: &Process) {
        let index = self.index_now();
        wait_until("a new beacon is printed", || self.watched(watcher).last() > Some(&index));
    }

    /// Runs a command that must end with `code` and name each of `expected` on standard error.
    #[track_caller]
    fn fails(&self, command: &str, code: i32, expected: &[&str]) {
        let output = self.host.run(BEACOND, &words(command));
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{command}: {error}");
        assert!(expected.iter().all(|text| error.contains(text)), "{command}: {error}");
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
