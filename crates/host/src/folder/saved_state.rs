//! What the endpoint keeps in the state folder: its memory, and the revocation lists.

use std::{fs::File, io::Read, path::Path};

use cll_pki::RevocationList;
use cll_proto::{Endpoint, Now};

use crate::{
    Error, Paths,
    error::InFile,
    folder::Folder,
    folder::state::State,
    paths::{CONFIG, REVOKED},
};

const MEMORY: &str = "memory";
const MAX_MEMORY_LEN: u64 = 1 << 30;

/// Fails if a file is damaged: going on without it would lift bans and admit replays unnoticed.
pub(crate) fn restore(paths: &Paths, endpoint: &mut Endpoint, now: Now) -> Result<(), Error> {
    let (memory, lists) = (paths.state.join(MEMORY), paths.state.join(REVOKED));
    if memory.exists() {
        let restored =
            read(&memory).and_then(|bytes| endpoint.restore(now, &bytes).in_file(&memory));
        restored.map_err(advising("the host then forgets its leases and whom it has met"))?;
    }
    if lists.exists() {
        let advise = advising("copy the CA's revoked.crl to the host's folder to keep its bans");
        for list in RevocationList::load_all(&lists).map_err(|error| advise(error.into()))? {
            let issuer = list.issuer_id();
            let trusted = endpoint.credentials().trust().certificates().iter();
            // The list of a CA that has been removed is void, and not damaged.
            if trusted.map(|ca| ca.public_key().fingerprint()).any(|key| key.starts_with(&issuer)) {
                endpoint.add_revocations(now, list).in_file(&lists).map_err(&advise)?;
            }
        }
    }
    Ok(())
}

/// The lists that a daemon would start with. It fails where [`restore`] would.
pub(crate) fn lists_at_start(paths: &Paths, folder: Folder) -> Result<Vec<RevocationList>, Error> {
    let now = crate::daemon::read_clocks();
    let endpoint = Endpoint::new(now, folder.config.protocol, folder.credentials);
    let mut endpoint = endpoint.in_file(&paths.config.join(CONFIG))?;
    restore(paths, &mut endpoint, now)?;
    folder.revocations.into_iter().for_each(|list| _ = endpoint.add_revocations(now, list));
    Ok(endpoint.revocations().to_vec())
}

fn advising(afterwards: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(format_args!("{error}; move the file away ({afterwards})"))
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_MEMORY_LEN).read_to_end(&mut bytes))
        .in_file(path)?;
    Ok(bytes)
}

pub(crate) fn save_memory(state: &State, memory: Vec<u8>) {
    state.write(MEMORY, memory);
}

pub(crate) fn save_revocations(state: &State, endpoint: &Endpoint) {
    let text: String = endpoint.revocations().iter().map(RevocationList::to_pem).collect();
    state.write(REVOKED, text.into_bytes());
}
