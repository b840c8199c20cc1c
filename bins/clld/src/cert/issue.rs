//! `clld cert issue` and `clld cert renew`.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, SystemTime},
};

use cll_ca::{Ca, Host, Roster, Trust};
use cll_linux::StopSignals;
use cll_pki::{Certificate, PublicKey, rfc3339};
use cll_support::print;

use super::{cli::Issue, fail_if_any, warn};
use crate::Result;

pub(super) fn issue(request: Issue) -> Result {
    let (mut ca, start) = (request.ca.open()?, SystemTime::now());
    let out = request.out.as_deref().unwrap_or(".".as_ref());
    let (name, mac) = match (&request.from, &request.name, request.mac) {
        (Some(file), ..) => return issue_roster(&mut ca, file, out, &request),
        (None, Some(name), Some(mac)) => (name, mac),
        _ => return Err("give --name and --mac, or --from".into()),
    };
    let mut host = Host::new(name, mac, request.ip);
    host.floating = request.floating;
    host.groups = request.group;
    host.is_router = request.router;
    host.is_dhcp_client = request.dhcp;
    host.dhcp_pool = request.dhcp_server;
    host.valid_for = request.valid_for;
    host.key_type = request.key_type;
    host.public_key = request.public_key.as_deref().map(PublicKey::load).transpose()?;
    let next = match host.public_key {
        Some(_) => "Put its files beside the host's host.key.",
        None => "Move that folder to the host, where `clld run --dir` takes it.",
    };
    let certificate = ca.issue(&host, out)?;
    warn(ca.warnings());
    print(format!("Certified {}. {next}", summary(&certificate, out, start, host.valid_for)))
}

fn issue_roster(ca: &mut Ca, file: &Path, out: &Path, request: &Issue) -> Result {
    static STOP: AtomicBool = AtomicBool::new(false);

    let (mut roster, start) = (Roster::load(file, request.prefix)?, SystemTime::now());
    for host in roster.hosts_mut() {
        (host.valid_for, host.key_type) = (request.valid_for, request.key_type);
        host.groups.clone_from(&request.group);
    }
    let signals = StopSignals::block()?;
    thread::spawn(move || signals.wait().map(|()| STOP.store(true, Ordering::Relaxed)));
    let outcome = ca.issue_new(roster, out, request.only_new, &STOP)?;
    warn(ca.warnings());
    for host in &outcome.unchanged {
        let (name, end) = (host.name(), rfc3339(host.not_after()));
        print(format!("Skipped {name:?}, which is certified already, until {end}."))?;
    }
    for host in &outcome.issued {
        let folder = out.join(host.name());
        print(format!("Certified {}.", summary(host, &folder, start, request.valid_for)))?;
    }
    if !outcome.issued.is_empty() {
        print("Move each new folder to its host, where `clld run --dir` takes it.")?;
    }
    fail_if_any(&outcome.refused, "rows that were left out")?;
    match outcome.is_interrupted {
        true => Err("interrupted; run the same command again to issue the rest".into()),
        false => Ok(()),
    }
}

pub(super) fn renew(
    mut ca: Ca,
    folders: &[PathBuf],
    previous: &[PathBuf],
    valid_for: Duration,
) -> Result {
    let previous: Vec<_> =
        previous.iter().map(|path| Trust::load(path)).collect::<std::result::Result<_, _>>()?;
    let (start, mut refused) = (SystemTime::now(), Vec::new());
    for folder in folders {
        match ca.renew_one(folder, &previous, valid_for) {
            Ok(done) => print(format!(
                "Renewed {}. New files: {}",
                summary(&done.certificate, folder, start, valid_for),
                done.files.join(", ")
            ))?,
            Err(error) => refused.push(error),
        }
    }
    warn(ca.warnings());
    if refused.len() < folders.len() {
        print("Take the new files to the host of that name, and run `clld reload` there.")?;
    }
    fail_if_any(&refused, "folders that were not renewed")
}

pub(super) fn summary(
    certificate: &Certificate,
    folder: &Path,
    start: SystemTime,
    wanted: Duration,
) -> String {
    let end = certificate.not_after();
    let lasts = end.duration_since(start).unwrap_or_default();
    let why = if lasts.as_secs() + 2 < wanted.as_secs() { ", when the CA ends" } else { "" };
    format!("{:?} in {}, until {}{why}", certificate.name(), folder.display(), rfc3339(end))
}
