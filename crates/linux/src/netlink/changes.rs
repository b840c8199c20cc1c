//! The kernel's notifications that an interface has changed.

use std::os::fd::{AsFd, BorrowedFd};

use netlink_packet_core::{NetlinkBuffer, NlasIterator};
use netlink_sys::{Socket, SocketAddr, protocols::NETLINK_ROUTE};

use crate::{Error, error::Doing};

/// The most notifications that one call reads.
const BATCH: usize = 1024;
const INTERFACE_GROUPS: i32 =
    libc::RTMGRP_LINK | libc::RTMGRP_TC | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
const ROUTE_HEADER_LEN: usize = 12;
const ROUTE_TYPE_AT: usize = 7;

/// Becomes readable when any interface, address or tc filter comes, goes or changes.
///
/// It does not say what changed: notifications can be lost, so a reader has to ask the kernel anyway.
#[derive(Debug)]
pub struct LinkChanges(Socket);

impl LinkChanges {
    /// Listens to the network namespace of the calling thread.
    pub fn open() -> Result<Self, Error> {
        Self::subscribe(INTERFACE_GROUPS)
    }

    /// Like [`open`](Self::open), but a change of a route counts too.
    #[doc(hidden)] // no part of the API
    pub fn with_routes() -> Result<Self, Error> {
        Self::subscribe(INTERFACE_GROUPS | libc::RTMGRP_IPV4_ROUTE | libc::RTMGRP_IPV6_ROUTE)
    }

    fn subscribe(groups: i32) -> Result<Self, Error> {
        let action = "listen for changes of interfaces";
        let mut socket = Socket::new(NETLINK_ROUTE).doing(action)?;
        socket.bind(&SocketAddr::new(0, groups as u32)).doing(action)?;
        socket.set_non_blocking(true).doing(action)?;
        Ok(Self(socket))
    }

    /// Discards the notifications so far.
    pub fn clear(&self) {
        self.take(&[]);
    }

    /// Discards the notifications so far, and returns whether one may concern the interfaces with
    /// these `indexes`. That spares a router a full comparison for each route that it learns.
    /// `None` if there was no notification.
    #[doc(hidden)] // no part of the API
    pub fn take(&self, indexes: &[u32]) -> Option<bool> {
        let mut is_concerned = None;
        for _ in 0..BATCH {
            let by_this = match self.0.recv_from_full() {
                Ok((datagram, _)) => concerns(&datagram, indexes).unwrap_or(true),
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => true,
                Err(_) => break,
            };
            is_concerned = is_concerned.max(Some(by_this));
        }
        is_concerned
    }
}

/// `None` if the notification cannot be read.
fn concerns(datagram: &[u8], indexes: &[u32]) -> Option<bool> {
    let message = NetlinkBuffer::new_checked(datagram).ok()?;
    let payload = message.payload();
    let is_listed = |bytes: &[u8]| indexes.iter().any(|index| index.to_ne_bytes() == bytes);
    Some(match message.message_type() {
        libc::RTM_NEWADDR | libc::RTM_DELADDR => is_listed(payload.get(4..8)?),
        libc::RTM_NEWROUTE | libc::RTM_DELROUTE => {
            let may_be_fence = *payload.get(ROUTE_TYPE_AT)? == libc::RTN_UNREACHABLE;
            let mut attributes = NlasIterator::new(payload.get(ROUTE_HEADER_LEN..)?).flatten();
            may_be_fence
                || attributes.any(|part| part.kind() == libc::RTA_OIF && is_listed(part.value()))
        }
        _ => true,
    })
}

impl AsFd for LinkChanges {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
