//! Configuring interfaces over rtnetlink, one blocking request at a time.

mod bridge;
mod changes;
mod decode;
mod fence;
mod guard;
mod link;
mod settings;
mod source_filter;
#[cfg(test)]
mod tests;

use std::io;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer,
    NetlinkMessage, NetlinkPayload, NetlinkSerializable,
};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};

use self::decode::Answer;
pub(crate) use self::guard::MARK;
pub use self::{
    bridge::BridgeEntry,
    changes::LinkChanges,
    guard::Guard,
    link::{Link, LinkKind},
    settings::Settings,
};
use crate::{Error, error::Doing};

const HEADER_LEN: usize = 16;
/// How often a dump is begun while changes keep interrupting it.
const MAX_DUMP_ATTEMPTS: usize = 64;

/// A connection to the network namespace of the thread that opened it.
#[derive(Debug)]
pub struct Netlink {
    socket: Socket,
    sequence: u32,
}

impl Netlink {
    /// Connects to the kernel.
    pub fn open() -> Result<Self, Error> {
        Self::connect(NETLINK_ROUTE).doing("open a netlink socket")
    }

    pub(crate) fn connect(protocol: isize) -> io::Result<Self> {
        let mut socket = Socket::new(protocol)?;
        socket.bind_auto()?;
        Ok(Self { socket, sequence: 0 })
    }

    /// Makes a change and waits for the kernel's answer.
    pub(crate) fn change(&mut self, request: Message, flags: u16) -> io::Result<()> {
        self.exchange(request, flags | NLM_F_ACK, |_| None::<()>).map(drop)
    }

    /// Lists objects, and keeps what `select` makes of them.
    pub(crate) fn dump<T>(
        &mut self,
        request: Message,
        select: impl FnMut(Message) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        self.exchange(request, NLM_F_DUMP, select)
    }

    fn exchange<T>(
        &mut self,
        request: Message,
        flags: u16,
        mut select: impl FnMut(Message) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let mut payload = vec![0; request.buffer_len()];
        request.serialize(&mut payload);
        self.exchange_bytes(request.message_type(), flags, &payload, |message| {
            Ok(match NetlinkMessage::deserialize(message).map_err(io::Error::other)?.payload {
                NetlinkPayload::InnerMessage(Answer(message)) => select(message),
                _ => None,
            })
        })
    }

    /// Sends a request, and keeps what `select` makes of each whole message in the answer.
    ///
    /// A dump that a change interrupted may lack entries, so it is thrown away and begun again.
    pub(crate) fn exchange_bytes<T>(
        &mut self,
        kind: u16,
        flags: u16,
        payload: &[u8],
        mut select: impl FnMut(&[u8]) -> io::Result<Option<T>>,
    ) -> io::Result<Vec<T>> {
        for _ in 0..MAX_DUMP_ATTEMPTS {
            self.send(&[(kind, flags, payload)])?;
            if let Some(selected) = self.receive(&mut select)? {
                return Ok(selected);
            }
        }
        Err(io::Error::other("the kernel's list keeps changing"))
    }

    /// Sends `messages` together, and waits for the answer to the one that asks for it.
    pub(crate) fn change_in_batch(&mut self, messages: &[(u16, u16, &[u8])]) -> io::Result<()> {
        self.send(messages)?;
        self.receive(|_| Ok(None::<()>)).map(drop)
    }

    /// Each message is a type, flags and a payload. They share a datagram and a sequence number.
    fn send(&mut self, messages: &[(u16, u16, &[u8])]) -> io::Result<()> {
        self.sequence = self.sequence.wrapping_add(1);
        let mut datagram = Vec::new();
        for &(kind, flags, payload) in messages {
            let mut request = [&[0; HEADER_LEN], payload].concat();
            let mut header = NetlinkBuffer::new(&mut request);
            header.set_length((HEADER_LEN + payload.len()) as u32);
            header.set_message_type(kind);
            header.set_flags(NLM_F_REQUEST | flags);
            header.set_sequence_number(self.sequence);
            datagram.append(&mut request);
        }
        self.socket.send(&datagram, 0).map(drop)
    }

    /// Reads the answer to its end, without which the kernel refuses the next dump. `None` if it
    /// was a dump that a change interrupted.
    fn receive<T>(
        &mut self,
        mut select: impl FnMut(&[u8]) -> io::Result<Option<T>>,
    ) -> io::Result<Option<Vec<T>>> {
        let (mut selected, mut failure, mut is_interrupted) = (Vec::new(), None, false);
        loop {
            let (datagram, _) = self.socket.recv_from_full()?;
            let mut rest = &datagram[..];
            while !rest.is_empty() {
                let header = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
                let message = &rest[..header.length() as usize];
                rest = rest.get(message.len().next_multiple_of(4)..).unwrap_or_default();
                if header.sequence_number() != self.sequence {
                    continue;
                }
                is_interrupted |= header.flags() & NLM_F_DUMP_INTR != 0;
                if [NLMSG_DONE, NLMSG_ERROR].contains(&header.message_type()) {
                    let code = header.payload().first_chunk().copied().map(i32::from_ne_bytes);
                    let refusal = code.filter(|&code| code < 0);
                    return match refusal.map(|code| io::Error::from_raw_os_error(-code)).or(failure)
                    {
                        Some(error) => Err(error),
                        None => Ok((!is_interrupted).then_some(selected)),
                    };
                }
                match select(message) {
                    Ok(item) => selected.extend(item),
                    Err(error) => failure = Some(error),
                }
            }
        }
    }
}
