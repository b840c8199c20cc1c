//! What the host's folder asks of the kernel.

use std::net::IpAddr;

use cll_pki::{Mac, Role};
use cll_proto::{Credentials, OVERHEAD};
use ipnet::IpNet;

use crate::folder::config::Config;

#[derive(Debug, Clone)]
pub(crate) struct Wanted {
    /// The certified MAC, which both the raw interface and the TAP must have.
    pub(crate) mac: Mac,
    pub(crate) addresses: Vec<IpNet>,
    /// The legacy hosts, each of which gets a permanent neighbour entry on the TAP.
    pub(crate) neighbours: Vec<(IpAddr, [u8; 6])>,
    /// The key `mtu`.
    pub(crate) tap_mtu: Option<u32>,
    pub(crate) link_mtu: Option<u32>,
    pub(crate) is_dhcp_client: bool,
}

impl Wanted {
    pub(crate) fn new(config: &Config, credentials: &Credentials) -> Self {
        Self {
            mac: credentials.mac(),
            addresses: config.prefixed_addresses(),
            neighbours: config.protocol.legacy.iter().map(|host| (host.ip, host.mac.0)).collect(),
            tap_mtu: config.mtu,
            link_mtu: config.link_mtu,
            is_dhcp_client: credentials.certificate().roles().contains(&Role::DhcpClient),
        }
    }

    /// The TAP's MTU over a raw interface whose MTU is `link_mtu`.
    pub(crate) fn tap_mtu_over(&self, link_mtu: u32) -> u32 {
        link_mtu.saturating_sub(OVERHEAD as u32).min(self.tap_mtu.unwrap_or(u32::MAX))
    }
}
