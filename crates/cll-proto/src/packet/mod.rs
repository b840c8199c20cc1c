//! Parsers of the plain frames that the host's stack sends and receives, and our own probes.

pub(crate) mod dhcp;
mod info;
mod ipv6;
mod membership;
pub(crate) mod oversize;
mod parse;
mod probe;

pub(crate) use self::{
    info::{PacketInfo, Service},
    ipv6::eui64_mac,
    membership::is_membership_query,
    parse::{is_inspected, is_ip_or_arp},
    probe::address_probe,
};
