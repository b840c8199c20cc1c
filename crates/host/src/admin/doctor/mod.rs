//! Looking for what keeps a host from working, with or without its daemon. It changes nothing.

mod managers;

use std::{fmt::Display, time::SystemTime};

use cll_linux::{Link, Netlink};
use cll_proto::{Credentials, OVERHEAD};
use serde::Serialize;

use crate::{
    Error, Paths, Status,
    config::Config,
    control::client as control,
    control::status::BANNED,
    folder::{self, Folder, saved_state},
    network::checks,
    network::{self, LinkState},
    paths::{CONFIG, HOST_KEY},
    validity::{Phase, Validity, rfc3339},
};

/// A difference that was seen longer ago says little about the clocks as they are now.
const RECENT_SECONDS: u64 = 600;

/// The result of one check. It serializes as `clld doctor --json` prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked: `config`, `certificate`, `ca`, `revocation`, `key`, `state`, `clock`,
    /// `daemon`, `interface`, `mac`, `mtu`, `guard` or `managers`.
    pub check: &'static str,
    /// How it went.
    pub verdict: Verdict,
    /// What was found, and unless all is well, the fix.
    pub message: String,
}

/// How a check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// All is well.
    Ok,
    /// It is worth knowing, and may be as intended.
    Note,
    /// It needs fixing.
    Problem,
}

/// Runs every check that the others' results allow. Without `interface`, it is the one that was
/// taken, or the one in the config.
pub fn doctor(paths: &Paths, interface: Option<&str>) -> Vec<Finding> {
    let mut exam = Exam { paths, findings: Vec::new() };
    let config_file = paths.config.join(CONFIG);
    let config = exam.require("config", Config::load(&config_file));
    let (credentials, validity) = exam.certificates_and_key();
    if let Some(config) = &config {
        let covered =
            credentials.iter().try_for_each(|own| folder::check_addresses(paths, config, own));
        let checked = covered.and(checks::check_ipv6(config));
        exam.judge("config", checked, format_args!("{} is well formed", config_file.display()));
    }
    exam.state();
    let status = exam.daemon();
    exam.clock(validity.as_ref(), status.as_ref());

    let link = Netlink::open().map_err(Error::from).and_then(|mut netlink| {
        let taken = exam.require("guard", network::taken_interface(&mut netlink, paths)).flatten();
        let name = interface.map(str::to_owned).or(taken);
        let name = name.or_else(|| config.as_ref()?.interface.clone());
        let name = name.ok_or_else(|| Error::new("no interface is named; give --interface"))?;
        let link = checks::find_link(&mut netlink, &name)?;
        checks::check_kind(&mut netlink, &link)?;
        Ok((netlink, link))
    });
    if let Some((mut netlink, link)) = exam.require("interface", link) {
        exam.interface(&link, credentials.as_ref());
        if let (Some(config), Some(credentials)) = (config, credentials) {
            exam.mtu(&mut netlink, &link, config, credentials, status.as_ref());
        }
        let guard = exam.guard(&mut netlink, &link, status.is_some());
        exam.require("guard", guard);
        exam.managers(&link);
    }
    exam.findings
}

struct Exam<'a> {
    paths: &'a Paths,
    findings: Vec<Finding>,
}

