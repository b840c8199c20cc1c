//! The way in for frames that are not CLL's. It is open only if the settings admit any.

use std::os::fd::{AsFd, BorrowedFd};

use cll_linux::{
    Link, PlainSocket,
    offload::{self, Segmenter},
};
use cll_proto::{ETHERTYPE, fast_path::UDP_PORT};

use crate::error::Error;

#[derive(Debug)]
pub(super) struct Plaintext {
    socket: PlainSocket,
    read: Box<[u8]>,
    segment: Box<[u8]>,
}

impl Plaintext {
    pub(super) fn open(link: &Link) -> Result<Self, Error> {
        let [read, segment] = [(); 2].map(|()| vec![0; offload::MAX_LEN].into());
        Ok(Self {
            socket: PlainSocket::open_except(link, ETHERTYPE, Some(UDP_PORT))?,
            read,
            segment,
        })
    }

    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub(super) fn take_overruns(&self) -> u32 {
        self.socket.take_overruns()
    }

    /// Passes on the frames of one read, if one waits, and returns how many there were. Zero means
    /// that the interface had joined them in a way that cannot be cut.
    pub(super) fn receive(&mut self, mut handle: impl FnMut(&mut [u8])) -> Option<usize> {
        let len = self.socket.receive(&mut self.read)?;
        let Some(segments) = Segmenter::new(&self.read[..len]) else { return Some(0) };
        for index in 0..segments.count() {
            let len = segments.write(index, &mut self.segment).unwrap_or(0);
            handle(&mut self.segment[..len]);
        }
        Some(segments.count())
    }
}
