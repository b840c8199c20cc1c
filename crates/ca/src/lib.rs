//! The folders of a CA and of its hosts: issuing, renewing and revoking, and the CA's records.
//!
//! No private key is ever overwritten, and no folder is left half written. `docs/certificates.md`
//! in the repository describes the files.
//!
//! What this documentation shows is stable. Invitations, the issuer's side of joining and renewal,
//! and signing site policies are public only for CLL's own programs. They are hidden, and any
//! release may change them.

#![forbid(unsafe_code)]

mod address;
mod ca;
mod create;
mod dhcp;
mod error;
#[doc(hidden)] // no part of the API
pub mod file_names;
mod host;
mod invitation;
mod issue;
mod issue_roster;
mod key_file;
mod policy;
mod records;
mod registrar;
mod renew;
mod revoke;
mod roster;
#[cfg(all(test, feature = "_checkout"))]
mod samples;
mod token;
mod trust;

pub use address::Address;
pub use ca::Ca;
pub use create::{create_ca, create_key};
pub use error::Error;
pub use host::Host;
pub use records::{Entry, Import, Inventory, State};
pub use renew::Renewal;
pub use revoke::{Revocation, Selection};
pub use roster::Roster;
pub use trust::Trust;

// For `clld`, `cll-host` and `cll-fleet`. No part of the API.
#[doc(hidden)]
pub use self::{
    host::initial_config,
    invitation::Invitation,
    issue_roster::RosterOutcome,
    records::CheckIn,
    registrar::{Grant, Refusal, Registrar},
    token::Token,
};
