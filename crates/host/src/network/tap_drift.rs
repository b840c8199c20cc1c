//! How the TAP differs from the wanted state.

use std::{collections::HashSet, fmt, net::IpAddr};

use cll_linux::{Link, Settings};
use cll_pki::Mac;
use ipnet::IpNet;

use super::wanted::Wanted;
use crate::findings::{Finding, Kind};

/// The TAP as the kernel has it.
#[derive(Debug)]
pub(super) struct Observed {
    pub(super) tap: Link,
    pub(super) settings: Settings,
    pub(super) fences: Vec<IpNet>,
}

/// The part of the wanted state that does not come from the folder.
#[derive(Debug, Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) alias: &'a str,
    pub(super) max_mtu: u32,
    pub(super) is_paused: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum TapDrift {
    WrongAlias,
    WrongMac(Mac),
    MtuTooLarge(u32),
    Down,
    LacksAddress(IpNet),
    /// The protected LAN's addresses must not show on a foreign one.
    HasAddressWhilePaused(IpNet),
    LacksFence(IpNet),
    LacksNeighbour(IpAddr, [u8; 6]),
}

/// Lists the differences, in the order in which they can be repaired.
pub(super) fn compare(
    wanted: &Wanted,
    situation: Situation<'_>,
    found: &Observed,
) -> Vec<TapDrift> {
    let Observed { tap, settings, fences } = found;
    let mac = Mac(tap.mac.unwrap_or_default());
    let of_interface = [
        (tap.alias != situation.alias, TapDrift::WrongAlias),
        (mac != wanted.mac, TapDrift::WrongMac(mac)),
        (tap.mtu > situation.max_mtu, TapDrift::MtuTooLarge(tap.mtu)),
        (!tap.is_up, TapDrift::Down),
    ];
    let mut drifts: Vec<_> =
        of_interface.into_iter().filter_map(|(holds, drift)| holds.then_some(drift)).collect();

    // A network manager may have given an address another prefix length, which is its business.
    let is_among = |address: &IpNet, others: &[IpNet]| {
        others.iter().any(|other| other.addr() == address.addr())
    };
    let present: Vec<IpNet> = settings.addresses().collect();
    let unfenced = wanted.addresses.iter().map(IpNet::trunc).filter(|net| !fences.contains(net));
    drifts.extend(unfenced.map(TapDrift::LacksFence));
    if situation.is_paused {
        // The foreign network may lease the same address, which then has a lifetime.
        let fixed = present.into_iter().filter(|own| !settings.leases().any(|lease| lease == *own));
        let exposed = fixed.filter(|address| is_among(address, &wanted.addresses));
        drifts.extend(exposed.map(TapDrift::HasAddressWhilePaused));
        return drifts;
    }
    let missing = wanted.addresses.iter().filter(|address| !is_among(address, &present));
    drifts.extend(missing.copied().map(TapDrift::LacksAddress));
    let neighbours: HashSet<_> = settings.neighbours().collect();
    let unpinned = wanted.neighbours.iter().filter(|entry| !neighbours.contains(entry));
    drifts.extend(unpinned.map(|&(address, mac)| TapDrift::LacksNeighbour(address, mac)));
    drifts
}

impl TapDrift {
    /// Whether the kernel has dropped the TAP's routes because of this difference.
    pub(super) fn loses_routes(&self) -> bool {
        matches!(self, Self::Down | Self::LacksAddress(_))
    }

    /// Whether network managers and the kernel cause this in the ordinary course of things.
    pub(super) fn is_routine(&self) -> bool {
        matches!(self, Self::LacksFence(_) | Self::LacksNeighbour(..))
    }
}

/// What was done to the TAP, in words that follow "another program".
impl fmt::Display for TapDrift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongAlias => write!(f, "changed its alias"),
            Self::WrongMac(mac) => write!(f, "gave it the MAC {mac}"),
            Self::MtuTooLarge(mtu) => write!(f, "gave it an MTU of {mtu}, which is too large"),
            Self::Down => write!(f, "set it down"),
            Self::LacksAddress(address) => write!(f, "removed its address {address}"),
            Self::HasAddressWhilePaused(address) => write!(f, "gave it {address} during the pause"),
            Self::LacksFence(network) => write!(f, "removed the unreachable route for {network}"),
            Self::LacksNeighbour(address, _) => write!(f, "removed its neighbour {address}"),
        }
    }
}

/// The finding for a DHCP client whose `tap` has no IPv4 address among its `settings`.
pub(crate) fn missing_lease(wanted: &Wanted, tap: &Link, settings: &Settings) -> Option<Finding> {
    let is_leased = |address: IpNet| matches!(address, IpNet::V4(v4) if !v4.addr().is_link_local());
    (wanted.is_dhcp_client && !settings.addresses().any(is_leased)).then(|| {
        Kind::NoLease.problem(format_args!(
            "{0} has no DHCP lease; check that a DHCP client runs on {0}, and the server's \
             `clld status`. On a network without CLL, run `clld pause`",
            tap.name
        ))
    })
}
