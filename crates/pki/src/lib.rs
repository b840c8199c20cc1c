#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod authority;
mod certificate;
pub mod dhcp;
mod ed25519;
mod error;
mod extensions;
pub mod files;
mod group;
mod mac;
#[doc(hidden)] // no part of the API
pub mod pem;
mod policy;
mod pool;
mod private_key;
mod public_key;
mod revocation;
mod role;
mod signed;
mod template;
mod time;
mod trust;

pub use authority::Authority;
pub use certificate::Certificate;
pub use error::{Error, FileError, PolicyError, VerifyError};
pub use group::Group;
pub use mac::Mac;
pub use policy::SitePolicy;
pub use pool::Pool;
pub use private_key::{KeyType, PrivateKey};
pub use public_key::PublicKey;
pub use revocation::RevocationList;
pub use role::Role;
pub use template::Template;
pub use time::parse_duration;
pub use trust::TrustBundle;

// For CLL's own programs. No part of the API.
#[doc(hidden)]
pub use self::{policy::PolicyDraft, time::rfc3339};

/// The most bytes that a host's certificate and one signature by its key may take together.
///
/// The rest of a 1500-byte frame is kept for the handshake's own fields.
pub const MAX_CREDENTIAL_LEN: usize = 1300;
