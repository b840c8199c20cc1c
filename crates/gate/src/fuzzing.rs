//! The parser of messages, which the public interface shows nothing of.

use crate::wire::Message;

/// Reads one whole message, and writes it again.
pub fn message(bytes: &[u8]) -> Option<Vec<u8>> {
    Message::from_bytes(bytes).map(|message| message.to_bytes())
}
