//! What the host's folder asks of the kernel.

use std::{net::IpAddr, path::PathBuf};

use cll_pki::{Mac, Role};
use cll_proto::{Credentials, OVERHEAD};
use ipnet::IpNet;

use crate::folder::{config::Config, guests::Guest};

#[derive(Debug, Clone)]
pub(crate) struct WantedGuest {
    pub(crate) mac: Mac,
    /// The port that its `clld.toml` names.
    pub(crate) port: Option<String>,
    /// That file.
    pub(crate) config: PathBuf,
}

#[derive(Debug, Clone)]
pub(crate) struct Wanted {
    /// The certified MAC, which the TAP must have, and the raw interface or the bridge.
    pub(crate) mac: Mac,
    pub(crate) addresses: Vec<IpNet>,
    /// The legacy hosts, each of which gets a permanent neighbour entry on the TAP.
    pub(crate) neighbours: Vec<(IpAddr, [u8; 6])>,
    /// The key `mtu`.
    pub(crate) tap_mtu: Option<u32>,
    pub(crate) link_mtu: Option<u32>,
    pub(crate) is_dhcp_client: bool,
    /// On a bridge, addresses and neighbours are left to whatever manages the bridge.
    pub(crate) bridge: Option<String>,
    pub(crate) guests: Vec<WantedGuest>,
}

impl Wanted {
    pub(crate) fn new(config: &Config, credentials: &Credentials, guests: &[Guest]) -> Self {
        let has_ip = config.bridge.is_none();
        let neighbours = config.protocol.legacy.iter().filter(|_| has_ip);
        let wanted = |guest: &Guest| WantedGuest {
            mac: guest.mac,
            port: guest.port.clone(),
            config: guest.config_file(),
        };
        Self {
            mac: credentials.mac(),
            addresses: if has_ip { config.prefixed_addresses() } else { Vec::new() },
            neighbours: neighbours.map(|host| (host.ip, host.mac.0)).collect(),
            tap_mtu: config.mtu,
            link_mtu: config.link_mtu,
            is_dhcp_client: has_ip && credentials.certificate().roles().contains(&Role::DhcpClient),
            bridge: config.bridge.clone(),
            guests: guests.iter().map(wanted).collect(),
        }
    }

    /// The TAP's MTU over a raw interface whose MTU is `link_mtu`. A bridge would drop a guest's
    /// full frames in silence at a narrower port, so there the daemon takes them and deals with them.
    pub(crate) fn tap_mtu_over(&self, link_mtu: u32) -> u32 {
        if self.bridge.is_some() {
            return link_mtu;
        }
        link_mtu.saturating_sub(OVERHEAD as u32).min(self.tap_mtu.unwrap_or(u32::MAX))
    }
}
