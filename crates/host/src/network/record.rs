//! What the interface had before we took it, on disk, so that any later process can give it back.

use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{ErrorKind, Read},
    net::IpAddr,
    path::PathBuf,
};

use cll_linux::{Link, Settings};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Paths,
    error::{InFile, fail},
};

pub(super) const FILE: &str = "interface.json";
const VERSION: u32 = 1;
const MAX_LEN: u64 = 256 << 20;

/// Begins the alias of every TAP that a clld made.
const MARK: &str = "clld ";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    pub(super) interface: String,
    pub(super) index: u32,
    /// Not of an interface that may share it with others.
    mac: Option<[u8; 6]>,
    pub(super) was_up: bool,
    pub(super) had_qdisc: bool,
    /// The alias of our TAP, which no other has.
    pub(super) mark: String,
    /// What we gave the TAP. Each one's network has a fence.
    pub(super) addresses: Vec<IpNet>,
    /// The neighbours that we pinned on the TAP.
    pub(super) pins: Vec<IpAddr>,
    pub(super) settings: Settings,
}

/// Read first, so that a newer record is not taken for a damaged one.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

pub(super) fn path(paths: &Paths) -> PathBuf {
    paths.state.join(FILE)
}

/// The TAP that any clld has made for `link`.
pub(super) fn tap_over<'a>(links: &'a [Link], link: &Link) -> Option<&'a Link> {
    links.iter().find(|tap| {
        tap.is_tap && tap.alias.starts_with(MARK) && tap.mac == link.mac && tap.index != link.index
    })
}

impl Record {
    pub(super) fn new(link: &Link, had_qdisc: bool) -> Self {
        let mut record = Self {
            version: VERSION,
            interface: String::new(),
            index: 0,
            mac: None,
            was_up: link.is_up,
            had_qdisc,
            mark: format!("{MARK}{:016x}", RandomState::new().hash_one(link.index)),
            addresses: Vec::new(),
            pins: Vec::new(),
            settings: Settings::default(),
        };
        record.follow(link);
        record
    }

    /// Takes `link` to be the interface from now on.
    pub(super) fn follow(&mut self, link: &Link) {
        (self.interface, self.index) = (link.name.clone(), link.index);
        self.mac = link.mac.filter(|_| !link.is_stacked);
    }

    pub(super) fn tap<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        links.iter().find(|link| link.is_tap && link.alias == self.mark)
    }

    /// The interface keeps its number when it is renamed, and its MAC or name when it is plugged
    /// in again.
    pub(super) fn link<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        let likeness = |link: &Link| {
            let has_mac = self.mac.is_some() && link.mac == self.mac && !link.is_stacked;
            [link.index == self.index, has_mac, link.name == self.interface]
        };
        let ethernet = links.iter().filter(|link| link.mac.is_some() && link.alias != self.mark);
        ethernet.filter(|link| likeness(link).contains(&true)).max_by_key(|link| likeness(link))
    }

    /// Numbers mean nothing after a reboot.
    pub(super) fn link_after_reboot<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        Self { index: 0, ..self.clone() }.link(links)
    }

    pub(super) fn load(paths: &Paths) -> Result<Option<Self>, Error> {
        let (path, mut bytes) = (path(paths), Vec::new());
        match File::open(&path).and_then(|file| file.take(MAX_LEN).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.in_file(&path)?,
        };
        if let Ok(Versioned { version }) = serde_json::from_slice(&bytes)
            && version != VERSION
        {
            fail!("{}: version {version} is not known; upgrade clld", path.display());
        }
        let record = serde_json::from_slice(&bytes).map_err(|error| {
            format!(
                "the saved addresses and routes are damaged ({error}); move the file away, run \
                 `clld down`, and set them by hand"
            )
        });
        record.map(Some).in_file(&path)
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("a record has no map with keys other than strings")
    }

    /// The file is kept, in case it was wrongly taken for stale.
    pub(super) fn retire(paths: &Paths) -> Result<(), Error> {
        let path = path(paths);
        if !path.exists() {
            return Ok(());
        }
        // On a full disk there may be no room even for a new name.
        let renamed = fs::rename(&path, path.with_extension("old"));
        renamed.or_else(|_| fs::remove_file(&path)).in_file(&path)
    }
}
