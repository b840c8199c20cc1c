//! Which port of the bridge each guest is on.
//!
//! A guest's own frames are no evidence, since any guest can send from any MAC. So a port counts only
//! if the guest's folder names it, or if whoever made the port gave it the guest's MAC.

use std::collections::{BTreeMap, BTreeSet};

use cll_linux::Link;
use cll_pki::Mac;

use super::wanted::WantedGuest;
use crate::findings::{Finding, Kind};

/// libvirt gives a guest's TAP the guest's MAC, with this as its first byte.
const LIBVIRT_PREFIX: u8 = 0xfe;

/// Each guest's port, by its name.
pub(crate) type Bindings = BTreeMap<Mac, String>;

/// A binding in `earlier` lasts as long as its port does, so no guest can displace another.
/// `peer_mac` gives the MAC of a veth's other end.
pub(super) fn choose(
    guests: &[WantedGuest],
    ports: &[&Link],
    earlier: &Bindings,
    mut peer_mac: impl FnMut(&Link) -> Option<[u8; 6]>,
) -> (Bindings, Vec<Finding>) {
    let port_called = |name: &str| ports.iter().find(|port| port.is_called(name));
    let named: BTreeSet<u32> =
        guests.iter().filter_map(|it| Some(port_called(it.port.as_ref()?)?.index)).collect();
    let (mut bindings, mut findings) = (Bindings::new(), Vec::new());
    for WantedGuest { mac, port, .. } in guests {
        let kept = || port_called(earlier.get(mac)?).filter(|port| !named.contains(&port.index));
        let port = port.as_deref().map_or_else(kept, port_called);
        bindings.extend(port.map(|port| (*mac, port.name.clone())));
    }

    let unbound: Vec<_> =
        guests.iter().filter(|it| it.port.is_none() && !bindings.contains_key(&it.mac)).collect();
    let taken: BTreeSet<&String> = bindings.values().collect();
    let free = ports.iter().filter(|port| !unbound.is_empty() && !taken.contains(&port.name));
    let free: Vec<_> = free.map(|port| (*port, peer_mac(port))).collect();
    for WantedGuest { mac, config, .. } in unbound {
        let mut libvirt_mac = mac.0;
        libvirt_mac[0] = LIBVIRT_PREFIX;
        let fits = |(port, peer): &&(&Link, _)| {
            *peer == Some(mac.0) || port.is_tap && port.mac == Some(libvirt_mac)
        };
        match free.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] => {}
            [(port, _)] if !bindings.values().any(|name| *name == port.name) => {
                _ = bindings.insert(*mac, port.name.clone())
            }
            ref several => {
                let names: Vec<&str> =
                    several.iter().take(4).map(|(port, _)| &*port.name).collect();
                findings.push(Kind::GuestUnbound.problem(format_args!(
                    "the guest {mac} is cut off, since its port cannot be told from another guest's \
                     ({}); set `interface` in {} to the right one, and reload",
                    names.join(", "),
                    config.display()
                )));
            }
        }
    }
    (bindings, findings)
}

#[cfg(test)]
mod tests {
    use cll_linux::{Netlink, sandbox::Namespace};

    use super::*;

    #[test]
    fn a_libvirt_tap_counts_and_an_earlier_binding_is_never_displaced() {
        let namespace = Namespace::new().unwrap();
        let mut netlink: Netlink = namespace.netlink().unwrap();
        let blank = netlink.link("lo").unwrap();
        let port = |index, name: &str, mac, is_tap| {
            let mut port = blank.clone();
            (port.index, port.name, port.mac, port.is_tap) = (index, name.to_owned(), mac, is_tap);
            port
        };
        let (vm, container) = (Mac([0x52, 0, 0, 0, 0, 1]), Mac([2, 0, 0, 0, 0, 2]));
        let guests =
            [vm, container].map(|mac| WantedGuest { mac, port: None, config: "clld.toml".into() });
        let ports = [
            port(1, "vnet0", Some([0xfe, 0, 0, 0, 0, 1]), true),
            port(2, "one", None, false),
            port(3, "two", None, false),
        ];
        let choose = |earlier| {
            choose(&guests, &ports.each_ref(), &earlier, |port| {
                (!port.is_tap).then_some(container.0)
            })
        };

        let (bindings, findings) = choose(Bindings::new());
        assert_eq!(bindings, [(vm, "vnet0".into())].into());
        assert!(findings[0].message.contains("one, two"));
        let (bindings, findings) = choose([(container, "two".into())].into());
        assert_eq!((&*bindings[&container], findings.len()), ("two", 0));
    }
}
