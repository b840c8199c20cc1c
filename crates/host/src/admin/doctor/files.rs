//! The checks of the host's folder, its saved state and its clock.

use std::time::SystemTime;

use cll_pki::rfc3339;
use cll_proto::{Credentials, Endpoint};

use super::checkup::Checkup;
use crate::{
    datapath::engine::read_clocks,
    error::{Error, InFile},
    folder::{
        self, Folder,
        config::Config,
        paths::{CONFIG, HOST_KEY, Paths},
        saved_state,
        site::Site,
        validity::{Phase, Validity},
    },
    network::interface,
};

/// A difference that was seen longer ago says little about the clocks as they are now.
const RECENT_SECONDS: u64 = 600;

/// As much of the folder as could be read.
pub(super) struct Host {
    pub(super) config: Option<Config>,
    pub(super) credentials: Option<Credentials>,
}

pub(super) fn check(checkup: &mut Checkup<'_>) -> Host {
    let (paths, file) = (checkup.paths, checkup.paths.config.join(CONFIG));
    let config = checkup.require("config", Config::of_host(paths));
    let (credentials, validity) = certificates_and_key(checkup, config.as_ref());
    if let Some(config) = &config {
        let covered =
            credentials.iter().try_for_each(|own| folder::check_addresses(paths, config, own));
        if checkup.require("config", covered.and(interface::check_ipv6(config))).is_some() {
            checkup.ok("config", format_args!("{} is well formed", file.display()));
        }
    }
    state(checkup);
    loaded_files(checkup);
    clock(checkup, validity.as_ref());
    Host { config, credentials }
}

fn certificates_and_key(
    checkup: &mut Checkup<'_>,
    config: Option<&Config>,
) -> (Option<Credentials>, Option<Validity>) {
    let paths = checkup.paths;
    let mut site = checkup.require("state", Site::load(paths)).unwrap_or_default();
    let loaded =
        checkup.require("certificate", folder::load_certificates(paths, config, &mut site));
    let Some((trust, certificate, validity)) = loaded else { return (None, None) };
    checkup.add(validity.findings(SystemTime::now()));
    checkup.require("revocation", folder::load_revocations(paths, &trust));
    let credentials = checkup.require("key", folder::load_key(paths, certificate, trust, &site));
    match folder::exposed_key(paths) {
        None if credentials.is_some() => {
            let file = paths.config.join(HOST_KEY);
            checkup.ok("key", format_args!("{} fits, and is private", file.display()));
        }
        exposed => checkup.add(exposed),
    }
    (credentials, Some(validity))
}

fn state(checkup: &mut Checkup<'_>) {
    // What is wrong with the folder has been said.
    let Ok(folder) = Folder::load(checkup.paths) else { return };
    checkup.add(folder.guests.findings.clone());
    let Some(endpoint) = checkup.require("state", endpoint_at_start(checkup.paths, folder)) else {
        return;
    };
    let lists = endpoint.revocations();
    if let Some(revoked) = folder::revoked_key(endpoint.credentials().certificate(), lists) {
        return checkup.add([revoked]);
    }
    for list in lists {
        let (number, issuer, keys) = (list.number(), list.issuer(), list.len());
        checkup.ok("revocation", format_args!("list {number} of {issuer}; banned keys: {keys}"));
    }
}

/// The endpoint that a daemon would start with. It fails where that start would.
pub(crate) fn endpoint_at_start(paths: &Paths, folder: Folder) -> Result<Endpoint, Error> {
    let now = read_clocks();
    let endpoint = Endpoint::new(now, folder.config.protocol, folder.credentials);
    let mut endpoint = endpoint.in_file(&paths.config.join(CONFIG))?;
    saved_state::restore(paths, &mut endpoint, now)?;
    folder.revocations.into_iter().for_each(|list| _ = endpoint.add_revocations(now, list));
    Ok(endpoint)
}

/// Names each file that the running daemon has read in another version.
fn loaded_files(checkup: &mut Checkup<'_>) {
    // A daemon of the first release does not say what it has read.
    let loaded = checkup.status.as_ref().map(|status| status.loaded_files.clone());
    let Some(loaded) = loaded.filter(|loaded| !loaded.is_empty()) else { return };
    for (name, digest) in folder::digests(checkup.paths) {
        if loaded.get(&name) != Some(&digest) {
            let file = checkup.paths.config.join(&name);
            let message =
                format!("{} has changed, and is not loaded; run `clld reload`", file.display());
            checkup.problem("daemon", message);
        }
    }
}

fn clock(checkup: &mut Checkup<'_>, validity: Option<&Validity>) {
    let now = SystemTime::now();
    let time = format!("the time here is {}", rfc3339(now));
    let disagreeing = checkup.status.as_ref().map_or(0, |status| {
        let of_peers = status.peers.iter().filter_map(|peer| peer.last_failure.as_ref());
        let failures = of_peers.chain(status.failed_hosts.iter().map(|host| &host.last_failure));
        failures
            .filter(|failure| failure.age_seconds < RECENT_SECONDS && failure.is_clock_skew())
            .count()
    });
    if validity.is_some_and(|validity| validity.host.phase(now) == Phase::NotYetValid) {
        checkup
            .problem("clock", format_args!("{time}, before the certificate begins; set the clock"));
    } else if disagreeing > 0 {
        let advice = "see `clld status`, and set the wrong clock";
        checkup
            .problem("clock", format_args!("{time}, and peers disagree ({disagreeing}); {advice}"));
    } else {
        checkup.ok("clock", time);
    }
}
