//! Frames that lie back to back in one buffer, and the system call that sends them.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    ops::Range,
    os::fd::AsRawFd,
};

use socket2::Socket;

use crate::{
    datagram::{self, Label, MAX_PAYLOAD_LEN, MAX_SEGMENTS},
    offload,
};

pub(super) const MAX_BYTES: usize = 96 << 10;
const MAX_FRAMES: usize = 128;
const MESSAGES_PER_CALL: usize = 32;

/// One frame, or frames that leave in datagrams behind one header.
#[derive(Debug, Clone)]
struct Message {
    bytes: Range<usize>,
    label: Option<Label>,
    /// The length of each frame but the last.
    segment_len: usize,
}

impl Message {
    fn frames(&self) -> usize {
        self.bytes.len().div_ceil(self.segment_len)
    }
}

#[derive(Debug)]
pub(super) struct Batch {
    buffer: Box<[u8]>,
    slot_len: usize,
    used: usize,
    /// Those that have yet to be sent.
    messages: VecDeque<Message>,
    frames: usize,
}

impl Batch {
    pub(super) fn new(slot_len: usize) -> Self {
        let buffer = vec![0; MAX_BYTES + slot_len].into();
        Self { buffer, slot_len, used: 0, messages: VecDeque::new(), frames: 0 }
    }

    /// How many frames have yet to be sent.
    pub(super) fn frames(&self) -> usize {
        self.frames
    }

    pub(super) fn has_room(&self, max_bytes: usize) -> bool {
        self.used < max_bytes.min(MAX_BYTES) && self.frames < MAX_FRAMES
    }

    /// Where the next frame goes. There must be room.
    pub(super) fn slot(&mut self) -> &mut [u8] {
        &mut self.buffer[self.used..][..self.slot_len]
    }

    /// Adds the frame in the slot. If it `may_join`, it shares the header of the datagram before it.
    pub(super) fn commit(&mut self, len: usize, label: Option<Label>, may_join: bool) {
        let (start, macs) = (self.used, |at: usize| &self.buffer[at..at + 12]);
        let joins = |last: &&mut Message| {
            may_join
                && label.is_some()
                && last.label == label
                && len <= last.segment_len
                && last.bytes.len().is_multiple_of(last.segment_len)
                && last.bytes.len() + len <= MAX_PAYLOAD_LEN
                && last.frames() < MAX_SEGMENTS
                && macs(last.bytes.start) == macs(start)
        };
        match self.messages.back_mut().filter(joins) {
            Some(last) => last.bytes.end += len,
            None => self.messages.push_back(Message {
                bytes: start..start + len,
                label,
                segment_len: len,
            }),
        }
        (self.used, self.frames) = (start + len, self.frames + 1);
    }

    /// Whether the next message holds several frames.
    pub(super) fn starts_joined(&self) -> bool {
        self.messages.front().is_some_and(|message| message.frames() > 1)
    }

    /// Gives each frame a message of its own.
    pub(super) fn split(&mut self) {
        let split = |message: Message| {
            let Message { bytes: Range { start, end }, segment_len, .. } = message;
            let piece =
                move |at: usize| Message { bytes: at..end.min(at + segment_len), ..message };
            (start..end).step_by(segment_len).map(piece)
        };
        self.messages = self.messages.drain(..).flat_map(split).collect();
    }

    /// Removes the frames of any other EtherType, and returns how many they were.
    pub(super) fn keep_only(&mut self, ethertype: [u8; 2]) -> usize {
        let before = self.messages.len();
        self.messages
            .retain(|it| it.label.is_some() || self.buffer[it.bytes.clone()][12..14] == ethertype);
        let removed = before - self.messages.len();
        self.forget(removed);
        removed
    }

    fn forget(&mut self, frames: usize) {
        self.frames -= frames;
        if self.frames == 0 {
            self.used = 0;
        }
    }

