//! A frame under a session's keys.

use super::{
    ADDRESSES_LEN, ETHERNET_LEN, ETHERTYPE, Ethernet, HEADER_LEN, HEADROOM, Kind, Message, TAG_LEN,
};
use crate::drops::Result;

/// Where the original EtherType and payload start. The bytes before them are not encrypted.
pub(crate) const CONTENT_AT: usize = ADDRESSES_LEN + HEADROOM;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) key_id: u32,
    pub(crate) counter: u32,
}

impl Header {
    pub(crate) fn parse(message: Message<'_>) -> Result<Self> {
        let mut body = message.body();
        let header = Self { key_id: body.u32()?, counter: body.u32()? };
        body.take(2 + TAG_LEN)?;
        Ok(header)
    }

    /// Makes a plain frame that lies between the headroom and the tag's place ready to seal.
    pub(crate) fn wrap(self, frame: &mut [u8]) {
        let header = Kind::Sealed.header(frame.len() - ETHERNET_LEN - HEADER_LEN);
        frame.copy_within(HEADROOM..CONTENT_AT, 0);
        let fields = &mut frame[ADDRESSES_LEN..CONTENT_AT];
        fields[..2].copy_from_slice(&ETHERTYPE.to_be_bytes());
        fields[2..6].copy_from_slice(&header);
        fields[6..10].copy_from_slice(&self.key_id.to_be_bytes());
        fields[10..].copy_from_slice(&self.counter.to_be_bytes());
    }
}

/// The headers of a sealed frame, and its length without any padding.
pub(crate) fn parse(frame: &[u8]) -> Option<(Ethernet, Header, usize)> {
    let (ethernet, payload) = Ethernet::parse(frame).ok()?;
    let message = Message::parse(payload).ok()?;
    (ethernet.ethertype == ETHERTYPE && message.kind == Kind::Sealed).then_some(())?;
    Some((ethernet, Header::parse(message).ok()?, ETHERNET_LEN + message.bytes.len()))
}

/// The length that the CLL frame at the start of `frames` claims to have.
pub(crate) fn claimed_len(frames: &[u8]) -> Option<usize> {
    let &[.., high, low] = frames.first_chunk::<{ ETHERNET_LEN + HEADER_LEN }>()?;
    Some(ETHERNET_LEN + HEADER_LEN + usize::from(u16::from_be_bytes([high, low])))
}

/// Copies a plain frame into a buffer that has room for the header and the tag.
pub(crate) fn with_room(plain: &[u8]) -> Vec<u8> {
    [&[0; HEADROOM], plain, &[0; TAG_LEN]].concat()
}

/// The plain frame in a buffer that has room for the header and the tag.
pub(crate) fn plain(buffer: &[u8]) -> &[u8] {
    &buffer[HEADROOM..buffer.len() - TAG_LEN]
}

/// Turns an opened frame back into the plain frame.
pub(crate) fn unwrap(frame: &mut [u8]) -> &[u8] {
    frame.copy_within(..ADDRESSES_LEN, HEADROOM);
    plain(frame)
}
