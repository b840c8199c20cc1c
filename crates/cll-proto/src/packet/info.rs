//! The fields of a plain frame that the policy checks.

use std::{net::IpAddr, time::Duration};

use cll_pki::Mac;
use ipnet::IpNet;

use crate::{drops::Result, wire::Reader};

pub(super) const UDP: u8 = 17;

/// Takes each prefix in a router advertisement, with its valid lifetime.
pub(super) type OnPrefix<'a> = &'a mut dyn FnMut(IpNet, Duration);

/// The kinds of packet that configure hosts, and that only some senders may send.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Service {
    #[default]
    None,
    Dhcp,
    RouterAdvertisement,
    /// A redirect, an ICMPv4 router advertisement, or a DHCPv6 server's message.
    RouterOnly,
}

/// A message of ARP or of IPv6 neighbour discovery.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Discovery {
    /// Who has this address?
    Solicitation(IpAddr),
    /// I have this address.
    Advertisement(IpAddr),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PacketInfo {
    /// The sender's IP address, unless this kind of packet may be sent without one.
    pub(crate) source: Option<IpAddr>,
    pub(crate) destination: Option<IpAddr>,
    /// The sender's MAC, where the payload repeats it.
    pub(crate) mac: Option<Mac>,
    pub(crate) discovery: Option<Discovery>,
    /// The address that the sender is about to take.
    pub(super) probe: Option<IpAddr>,
    pub(crate) service: Service,
}

impl PacketInfo {
    /// Whether this is an IP packet that the endpoint learns nothing from, and only checks.
    pub(crate) fn is_ordinary_ip(&self) -> bool {
        self.destination.is_some()
            && self.service == Service::None
            && self.discovery.is_none()
            && self.probe.is_none()
    }

    /// The address that the sender asks about.
    pub(crate) fn solicited(&self) -> Option<IpAddr> {
        if let Some(Discovery::Solicitation(address)) = self.discovery {
            Some(address)
        } else {
            None
        }
    }

    /// The address that the sender says it has.
    pub(crate) fn advertised(&self) -> Option<IpAddr> {
        if let Some(Discovery::Advertisement(address)) = self.discovery {
            Some(address)
        } else {
            None
        }
    }

    /// The address that the sender advertises or probes. A probe makes other hosts give way.
    pub(crate) fn claimed(&self) -> Option<IpAddr> {
        self.advertised().or(self.probe)
    }
}

pub(super) fn destination_port(mut udp: Reader<'_>) -> Result<u16> {
    udp.u32().map(|ports| ports as u16)
}
