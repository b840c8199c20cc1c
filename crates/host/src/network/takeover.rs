//! Closing the raw interface, and moving its addresses and routes to the TAP.

use cll_linux::{Link, Netlink, Settings, Tap};
use ipnet::IpNet;
use tracing::warn;

use super::{
    guard::{self, Member},
    interface::{self, Identity},
    link_reconciler::LinkReconciler,
    reconciler::Reconciler,
    record::{self, Record, SavedRecord, refuse_second_daemon},
    release::give_back,
    tap::{self, Carrier},
    tap_reconciler::TapReconciler,
    wanted::Wanted,
};
use crate::{
    error::{Error, fail},
    folder::{
        config::Config,
        paths::{CONFIG, Paths},
        state::StateFolder,
    },
};

/// A takeover that has passed every check and changed nothing yet.
#[derive(Debug)]
pub(crate) struct Plan {
    netlink: Netlink,
    paths: Paths,
    /// `None` if the daemon has to wait for the interface.
    link: Option<Link>,
    /// The live record, as it is on disk.
    on_disk: Option<Record>,
    record: Record,
    /// The TAP that an earlier daemon left, or one that is there to be adopted.
    tap: Option<Link>,
    /// The host was protected, so a failure must not open it.
    was_protected: bool,
    /// The file holds a record that is not live, but would look so beside a new guard.
    has_misleading_record: bool,
}

