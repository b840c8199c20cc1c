//! What the raw interface had before the takeover, on disk, so that any later process can give it
//! back.
//!
//! The record is written before the guard goes on, and the guard comes off last. So a record is
//! *live* while its guard or its TAP is there. Any other is from before a reboot, and says only that
//! the host is meant to be protected.

use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::Read,
    net::IpAddr,
    ops::Deref,
    path::PathBuf,
};

use cll_linux::{Link, Netlink, Settings};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{interface::Identity, tap::is_held};
use crate::{
    error::{Error, InFile, fail},
    folder::{
        paths::{Paths, is_present},
        state::StateFolder,
    },
};

const FILE: &str = "interface.json";
const VERSION: u32 = 1;
const MAX_LEN: u64 = 256 << 20;

/// Begins the alias of every TAP that a clld has made.
const MARK: &str = "clld ";
/// Where the MAC does not tell whose TAP it is, the alias ends in this and the interface's name.
const OWNER: &str = " for ";

/// The fields with a default are missing from a record of the first release, which ignores them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    /// The name that the interface had when it was last seen.
    pub(crate) interface: String,
    /// 0 until the interface has been seen.
    index: u32,
    /// `None` for an interface that shares its MAC with others.
    pub(super) mac: Option<[u8; 6]>,
    pub(super) was_up: bool,
    pub(super) had_qdisc: bool,
    /// The alias of our TAP, which no other has.
    pub(super) mark: String,
    /// The addresses that we gave the TAP. Each one's network has a fence.
    pub(super) addresses: Vec<IpNet>,
    /// The permanent neighbours that we gave the TAP.
    pub(super) pins: Vec<IpAddr>,
    pub(super) settings: Settings,
    /// The name that the administrator gave.
    #[serde(default)]
    pub(super) configured: Option<String>,
    #[serde(default)]
    boot_id: Option<String>,
    /// The takeover came at a boot, before anything had configured the interface.
    #[serde(default)]
    pub(super) is_from_boot: bool,
    /// False on a host that the first release protected. Its NetworkManager profile may match only
    /// the TAP that it had then.
    #[serde(default)]
    pub(super) is_multi_queue: bool,
    /// The interface's MTU before we changed it.
    #[serde(default)]
    pub(super) original_mtu: Option<u32>,
    /// Set during a pause: the TAP's settings for the protected LAN.
    #[serde(default)]
    pub(super) parked: Option<Settings>,
    /// The bridge on which the TAP has the interface's place.
    #[serde(default)]
    pub(crate) bridge: Option<String>,
}

/// Read first, so that a newer record is not taken for a damaged one.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Record {
    /// A record for an interface that has not been seen yet.
    pub(super) fn new(identity: Identity<'_>) -> Self {
        Self {
            version: VERSION,
            interface: identity.name.to_owned(),
            index: 0,
            mac: identity.mac,
            was_up: true,
            had_qdisc: false,
            mark: format!("{MARK}{:016x}", RandomState::new().hash_one(identity.name)),
            addresses: Vec::new(),
            pins: Vec::new(),
            settings: Settings::default(),
            configured: Some(identity.name.to_owned()),
            boot_id: boot_id(),
            is_from_boot: false,
            is_multi_queue: true,
            original_mtu: None,
            parked: None,
            bridge: None,
        }
    }

    /// Call this once on a new record, before its TAP is made.
    pub(super) fn name_owner_in_mark(&mut self) {
        if self.mac.is_none() || self.bridge.is_some() {
            self.mark += &format!("{OWNER}{}", self.interface);
        }
    }

    pub(crate) fn path(paths: &Paths) -> PathBuf {
        paths.state.join(FILE)
    }

    /// Takes `link` to be the interface from now on.
    pub(super) fn follow(&mut self, link: &Link) {
        (self.interface, self.index) = (link.name.clone(), link.index);
        self.mac = link.mac.filter(|_| !link.is_stacked);
    }

    pub(super) fn add_addresses(&mut self, addresses: &[IpNet]) {
        for address in addresses {
            if !self.addresses.contains(address) {
                self.addresses.push(*address);
            }
        }
    }

    pub(crate) fn configured_name(&self) -> &str {
        self.configured.as_deref().unwrap_or(&self.interface)
    }

    /// Whether the interface is or was called `name`.
    pub(crate) fn is_for(&self, name: &str) -> bool {
        self.interface == name || self.configured_name() == name
    }

    /// `sought` without its MAC, if the interface on record shared its MAC with another.
    pub(super) fn narrow<'a>(&self, sought: Identity<'a>) -> Identity<'a> {
        Identity { mac: self.mac.and(sought.mac), ..sought }
    }

    pub(crate) fn tap<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        links.iter().find(|link| link.is_tap && link.alias == self.mark)
    }

    /// The interface of a live record.
    pub(crate) fn link<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        Identity { name: self.configured_name(), mac: self.mac, index: Some(self.index) }
            .find(links)
    }

    /// The interface after a reboot, when indexes mean nothing. The first release recorded any name
    /// that the interface had in passing, so that name counts only where there is no MAC to go by.
    pub(crate) fn link_after_reboot<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        let is_name_sure = self.configured.is_some() || self.mac.is_none();
        let name = if is_name_sure { self.configured_name() } else { "" };
        Identity { name, mac: self.mac, index: None }.find(links)
    }

    pub(super) fn is_from_earlier_boot(&self) -> bool {
        self.boot_id.as_ref().zip(boot_id()).is_some_and(|(then, now)| *then != now)
    }

    pub(crate) fn is_live(&self, netlink: &mut Netlink, links: &[Link]) -> Result<bool, Error> {
        if self.tap(links).is_some() {
            return Ok(true);
        }
        // After a reboot, the guard at that index may be udev's or another folder's.
        let link =
            links.iter().find(|link| link.index == self.index && !self.is_from_earlier_boot());
        match link.filter(|link| tap_for(links, &link.name, link.mac).is_none()) {
            Some(link) => Ok(netlink.guard(link)?.is_on),
            None => Ok(false),
        }
    }

    pub(crate) fn load(paths: &Paths) -> Result<Option<Self>, Error> {
        let (path, mut bytes) = (Self::path(paths), Vec::new());
        if !is_present(&path)? {
            return Ok(None);
        }
        File::open(&path)
            .and_then(|file| file.take(MAX_LEN).read_to_end(&mut bytes))
            .in_file(&path)?;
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

    /// The live record, which must be for `link` if that is given.
    pub(crate) fn load_live(
        netlink: &mut Netlink,
        paths: &Paths,
        link: Option<&Link>,
    ) -> Result<Option<Self>, Error> {
        let links = netlink.links()?;
        let record = match Self::load(paths) {
            // Where nothing is taken, a damaged record can only be from before a reboot.
            Err(_) if !link.map_or(Ok(false), |link| is_taken(netlink, link))? => None,
            loaded => loaded?,
        };
        let Some(record) = record else { return Ok(None) };
        if !record.is_live(netlink, &links)? {
            return Ok(None);
        }
        let taken = record.link(&links);
        if let Some(link) = link.filter(|link| taken.is_none_or(|taken| taken.index != link.index))
        {
            fail!(
                "{} is in use for {1}, not {2}; open that with `clld down --interface {1}`",
                paths.config.display(),
                taken.map_or(&record.interface, |taken| &taken.name),
                link.name
            );
        }
        Ok(Some(record))
    }

    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("a record has no map with keys other than strings")
    }

    /// The file is kept under another name, in case it was wrongly taken for stale.
    pub(super) fn retire(paths: &Paths) -> Result<(), Error> {
        let path = Self::path(paths);
        if !is_present(&path)? {
            return Ok(());
        }
        // On a full disk there may be no room even for a new name.
        let renamed = fs::rename(&path, path.with_extension("old"));
        renamed.or_else(|_| fs::remove_file(&path)).in_file(&path)
    }
}