impl Exam<'_> {
    fn add(&mut self, check: &'static str, verdict: Verdict, message: impl Display) {
        self.findings.push(Finding { check, verdict, message: message.to_string() });
    }

    fn require<T>(&mut self, check: &'static str, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.add(check, Verdict::Problem, error)).ok()
    }

    fn judge(&mut self, check: &'static str, result: Result<(), Error>, well: impl Display) {
        if self.require(check, result).is_some() {
            self.add(check, Verdict::Ok, well);
        }
    }

    fn certificates_and_key(&mut self) -> (Option<Credentials>, Option<Validity>) {
        let loaded = self.require("certificate", folder::load_certificates(self.paths));
        let Some((trust, certificate, validity)) = loaded else { return (None, None) };
        let now = SystemTime::now();
        let windows = [("certificate", &validity.host), ("ca", &validity.ca)];
        let lease_key = validity.lease_key.iter().map(|window| ("certificate", window));
        for (check, window) in windows.into_iter().chain(lease_key) {
            let is_well = window.phase(now) == Phase::Valid;
            self.add(
                check,
                if is_well { Verdict::Ok } else { Verdict::Problem },
                window.describe(now),
            );
        }
        self.require("revocation", folder::load_revocations(self.paths, &trust));
        let credentials = self.require("key", folder::load_key(self.paths, certificate, trust));
        if let Some(exposed) = folder::exposed_key(self.paths) {
            self.add("key", Verdict::Problem, exposed);
        } else if credentials.is_some() {
            let file = self.paths.config.join(HOST_KEY);
            self.add("key", Verdict::Ok, format_args!("{} fits, and is private", file.display()));
        }
        (credentials, Some(validity))
    }

    fn state(&mut self) {
        // What is wrong with the folder has been said.
        let Ok(folder) = Folder::load(self.paths) else { return };
        let key = folder.credentials.certificate().public_key().fingerprint();
        let lists = self.require("state", saved_state::lists_at_start(self.paths, folder));
        for list in lists.iter().flatten() {
            let (number, issuer, keys) = (list.number(), list.issuer(), list.len());
            let (verdict, message) = match list.bans(&key) {
                true => (Verdict::Problem, BANNED.to_owned()),
                false => (Verdict::Ok, format!("list {number} of {issuer}; banned keys: {keys}")),
            };
            self.add("revocation", verdict, message);
        }
    }

    fn daemon(&mut self) -> Option<Status> {
        let Some(status) = self.require("daemon", control::status_if_running(self.paths))? else {
            self.add("daemon", Verdict::Note, "no clld is running; start one with `clld run`");
            return None;
        };
        self.add("daemon", Verdict::Ok, format_args!("running; peers: {}", status.peers.len()));
        for warning in &status.warnings {
            if !self.findings.iter().any(|finding| finding.message == *warning) {
                self.add("daemon", Verdict::Problem, warning);
            }
        }
        Some(status)
    }

    fn clock(&mut self, validity: Option<&Validity>, status: Option<&Status>) {
        let now = SystemTime::now();
        let time = format!("the time here is {}", rfc3339(now));
        let disagreeing = status.map_or(0, |status| {
            let of_peers = status.peers.iter().filter_map(|peer| peer.last_failure.as_ref());
            let failures =
                of_peers.chain(status.failed_hosts.iter().map(|host| &host.last_failure));
            let recent = failures.filter(|failure| failure.age_seconds < RECENT_SECONDS);
            recent.filter(|failure| failure.reason == "clock_differs").count()
        });
        if validity.is_some_and(|validity| validity.host.phase(now) == Phase::NotYetValid) {
            let message = format!("{time}, before the certificate begins; set the clock");
            self.add("clock", Verdict::Problem, message);
        } else if disagreeing > 0 {
            let message = format!(
                "{time}, and peers disagree ({disagreeing}); see `clld status`, and set the wrong clock"
            );
            self.add("clock", Verdict::Problem, message);
        } else {
            self.add("clock", Verdict::Ok, time);
        }
    }

    fn interface(&mut self, link: &Link, credentials: Option<&Credentials>) {
        let name = &link.name;
        let (verdict, message) = match LinkState::of(link) {
            LinkState::Up => (Verdict::Ok, format!("{name} is up")),
            LinkState::Down => (Verdict::Note, format!("{name} is down; `clld run` sets it up")),
            _ => (Verdict::Problem, format!("{name} has no carrier; check its cable")),
        };
        self.add("interface", verdict, message);
        if let Some(mac) = credentials.map(Credentials::mac) {
            let checked = checks::check_mac(self.paths, link, mac);
            self.judge("mac", checked, format_args!("{name} has the certified MAC, {mac}"));
        }
    }

    fn mtu(
        &mut self,
        netlink: &mut Netlink,
        link: &Link,
        mut config: Config,
        credentials: Credentials,
        status: Option<&Status>,
    ) {
        let fits = checks::fit_mtu(&mut config, link)
            .and_then(|()| checks::new_endpoint(self.paths, &config, credentials, link));
        if self.require("mtu", fits).is_none() {
            return;
        }
        let (name, room) = (&link.name, u32::from(config.protocol.link_mtu) - OVERHEAD as u32);
        let tap = status.and_then(|status| Some((status.mtu, netlink.link(&status.tap).ok()?)));
        let (verdict, message) = match tap {
            Some((at_start, _)) if at_start > room => {
                (Verdict::Problem, format!("the MTU of {name} was lowered; restart clld"))
            }
            Some((most, Link { name, mtu, .. })) if mtu > most => (
                Verdict::Problem,
                format!("the MTU of {name} is {mtu}; run `ip link set {name} mtu {most}`"),
            ),
            _ => (Verdict::Ok, format!("{name} has an MTU of {}, which leaves {room}", link.mtu)),
        };
        self.add("mtu", verdict, message);
    }

    fn guard(&mut self, netlink: &mut Netlink, link: &Link, is_running: bool) -> Result<(), Error> {
        network::refuse_obstruction(netlink, link)?;
        let (name, is_on) = (&link.name, netlink.guard(link)?.is_whole);
        let was_taken = network::is_taken(netlink, link)?;
        let (verdict, state) = match (is_on, is_running) {
            (true, true) => (Verdict::Ok, "is closed to all but CLL"),
            (true, false) => {
                (Verdict::Problem, "is closed and no clld runs; run `clld run` or `clld down`")
            }
            (false, _) if is_running || was_taken => {
                (Verdict::Problem, "has lost its guard and is open; start clld again")
            }
            (false, _) => (Verdict::Note, "is open until `clld run`"),
        };
        self.add("guard", verdict, format_args!("{name} {state}"));
        if is_on && let Some(address) = netlink.settings(link)?.addresses().next() {
            let message = format!(
                "{name} has the address {address}, which draws traffic into the guard; run \
                 `ip address delete {address} dev {name}`"
            );
            self.add("guard", Verdict::Problem, message);
        }
        Ok(())
    }

    fn managers(&mut self, link: &Link) {
        let found = managers::on(link);
        if found.is_empty() {
            self.add("managers", Verdict::Ok, format_args!("none was found on {}", link.name));
        }
        found.into_iter().for_each(|manager| self.add("managers", Verdict::Problem, manager));
    }
}