impl Plan {
    pub(crate) fn new(
        paths: &Paths,
        config: &Config,
        (sought, wanted): (Identity<'_>, &Wanted),
        link: Option<&Link>,
    ) -> Result<Self, Error> {
        let (mut netlink, name, mac) = (Netlink::open()?, sought.name, wanted.mac);
        let (links, present_name) = (netlink.links()?, link.map_or(name, |link| &link.name));
        refuse_second_daemon(&links, present_name, Some(mac.0))?;
        let has_tap = record::tap_for(&links, present_name, Some(mac.0)).is_some();
        let on_disk = match Record::load_live(&mut netlink, paths, link) {
            Ok(None) if has_tap => Err(Error::new(format_args!(
                "{name} was closed by a clld with another folder, which holds its addresses and \
                 routes; run `clld down` with that folder, or move its interface.json to {}",
                paths.state.display()
            ))),
            found => found,
        };
        if let (Err(_), true, Some(link)) = (&on_disk, has_tap, link) {
            // It may have been plugged in again while no daemon ran.
            Member::all_of(&links, link).iter().try_for_each(|it| it.close(&mut netlink))?;
        }
        let on_disk = on_disk?;
        let (has_file, stale) = match Record::load(paths) {
            Ok(record) => (record.is_some(), record.filter(|_| on_disk.is_none())),
            Err(_) => (true, None),
        };
        let guard = link.map(|link| netlink.guard(link)).transpose()?.unwrap_or_default();
        let was_protected = has_file || guard.is_on;
        if let Some(link) = link.filter(|_| !was_protected) {
            interface::members(&links, link)
                .try_for_each(|it| guard::refuse_obstruction(&mut netlink, it))?;
        }

        let mut record = on_disk.clone().unwrap_or_else(|| {
            let mut record = Record::new(stale.as_ref().map_or(sought, |it| it.narrow(sought)));
            record.was_up = link.is_none_or(|link| link.is_up);
            record.had_qdisc = guard.has_qdisc && !guard.is_on;
            record.is_from_boot = stale.is_some();
            record.is_multi_queue = stale.as_ref().is_none_or(|stale| stale.is_multi_queue);
            record
        });
        record.configured = Some(name.to_owned());
        link.inspect(|link| record.follow(link));
        record.add_addresses(&wanted.addresses);
        record.bridge.clone_from(&wanted.bridge);
        if on_disk.is_none() {
            record.name_owner_in_mark();
        }
        Ok(Self {
            tap: find_tap(&links, &record, &config.tap, link)?,
            netlink,
            paths: paths.clone(),
            link: link.cloned(),
            has_misleading_record: stale.is_some_and(|stale| !stale.is_from_earlier_boot()),
            on_disk,
            record,
            was_protected,
        })
    }

    /// Without a record nothing may be taken off the interface, but neither a full disk nor a
    /// damaged file may leave it open. Returns the error to end with.
    pub(crate) fn close_only(&mut self, cause: Error) -> Error {
        if self.has_misleading_record {
            let _ = Record::retire(&self.paths);
        }
        match &self.link {
            Some(link) => {
                let links = self.netlink.links().unwrap_or_else(|_| vec![link.clone()]);
                close_after(&mut self.netlink, &Member::all_of(&links, link), cause)
            }
            None => cause,
        }
    }

    /// If it fails, an interface that was open is opened again, and one that was closed stays so.
    pub(crate) fn carry_out(
        mut self,
        folder: &StateFolder,
        config: &Config,
        wanted: Wanted,
    ) -> Result<(Reconciler, Vec<Tap>), Error> {
        let present = self.link.as_ref().map(|link| self.netlink.settings(link)).transpose();
        let present = match present {
            Err(error) if self.was_protected => return Err(self.close_only(error.into())),
            present => present?.unwrap_or_default(),
        };
        self.record.settings.merge(&present);
        if let Some(link) = self.link.as_ref().filter(|_| wanted.link_mtu.is_some()) {
            self.record.original_mtu.get_or_insert(link.mtu);
        }
        let saved = SavedRecord::new(self.record.clone(), self.on_disk.as_ref(), folder);
        let saved = saved.map_err(|error| self.close_only(error))?;

        let moved = self.move_over(saved, config, wanted, &present);
        if moved.is_err() && !self.was_protected {
            let lost = give_back(&mut self.netlink, &self.paths, self.link.as_ref(), &self.record)?;
            lost.iter().for_each(|lost| warn!("{lost}"));
        }
        moved
    }

    fn move_over(
        &mut self,
        record: SavedRecord,
        config: &Config,
        wanted: Wanted,
        present: &Settings,
    ) -> Result<(Reconciler, Vec<Tap>), Error> {
        let (netlink, mut link_side) = (&mut self.netlink, LinkReconciler::new(&self.paths));
        if let Some(link) = &self.link {
            let before = netlink.guard(link)?;
            match Member::raw(link).close(netlink) {
                Ok(()) if before.is_obstructed && !before.is_first => link_side.warn_of_guard(link),
                // The reconciler keeps the interface down, and says why.
                Err(_) if self.was_protected => {}
                closed => closed?,
            }
        }
        let link_mtu = u32::from(config.protocol.link_mtu);
        let ethernet = (wanted.mac, wanted.tap_mtu_over(link_mtu));
        let (queues, tap) =
            tap::open(netlink, self.tap.as_ref(), config, record.is_multi_queue, ethernet)?;
        netlink.set_alias(&tap, &record.mark)?;
        record.addresses.iter().try_for_each(|address| netlink.add_fence(address.trunc()))?;
        self.link.iter().try_for_each(|link| netlink.remove_settings(link, present))?;
        netlink.set_up(&tap)?;

        let own_addresses = wanted.addresses.clone();
        let sides = (link_side, TapReconciler::new(tap.clone(), Carrier::open(&tap)));
        let attached = (self.link.as_ref().map(|link| link.index), link_mtu);
        let reconciler = Reconciler::new(Netlink::open()?, record, wanted, sides, attached)?;
        // A TAP that stayed has its routes, less those that somebody has removed since.
        let has_stayed = self.tap.as_ref().is_some_and(record::is_clld_tap);
        let had = if has_stayed { present } else { &self.record.settings };
        adopt_routes(netlink, &tap, had, &own_addresses);
        // Last, so that a TAP is either complete or gone.
        queues.iter().try_for_each(Tap::persist)?;
        Ok((reconciler, queues))
    }
}

/// The TAP of `record`, or else an interface called `name` that can be adopted: a TAP that nobody
/// holds, as NetworkManager makes one from its profile.
fn find_tap(
    links: &[Link],
    record: &Record,
    name: &str,
    raw: Option<&Link>,
) -> Result<Option<Link>, Error> {
    let own = record.tap(links);
    let Some(named) = links.iter().find(|link| link.name == name && Some(*link) != own) else {
        return Ok(own.cloned());
    };
    let is_free = named.is_tap && named.mac.is_some() && !tap::is_held(named);
    let is_raw = raw.is_some_and(|raw| raw.index == named.index);
    if own.is_some() || !is_free || is_raw || record::is_clld_tap(named) {
        fail!("an interface {name} exists already; set `tap` in {CONFIG} to another name");
    }
    Ok(Some(named.clone()))
}

/// Gives `tap` the routes that the raw interface `had`, and names the addresses that stay off.
fn adopt_routes(netlink: &mut Netlink, tap: &Link, had: &Settings, own: &[IpNet]) {
    // A host with no fixed address gets its leases and their routes again, on the TAP.
    let leases: Vec<IpNet> = had.leases().filter(|_| own.is_empty()).collect();
    for address in had.addresses().filter(|address| !leases.contains(address)) {
        if !own.iter().any(|own| own.addr() == address.addr()) {
            warn!("{address} is not in {CONFIG}, so it is off until `clld down`");
        }
    }
    let refused = netlink.adopt_routes(tap, had);
    refused.iter().filter(|_| leases.is_empty()).for_each(|refused| warn!("{refused}"));
}

/// Closes the interface that a daemon protected until a reboot, now that a start has failed for
/// `cause`. Returns the error to end with.
pub fn keep_closed(paths: &Paths, cause: Error) -> Error {
    let Some(record) = Record::load(paths).transpose() else { return cause };
    let Ok(mut netlink) = Netlink::open() else { return cause };
    let links = netlink.links().unwrap_or_default();
    let configured = || {
        let name = Config::load(&paths.config.join(CONFIG)).ok()?.interface?;
        Identity { name: &name, mac: None, index: None }.find(&links)
    };
    let link = record.ok().and_then(|record| record.link_after_reboot(&links)).or_else(configured);
    let mut open = link.map(|link| Member::all_of(&links, link)).unwrap_or_default();
    open.retain(|member| !member.is_closed(&mut netlink).unwrap_or(false));
    close_after(&mut netlink, &open, cause)
}

fn close_after(netlink: &mut Netlink, members: &[Member], cause: Error) -> Error {
    let Some(Member { link: Link { name, .. }, .. }) = members.first() else { return cause };
    let results: Vec<_> = members.iter().map(|member| member.close(netlink)).collect();
    Error::new(match results.into_iter().find_map(Result::err) {
        Some(error) => format!("{cause}; also, {error}"),
        None => format!(
            "{cause}; {name} is closed and has lost nothing: put that right and start again, or \
             open it with `clld down --interface {name}`"
        ),
    })
}
