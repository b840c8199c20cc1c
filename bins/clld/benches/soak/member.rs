//! One host of the soak, and its daemon.

use std::{env, fs, thread, time::Duration};

use cll_lab::{
    ip,
    lan::{Host, Lan, Process, Usage},
    mac,
};
use serde_json::Value;

use crate::{CLLD, SECOND};

const COMMON_CONFIG: &str = "rekey_after = '2s'\nmetrics = '127.0.0.1:9107'";

/// Issues host `n`'s certificate into `folder`.
pub(crate) fn certify(on: &Host, n: u8, folder: &str, valid_for: &str) {
    let (mac, ip) = (mac(n), ip(n));
    on.sh(&format!(
        "test -d ca || {CLLD} cert ca --dir ca --name lab
         {CLLD} cert issue --ca ca --name host{n} --mac {mac} --ip {ip}/24 --out {folder} \\
             --valid-for {valid_for}"
    ));
}

/// Adds the common lines and `own` to a host's `clld.toml`. `CLLD_SOAK_CONFIG` overrides both.
fn configure(lan: &Lan, n: u8, own: &str) {
    let added = env::var("CLLD_SOAK_CONFIG").unwrap_or_default();
    let key = |line: &str| line.split('=').next().unwrap_or_default().trim().to_owned();
    let ours = COMMON_CONFIG.lines().chain(own.lines());
    let ours = ours.filter(|line| added.lines().all(|other| key(other) != key(line)));
    let lines: Vec<_> = ours.chain(added.lines()).collect();
    let file = lan.folder().join(format!("host{n}/clld.toml"));
    fs::write(&file, fs::read_to_string(&file).unwrap() + &lines.join("\n")).unwrap();
}

pub(crate) struct Member {
    daemon: Process,
    pub(crate) host: Host,
    program: String,
    life: Duration,
}

impl Member {
    /// Starts `program` on a certified host. It is killed when `life` has passed.
    pub(crate) fn join(lan: &Lan, host: Host, program: &str, config: &str, life: Duration) -> Self {
        configure(lan, host.n, config);
        Self { daemon: Self::start(&host, program, life), host, program: program.to_owned(), life }
    }

    fn start(host: &Host, program: &str, life: Duration) -> Process {
        let arguments = ["run", "--dir", &format!("host{}", host.n), "--interface", "eth0"];
        let daemon = host.spawn_for(life, program, &arguments);
        daemon.wait_for("is up");
        daemon
    }

    pub(crate) fn restart(&mut self, signal: &str, pause: Duration) {
        self.daemon.signal(signal);
        assert_eq!(self.daemon.wait().success(), signal == "SIGTERM", "after {signal}");
        thread::sleep(pause);
        self.daemon = Self::start(&self.host, &self.program, self.life);
    }

    fn clld(&self, command: &str) -> String {
        self.host.sh(&format!("{} {command} --dir host{}", self.program, self.host.n))
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.clld("status --json")).unwrap()
    }

    /// What the daemon says of its association with host `n`.
    pub(crate) fn peer(&self, n: u8) -> Value {
        let status = self.status();
        let mut peers = status["peers"].as_array().unwrap().iter();
        peers.find(|peer| peer["mac"] == mac(n).to_string()).cloned().unwrap_or_default()
    }

    pub(crate) fn renewals(&self) -> usize {
        self.daemon.log().matches("renewed the certificate").count()
    }

    pub(crate) fn administer(&self) {
        self.clld("reload");
        assert_eq!(self.status()["link"], "up");
        let page = self.host.sh("curl --noproxy '*' -sSf --max-time 20 127.0.0.1:9107/metrics");
        assert!(page.contains("clld_link_up 1\n"), "{page}");
    }

    pub(crate) fn assert_alive(&self) {
        let n = self.host.n;
        assert_eq!(self.daemon.status(), None, "the daemon of host{n} has ended");
        assert!(!self.daemon.log().contains("panicked"), "a thread of host{n} has panicked");
    }

    /// The least of a few looks, since answering a client or saving a file takes some for a moment.
    pub(crate) fn usage(&self) -> Usage {
        let look = |_| {
            thread::sleep(SECOND / 50);
            Usage::of(&self.daemon)
        };
        (0..10).map(look).min_by_key(|usage| usage.descriptors + usage.threads).unwrap()
    }
}
