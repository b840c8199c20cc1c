//! The folders of a CA and of its hosts: issuing, renewing and revoking, and the CA's records.
//!
//! No private key is ever overwritten, and no folder is left half written. `docs/certificates.md`
//! in the repository describes the files.

#![forbid(unsafe_code)]

mod address;
mod ca;
mod create;
mod dhcp;
mod error;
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
pub use host::{Host, initial_config};
pub use invitation::Invitation;
pub use issue_roster::RosterOutcome;
pub use records::{CheckIn, Entry, Import, Inventory, State};
pub use registrar::{Grant, Refusal, Registrar};
pub use renew::Renewal;
pub use revoke::{Revocation, Selection};
pub use roster::Roster;
pub use token::Token;
pub use trust::Trust;
