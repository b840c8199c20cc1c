//! Looking for what keeps a host from working, with or without its daemon. It changes nothing.

mod checkup;
pub(crate) mod files;
mod managers;
mod network;
mod peer;
mod survey;

use std::net::IpAddr;

use self::checkup::Checkup;
use crate::{findings::Finding, folder::paths::Paths};

/// Runs every check that the others' results allow. Without `interface`, it is the one that was
/// taken, or the one in the config.
///
/// If the daemon runs and has no peer, some of the LAN's hosts are asked for their certificates.
pub fn doctor(paths: &Paths, interface: Option<&str>) -> Vec<Finding> {
    run(paths, interface, None)
}

/// Like [`doctor`], but also finds out whether the neighbour `peer` can be reached, and why not.
/// That can take ten seconds. As a last resort, the neighbour is asked for in plaintext.
pub fn doctor_with_peer(paths: &Paths, interface: Option<&str>, peer: IpAddr) -> Vec<Finding> {
    run(paths, interface, Some(peer.to_canonical()))
}

fn run(paths: &Paths, interface: Option<&str>, peer: Option<IpAddr>) -> Vec<Finding> {
    let mut checkup = Checkup::new(paths);
    let host = files::check(&mut checkup);
    match (network::check(&mut checkup, host, interface), peer) {
        (link, Some(address)) => peer::check_peer(&mut checkup, link.as_ref(), address),
        (Some(link), None) => peer::check_lan(&mut checkup, &link),
        (None, None) => {}
    }
    checkup.finish()
}
