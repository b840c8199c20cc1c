//! Sealing and opening unicast frames, and the table of peers that we share keys with.
//!
//! A *session* is the pair of keys from one handshake. An *association* with a peer lasts through
//! a series of sessions, since each rekey makes a new session.

mod cipher_state;
mod compression;
mod hybrid;
mod key_schedule;
mod keys;
mod liveness;
mod offer;
mod peer;
mod replay;
mod status;
mod table;
mod traffic;
mod udp_probe;

pub use self::status::{PeerState, PeerStatus};
pub(crate) use self::{
    cipher_state::{Opener, Options, Session},
    hybrid::{Decapsulator, KemKey, KemSeed},
    key_schedule::{KeyPair, KeyShare, SharedSecret, Side},
    keys::Keys,
    offer::{Answer, OFFER_HOLD, Offer},
    peer::{Content, Due},
    table::Peers,
    traffic::SharedSession,
};