/// A record that is saved whenever it changes.
#[derive(Debug)]
pub(super) struct SavedRecord {
    record: Record,
    folder: StateFolder,
}

impl SavedRecord {
    /// Writes `record`, unless it is the one `on_disk`.
    pub(super) fn new(
        record: Record,
        on_disk: Option<&Record>,
        folder: &StateFolder,
    ) -> Result<Self, Error> {
        if on_disk != Some(&record) {
            folder.write_now(FILE, &record.to_bytes())?;
        }
        Ok(Self { record, folder: folder.clone() })
    }

    /// Has the change written in the background. Returns whether anything changed.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut Record)) -> bool {
        let before = self.record.clone();
        change(&mut self.record);
        let has_changed = self.record != before;
        if has_changed {
            self.folder.write(FILE, self.record.to_bytes());
        }
        has_changed
    }

    /// Makes the change only once it is on the disk.
    pub(super) fn update_now(&mut self, change: impl FnOnce(&mut Record)) -> Result<(), Error> {
        let mut changed = self.record.clone();
        change(&mut changed);
        *self = Self::new(changed, Some(&self.record), &self.folder)?;
        Ok(())
    }
}

impl Deref for SavedRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

pub(super) fn is_clld_tap(link: &Link) -> bool {
    link.is_tap && link.alias.starts_with(MARK)
}

/// The TAP that any clld has made for the interface with this `name` and `mac`.
pub(crate) fn tap_for<'a>(links: &'a [Link], name: &str, mac: Option<[u8; 6]>) -> Option<&'a Link> {
    let is_its = |tap: &&Link| {
        tap.alias.split_once(OWNER).map_or(tap.mac == mac, |(_, owner)| owner == name)
    };
    links.iter().filter(|link| is_clld_tap(link)).find(is_its)
}

/// Whether any clld has left its guard or its TAP for `link`.
pub(crate) fn is_taken(netlink: &mut Netlink, link: &Link) -> Result<bool, Error> {
    let links = netlink.links()?;
    let tap = tap_for(&links, &link.name, link.mac).filter(|tap| tap.index != link.index);
    Ok(tap.is_some() || netlink.guard(link)?.is_on)
}

/// The interface that this folder has taken, by the name that it has now or had last.
pub(crate) fn taken_interface(
    netlink: &mut Netlink,
    paths: &Paths,
) -> Result<Option<String>, Error> {
    let Some(record) = Record::load(paths)? else { return Ok(None) };
    let links = netlink.links()?;
    let link = match record.is_live(netlink, &links)? {
        true => record.link(&links),
        false => record.link_after_reboot(&links),
    };
    Ok(Some(link.map_or(record.configured_name(), |link| &link.name).to_owned()))
}

pub(super) fn refuse_second_daemon(
    links: &[Link],
    name: &str,
    mac: Option<[u8; 6]>,
) -> Result<(), Error> {
    if let Some(tap) = tap_for(links, name, mac).filter(|tap| is_held(tap)) {
        fail!("another clld serves {name} as {}; use the --dir that it has", tap.name);
    }
    Ok(())
}
