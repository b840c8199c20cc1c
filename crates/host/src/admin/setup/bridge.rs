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
    /// A bridge that has these fixed addresses, and maybe a lease. Only networkd needs a change, and
    /// `networkd` has its settings if it manages the port.
    Bridge { name: String, addresses: Vec<IpAddr>, uses_dhcp: bool, networkd: Option<Source> },
    /// A new bridge, with the ports that the devices are plugged into.
    Box { manager: Source, ports: Vec<String> },
}

impl Layout {
    /// The name of the interface that has the host's addresses afterwards.
    pub(super) fn ip_interface(&self, interface: &Interface) -> String {
        match self {
            Self::Plain(_) => interface.tap.clone(),
            Self::Bridge { name, .. } => name.clone(),
            Self::Box { .. } => format!("{:.12}-br", interface.tap),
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
            Self::Bridge { addresses, uses_dhcp, networkd, .. } => {
                let port = match networkd {
                    Some(Source::Networkd { path, text }) => {
                        networkd::plan_port(interface, path, text)?
                    }
                    _ => Handover::default(),
                };
                Ok(Handover { addresses: addresses.clone(), uses_dhcp: *uses_dhcp, ..port })
            }
            Self::Box { manager: Source::Networkd { path, text }, ports } => {
                let on_bridge =
                    Interface { tap: self.ip_interface(interface), ..interface.clone() };
                let handover = networkd::plan(&on_bridge, path, text, Some(&on_bridge.tap))?;
                let mut handover = with_bridge(handover, &on_bridge, ports, program);
                handover.release.extend(networkd::plan_port(&on_bridge, path, text)?.release);
                Ok(handover)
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

/// Adds the bridge, which `interface` has as its `tap`, to the plan that moves the addresses there.
fn with_bridge(
    handover: Handover,
    interface: &Interface,
    ports: &[String],
    program: &str,
) -> Handover {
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
    let is_port = format!("until [ -e /sys/class/net/{name}/master ]; do sleep 0.2; done");
    let release = [
        // The devices must not be bridged to the LAN in plaintext meanwhile.
        vec![Step::run(&[program, "guard", name])],
        files.iter().map(|(path, text)| Step::write(path, 0o644, text)).collect(),
        handover.release,
        vec![Step::run(&["timeout", "30", "sh", "-c", &is_port])],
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
