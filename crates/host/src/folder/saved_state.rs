//! What the endpoint keeps in the state folder: its saved state, and the revocation lists.

use std::{fs::File, io::Read, path::Path};

use cll_pki::RevocationList;
use cll_proto::{Endpoint, Now};

use super::{
    paths::{Paths, REVOKED, is_present},
    state::StateFolder,
};
use crate::error::{Error, InFile};

const SAVED_STATE: &str = "memory";
const MAX_SAVED_STATE_LEN: u64 = 1 << 30;

/// Fails if a file is damaged: going on without it would admit revoked keys and replays unnoticed.
pub(crate) fn restore(paths: &Paths, endpoint: &mut Endpoint, now: Now) -> Result<(), Error> {
    let (saved, lists) = (paths.state.join(SAVED_STATE), paths.state.join(REVOKED));
    if is_present(&saved)? {
        let restored = read(&saved).and_then(|bytes| endpoint.restore(now, &bytes).in_file(&saved));
        restored.map_err(advising("the host then forgets its leases and whom it has met"))?;
    }
    if is_present(&lists)? {
        let advise =
            advising("copy the CA's revoked.crl to the host's folder to keep its revocations");
        for list in RevocationList::load_all(&lists).map_err(|error| advise(error.into()))? {
            // The list of a CA that has been removed is void, and not damaged.
            if endpoint.credentials().trust().issuer_ids().contains(&list.issuer_id()) {
                endpoint.add_revocations(now, list).in_file(&lists).map_err(&advise)?;
            }
        }
    }
    Ok(())
}

fn advising(afterwards: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(format_args!("{error}; move the file away ({afterwards})"))
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SAVED_STATE_LEN).read_to_end(&mut bytes))
        .in_file(path)?;
    Ok(bytes)
}

pub(crate) fn save_endpoint(state: &StateFolder, saved: Vec<u8>) {
    state.write(SAVED_STATE, saved);
}

pub(crate) fn save_revocations(state: &StateFolder, endpoint: &Endpoint) {
    let text: String = endpoint.revocations().iter().map(RevocationList::to_pem).collect();
    state.write(REVOKED, text.into_bytes());
}
