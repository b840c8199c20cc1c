//! What the interface had before we took it, on disk, so that any later process can give it back.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::PathBuf,
};

use cll_linux::{Link, Settings};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{Error, Paths, error::InFile};

const VERSION: u32 = 1;
const MAX_LEN: u64 = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    pub(super) interface: String,
    index: u32,
    pub(super) was_up: bool,
    pub(super) had_qdisc: bool,
    pub(super) fences: Vec<IpNet>,
    pub(super) settings: Settings,
}

pub(super) fn path(paths: &Paths) -> PathBuf {
    paths.state.join("interface.json")
}

impl Record {
    pub(super) fn new(link: &Link, had_qdisc: bool) -> Self {
        Self {
            version: VERSION,
            interface: link.name.clone(),
            index: link.index,
            was_up: link.is_up,
            had_qdisc,
            fences: Vec::new(),
            settings: Settings::default(),
        }
    }

    /// An interface keeps its number, and its guard, when it is renamed.
    pub(super) fn is_for(&self, link: &Link) -> bool {
        self.index == link.index
    }

    pub(super) fn load(paths: &Paths) -> Result<Option<Self>, Error> {
        let (path, mut bytes) = (path(paths), Vec::new());
        match File::open(&path).and_then(|file| file.take(MAX_LEN).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.in_file(&path)?,
        };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(record) if record.version == VERSION => Ok(Some(record)),
            Ok(record) => Err(format!("version {} is not known; upgrade clld", record.version)),
            Err(error) => Err(format!(
                "the saved addresses and routes are damaged ({error}); move the file away, run \
                 `clld down`, and set them by hand"
            )),
        }
        .in_file(&path)
    }

    /// A crash leaves the old file or the new one, never a part.
    pub(super) fn save(&self, paths: &Paths) -> Result<(), Error> {
        let (path, draft) = (path(paths), path(paths).with_extension("new"));
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        write().inspect_err(|_| _ = fs::remove_file(&draft)).in_file(&path)
    }

    /// The file is kept, in case it was wrongly taken for stale.
    pub(super) fn retire(paths: &Paths) -> Result<(), Error> {
        match fs::rename(path(paths), path(paths).with_extension("old")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).in_file(&path(paths)),
            _ => Ok(()),
        }
    }
}
