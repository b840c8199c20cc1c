//! The way back, stored before the first change, so that any later process can take it.

use std::{fs, io::ErrorKind, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    plan::{PauseSteps, Step},
    system,
};
use crate::{
    Error,
    error::{InFile, fail},
};

pub(super) const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) version: u32,
    pub(super) interface: String,
    pub(super) tap: String,
    pub(super) manager: String,
    pub(super) undo: Vec<Step>,
    pub(super) pause: PauseSteps,
}

/// Read first, so that a newer record is not taken for a damaged one.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Record {
    pub(super) fn load(path: &Path) -> Result<Option<Self>, Error> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.in_file(path)?,
        };
        if let Ok(Versioned { version }) = serde_json::from_slice(&bytes)
            && version != VERSION
        {
            fail!("{}: version {version} is not known; upgrade clld", path.display());
        }
        let record = serde_json::from_slice(&bytes).map_err(|error| {
            format!("it is damaged ({error}); see \"What setup writes\" in clld.md to undo by hand")
        });
        record.map(Some).in_file(path)
    }

    pub(super) fn save(&self, path: &Path) -> Result<(), Error> {
        system::write(path, 0o600, &serde_json::to_string_pretty(self).in_file(path)?)
    }
}
