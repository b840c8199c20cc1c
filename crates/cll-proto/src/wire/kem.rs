//! The two messages of the ML-KEM exchange: a key id, the encrypted content, and a tag.

use super::{ETHERNET_LEN, HEADER_LEN, Kind, Message, TAG_LEN};
use crate::{DropReason, drops::Result};

const KEY_LEN: usize = 1184;
const CIPHERTEXT_LEN: usize = 1088;
/// Where the content starts in the frame.
pub(crate) const CONTENT_AT: usize = ETHERNET_LEN + HEADER_LEN + 4;
/// The least MTU that carries both messages.
pub(crate) const MIN_MTU: u16 = (HEADER_LEN + 4 + KEY_LEN + TAG_LEN) as u16;

/// Checks the message's length, and returns the key id that its receiver chose in the handshake.
pub(crate) fn key_id(message: Message<'_>) -> Result<u32> {
    let content_len = if message.kind == Kind::KemKey { KEY_LEN } else { CIPHERTEXT_LEN };
    let mut body = message.body();
    let key_id = body.u32()?;
    (body.0.len() == content_len + TAG_LEN).then_some(key_id).ok_or(DropReason::Malformed)
}

/// The message before it is encrypted, with room for the tag.
pub(crate) fn unsealed(kind: Kind, key_id: u32, content: &[u8]) -> Vec<u8> {
    kind.message(&[&key_id.to_be_bytes(), content, &[0; TAG_LEN]])
}
