//! The request and the answer. Each is one line of JSON inside TLS.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) const MAX_REQUEST_LEN: usize = 4096;
/// A CA's file of revocation lists has up to 24 MiB.
pub(crate) const MAX_ANSWER_LEN: usize = 28 << 20;

/// What a host wants.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)] // `policy` is the number of the site policy that the host has
pub enum Ask {
    /// Its first certificate.
    Join { token: String },
    /// Its next certificate, and any later policy.
    Renew { policy: Option<u64> },
    /// Any later policy.
    CheckIn { policy: Option<u64> },
}

impl fmt::Debug for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Join { .. } => "join",
            Self::Renew { .. } => "renewal",
            Self::CheckIn { .. } => "check-in",
        })
    }
}

/// It has no field for a name, an address or a role, and one that is added is refused.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub(crate) ask: Ask,
    /// The host's public key, in PEM.
    pub(crate) key: String,
    /// That key's signature over this TLS connection's channel binding.
    #[serde(with = "hex")]
    pub(crate) proof: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Granted(Parcel),
    Refused(String),
    /// The same request may succeed later.
    Unavailable(String),
}

/// What an issuer hands to a host. The fields in PEM are empty where there is nothing to hand over.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Parcel {
    /// The host's certificate, and then that of a DHCP server's lease key.
    pub certificates: String,
    /// The keys of `dhcp.secret`.
    pub dhcp_secret: String,
    /// The site policy, if it is later than the host's.
    pub policy: String,
    /// For a newcomer, and for the issuer's own host: the revocation lists.
    pub revocations: String,
    /// For a newcomer: the bundle of CAs.
    pub authorities: String,
    /// For a newcomer: its addresses, each with its prefix length.
    pub addresses: Vec<String>,
    /// For a newcomer: the LAN's name.
    pub lan: String,
}

impl fmt::Debug for Parcel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parcel").finish_non_exhaustive()
    }
}

pub(crate) fn to_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("the messages hold only text and numbers");
    line.push(b'\n');
    line
}
