//! Permanent neighbour entries, which the kernel flushes with an interface's last address.

use std::net::IpAddr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};

use super::Saved;
use crate::{Error, Link, Netlink, error::Doing, netlink::Message};

impl Netlink {
    pub(super) fn permanent_neighbours(&mut self, link: &Link) -> Result<Vec<Saved>, Error> {
        self.dump(Message::GetNeighbour(NeighbourMessage::default()), |message| match message {
            Message::NewNeighbour(entry) => save(link, entry),
            _ => None,
        })
        .doing(format_args!("list the neighbours of {}", link.name))
    }

    pub(super) fn add_neighbour(&mut self, link: &Link, saved: &Saved) -> Result<(), Error> {
        let mut entry: NeighbourMessage = saved.message()?;
        entry.header.ifindex = link.index;
        self.change(Message::NewNeighbour(entry), NLM_F_CREATE | NLM_F_REPLACE).doing(format_args!(
            "add the neighbour {} on {}",
            saved.network.addr(),
            link.name
        ))
    }
}

fn save(link: &Link, mut entry: NeighbourMessage) -> Option<Saved> {
    use NeighbourAttribute::{CacheInfo, Destination, Probes};
    if entry.header.ifindex != link.index || entry.header.state != NeighbourState::Permanent {
        return None;
    }
    entry.attributes.retain(|attribute| !matches!(attribute, CacheInfo(_) | Probes(_)));
    let address: IpAddr = entry.attributes.iter().find_map(|attribute| match *attribute {
        Destination(NeighbourAddress::Inet(address)) => Some(address.into()),
        Destination(NeighbourAddress::Inet6(address)) => Some(address.into()),
        _ => None,
    })?;
    Some(Saved::new(address.into(), link, &entry))
}
