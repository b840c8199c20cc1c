//! An interface's addresses and routes: reading them, taking them off and putting them back.

mod address;
mod neighbour;
mod route;

use std::net::IpAddr;

use ipnet::IpNet;
use netlink_packet_core::{DecodeError, Emitable, Parseable};
use netlink_packet_route::AddressFamily;
use serde::{Deserialize, Serialize};

pub(super) use self::route::destination;
use super::{Link, Netlink};
use crate::{Error, error::Doing};

/// The addresses, routes and permanent neighbours of one interface, in a form that can be stored.
///
/// Link-local IPv6 addresses are left out: the kernel makes them by itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    addresses: Vec<Saved>,
    routes: Vec<Saved>,
    neighbours: Vec<Saved>,
}

/// An address, route or neighbour, as the kernel described it. Netlink is a stable interface, and loses no detail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Saved {
    network: IpNet,
    /// The index that the interface had, which multipath routes mention among others.
    index: u32,
    #[serde(with = "hex")]
    netlink: Vec<u8>,
}

impl Saved {
    fn new(network: IpNet, link: &Link, message: &impl Emitable) -> Self {
        let mut netlink = vec![0; message.buffer_len()];
        message.emit(&mut netlink);
        Self { network, index: link.index, netlink }
    }

    fn message<T: Parseable<[u8]>>(&self) -> Result<T, Error> {
        self.decode(T::parse)
    }

    fn decode<T>(&self, parse: fn(&[u8]) -> Result<T, DecodeError>) -> Result<T, Error> {
        let parsed = parse(&self.netlink).map_err(std::io::Error::other);
        parsed.doing(format_args!("read the saved settings for {}", self.network))
    }
}

impl Settings {
    /// The addresses, each with its prefix length.
    pub fn addresses(&self) -> impl Iterator<Item = IpNet> {
        self.addresses.iter().map(|saved| saved.network)
    }

    /// Those of the addresses that have a lifetime, as from DHCP or SLAAC.
    pub fn leases(&self) -> impl Iterator<Item = IpNet> {
        self.addresses
            .iter()
            .filter(|saved| address::has_lifetime(saved))
            .map(|saved| saved.network)
    }

    /// Whether there is an address or a route.
    #[doc(hidden)] // no part of the API
    pub fn draws_traffic(&self) -> bool {
        !self.addresses.is_empty() || !self.routes.is_empty()
    }

    /// The permanent neighbours, each with its MAC.
    #[doc(hidden)] // no part of the API
    pub fn neighbours(&self) -> impl Iterator<Item = (IpAddr, [u8; 6])> {
        self.neighbours
            .iter()
            .filter_map(|saved| Some((saved.network.addr(), neighbour::mac(saved)?)))
    }

    /// The same without what DHCP and router advertisements gave, and without the routes that the
    /// kernel makes for an address.
    #[must_use]
    #[doc(hidden)] // no part of the API
    pub fn without_leases(mut self) -> Self {
        self.addresses.retain(|saved| !address::has_lifetime(saved));
        self.routes.retain(route::is_static);
        self
    }

    /// Adds what `newer` has and this lacks.
    pub fn merge(&mut self, newer: &Self) {
        // An address is described anew as its lifetime runs down.
        let known: Vec<IpNet> = self.addresses().collect();
        let addresses = newer.addresses.iter().filter(|saved| !known.contains(&saved.network));
        self.addresses.extend(addresses.cloned());
        for (own, newer) in
            [(&mut self.routes, &newer.routes), (&mut self.neighbours, &newer.neighbours)]
        {
            let missing: Vec<Saved> =
                newer.iter().filter(|saved| !own.contains(saved)).cloned().collect();
            own.extend(missing);
        }
    }
}

impl Netlink {
    /// What `link` has now.
    pub fn settings(&mut self, link: &Link) -> Result<Settings, Error> {
        let addresses = self.addresses(link)?;
        let routes = self.routes(link, &addresses)?;
        Ok(Settings { addresses, routes, neighbours: self.permanent_neighbours(link)? })
    }

    /// Takes `settings` off `link`.
    pub fn remove_settings(&mut self, link: &Link, settings: &Settings) -> Result<(), Error> {
        settings.routes.iter().try_for_each(|route| self.remove_route(link, route))?;
        settings.addresses.iter().rev().try_for_each(|address| self.remove_address(link, address))
    }

    /// Puts `settings` back on `link`, and returns what the kernel refused.
    #[must_use]
    pub fn restore_settings(&mut self, link: &Link, settings: &Settings) -> Vec<Error> {
        let addresses = settings.addresses.iter().map(|saved| self.restore_address(link, saved));
        let mut refused: Vec<Error> = addresses.filter_map(Result::err).collect();
        refused.extend(self.add_routes(link, settings.routes.iter()));
        refused.extend(self.add_neighbours(link, settings));
        refused
    }

    /// Gives `link` the neighbours and routes of `settings`, but for routes that came with an
    /// address. Returns what the kernel refused.
    #[must_use]
    pub fn adopt_routes(&mut self, link: &Link, settings: &Settings) -> Vec<Error> {
        let mut refused =
            self.add_routes(link, settings.routes.iter().filter(|saved| !route::is_implied(saved)));
        refused.extend(self.add_neighbours(link, settings));
        refused
    }

    fn add_neighbours(&mut self, link: &Link, settings: &Settings) -> Vec<Error> {
        settings
            .neighbours
            .iter()
            .filter_map(|saved| self.add_neighbour(link, saved).err())
            .collect()
    }
}

pub(super) fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn is_ipv6_link_local(network: IpNet) -> bool {
    matches!(network, IpNet::V6(network) if network.addr().is_unicast_link_local())
}
