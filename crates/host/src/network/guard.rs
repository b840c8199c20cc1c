//! Closing an interface by one means or another.

use cll_linux::{Link, Netlink, has_tcx_program};
use cll_proto::ETHERTYPE;

use crate::error::{Error, fail};

/// Whether the guard is the first thing that sees each frame of `link`.
pub(crate) fn is_closed(netlink: &mut Netlink, link: &Link) -> Result<bool, Error> {
    Ok(netlink.guard(link)?.is_first && !has_tcx_program(link))
}

/// Puts the guard on `link`, ahead of every other filter. If that cannot be done, it sets `link`
/// down and says why.
pub(crate) fn close(netlink: &mut Netlink, link: &Link) -> Result<(), Error> {
    let Err(error) = install(netlink, link) else { return Ok(()) };
    netlink.set_down(link)?;
    fail!("{error}; until then {} is kept down", link.name)
}

fn install(netlink: &mut Netlink, link: &Link) -> Result<(), Error> {
    // Replacing the guard is a change, which would start the next pass, and so on without end.
    if !(has_tcx_program(link) && netlink.guard(link)?.is_first) {
        netlink.install_guard(link, ETHERTYPE)?;
    }
    refuse_tcx(link)?;
    if !netlink.guard(link)?.is_first {
        fail!("another program keeps changing the tc filters of {}; stop it", link.name);
    }
    Ok(())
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
