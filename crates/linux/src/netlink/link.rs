use std::net::IpAddr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL, NlasIterator};
use netlink_packet_route::{
    link::{
        AfSpecInet6, AfSpecUnspec, In6AddrGenMode, InfoData, InfoKind, LinkAttribute, LinkFlags,
        LinkInfo, LinkLayerType, LinkMessage, LinkMode, Prop, State,
    },
    neighbour::{NeighbourAddress, NeighbourAttribute, NeighbourMessage},
};

use super::{Message, Netlink};
use crate::{
    Error,
    error::{Doing, unless_done},
};

const IFLA_TUN_NUM_QUEUES: u16 = 8;
const IFLA_BOND_MODE: u16 = 1;
const IFLA_BOND_ACTIVE_SLAVE: u16 = 2;
const IFLA_BOND_ARP_INTERVAL: u16 = 7;
const IFLA_BR_VLAN_FILTERING: u16 = 7;
/// balance-tlb and balance-alb.
const BOND_MODES_WITH_SEVERAL_MACS: [u32; 2] = [5, 6];

/// What `clld` has to know of an interface's driver. This is no part of the library's API.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    Bond { active_port: u32, rewrites_macs: bool, monitors_by_arp: bool },
    Bridge { filters_vlans: bool },
    Vlan,
    Veth,
    Other,
}

/// A network interface, as it was when it was looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The kernel's number for it.
    pub index: u32,
    /// Its name.
    pub name: String,
    /// Its alternative names, such as udev gives it.
    pub(crate) alt_names: Vec<String>,
    /// Its address, if it is an Ethernet interface.
    pub mac: Option<[u8; 6]>,
    /// The most bytes that follow an Ethernet header.
    pub mtu: u32,
    /// Whether it has been set up; the cable may still be out.
    pub is_up: bool,
    /// Whether its cable is in. A TAP has no carrier while no process holds it.
    pub has_carrier: bool,
    /// How often it has gained or lost its carrier.
    #[doc(hidden)] // no part of the API
    pub carrier_changes: u32,
    /// Whether it waits for authentication, as Wi-Fi does after it has associated.
    #[doc(hidden)] // no part of the API
    pub is_dormant: bool,
    /// How many queues processes hold, if it is a multi-queue TAP.
    #[doc(hidden)] // no part of the API
    pub held_queues: u32,
    /// Whether it is of a kind that has ports, such as a bridge or a bond, even if it has none yet.
    #[doc(hidden)] // no part of the API
    pub takes_ports: bool,
    /// Whether it is a TAP or TUN.
    pub is_tap: bool,
    /// Whether it is of a kind that may borrow another's MAC, such as a VLAN or a bridge.
    pub is_stacked: bool,
    /// The note that `ip link set alias` gives it.
    pub alias: String,
    /// The index of the bridge or bond that it is a port of.
    pub controller: Option<u32>,
    /// What its driver is.
    #[doc(hidden)] // no part of the API
    pub kind: LinkKind,
    /// The index of the interface under a VLAN, or of a veth's other end.
    #[doc(hidden)] // no part of the API
    pub parent: Option<u32>,
    /// The number of the namespace that `parent` is in, unless that is ours.
    #[doc(hidden)] // no part of the API
    pub parent_namespace: Option<i32>,
}

