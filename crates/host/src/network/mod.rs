//! Closing the raw interface and moving its addresses and routes to the TAP, and the way back.
//!
//! The record is written before the guard goes on, and the guard comes off last. The TAP stays
//! too. So a record matters while either of them is there; any other is from before a reboot.

pub(crate) mod checks;
mod down;
mod record;
mod tap;
mod upkeep;

use cll_linux::{Link, Netlink, Settings, Tap};
use cll_proto::{ETHERTYPE, Legacy};
use ipnet::IpNet;
use tracing::warn;

pub use self::down::{Down, down};
use self::record::Record;
pub(crate) use self::upkeep::{Change, LinkState, Upkeep};
use crate::{Error, Paths, config::Config, error::fail, folder::state::State, paths::CONFIG};

/// A takeover that has passed every check and changed nothing yet.
#[derive(Debug)]
pub(crate) struct Plan {
    netlink: Netlink,
    link: Link,
    /// As it is on disk.
    earlier: Option<Record>,
    /// The TAP that an earlier daemon left.
    tap: Option<Link>,
    had_qdisc: bool,
    /// The host was protected, so a failure must not open it.
    is_resumed: bool,
}

/// A closed interface, and the TAP in front of it.
#[derive(Debug)]
pub(crate) struct Takeover {
    netlink: Netlink,
    state: State,
    record: Record,
    tap: Link,
    legacy: Vec<Legacy>,
}

impl Plan {
    pub(crate) fn new(paths: &Paths, link: &Link, config: &Config) -> Result<Self, Error> {
        let mut netlink = Netlink::open()?;
        let (links, guard) = (netlink.links()?, netlink.guard(link)?);
        refuse_second_daemon(&links, link)?;
        refuse_obstruction(&mut netlink, link)?;
        let has_tap = record::tap_over(&links, link).is_some();
        let earlier = match record_for(&mut netlink, paths, link) {
            Ok(None) if has_tap => Err(Error::new(format_args!(
                "{} was closed by a clld with another folder, which holds its addresses and \
                 routes; run `clld down` with that folder, or move its interface.json to {}",
                link.name,
                paths.state.display()
            ))),
            found => found,
        };
        if earlier.is_err() && has_tap && !guard.is_whole {
            // It was plugged in again while no daemon ran.
            netlink.install_guard(link, ETHERTYPE)?;
        }
        let earlier = earlier?;
        let tap = earlier.as_ref().and_then(|record| record.tap(&links)).cloned();
        if links.iter().any(|other| other.name == config.tap && Some(other) != tap.as_ref()) {
            fail!(
                "an interface {} exists already; set `tap` in {CONFIG} to another name",
                config.tap
            );
        }
        Ok(Self {
            netlink,
            link: link.clone(),
            is_resumed: guard.is_on || tap.is_some(),
            had_qdisc: guard.has_qdisc && !guard.is_on,
            earlier,
            tap,
        })
    }

    /// Without a record nothing may be taken off the interface, but neither a full disk nor a
    /// damaged file may leave it open. Returns the error to end with.
    pub(crate) fn close_only(&mut self, paths: &Paths, cause: Error) -> Error {
        if self.earlier.is_none() {
            let _ = Record::retire(paths); // beside the guard, it would count again
        }
        close_after(&mut self.netlink, &self.link, cause)
    }

    /// If it fails, an interface that was open is opened again, and one that was closed stays so.
    pub(crate) fn carry_out(
        mut self,
        paths: &Paths,
        state: &State,
        config: &Config,
        mtu: u32,
    ) -> Result<(Takeover, Vec<Tap>), Error> {
        let wanted = config.prefixed_addresses();
        let present = self.netlink.settings(&self.link)?;
        let mut record =
            self.earlier.clone().unwrap_or_else(|| Record::new(&self.link, self.had_qdisc));
        record.follow(&self.link);
        record.settings.merge(&present);
        record.addresses = union(&record.addresses, &wanted);
        if self.earlier.as_ref() != Some(&record) {
            let saved = state.write_now(record::FILE, &record.to_bytes());
            saved.map_err(|error| self.close_only(paths, error))?;
        }

        let moved = self.move_over(state, config, mtu, &record, &present);
        if moved.is_err() && !self.is_resumed {
            let lost = down::give_back(&mut self.netlink, paths, Some(&self.link), &record)?;
            lost.iter().for_each(|lost| warn!("{lost}"));
        }
        moved
    }

