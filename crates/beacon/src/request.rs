use crate::{
    MAX_MESSAGE_LEN,
    emergency::PartName,
    wire::{self, Kind},
};

/// What a host asks of a server that does not broadcast.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request(pub(crate) RequestKind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Beacon,
    Certificate,
    Header,
    Part(PartName),
}

impl Request {
    /// Asks for the current beacon.
    pub const BEACON: Self = Self(RequestKind::Beacon);

    /// What a request for the beacon is padded to, and the most that a server may demand. It
    /// crosses any IPv6 path in one piece.
    pub const PADDED_LEN: usize = 1200;

    /// The datagram to send, padded so that no server finds it too short.
    pub fn to_bytes(self) -> Vec<u8> {
        let (kind, name, len) = match &self.0 {
            RequestKind::Beacon => (Kind::Beacon, &[][..], Self::PADDED_LEN),
            RequestKind::Certificate => (Kind::Certificate, &[][..], MAX_MESSAGE_LEN),
            RequestKind::Header => (Kind::Header, &[][..], MAX_MESSAGE_LEN),
            RequestKind::Part(name) => (Kind::Part, &name[..], MAX_MESSAGE_LEN),
        };
        let mut message = Kind::Request.message(&[&[kind as u8], name]);
        message.resize(len, 0);
        message
    }
}

impl RequestKind {
    pub(crate) fn parse(message: &[u8]) -> Option<Self> {
        match wire::open(message).ok()? {
            (Kind::Request, [0x20]) => Some(Self::Beacon),
            (Kind::Request, [0x21]) => Some(Self::Certificate),
            (Kind::Request, [0x22]) => Some(Self::Header),
            (Kind::Request, [0x23, name @ ..]) => name.try_into().ok().map(Self::Part),
            _ => None,
        }
    }
}