impl Link {
    /// Whether `name` is its name, or one of its alternative names.
    #[doc(hidden)] // no part of the API
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.alt_names.iter().any(|other| other == name)
    }

    pub(super) fn parse(message: LinkMessage) -> Self {
        let has = |attribute| message.attributes.contains(&attribute);
        // A supplicant sets the dormant mode, and then the state once it has authenticated. The
        // state lags the carrier, and is still "down" for a moment after an association.
        let is_dormant = has(LinkAttribute::OperState(State::Dormant))
            || has(LinkAttribute::Mode(LinkMode::Dormant))
                && has(LinkAttribute::OperState(State::Down));
        let header = message.header;
        let mut link = Self {
            index: header.index,
            name: String::new(),
            alt_names: Vec::new(),
            mac: None,
            mtu: 0,
            is_up: header.flags.contains(LinkFlags::Up),
            has_carrier: false,
            carrier_changes: 0,
            is_dormant,
            held_queues: 0,
            takes_ports: false,
            is_tap: false,
            is_stacked: false,
            alias: String::new(),
            controller: None,
            kind: LinkKind::Other,
            parent: None,
            parent_namespace: None,
        };
        for attribute in message.attributes {
            match attribute {
                LinkAttribute::IfName(name) => link.name = name,
                LinkAttribute::Address(mac) if header.link_layer_type == LinkLayerType::Ether => {
                    link.mac = mac.try_into().ok();
                }
                LinkAttribute::Mtu(mtu) => link.mtu = mtu,
                LinkAttribute::Link(index) => link.parent = Some(index),
                LinkAttribute::LinkNetNsId(id) => link.parent_namespace = Some(id),
                LinkAttribute::Controller(index) => link.controller = Some(index),
                LinkAttribute::Carrier(carrier) => link.has_carrier = carrier != 0,
                LinkAttribute::IfAlias(alias) => link.alias = alias,
                LinkAttribute::CarrierChanges(count) => link.carrier_changes = count,
                LinkAttribute::PropList(properties) => {
                    let names = properties.into_iter().filter_map(|property| match property {
                        Prop::AltIfName(name) => Some(name),
                        _ => None,
                    });
                    link.alt_names = names.collect();
                }
                LinkAttribute::LinkInfo(info) => info.iter().for_each(|info| link.add_info(info)),
                _ => {}
            }
        }
        link
    }

    fn add_info(&mut self, info: &LinkInfo) {
        use InfoKind::{BatAdv, Bond, Bridge, Hsr, Team, Tun, Veth, Vlan, Vrf};
        match info {
            LinkInfo::Kind(kind) => {
                (self.is_stacked, self.is_tap) = (*kind != Veth, *kind == Tun);
                self.takes_ports = matches!(kind, BatAdv | Bond | Bridge | Hsr | Team | Vrf)
                    || kind.to_string() == "openvswitch";
                self.kind = match kind {
                    Bond => LinkKind::Bond {
                        active_port: 0,
                        rewrites_macs: false,
                        monitors_by_arp: false,
                    },
                    Bridge => LinkKind::Bridge { filters_vlans: false },
                    Vlan => LinkKind::Vlan,
                    Veth => LinkKind::Veth,
                    _ => LinkKind::Other,
                };
            }
            LinkInfo::Data(InfoData::Other(details)) => {
                let number = |kind| {
                    let detail = NlasIterator::new(details).flatten().find(|it| it.kind() == kind);
                    detail.map_or(0, |detail| match *detail.value() {
                        [byte] => byte.into(),
                        ref bytes => bytes.try_into().map_or(0, u32::from_ne_bytes),
                    })
                };
                match &mut self.kind {
                    LinkKind::Bond { active_port, rewrites_macs, monitors_by_arp } => {
                        *active_port = number(IFLA_BOND_ACTIVE_SLAVE);
                        *rewrites_macs =
                            BOND_MODES_WITH_SEVERAL_MACS.contains(&number(IFLA_BOND_MODE));
                        *monitors_by_arp = number(IFLA_BOND_ARP_INTERVAL) > 0;
                    }
                    LinkKind::Bridge { filters_vlans } => {
                        *filters_vlans = number(IFLA_BR_VLAN_FILTERING) > 0
                    }
                    _ => self.held_queues = number(IFLA_TUN_NUM_QUEUES),
                }
            }
            _ => {}
        }
    }
}

impl Netlink {
    /// Every interface.
    pub fn links(&mut self) -> Result<Vec<Link>, Error> {
        self.dump(Message::GetLink(LinkMessage::default()), |message| match message {
            Message::NewLink(link) => Some(Link::parse(link)),
            _ => None,
        })
        .doing("list the interfaces")
    }

    /// The interface called `name`.
    pub fn link(&mut self, name: &str) -> Result<Link, Error> {
        let found = self.links()?.into_iter().find(|link| link.is_called(name));
        found.ok_or(nix::Error::ENODEV).doing(format_args!("find {name}"))
    }

