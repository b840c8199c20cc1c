//! The Linux interfaces under `clld`.
//!
//! - [`Tap`] and [`PacketRing`] carry frames, and [`offload`] cuts and joins the large ones.
//! - [`Netlink`] moves addresses and routes and puts the guard on the raw interface.
//! - [`confine`] gives up privileges.
//! - [`sandbox`] builds private LANs in network namespaces.

#![allow(unsafe_code, reason = "ioctls and shared rings have no safe wrappers")]

mod bpf;
mod clock;
pub mod confine;
#[doc(hidden)] // no part of the API
pub mod datagram;
mod error;
mod firewall;
mod hardware;
mod netlink;
pub mod offload;
mod packet_socket;
mod plain_socket;
pub mod process;
mod ring;
pub mod sandbox;
mod tap;
mod tcx;
mod wait;

pub use clock::{since_boot, thread_cpu_time};
pub use error::Error;
pub use netlink::{Guard, Link, LinkChanges, Netlink, Settings};
pub use packet_socket::PacketSocket;
pub use plain_socket::PlainSocket;
pub use ring::{Flush, PacketRing, Receiver, Sender};
pub use tap::Tap;
pub use wait::{Interest, Order, ServiceSignals, StopSignals, Waker};

// For CLL's own daemons. No part of the API.
#[doc(hidden)]
pub use self::{
    clock::is_clock_synchronised,
    firewall::{AddressSets, Firewall},
    hardware::{has_aes_instructions, has_checksum_offload, link_speed, total_memory},
    netlink::{BridgeEntry, LinkKind},
    ring::RingOptions,
    tcx::has_tcx_program,
};
