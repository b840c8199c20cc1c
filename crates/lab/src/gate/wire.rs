//! A gate's messages as its manual describes them, written apart from the gate's own code.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// The kinds of message.
#[allow(missing_docs)] // the manual's names
pub mod kind {
    pub const OFFER: u8 = 1;
    pub const CHALLENGE: u8 = 2;
    pub const ANSWER: u8 = 3;
    pub const BEACON_ANSWER: u8 = 4;
    pub const ADMITTED: u8 = 5;
    pub const REFUSED: u8 = 6;
}

/// A message whose body is `fields`.
pub fn message(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let body = fields.concat();
    [&b"CLLG\x01"[..], &[kind], &(body.len() as u16).to_be_bytes(), &body].concat()
}

/// The kind and the body of the next message.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 8];
    stream.read_exact(&mut header).await?;
    assert_eq!(&header[..5], b"CLLG\x01");
    let mut body = vec![0; u16::from_be_bytes([header[6], header[7]]).into()];
    stream.read_exact(&mut body).await?;
    Ok((header[5], body))
}

/// An answer to the body of a GPuz challenge, with a genuine cookie and a counter that is never
/// right.
pub fn garbage_answer(challenge: &[u8]) -> Vec<u8> {
    const UNSIGNED_SOLUTION: [u8; 3] = [0, 1, 2];
    message(kind::ANSWER, &[&UNSIGNED_SOLUTION, &challenge[3..], &[0xff; 20]])
}

/// Handshake records of at most `record_len` bytes that carry `message`.
pub fn records(message: &[u8], record_len: usize) -> Vec<u8> {
    let record = |part: &[u8]| [&[22, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
    message.chunks(record_len).flat_map(record).collect()
}
