use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlink_packet_core::{NLM_F_APPEND, NLM_F_CREATE};
use netlink_packet_route::{
    AddressFamily,
    route::{
        RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteNextHopFlags, RouteProtocol,
        RouteType,
    },
};

use super::{Saved, is_ipv6_link_local};
use crate::{
    Error, Link, Netlink,
    error::{Doing, unless_done},
    netlink::Message,
};

/// The unit of the lifetimes that the kernel reports.
const TICKS_PER_SECOND: u32 = 100;

impl Netlink {
    /// The routes through `link`, and those elsewhere that would vanish with its `addresses`.
    pub(super) fn routes(&mut self, link: &Link, addresses: &[Saved]) -> Result<Vec<Saved>, Error> {
        self.dump(Message::GetRoute(RouteMessage::default()), |message| match message {
            Message::NewRoute(route) => save(link, addresses, route),
            _ => None,
        })
        .doing(format_args!("list the routes of {}", link.name))
    }

    pub(super) fn remove_route(&mut self, link: &Link, saved: &Saved) -> Result<(), Error> {
        let mut route: RouteMessage = saved.message()?;
        if route.attributes.iter().any(|attribute| matches!(attribute, RouteAttribute::NhId(_))) {
            // The kernel lists a shared next hop's details, but refuses them beside its number.
            route.attributes.retain(|attribute| {
                !is_gateway(attribute) && !matches!(attribute, RouteAttribute::Oif(_))
            });
        }
        let removed = self.change(Message::DelRoute(route), 0);
        let action = format_args!("remove the route to {} from {}", saved.network, link.name);
        unless_done(removed.doing(action), &[libc::ESRCH])
    }

    pub(super) fn add_routes<'a>(
        &mut self,
        link: &Link,
        routes: impl Iterator<Item = &'a Saved>,
    ) -> Vec<Error> {
        let mut routes: Vec<&Saved> = routes.collect();
        // A gateway must be reachable before a route can name it.
        routes.sort_by_cached_key(|saved| {
            saved
                .message::<RouteMessage>()
                .is_ok_and(|route| route.attributes.iter().any(is_gateway))
        });
        routes.into_iter().filter_map(|saved| self.add_route(link, saved).err()).collect()
    }

    fn add_route(&mut self, link: &Link, saved: &Saved) -> Result<(), Error> {
        let mut route: RouteMessage = saved.message()?;
        // A shared next hop is tied to its interface, so the route gets a next hop of its own.
        route.attributes.retain(|attribute| !matches!(attribute, RouteAttribute::NhId(_)));
        for index in interfaces(&mut route).into_iter().filter(|index| **index == saved.index) {
            *index = link.index;
        }
        let added = self.change(Message::NewRoute(route), NLM_F_CREATE | NLM_F_APPEND);
        let action = format_args!("add the route to {} on {}", saved.network, link.name);
        unless_done(added.doing(action), &[libc::EEXIST])
    }
}

/// Whether the route exists only because of an address.
pub(super) fn is_implied(saved: &Saved) -> bool {
    saved
        .message::<RouteMessage>()
        .is_ok_and(|route| route.header.protocol == RouteProtocol::Kernel)
}

pub(super) fn is_static(saved: &Saved) -> bool {
    use RouteProtocol::{Dhcp, Kernel, Ra};
    let route = saved.message::<RouteMessage>();
    route.is_ok_and(|route| !matches!(route.header.protocol, Dhcp | Kernel | Ra))
}

fn is_gateway(attribute: &RouteAttribute) -> bool {
    use RouteAttribute::{Gateway, MultiPath, Via};
    matches!(attribute, Gateway(_) | Via(_) | MultiPath(_))
}

fn interfaces(route: &mut RouteMessage) -> Vec<&mut u32> {
    let mut indexes = Vec::new();
    for attribute in &mut route.attributes {
        match attribute {
            RouteAttribute::Oif(index) => indexes.push(index),
            RouteAttribute::MultiPath(hops) => {
                indexes.extend(hops.iter_mut().map(|hop| &mut hop.interface_index));
            }
            _ => {}
        }
    }
    indexes
}

fn save(link: &Link, addresses: &[Saved], mut route: RouteMessage) -> Option<Saved> {
    let network = destination(&route)?;
    let uses_link = interfaces(&mut route).iter().any(|index| **index == link.index);
    let uses_address = route.attributes.iter().any(|attribute| match *attribute {
        RouteAttribute::PrefSource(RouteAddress::Inet(source)) => {
            addresses.iter().any(|saved| saved.network.addr() == source)
        }
        _ => false,
    });
    let is_kernels = route.header.protocol == RouteProtocol::Kernel;
    if !(uses_link || (uses_address && !is_kernels))
        || (is_kernels && route.header.kind != RouteType::Unicast)
        || route.header.flags.contains(RouteFlags::Cloned)
        || is_ipv6_link_local(network)
    {
        return None;
    }
    // The other flags report a state, and a request that has them is refused.
    route.header.flags &= RouteFlags::Onlink;
    route.attributes.retain_mut(|attribute| {
        match attribute {
            RouteAttribute::MultiPath(hops) => {
                hops.iter_mut().for_each(|hop| hop.flags &= RouteNextHopFlags::Onlink);
            }
            RouteAttribute::CacheInfo(info) if info.expires == 0 => return false,
            RouteAttribute::CacheInfo(info) => {
                *attribute = RouteAttribute::Expires(info.expires.div_ceil(TICKS_PER_SECOND));
            }
            _ => {}
        }
        true
    });
    Some(Saved::new(network, link, &route))
}

pub(in crate::netlink) fn destination(route: &RouteMessage) -> Option<IpNet> {
    let anywhere: IpAddr = match route.header.address_family {
        AddressFamily::Inet => Ipv4Addr::UNSPECIFIED.into(),
        AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let address = route.attributes.iter().find_map(|attribute| match *attribute {
        RouteAttribute::Destination(RouteAddress::Inet(address)) => Some(address.into()),
        RouteAttribute::Destination(RouteAddress::Inet6(address)) => Some(address.into()),
        _ => None,
    });
    IpNet::new(address.unwrap_or(anywhere), route.header.destination_prefix_length).ok()
}
