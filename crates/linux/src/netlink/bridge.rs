//! A bridge's ports, and its table of the MACs behind them.

use netlink_packet_core::{DefaultNla, NLM_F_ACK, NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::{
    AddressFamily,
    link::{LinkAttribute, LinkMessage},
    neighbour::{NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState},
};

use super::{Link, LinkKind, Message, Netlink};
use crate::{
    Error,
    error::{Doing, unless_done},
};

const IFLA_TARGET_NETNSID: u16 = 46;

/// A MAC that a bridge takes to be behind one of its ports. This is no part of the library's API.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BridgeEntry {
    pub mac: [u8; 6],
    pub port: u32,
    /// No frame on another port moves it.
    pub is_pinned: bool,
}

#[doc(hidden)] // no part of the API
impl Netlink {
    /// Makes `link` a port of `bridge`, or of none.
    pub fn set_controller(&mut self, link: &Link, bridge: Option<&Link>) -> Result<(), Error> {
        self.set_link(
            link,
            vec![LinkAttribute::Controller(bridge.map_or(0, |bridge| bridge.index))],
        )
    }

    /// A bridge whose MAC has been set keeps it while ports come and go.
    pub fn set_mac(&mut self, link: &Link, mac: [u8; 6]) -> Result<(), Error> {
        self.set_link(link, vec![LinkAttribute::Address(mac.to_vec())])
    }

    /// The MAC of a veth's other end, which may be in another namespace.
    pub fn peer_mac(&mut self, veth: &Link) -> Option<[u8; 6]> {
        let mut request = LinkMessage::default();
        request.header.index = veth.parent.filter(|_| veth.kind == LinkKind::Veth)?;
        let namespace = |id: i32| {
            LinkAttribute::Other(DefaultNla::new(IFLA_TARGET_NETNSID, id.to_ne_bytes().into()))
        };
        request.attributes.extend(veth.parent_namespace.map(namespace));
        let answer = self.exchange(Message::GetLink(request), NLM_F_ACK, |message| match message {
            Message::NewLink(peer) => Link::parse(peer).mac,
            _ => None,
        });
        answer.ok()?.pop()
    }

    /// The table of `bridge`, without the ports' own MACs.
    pub fn bridge_entries(&mut self, bridge: &Link) -> Result<Vec<BridgeEntry>, Error> {
        let mut request = NeighbourMessage::default();
        request.header.family = AddressFamily::Bridge;
        self.dump(Message::GetNeighbour(request), |message| {
            let Message::NewNeighbour(NeighbourMessage { header, attributes, .. }) = message else {
                return None;
            };
            let mac = attributes.iter().find_map(|attribute| match attribute {
                NeighbourAttribute::LinkLayerAddress(mac) => mac[..].try_into().ok(),
                _ => None,
            })?;
            let is_pinned = header.flags.contains(NeighbourFlags::Sticky);
            (attributes.contains(&NeighbourAttribute::Controller(bridge.index))
                && header.state != NeighbourState::Permanent)
                .then_some(BridgeEntry { mac, port: header.ifindex, is_pinned })
        })
        .doing(format_args!("list the MACs behind {}", bridge.name))
    }

    /// Has the bridge send the frames for `mac` to `port`, whoever else claims that MAC.
    pub fn pin_to_port(&mut self, port: &Link, mac: [u8; 6]) -> Result<(), Error> {
        self.change(Message::NewNeighbour(entry(port, mac)), NLM_F_CREATE | NLM_F_REPLACE)
            .doing(format_args!("add a bridge entry for {}", port.name))
    }

    /// Undoes [`pin_to_port`](Self::pin_to_port).
    pub fn unpin_from_port(&mut self, port: &Link, mac: [u8; 6]) -> Result<(), Error> {
        let removed = self.change(Message::DelNeighbour(entry(port, mac)), 0);
        let removed = removed.doing(format_args!("remove a bridge entry of {}", port.name));
        unless_done(removed, &[libc::ENOENT, libc::ENODEV, libc::EOPNOTSUPP, libc::EINVAL])
    }
}

fn entry(port: &Link, mac: [u8; 6]) -> NeighbourMessage {
    let mut entry = NeighbourMessage::default();
    (entry.header.family, entry.header.ifindex) = (AddressFamily::Bridge, port.index);
    entry.header.state = NeighbourState::Noarp;
    entry.header.flags = NeighbourFlags::Controller | NeighbourFlags::Sticky;
    entry.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.to_vec()));
    entry
}
