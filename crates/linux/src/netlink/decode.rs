//! Reading the kernel's answers. The library refuses a whole message for one attribute, and takes
//! all text for UTF-8, but a dump holds whatever anyone has set up on any interface.
//!
//! Routes and neighbours hold no text of a user's, and one that was read in part could not be put
//! back, so those are left to the library.

use libc::{
    IFLA_IFALIAS, IFLA_IFNAME, IFLA_INFO_DATA, IFLA_INFO_KIND, IFLA_LINKINFO, IFLA_PROP_LIST,
    TCA_KIND, TCA_OPTIONS,
};
use netlink_packet_core::{
    DecodeError, DefaultNla, Emitable, NetlinkDeserializable, NetlinkHeader, NlaBuffer,
    NlasIterator, Parseable, ParseableParametrized,
};
use netlink_packet_route::{
    address::{AddressAttribute, AddressHeader, AddressMessage},
    link::{InfoData, InfoKind, LinkAttribute, LinkHeader, LinkInfo, LinkMessage, Prop},
    tc::{TcAttribute, TcHeader, TcMessage, TcOption},
};

use super::Message;

const TCA_CHAIN: u16 = 11;
pub(super) const TCA_BPF_OPS: u16 = 5;
pub(super) const TCA_BPF_FLAGS: u16 = 8;
pub(super) const TCA_U32_SEL: u16 = 5;
pub(super) const TCA_U32_INDEV: u16 = 8;

type Attribute<'a> = NlaBuffer<&'a [u8]>;

/// A message from the kernel.
pub(super) struct Answer(pub(super) Message);

impl NetlinkDeserializable for Answer {
    type Error = DecodeError;

    fn deserialize(header: &NetlinkHeader, payload: &[u8]) -> Result<Self, DecodeError> {
        Ok(Self(match header.message_type {
            libc::RTM_NEWLINK => Message::NewLink(link(payload)?),
            libc::RTM_NEWADDR => Message::NewAddress(address(payload)?),
            libc::RTM_NEWQDISC => Message::NewQueueDiscipline(tc(payload)?),
            libc::RTM_NEWTFILTER => Message::NewTrafficFilter(tc(payload)?),
            _ => Message::deserialize(header, payload)?,
        }))
    }
}

/// Reads the names and the alias lossily, and skips any other attribute that cannot be read.
fn link(payload: &[u8]) -> Result<LinkMessage, DecodeError> {
    let mut link = LinkMessage::default();
    link.header = LinkHeader::parse(payload)?;
    for attribute in attributes(payload, &link.header) {
        let attribute = attribute?;
        link.attributes.extend(match attribute.kind() {
            IFLA_IFNAME => Some(LinkAttribute::IfName(text(&attribute))),
            IFLA_IFALIAS => Some(LinkAttribute::IfAlias(text(&attribute))),
            IFLA_LINKINFO => link_info(&attribute).map(LinkAttribute::LinkInfo),
            IFLA_PROP_LIST => {
                let names = parts(&attribute).map(|name| Prop::AltIfName(text(&name)));
                Some(LinkAttribute::PropList(names.collect()))
            }
            _ => LinkAttribute::parse_with_param(&attribute, link.header.interface_family).ok(),
        });
    }
    Ok(link)
}

/// The kind, and some drivers' details as bytes, since those change from kernel to kernel.
fn link_info(info: &Attribute<'_>) -> Option<Vec<LinkInfo>> {
    let kind = InfoKind::parse(&parts(info).find(|part| part.kind() == IFLA_INFO_KIND)?).ok()?;
    let has_details = matches!(kind, InfoKind::Tun | InfoKind::Bond | InfoKind::Bridge);
    let details = parts(info).find(|part| part.kind() == IFLA_INFO_DATA && has_details);
    let details = details.map(|part| LinkInfo::Data(InfoData::Other(part.value().to_vec())));
    Some([LinkInfo::Kind(kind)].into_iter().chain(details).collect())
}

/// Keeps an attribute that cannot be read, such as a label, as bytes that can be sent back.
pub(super) fn address(payload: &[u8]) -> Result<AddressMessage, DecodeError> {
    let mut address = AddressMessage::default();
    address.header = AddressHeader::parse(payload)?;
    for attribute in attributes(payload, &address.header) {
        let attribute = attribute?;
        let as_bytes = |_| DefaultNla::parse(&attribute).map(AddressAttribute::Other);
        address.attributes.push(AddressAttribute::parse(&attribute).or_else(as_bytes)?);
    }
    Ok(address)
}

/// Reads only what the guard asks of a qdisc or filter: its kind, chain and classic BPF program. Of a
/// u32 filter it keeps the selector and the interface.
fn tc(payload: &[u8]) -> Result<TcMessage, DecodeError> {
    let header = TcHeader::parse(payload)?;
    let mut kept = Vec::new();
    for attribute in attributes(payload, &header).flatten() {
        kept.extend(match attribute.kind() {
            TCA_KIND => Some(TcAttribute::Kind(text(&attribute))),
            TCA_CHAIN => {
                attribute.value().try_into().ok().map(u32::from_ne_bytes).map(TcAttribute::Chain)
            }
            TCA_OPTIONS
                if ["bpf", "u32"]
                    .iter()
                    .any(|&kind| kept.contains(&TcAttribute::Kind(kind.into()))) =>
            {
                let options: Vec<_> = parts(&attribute)
                    .filter(|part| {
                        [TCA_BPF_OPS, TCA_BPF_FLAGS, TCA_U32_SEL, TCA_U32_INDEV]
                            .contains(&part.kind())
                    })
                    .map(|part| TcOption::Other(DefaultNla::new(part.kind(), part.value().into())))
                    .collect();
                (!options.is_empty()).then_some(TcAttribute::Options(options))
            }
            _ => None,
        });
    }
    Ok(TcMessage::from_parts(header, kept))
}

fn parts<'a>(nest: &'a Attribute<'_>) -> impl Iterator<Item = Attribute<'a>> {
    NlasIterator::new(nest.value()).flatten()
}

fn attributes<'a>(payload: &'a [u8], header: &impl Emitable) -> NlasIterator<&'a [u8]> {
    NlasIterator::new(payload.get(header.buffer_len()..).unwrap_or_default())
}

fn text(attribute: &Attribute<'_>) -> String {
    String::from_utf8_lossy(attribute.value()).trim_end_matches('\0').to_owned()
}
