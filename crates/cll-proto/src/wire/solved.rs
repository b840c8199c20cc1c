//! A handshake with a puzzle's solution.

use cll_beacon::Beacon;

use super::{HEADER_LEN, Kind, Message};
use crate::drops::Result;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Solved<'a> {
    /// A whole request or reply.
    pub(crate) handshake: &'a [u8],
    pub(crate) beacon: &'a [u8],
    pub(crate) solution: &'a [u8],
}

impl<'a> Solved<'a> {
    /// The length of the message, less the handshake and the solution.
    pub(crate) const OVERHEAD: usize = HEADER_LEN + 2 + Beacon::LEN;

    pub(crate) fn parse(message: Message<'a>) -> Result<Self> {
        let mut body = message.body();
        Ok(Self { handshake: body.prefixed()?, beacon: body.take(Beacon::LEN)?, solution: body.0 })
    }

    pub(crate) fn emit(self) -> Vec<u8> {
        let len = (self.handshake.len() as u16).to_be_bytes();
        Kind::Solved.message(&[&len, self.handshake, self.beacon, self.solution])
    }
}