    fn move_over(
        &mut self,
        state: &State,
        config: &Config,
        mtu: u32,
        record: &Record,
        present: &Settings,
    ) -> Result<(Takeover, Vec<Tap>), Error> {
        let (netlink, link) = (&mut self.netlink, &self.link);
        netlink.install_guard(link, ETHERTYPE)?;
        let (queues, tap_link) = tap::open(netlink, self.tap.as_ref(), link, config, mtu)?;
        netlink.set_alias(&tap_link, &record.mark)?;
        record.addresses.iter().try_for_each(|address| netlink.add_fence(address.trunc()))?;
        netlink.remove_settings(link, present)?;
        netlink.set_up(link)?;
        netlink.set_up(&tap_link)?;
        netlink.settle(&tap_link)?;

        let mut takeover = Takeover {
            netlink: Netlink::open()?,
            state: state.clone(),
            record: record.clone(),
            tap: tap_link,
            legacy: Vec::new(),
        };
        takeover.set_addresses(&config.prefixed_addresses())?;
        // A TAP that stayed has its routes, less those that somebody has removed since.
        takeover.adopt(if self.tap.is_some() { present } else { &record.settings });
        takeover.pin(&config.protocol.legacy);
        // Last, so that a TAP is either complete or gone.
        queues.iter().try_for_each(Tap::persist)?;
        Ok((takeover, queues))
    }
}

impl Takeover {
    /// Gives the TAP these addresses in place of those that we gave it, and leaves others' alone.
    pub(crate) fn set_addresses(&mut self, wanted: &[IpNet]) -> Result<(), Error> {
        let addresses = union(&self.record.addresses, wanted);
        if addresses != self.record.addresses {
            let mut record = self.record.clone();
            record.addresses = addresses;
            self.state.write_now(record::FILE, &record.to_bytes())?;
            self.record = record;
        }
        // The new ones come first, since routes go with the last address that reaches their gateway.
        self.add_addresses(wanted)?;
        let (kept, old): (Vec<IpNet>, _) =
            self.record.addresses.iter().partition(|address| wanted.contains(address));
        for &address in &old {
            self.netlink.delete_address(&self.tap, address)?;
            if !wanted.iter().any(|other| other.trunc() == address.trunc()) {
                self.netlink.remove_fence(address.trunc())?;
            }
        }
        if !old.is_empty() {
            self.record.addresses = kept;
            self.save_soon();
            // An IPv6 address cannot be there with two prefix lengths at once.
            self.add_addresses(wanted)?;
        }
        Ok(())
    }

    /// Fixes the MACs of the legacy hosts, in place of those that we fixed before. The endpoint
    /// checks their ARP too, so a failure is only worth a warning.
    pub(crate) fn pin(&mut self, legacy: &[Legacy]) {
        let pins: Vec<_> = legacy.iter().map(|host| host.ip).collect();
        let old = self.record.pins.iter().filter(|old| !pins.contains(old));
        let mut results: Vec<_> =
            old.map(|&old| self.netlink.unpin_neighbour(&self.tap, old)).collect();
        results.extend(
            legacy.iter().map(|host| self.netlink.pin_neighbour(&self.tap, host.ip, host.mac.0)),
        );
        if let Some(error) = results.into_iter().find_map(Result::err) {
            warn!("{error}");
        }
        if pins != self.record.pins {
            self.record.pins = pins;
            self.save_soon();
        }
        self.legacy = legacy.to_vec();
    }

    /// The kernel drops the pins with the TAP's last address, which DHCP clients often remove.
    fn pin_again(&mut self) {
        for host in &self.legacy {
            let _ = self.netlink.pin_neighbour(&self.tap, host.ip, host.mac.0); // `pin` has warned
        }
    }

    fn add_addresses(&mut self, addresses: &[IpNet]) -> Result<(), Error> {
        for &address in addresses {
            self.netlink.add_address(&self.tap, address)?;
            self.netlink.add_fence(address.trunc())?;
        }
        Ok(())
    }

    /// Gives the TAP the routes that the interface `had`, and names what stays off.
    fn adopt(&mut self, had: &Settings) {
        let own = &self.record.addresses;
        // A host with no fixed address gets its leases and their routes again, on the TAP.
        let leases: Vec<IpNet> = had.leases().filter(|_| own.is_empty()).collect();
        for address in had.addresses().filter(|address| !leases.contains(address)) {
            if !own.iter().any(|own| own.addr() == address.addr()) {
                warn!("{address} is not in {CONFIG}, so it is off until `clld down`");
            }
        }
        let refused = self.netlink.adopt_routes(&self.tap, had);
        refused.iter().filter(|_| leases.is_empty()).for_each(|refused| warn!("{refused}"));
    }

