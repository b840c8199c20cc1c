//! A frame under an association's keys.

use super::{ADDRESSES_LEN, ETHERNET_LEN, ETHERTYPE, HEADER_LEN, HEADROOM, Kind, Message};
use crate::DropReason;

/// Where the original EtherType and payload start. All before them is authenticated only.
pub(crate) const CONTENT_AT: usize = ETHERNET_LEN + HEADER_LEN + 8;
pub(crate) const TAG_LEN: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) key_id: u32,
    pub(crate) counter: u32,
}

impl Header {
    pub(crate) fn parse(message: Message<'_>) -> Result<Self, DropReason> {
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

/// Turns an opened frame back into the plain one.
pub(crate) fn unwrap(frame: &mut [u8]) -> &[u8] {
    frame.copy_within(..ADDRESSES_LEN, HEADROOM);
    &frame[HEADROOM..frame.len() - TAG_LEN]
}
