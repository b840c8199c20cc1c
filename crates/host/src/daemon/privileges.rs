//! What each thread may still do once the interface is taken.

use std::{fs, os::unix::fs::MetadataExt};

use cll_linux::confine::{self, Capability};
use tracing::info;

use crate::{error::Error, folder::paths::Paths};

/// For guarding an interface that came back, opening sockets on it, and configuring the TAP.
pub(super) const NETWORK: &[Capability] = &[Capability::NetAdmin, Capability::NetRaw];

/// For writing to the state folder, which may belong to another user or lie in a folder that does.
pub(super) fn for_state(paths: &Paths) -> Vec<Capability> {
    let is_ours = |folder: fs::Metadata| folder.uid() == cll_linux::process::user();
    match fs::metadata(&paths.state).is_ok_and(is_ours) {
        true => vec![Capability::ReadAnyFile],
        false => vec![Capability::ReadAnyFile, Capability::WriteAnyFile],
    }
}

/// For reading the folder, recording new addresses and giving them to the TAP.
pub(super) fn for_reload(paths: &Paths) -> Vec<Capability> {
    [for_state(paths), vec![Capability::NetAdmin]].concat()
}

/// For reading the host's key, and talking to an issuer.
pub(super) const RENEWAL: &[Capability] = &[Capability::NetRaw, Capability::ReadAnyFile];

/// Confines the calling thread, and all threads that it starts from now on.
pub(super) fn confine(paths: &Paths) -> Result<(), Error> {
    confine::seal_process()?;
    if !confine::limit_files(&paths.readable(), &[paths.state.clone(), paths.runtime.clone()])? {
        info!("this kernel has no Landlock, so clld's access to files is not confined");
    }
    Ok(confine::keep_only(&[NETWORK, &for_reload(paths)].concat())?)
}
