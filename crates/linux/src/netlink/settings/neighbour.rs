//! Permanent neighbour entries, which the kernel flushes with an interface's last address.

use std::net::IpAddr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};

use super::{Saved, family};
use crate::{
    Error, Link, Netlink,
    error::{Doing, unless_done},
    netlink::Message,
};

impl Netlink {
    /// Fixes the MAC of the neighbour `address`, whatever ARP or neighbour discovery may say.
    pub fn pin_neighbour(
        &mut self,
        link: &Link,
        address: IpAddr,
        mac: [u8; 6],
    ) -> Result<(), Error> {
        let mut entry = pinned(link, address);
        entry.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.to_vec()));
        self.change(Message::NewNeighbour(entry), NLM_F_CREATE | NLM_F_REPLACE)
            .doing(format_args!("pin the neighbour {address} on {}", link.name))
    }

    /// Undoes [`pin_neighbour`](Self::pin_neighbour).
    pub fn unpin_neighbour(&mut self, link: &Link, address: IpAddr) -> Result<(), Error> {
        let removed = self.change(Message::DelNeighbour(pinned(link, address)), 0);
        let action = format_args!("remove the neighbour {address} from {}", link.name);
        unless_done(removed.doing(action), &[libc::ENOENT])
    }

    /// The neighbours on `link` that have not answered ARP or neighbour discovery.
    #[doc(hidden)] // no part of the API
    pub fn unresolved_neighbours(&mut self, link: &Link) -> Result<Vec<IpAddr>, Error> {
        use NeighbourState::{Failed, Incomplete};
        self.dump(Message::GetNeighbour(NeighbourMessage::default()), |message| match message {
            Message::NewNeighbour(entry)
                if entry.header.ifindex == link.index
                    && matches!(entry.header.state, Failed | Incomplete) =>
            {
                address(&entry)
            }
            _ => None,
        })
        .doing(format_args!("list the neighbours of {}", link.name))
    }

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

fn pinned(link: &Link, address: IpAddr) -> NeighbourMessage {
    let mut entry = NeighbourMessage::default();
    (entry.header.family, entry.header.ifindex) = (family(address), link.index);
    entry.header.state = NeighbourState::Permanent;
    entry.attributes.push(NeighbourAttribute::Destination(match address {
        IpAddr::V4(address) => NeighbourAddress::Inet(address),
        IpAddr::V6(address) => NeighbourAddress::Inet6(address),
    }));
    entry
}

fn save(link: &Link, mut entry: NeighbourMessage) -> Option<Saved> {
    use NeighbourAttribute::{CacheInfo, Probes};
    if entry.header.ifindex != link.index || entry.header.state != NeighbourState::Permanent {
        return None;
    }
    entry.attributes.retain(|attribute| !matches!(attribute, CacheInfo(_) | Probes(_)));
    Some(Saved::new(address(&entry)?.into(), link, &entry))
}

fn address(entry: &NeighbourMessage) -> Option<IpAddr> {
    entry.attributes.iter().find_map(|attribute| match *attribute {
        NeighbourAttribute::Destination(NeighbourAddress::Inet(address)) => Some(address.into()),
        NeighbourAttribute::Destination(NeighbourAddress::Inet6(address)) => Some(address.into()),
        _ => None,
    })
}

pub(super) fn mac(saved: &Saved) -> Option<[u8; 6]> {
    let entry: NeighbourMessage = saved.message().ok()?;
    entry.attributes.into_iter().find_map(|attribute| match attribute {
        NeighbourAttribute::LinkLayerAddress(mac) => mac.try_into().ok(),
        _ => None,
    })
}
