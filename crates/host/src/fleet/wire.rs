use std::{io, time::Duration};

use cll_fleet::Wire;
use cll_linux::{Link, PacketSocket};
use cll_proto::{ENROLMENT_PREFIX, ETHERTYPE};

use crate::error::Error;

/// The frames between hosts and issuers on one interface. They pass the guard as all of CLL's do.
#[derive(Debug)]
pub(crate) struct LinkWire(PacketSocket);

impl LinkWire {
    pub(crate) fn open(link: &Link) -> Result<Self, Error> {
        let socket = PacketSocket::open(link, Some(ETHERTYPE))?;
        socket.keep_only(ENROLMENT_PREFIX)?;
        Ok(Self(socket))
    }
}

impl Wire for LinkWire {
    fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.0.send(frame).map_err(io::Error::other)
    }

    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>> {
        self.0.receive(timeout).map_err(io::Error::other)
    }
}
