//! Which interface and which bridge a daemon is to serve, by the host's links and the record.

use cll_linux::{Link, Netlink};
use cll_pki::Mac;

use super::{
    bridge_reconciler::bridge_of,
    interface::{self, Identity},
    record::Record,
    wanted::Wanted,
};
use crate::{
    error::Error,
    folder::{config::Config, paths::Paths},
};

/// What `clld setup` saw, and a daemon that starts before the network manager cannot see.
#[doc(hidden)] // no part of the API
#[derive(Debug, Default)]
pub struct Hints {
    /// The bridge that the interface is a port of.
    pub bridge: Option<String>,
    /// The interface is a bond or a VLAN, so an adapter with its MAC must not be taken for it.
    pub is_stacked: bool,
}

/// The links and the record, read once, so that all answers agree while interfaces come and go.
#[derive(Debug)]
pub(crate) struct Survey {
    links: Vec<Link>,
    /// `None` also if it is damaged, which the takeover reports.
    record: Option<Record>,
    hints: Hints,
}

impl Survey {
    pub(crate) fn new(netlink: &mut Netlink, paths: &Paths, hints: Hints) -> Result<Self, Error> {
        Ok(Self { links: netlink.links()?, record: Record::load(paths).ok().flatten(), hints })
    }

    fn record_for(&self, name: &str) -> Option<&Record> {
        self.record.as_ref().filter(|record| record.is_for(name))
    }

    /// How to recognise the interface that the administrator calls `name`.
    pub(crate) fn identify<'a>(
        &self,
        config: &Config,
        name: &'a str,
        certified: Mac,
    ) -> Identity<'a> {
        let named = self.links.iter().find(|link| link.is_called(name));
        let mac = if self.hints.is_stacked {
            None
        } else if self.bridge(config, named).is_some() {
            // The certified MAC is the bridge's, which may have it from any of its ports.
            self.record_for(name).and_then(|record| record.mac)
        } else {
            Some(certified.0)
        };
        Identity { name, mac, index: None }
    }

    /// Finds the interface that the administrator has named. `None` if it is absent and the daemon
    /// is to wait for it, which it does if the name `is_expected` or on record.
    pub(crate) fn locate(
        &self,
        sought: Identity<'_>,
        is_expected: bool,
    ) -> Result<Option<Link>, Error> {
        let (links, record) = (&self.links, self.record_for(sought.name));
        let link = match interface::named(links, sought.name) {
            Ok(link) if link.mac.is_none() => Some(link),
            named if !is_expected && record.is_none() => Some(named?),
            _ => record.map_or(sought, |record| record.narrow(sought)).find(links),
        };
        if let Some(link) = link {
            interface::check_kind(links, link, bridge_of(links, link).map(|bridge| &*bridge.name))?;
        }
        Ok(link.cloned())
    }

    /// The name of the bridge on which the TAP has or gets the place of `link`: the one in the
    /// config, the one that `link` is a port of, the one on record, or the one that setup saw. At a
    /// boot it may not exist yet.
    pub(crate) fn bridge(&self, config: &Config, link: Option<&Link>) -> Option<String> {
        let above = link.and_then(|link| bridge_of(&self.links, link)).map(|bridge| &bridge.name);
        let on_record = self.record.as_ref().and_then(|record| record.bridge.as_ref());
        config.bridge.as_ref().or(above).or(on_record).or(self.hints.bridge.as_ref()).cloned()
    }

    /// Checks the MAC of `link`, or that of its bridge. A bridge that was served before, or that
    /// setup has checked, is given the certified MAC instead, since without its port it may have
    /// another.
    pub(crate) fn check_layout(
        &self,
        paths: &Paths,
        link: &Link,
        wanted: &Wanted,
    ) -> Result<(), Error> {
        interface::check_kind(&self.links, link, wanted.bridge.as_deref())?;
        let Some(name) = &wanted.bridge else {
            return interface::check_mac(paths, link, wanted.mac);
        };
        let is_known = self.hints.bridge == wanted.bridge
            || self.record.as_ref().is_some_and(|record| record.bridge == wanted.bridge);
        let Some(bridge) = self.links.iter().find(|link| link.is_called(name) && !is_known) else {
            return Ok(());
        };
        interface::check_bridge(bridge).and(interface::check_mac(paths, bridge, wanted.mac))
    }
}