    /// Gives `link` a MAC, an MTU and the link-local IPv6 address that follows from the MAC.
    pub fn configure(&mut self, link: &Link, mac: [u8; 6], mtu: u32) -> Result<(), Error> {
        // Even setting the MAC that it has would flush its neighbours.
        if link.mac != Some(mac) {
            self.set_link(link, vec![LinkAttribute::Address(mac.to_vec())])?;
        }
        self.set_mtu(link, mtu)?;
        let eui64 = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::Eui64)]);
        let result = self.set_link(link, vec![LinkAttribute::AfSpecUnspec(vec![eui64])]);
        unless_done(result, &[libc::EAFNOSUPPORT]) // there is no IPv6 here
    }

    /// Sets the MTU of `link`.
    pub fn set_mtu(&mut self, link: &Link, mtu: u32) -> Result<(), Error> {
        self.set_link(link, vec![LinkAttribute::Mtu(mtu)])
    }

    /// Gives a TAP a carrier, or takes it away. This came with Linux 5.0.
    #[doc(hidden)] // no part of the API
    pub fn set_carrier(&mut self, tap: &Link, has_carrier: bool) -> Result<(), Error> {
        self.set_link(tap, vec![LinkAttribute::Carrier(has_carrier.into())])?;
        self.settle(tap)
    }

    /// Sets the alias of `link`.
    pub fn set_alias(&mut self, link: &Link, alias: &str) -> Result<(), Error> {
        self.set_link(link, vec![LinkAttribute::IfAlias(alias.into())])
    }

    /// Renames `link`. Before Linux 6.2 it has to be down.
    pub fn rename(&mut self, link: &Link, name: &str) -> Result<(), Error> {
        self.set_link(link, vec![LinkAttribute::IfName(name.into())])
    }

    /// Deletes `link`, with its addresses and routes.
    pub fn delete(&mut self, link: &Link) -> Result<(), Error> {
        let mut message = LinkMessage::default();
        message.header.index = link.index;
        let deleted = self.change(Message::DelLink(message), 0);
        unless_done(deleted.doing(format_args!("delete {}", link.name)), &[libc::ENODEV])
    }

    /// Sets `link` up.
    pub fn set_up(&mut self, link: &Link) -> Result<(), Error> {
        self.set_state(link, LinkFlags::Up).doing(format_args!("set {} up", link.name))
    }

    /// Sets `link` down.
    pub fn set_down(&mut self, link: &Link) -> Result<(), Error> {
        self.set_state(link, LinkFlags::empty()).doing(format_args!("set {} down", link.name))
    }

    fn set_state(&mut self, link: &Link, state: LinkFlags) -> std::io::Result<()> {
        let mut message = LinkMessage::default();
        message.header.index = link.index;
        (message.header.flags, message.header.change_mask) = (state, LinkFlags::Up);
        self.change(Message::SetLink(message), 0)
    }

    pub(crate) fn set_link(
        &mut self,
        link: &Link,
        attributes: Vec<LinkAttribute>,
    ) -> Result<(), Error> {
        let mut message = LinkMessage::default();
        (message.header.index, message.attributes) = (link.index, attributes);
        // Only this request, unlike `SetLink`, reaches a driver's own settings.
        self.change(Message::NewLink(message), 0).doing(format_args!("configure {}", link.name))
    }

    /// Makes the kernel act on a change of carrier now, and not up to a second later.
    pub fn settle(&mut self, link: &Link) -> Result<(), Error> {
        let mut message = LinkMessage::default();
        message.header.index = link.index;
        self.change(Message::GetLink(message), 0).doing(format_args!("find {}", link.name))
    }

    pub(crate) fn create_link(&mut self, name: &str, info: Vec<LinkInfo>) -> Result<Link, Error> {
        let mut message = LinkMessage::default();
        message.attributes =
            vec![LinkAttribute::IfName(name.into()), LinkAttribute::LinkInfo(info)];
        self.change(Message::NewLink(message), NLM_F_CREATE | NLM_F_EXCL)
            .doing(format_args!("create {name}"))?;
        self.link(name)
    }

    /// The MAC that the kernel would send to for the neighbour `address`.
    pub fn neighbour(&mut self, address: IpAddr) -> Result<Option<[u8; 6]>, Error> {
        let wanted = NeighbourAttribute::Destination(match address {
            IpAddr::V4(address) => NeighbourAddress::Inet(address),
            IpAddr::V6(address) => NeighbourAddress::Inet6(address),
        });
        let found = self.dump(Message::GetNeighbour(NeighbourMessage::default()), |message| {
            let Message::NewNeighbour(entry) = message else { return None };
            entry.attributes.iter().find_map(|attribute| match attribute {
                NeighbourAttribute::LinkLayerAddress(mac) if entry.attributes.contains(&wanted) => {
                    mac[..].try_into().ok()
                }
                _ => None,
            })
        });
        Ok(found.doing("list the neighbours")?.pop())
    }
}
