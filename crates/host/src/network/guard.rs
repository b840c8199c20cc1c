//! Closing an interface by one means or another.

use cll_linux::{Guard, Link, LinkKind, Netlink, has_tcx_program};
use cll_proto::ETHERTYPE;

use crate::error::{Error, fail};

/// The raw interface or one of its ports.
#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub(crate) link: Link,
    is_bond_port: bool,
}

impl Member {
    pub(crate) fn raw(link: &Link) -> Self {
        Self { link: link.clone(), is_bond_port: false }
    }

    /// Every member of `raw`, which comes first.
    pub(crate) fn all_of(links: &[Link], raw: &Link) -> Vec<Self> {
        let is_bond = matches!(raw.kind, LinkKind::Bond { .. });
        let member = |link: &Link| Self {
            link: link.clone(),
            is_bond_port: is_bond && link.index != raw.index,
        };
        super::interface::members(links, raw).map(member).collect()
    }

    fn guard(&self, netlink: &mut Netlink) -> Result<Guard, Error> {
        Ok(if self.is_bond_port {
            netlink.port_guard(&self.link)
        } else {
            netlink.guard(&self.link)
        }?)
    }

    /// Whether the guard is the first thing that sees each frame.
    pub(crate) fn is_closed(&self, netlink: &mut Netlink) -> Result<bool, Error> {
        Ok(self.guard(netlink)?.is_first && !has_tcx_program(&self.link))
    }

    /// Puts the guard on, ahead of every other filter. If that cannot be done, it sets the interface
    /// down and says why.
    pub(crate) fn close(&self, netlink: &mut Netlink) -> Result<(), Error> {
        let Err(error) = self.install(netlink) else { return Ok(()) };
        netlink.set_down(&self.link)?;
        fail!("{error}; until then {} is kept down", self.link.name)
    }

    fn install(&self, netlink: &mut Netlink) -> Result<(), Error> {
        let link = &self.link;
        // Replacing the guard is a change, which would start the next pass, and so on without end.
        if !(has_tcx_program(link) && self.guard(netlink)?.is_first) {
            match self.is_bond_port {
                true => netlink.install_port_guard(link, ETHERTYPE)?,
                false => netlink.install_guard(link, ETHERTYPE)?,
            }
        }
        refuse_tcx(link)?;
        if !self.guard(netlink)?.is_first {
            fail!("another program keeps changing the tc filters of {}; stop it", link.name);
        }
        Ok(())
    }
}

/// On a host that is not protected yet, nothing of the operator's is displaced for the guard.
pub(crate) fn refuse_obstruction(netlink: &mut Netlink, link: &Link) -> Result<(), Error> {
    if netlink.guard(link)?.is_obstructed {
        fail!(
            "{0} has an ingress qdisc or a tc filter of priority 1, where the guard must go; \
             use a clsact qdisc and later priorities (see `tc filter show dev {0} ingress`)",
            link.name
        );
    }
    refuse_tcx(link)
}

pub(crate) fn refuse_tcx(link: &Link) -> Result<(), Error> {
    if has_tcx_program(link) {
        fail!(
            "{0} has a tcx program, which sees each frame before the guard and can let plaintext \
             through; detach it (see `bpftool net show dev {0}`)",
            link.name
        );
    }
    Ok(())
}
