//! The Cryptographic Link Layer: authenticated, encrypted Ethernet between certified hosts.
//!
//! An [`Endpoint`] sits between a host's network stack and the wire. It does no I/O and reads no
//! clock: its driver feeds it through the `handle_*` methods and drains the `poll_*` ones.
//! With the feature `tokio`, the module `driver` is such a driver.
//!
//! ```
//! use cll_proto::{pki::*, Config, Credentials, Endpoint, HEADROOM, Now};
//! use std::time::{Duration, SystemTime};
//!
//! let now = Now::new(Duration::ZERO, SystemTime::now());
//! let day = Duration::from_secs(86_400);
//! let ca = Authority::create("lab", PrivateKey::generate(KeyType::Ed25519)?, now.wall, day)?;
//! let host = |name, n| -> Result<Endpoint, Box<dyn std::error::Error>> {
//!     let key = PrivateKey::generate(KeyType::Ed25519)?;
//!     let holder = Template::host(name, Mac([2, 0, 0, 0, 0, n]), [[192, 0, 2, n].into()]);
//!     let certificate = ca.issue(&holder, key.public_key(), now.wall, day)?;
//!     let trust = TrustBundle::new([ca.certificate().clone()])?;
//!     Ok(Endpoint::new(now, Config::default(), Credentials::new(certificate, key, trust)?)?)
//! };
//! let mut hosts = [host("alice", 1)?, host("bob", 2)?];
//!
//! // Alice's stack sends a frame to Bob. It waits, since they share no keys yet.
//! let frame = b"\x02\0\0\0\0\x02\x02\0\0\0\0\x01\x88\xb5hello";
//! let mut buffer = [0; 1514];
//! buffer[HEADROOM..][..frame.len()].copy_from_slice(frame);
//! assert_eq!(hosts[0].handle_outbound(now, &mut buffer, frame.len()), None);
//!
//! // The request, the reply, and then the frame.
//! let mut received = Vec::new();
//! for (from, to) in [(0, 1), (1, 0), (0, 1)] {
//!     while let Some(job) = hosts[from].poll_job(now) {
//!         hosts[from].handle_outcome(now, job.run());
//!     }
//!     while let Some(mut wire) = hosts[from].poll_transmit() {
//!         received.extend(hosts[to].handle_inbound(now, &mut wire).map(<[u8]>::to_vec));
//!     }
//! }
//! assert_eq!(received, [frame]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod broadcast;
mod cipher;
mod config;
mod context;
mod dhcp;
#[cfg(feature = "tokio")]
pub mod driver;
mod drops;
mod endpoint;
mod event;
#[doc(hidden)] // no part of the API
pub mod fast_path;
mod flood;
mod handshake;
mod identity;
mod job;
mod job_slot;
mod output;
mod packet;
mod policy;
mod port_guard;
#[doc(hidden)] // no part of the API
pub mod probe;
mod revocation;
mod saved_state;
mod session;
#[cfg(test)]
mod tests;
mod time;
mod timer;
mod wire;

pub use cipher::Cipher;
pub use cll_beacon::Now;
pub use cll_pki as pki;
pub use config::{Config, ConfigError, Credentials, Defence, Legacy, Mode, PostQuantum};
pub use drops::{DropReason, Drops};
pub use endpoint::Endpoint;
pub use event::{CloseReason, Event};
pub use flood::DefenceStatus;
pub use ipnet::IpNet;
pub use job::{Job, Outcome};
pub use policy::PlaintextNeighbour;
pub use revocation::ListError;
pub use saved_state::SavedStateError;
// Not a type alias, through which a program could no longer import the variants.
#[deprecated = "use `SavedStateError`"]
pub use saved_state::SavedStateError as MemoryError;
pub use session::{PeerState, PeerStatus};
pub use wire::{ETHERTYPE, HEADROOM, MULTICAST_GROUP, OVERHEAD};

// For `cll-host` and `cll-fleet`. No part of the API.
#[doc(hidden)]
pub use self::{
    endpoint::guests::{GuestStatus, Guests},
    wire::{ENROLMENT_PREFIX, MAX_ENROLMENT_LEN},
};

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../README.md")]
struct Readme;

/// The first release's name for [`PlaintextNeighbour`].
#[deprecated = "use `PlaintextNeighbour`"]
pub type Stranger = PlaintextNeighbour;
