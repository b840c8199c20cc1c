//! Setting up a port of a bridge, and making the bridge of a box that stands in front of devices.

use std::net::IpAddr;

use super::{
    detect::Source,
    networkd,
    plan::{Handover, Interface, PauseSteps, Step, header},
};
use crate::{Error, error::fail};

/// What stands between the interface and the host's addresses.
#[derive(Debug)]
pub(super) enum Layout {
    /// The TAP alone.
    Plain(Source),
    /// A bridge that exists, and keeps its settings.
    Bridge {
        name: String,
        /// Its fixed addresses.
        addresses: Vec<IpAddr>,
        /// The bridge's manager, if the bridge has a lease.
        dhcp_manager: Option<Source>,
        port_manager: Option<Source>,
    },
    /// A new bridge, with the ports that the devices are plugged into.
    Box { manager: Source, ports: Vec<String> },
}

impl Layout {
    /// The name of the bridge, which then has the host's addresses instead of the TAP.
    pub(super) fn bridge(&self, interface: &Interface) -> Option<String> {
        match self {
            Self::Plain(_) => None,
            Self::Bridge { name, .. } => Some(name.clone()),
            Self::Box { .. } => Some(bridge_of_box(interface)),
        }
    }

    pub(super) fn manager(&self) -> String {
        match self {
            Self::Plain(manager) | Self::Box { manager, .. } => manager.name(),
            Self::Bridge { name, .. } => format!("the manager of {name}"),
        }
    }

    /// `program` is the path of `clld`.
    pub(super) fn plan(&self, interface: &Interface, program: &str) -> Result<Handover, Error> {
        match self {
            Self::Plain(manager) => manager.plan(interface),
            Self::Bridge { name, addresses, dhcp_manager, port_manager } => {
                let port = port_manager.as_ref().map(|manager| manager.plan_port(interface, name));
                let port = port.transpose()?.unwrap_or_default();
                // Peers accept only a lease that came through the daemon.
                let close = Step::run(&[program, "guard", &interface.name]);
                let lease = dhcp_manager.as_ref().map(|manager| manager.restart_dhcp(name, close));
                let lease = lease.unwrap_or_default();
                Ok(Handover {
                    addresses: addresses.clone(),
                    release: [port.release, lease.release].concat(),
                    restore: [port.restore, lease.restore].concat(),
                    ..lease
                })
            }
            Self::Box { manager: Source::Networkd { path, text }, ports } => {
                let on_bridge = Interface { tap: bridge_of_box(interface), ..interface.clone() };
                Ok(with_bridge(networkd::plan(&on_bridge, path, text)?, &on_bridge, ports))
            }
            Self::Box { manager, ports } => fail!(
                "setup makes a bridge only under systemd-networkd; have {} put {} and {} into one, \
                 and run setup again",
                manager.name(),
                interface.name,
                ports.join(" and ")
            ),
        }
    }
}

fn bridge_of_box(interface: &Interface) -> String {
    format!("{:.12}-br", interface.tap)
}

/// Adds the bridge, which `interface` has as its `tap`, to the plan that moves the addresses there.
fn with_bridge(handover: Handover, interface: &Interface, ports: &[String]) -> Handover {
    let Interface { name, mac, tap: bridge, .. } = interface;
    let netdev = format!(
        "{}[NetDev]\nName={bridge}\nKind=bridge\nMACAddress={mac}\n",
        header("The box's bridge.")
    );
    let network = format!(
        "{}[Match]\nName={}\n\n[Link]\nRequiredForOnline=no\n\n[Network]\nBridge={bridge}\n",
        header("The ports that the devices are plugged into."),
        ports.join(" ")
    );
    let files =
        [(format!("{bridge}.netdev"), netdev), (format!("{bridge}-devices.network"), network)];
    let files = files.map(|(file, text)| (format!("/etc/systemd/network/00-{file}"), text));
    let exists = format!("until [ -e /sys/class/net/{bridge} ]; do sleep 0.2; done");
    let release = [
        files.iter().map(|(path, text)| Step::write(path, 0o644, text)).collect(),
        handover.release,
        vec![Step::run(&["timeout", "30", "sh", "-c", &exists])],
    ];
    // The bridge goes last, since without it the daemon cannot tell its peers that it leaves.
    let restore = [
        files.iter().map(|(path, _)| Step::remove(path)).collect(),
        handover.restore,
        vec![
            Step::attempt(&["networkctl", "delete", bridge]),
            Step::attempt(&["networkctl", "reconfigure", name]),
        ],
    ];
    Handover {
        release: release.concat(),
        restore: restore.concat(),
        pause: PauseSteps::default(),
        ..handover
    }
}
