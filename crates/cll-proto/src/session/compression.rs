//! LZ4 inside a session.

use crate::{
    DropReason, ETHERTYPE, HEADROOM, OVERHEAD,
    drops::Result,
    wire::{ADDRESSES_LEN, Kind, Message},
};

/// Shorter frames seldom shrink.
const MIN_LEN: usize = 128;
const PREFIX_LEN: usize = 2 + 4;

/// Shrinks the plain frame that lies between the headroom and the tag's place, if that saves
/// anything. Returns the length to seal.
pub(crate) fn compress(frame: &mut [u8], scratch: &mut Vec<u8>) -> usize {
    let (whole, content_at) = (frame.len(), HEADROOM + ADDRESSES_LEN);
    let content = &mut frame[content_at..whole - (OVERHEAD - HEADROOM)];
    if content.len() < MIN_LEN {
        return whole;
    }
    scratch.resize(lz4_flex::block::get_maximum_output_size(content.len()), 0);
    match lz4_flex::block::compress_into(content, scratch) {
        Ok(len) if PREFIX_LEN + len < content.len() => {
            content[..2].copy_from_slice(&ETHERTYPE.to_be_bytes());
            content[2..PREFIX_LEN].copy_from_slice(&Kind::Compressed.header(len));
            content[PREFIX_LEN..][..len].copy_from_slice(&scratch[..len]);
            whole - (content.len() - PREFIX_LEN - len)
        }
        _ => whole,
    }
}

/// Returns the plain frame with these MACs. It may be no longer than an uncompressed frame.
pub(crate) fn expand(addresses: &[u8], message: Message<'_>, link_mtu: u16) -> Result<Vec<u8>> {
    let mut plain = vec![0; ADDRESSES_LEN + 2 + usize::from(link_mtu) - OVERHEAD];
    plain[..ADDRESSES_LEN].copy_from_slice(addresses);
    let len = lz4_flex::block::decompress_into(message.body().0, &mut plain[ADDRESSES_LEN..]);
    plain.truncate(ADDRESSES_LEN + len.map_err(|_| DropReason::BadCompression)?);
    Ok(plain)
}