    /// Removes the next `count` messages. Returns how many frames and bytes they held.
    pub(super) fn advance(&mut self, count: usize) -> (usize, usize) {
        let add = |(frames, bytes), it: Message| (frames + it.frames(), bytes + it.bytes.len());
        let (frames, bytes) = self.messages.drain(..count).fold((0, 0), add);
        self.forget(frames);
        (frames, bytes)
    }

    /// Sends some of the messages, and returns how many. An error concerns the first of them.
    pub(super) fn send(&self, socket: &Socket, interface: u32, udp_port: u16) -> io::Result<usize> {
        let count = self.messages.len().min(MESSAGES_PER_CALL);
        let mut headers = [[0; offload::HEADER_LEN + datagram::OVERHEAD]; MESSAGES_PER_CALL];
        let mut parts = [[IoSlice::new(&[]); 2]; MESSAGES_PER_CALL];
        // SAFETY: both structures are plain data, for which all zeros is a valid value.
        let (mut addresses, mut calls): (
            [libc::sockaddr_ll; MESSAGES_PER_CALL],
            [libc::mmsghdr; MESSAGES_PER_CALL],
        ) = unsafe { std::mem::zeroed() };
        let places = headers.iter_mut().zip(&mut parts).zip(&mut addresses).zip(&mut calls);
        for (message, (((header, parts), address), call)) in self.messages.iter().zip(places) {
            let frames = &self.buffer[message.bytes.clone()];
            let (header, ethertype) = match message.label {
                Some(label) => {
                    *header = datagram::headers(udp_port, label, frames, message.segment_len);
                    (&header[..], datagram::IPV6.to_be_bytes())
                }
                None => (&header[..offload::HEADER_LEN], [frames[12], frames[13]]),
            };
            *parts = [IoSlice::new(header), IoSlice::new(frames)];
            address.sll_family = libc::AF_PACKET as u16;
            address.sll_protocol = u16::from_ne_bytes(ethertype);
            address.sll_ifindex = interface as i32;
            call.msg_hdr.msg_name = std::ptr::from_mut(address).cast();
            call.msg_hdr.msg_namelen = size_of::<libc::sockaddr_ll>() as libc::socklen_t;
            call.msg_hdr.msg_iov = parts.as_mut_ptr().cast();
            call.msg_hdr.msg_iovlen = 2;
        }
        // SAFETY: the first `count` entries point to addresses and buffers that outlive the call, and
        // an `IoSlice` is an `iovec`. The kernel writes only each entry's `msg_len`.
        let sent = unsafe {
            libc::sendmmsg(
                socket.as_raw_fd(),
                calls.as_mut_ptr(),
                count as u32,
                libc::MSG_DONTWAIT as _,
            )
        };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames_per_message(frames: &[(usize, u16, u8)]) -> Vec<usize> {
        let mut batch = Batch::new(2000);
        for &(len, source_port, mac) in frames {
            batch.slot()[0] = mac;
            batch.commit(len, (source_port > 0).then_some(Label { source_port, dscp: 0 }), true);
        }
        let joined = batch.messages.iter().map(Message::frames).collect();
        batch.split();
        assert!(batch.messages.iter().map(|it| it.bytes.len()).eq(frames.iter().map(|it| it.0)));
        joined
    }

    #[test]
    fn only_what_the_kernel_would_cut_the_same_way_is_joined() {
        let full = (100, 1, 0);
        assert_eq!(frames_per_message(&[full, full, (90, 1, 0), (90, 1, 0), full]), [3, 1, 1]);
        assert_eq!(
            frames_per_message(&[full, (100, 2, 0), (100, 2, 2), (100, 0, 0), (100, 0, 0)]),
            [1; 5]
        );
        assert_eq!(frames_per_message(&[full; 70]), [64, 6]);
        assert_eq!(frames_per_message(&[(1452, 1, 0); 50]), [45, 5]);
    }
}
