//! Who a host is: our own identity, our peers' verified identities, and the time that
//! certificates are checked against.

mod clock;
mod local;
mod owner;
mod peer;

pub(crate) use self::{
    clock::{Clock, ValidationTime},
    local::{LocalIdentity, LocalLease},
    owner::AddressOwner,
    peer::{Fingerprint, PeerIdentity, PeerLease, Refusal, Verified},
};
