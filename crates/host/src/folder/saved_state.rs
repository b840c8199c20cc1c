//! What the endpoint keeps in the state folder: its saved state, and the revocation lists.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use cll_pki::{Mac, RevocationList};
use cll_proto::{Endpoint, Now};
use serde::{Deserialize, Serialize};

use super::{
    paths::{Paths, REVOKED, is_present},
    state::StateFolder,
};
use crate::error::{Error, InFile, fail};

const SAVED_STATE: &str = "memory";
const GUEST_STATES: &str = "guests.json";
const GUEST_STATES_VERSION: u32 = 1;
const MAX_SAVED_STATE_LEN: u64 = 1 << 30;

/// The guests' saved states, in hexadecimal, by MAC.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct GuestStates {
    version: u32,
    #[serde(default)]
    states: BTreeMap<String, String>,
}

impl GuestStates {
    pub(crate) fn load(paths: &Paths) -> Result<Self, Error> {
        let file = paths.state.join(GUEST_STATES);
        if !is_present(&file)? {
            return Ok(Self::default());
        }
        let found =
            read(&file).and_then(|bytes| serde_json::from_slice::<Self>(&bytes).in_file(&file));
        match found.map_err(advising("the guests then have to renew their leases"))? {
            found if found.version == GUEST_STATES_VERSION => Ok(found),
            Self { version, .. } => {
                fail!("{}: version {version} is not known; upgrade clld", file.display())
            }
        }
    }

    pub(crate) fn take(&mut self, guest: Mac) -> Option<Vec<u8>> {
        hex::decode(self.states.remove(&guest.to_string())?).ok()
    }

    pub(crate) fn save(state: &StateFolder, guests: impl Iterator<Item = (Mac, Vec<u8>)>) {
        let states: BTreeMap<_, _> =
            guests.map(|(mac, saved)| (mac.to_string(), hex::encode(saved))).collect();
        if !states.is_empty() {
            let json = serde_json::to_vec(&Self { version: GUEST_STATES_VERSION, states });
            state.write(GUEST_STATES, json.expect("every key is a string"));
        }
    }
}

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
