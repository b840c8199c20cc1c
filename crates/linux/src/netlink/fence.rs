//! The fence: a route of last resort that makes a network unreachable. When the TAP and its
//! routes vanish in a crash, it keeps the LAN's traffic from taking a default route elsewhere.

use ipnet::IpNet;
use netlink_packet_core::{NLM_F_APPEND, NLM_F_CREATE};
use netlink_packet_route::route::{
    RouteAttribute, RouteHeader, RouteMessage, RouteProtocol, RouteType,
};

use super::{
    Message, Netlink,
    settings::{destination, family},
};
use crate::{
    Error,
    error::{Doing, unless_done},
};

/// Worse than any real route's metric, and our own.
const METRIC: u32 = 0xfff0_07d0;

impl Netlink {
    /// Makes `network` unreachable whenever no other route to it exists.
    pub fn add_fence(&mut self, network: IpNet) -> Result<(), Error> {
        let added = self.change(Message::NewRoute(route(network)), NLM_F_CREATE | NLM_F_APPEND);
        unless_done(added.doing(format_args!("add a route for {network}")), &[libc::EEXIST])
    }

    /// The networks that have a fence.
    #[doc(hidden)] // no part of the API
    pub fn fences(&mut self) -> Result<Vec<IpNet>, Error> {
        self.dump(Message::GetRoute(RouteMessage::default()), |message| match message {
            Message::NewRoute(route)
                if route.attributes.contains(&RouteAttribute::Priority(METRIC)) =>
            {
                destination(&route)
            }
            _ => None,
        })
        .doing("list the routes")
    }

    /// Undoes [`add_fence`](Self::add_fence).
    pub fn remove_fence(&mut self, network: IpNet) -> Result<(), Error> {
        let removed = self.change(Message::DelRoute(route(network)), 0);
        let removed = removed.doing(format_args!("remove the route for {network}"));
        unless_done(removed, &[libc::ESRCH, libc::EOPNOTSUPP])
    }
}

fn route(network: IpNet) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = family(network.addr());
    route.header.destination_prefix_length = network.prefix_len();
    route.header.table = RouteHeader::RT_TABLE_MAIN;
    route.header.protocol = RouteProtocol::Static;
    route.header.kind = RouteType::Unreachable;
    route.attributes = vec![
        RouteAttribute::Destination(network.network().into()),
        RouteAttribute::Priority(METRIC),
    ];
    route
}
