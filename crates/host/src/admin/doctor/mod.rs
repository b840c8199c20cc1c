//! Looking for what keeps a host from working, with or without its daemon. It changes nothing.

mod checkup;
pub(crate) mod files;
mod managers;
mod network;

use self::checkup::Checkup;
use crate::{findings::Finding, folder::paths::Paths};

/// Runs every check that the others' results allow. Without `interface`, it is the one that was
/// taken, or the one in the config.
pub fn doctor(paths: &Paths, interface: Option<&str>) -> Vec<Finding> {
    let mut checkup = Checkup::new(paths);
    let host = files::check(&mut checkup);
    network::check(&mut checkup, host, interface);
    checkup.finish()
}
