//! The formats of CLL's frames, as `docs/protocol.md` lays them out. No cryptography is done here.

pub(crate) mod broadcast;
pub(crate) mod dhcp;
pub(crate) mod extensions;
pub(crate) mod handshake;
pub(crate) mod kem;
pub(crate) mod lease;
mod message;
mod reader;
pub(crate) mod revocation;
pub(crate) mod sealed;
pub(crate) mod solicitation;
pub(crate) mod solved;

pub use cll_beacon::ETHERTYPE;

use self::message::HEADER_LEN;
pub use self::{
    broadcast::MULTICAST_GROUP,
    message::{ENROLMENT_PREFIX, HEADROOM, MAX_ENROLMENT_LEN, OVERHEAD},
};
pub(crate) use self::{
    message::{ADDRESSES_LEN, ETHERNET_LEN, Ethernet, Kind, Message, TAG_LEN, emit_prefixed},
    reader::Reader,
};