    fn save_soon(&self) {
        self.state.write(record::FILE, self.record.to_bytes());
    }
}

/// Closes the interface that a daemon protected until a reboot, now that a start has failed for
/// `cause`. Returns the error to end with.
pub fn keep_closed(paths: &Paths, cause: Error) -> Error {
    let find_open = || {
        let (record, mut netlink) = (Record::load(paths).ok()??, Netlink::open().ok()?);
        let link = record.link_after_reboot(&netlink.links().ok()?)?.clone();
        (!netlink.guard(&link).ok()?.is_whole).then_some((netlink, link))
    };
    match find_open() {
        Some((mut netlink, link)) => close_after(&mut netlink, &link, cause),
        None => cause,
    }
}

fn close_after(netlink: &mut Netlink, link: &Link, cause: Error) -> Error {
    match netlink.install_guard(link, ETHERTYPE) {
        Err(_) => cause,
        Ok(()) => Error::new(format_args!(
            "{cause}; {0} is closed and has lost nothing: put that right and start again, or \
             open it with `clld down --interface {0}`",
            link.name,
        )),
    }
}

fn union(old: &[IpNet], new: &[IpNet]) -> Vec<IpNet> {
    let mut all = old.to_vec();
    for address in new {
        if !all.contains(address) {
            all.push(*address);
        }
    }
    all
}

pub(crate) fn refuse_obstruction(netlink: &mut Netlink, link: &Link) -> Result<(), Error> {
    if netlink.guard(link)?.is_obstructed {
        fail!(
            "{0} has an ingress qdisc or a tc filter of priority 1, where the guard must go; \
             use a clsact qdisc and later priorities (see `tc filter show dev {0} ingress`)",
            link.name
        );
    }
    Ok(())
}

fn refuse_second_daemon(links: &[Link], link: &Link) -> Result<(), Error> {
    if let Some(tap) = record::tap_over(links, link).filter(|tap| tap.has_carrier) {
        fail!("another clld serves {} as {}; use the --dir that it has", link.name, tap.name);
    }
    Ok(())
}

/// The interface that this folder has taken, by the name that it has now or had last.
pub(crate) fn taken_interface(
    netlink: &mut Netlink,
    paths: &Paths,
) -> Result<Option<String>, Error> {
    let Some(record) = Record::load(paths)? else { return Ok(None) };
    let links = netlink.links()?;
    let link = record.link(&links).filter(|_| is_live(netlink, &links, &record).unwrap_or(false));
    Ok(Some(link.map_or(record.interface, |link| link.name.clone())))
}

/// Whether any clld has left its guard or its TAP for `link`.
pub(crate) fn is_taken(netlink: &mut Netlink, link: &Link) -> Result<bool, Error> {
    Ok(netlink.guard(link)?.is_on || record::tap_over(&netlink.links()?, link).is_some())
}

fn is_live(netlink: &mut Netlink, links: &[Link], record: &Record) -> Result<bool, Error> {
    if record.tap(links).is_some() {
        return Ok(true);
    }
    // After a reboot, the guard at that number may be another folder's.
    let link = links.iter().find(|link| link.index == record.index);
    match link.filter(|link| record::tap_over(links, link).is_none()) {
        Some(link) => Ok(netlink.guard(link)?.is_on),
        None => Ok(false),
    }
}

/// The record for `link`, unless it is from before a reboot.
fn record_for(netlink: &mut Netlink, paths: &Paths, link: &Link) -> Result<Option<Record>, Error> {
    let links = netlink.links()?;
    let record = match Record::load(paths) {
        Err(_) if !is_taken(netlink, link)? => None,
        loaded => loaded?,
    };
    let Some(record) = record else { return Ok(None) };
    if !is_live(netlink, &links, &record)? {
        return Ok(None);
    }
    let taken = record.link(&links);
    if taken.is_none_or(|taken| taken.index != link.index) {
        fail!(
            "{} is in use for {1}, not {2}; open that with `clld down --interface {1}`",
            paths.config.display(),
            taken.map_or(&record.interface, |taken| &taken.name),
            link.name
        );
    }
    Ok(Some(record))
}
