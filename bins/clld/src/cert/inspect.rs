//! `clld cert inspect`: any of our files as text or JSON, never with a secret.

use std::{
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use cll_pki::{
    Certificate, PrivateKey, PublicKey, RevocationList, Role, SitePolicy,
    dhcp::{ClientKey, MasterKey},
    rfc3339,
};
use cll_support::print;
use serde_json::{Value, json};

use crate::{Result, list, table};

/// One thing in a file.
pub(super) enum Item {
    Certificate(Box<Certificate>),
    List(RevocationList),
    Policy(SitePolicy),
    MasterKey(MasterKey),
    ClientKey(ClientKey),
    /// A public key, or the public half of a private one.
    Key(PublicKey),
}

pub(super) fn run(file: &Path, json: bool) -> Result {
    let show = |item: &Item| if json { format!("{:#}", item.as_json()) } else { item.as_text() };
    Item::load_all(file)?.iter().try_for_each(|item| print(show(item)))
}

impl Item {
    /// Everything of the first kind that the file holds. There is at least one.
    pub(super) fn load_all(file: &Path) -> Result<Vec<Self>> {
        type Loader = fn(&Path) -> std::result::Result<Vec<Item>, cll_pki::FileError>;
        let loaders: [Loader; 7] = [
            |file| {
                Ok(Certificate::load_all(file)?
                    .into_iter()
                    .map(Box::new)
                    .map(Self::Certificate)
                    .collect())
            },
            |file| Ok(RevocationList::load_all(file)?.into_iter().map(Self::List).collect()),
            |file| Ok(vec![Self::Policy(SitePolicy::load(file)?)]),
            |file| Ok(MasterKey::load_all(file)?.into_iter().map(Self::MasterKey).collect()),
            |file| Ok(vec![Self::ClientKey(ClientKey::load(file)?)]),
            |file| Ok(vec![Self::Key(PrivateKey::load(file)?.public_key().clone())]),
            |file| Ok(vec![Self::Key(PublicKey::load(file)?)]),
        ];
        let mut too_large = None;
        for load in loaders {
            match load(file) {
                Ok(items) => return Ok(items),
                Err(error) => match error.cause {
                    cll_pki::Error::MissingPem(_) => {}
                    // A revocation list may be larger than the others.
                    cll_pki::Error::FileTooLarge(_) => too_large = Some(error),
                    _ => return Err(error.into()),
                },
            }
        }
        let missing = || {
            cll_pki::Error::MissingPem("certificate, revocation list, site policy or key")
                .in_file(file)
        };
        Err(too_large.unwrap_or_else(missing).into())
    }

    fn as_text(&self) -> String {
        let (title, rows) = match self {
            Self::Certificate(certificate) => return certificate_text(certificate),
            Self::List(revoked) => {
                let mut rows = vec![
                    (
                        "issuer",
                        format!("{}, key {}", revoked.issuer(), hex::encode(revoked.issuer_id())),
                    ),
                    ("number", revoked.number().to_string()),
                    ("keys", revoked.len().to_string()),
                ];
                rows.extend(
                    revoked
                        .keys()
                        .iter()
                        .map(|key| ("revoked", format!("SHA-256 {}", hex::encode(key)))),
                );
                ("revocation list", rows)
            }
            Self::Policy(policy) => {
                let mut rows = vec![
                    ("lan", format!("{:?}", policy.lan())),
                    ("number", policy.number().to_string()),
                ];
                rows.extend(policy.authorities().map(|ca| ("CA", ca.name().to_owned())));
                // The file is not verified, so its text must not steer the terminal.
                let lines = policy.settings().lines();
                rows.extend(lines.map(|line| ("setting", line.replace(char::is_control, " "))));
                ("site policy", rows)
            }
            Self::MasterKey(key) => ("DHCP master key", vec![("id", hex::encode(key.id()))]),
            Self::ClientKey(key) => (
                "DHCP client key",
                vec![
                    ("MAC", key.client_id().mac.to_string()),
                    ("host key", format!("SHA-256 {}", hex::encode(key.client_id().key))),
                    ("valid until", end(key)),
                    ("master key", hex::encode(key.master_id())),
                ],
            ),
            Self::Key(key) => (
                "key",
                vec![("type", key.to_string()), ("SHA-256", hex::encode(key.fingerprint()))],
            ),
        };
        format!("{title}\n{}", table(&rows))
    }

    pub(super) fn as_json(&self) -> Value {
        match self {
            Self::Certificate(certificate) => certificate_json(certificate),
            Self::List(revoked) => json!({
                "kind": "revocation_list",
                "issuer": revoked.issuer(),
                "issuer_id": hex::encode(revoked.issuer_id()),
                "number": revoked.number(),
                "keys_sha256": revoked.keys().iter().map(hex::encode).collect::<Vec<_>>(),
            }),
            Self::Policy(policy) => json!({
                "kind": "site_policy",
                "lan": policy.lan(),
                "number": policy.number(),
                "authorities": policy.authorities().map(certificate_json).collect::<Vec<_>>(),
                "settings": policy.settings(),
            }),
            Self::MasterKey(key) => {
                json!({"kind": "dhcp_master_key", "master_id": hex::encode(key.id())})
            }
            Self::ClientKey(key) => json!({
                "kind": "dhcp_client_key",
                "mac": key.client_id().mac.to_string(),
                "key_sha256": hex::encode(key.client_id().key),
                "not_after": end(key),
                "master_id": hex::encode(key.master_id()),
            }),
            Self::Key(key) => json!({
                "kind": "key",
                "key_type": key.to_string(),
                "key_sha256": hex::encode(key.fingerprint()),
            }),
        }
    }
}

fn end(key: &ClientKey) -> String {
    // A damaged file can hold a time that would overflow.
    const END_OF_9999: u64 = 253_402_300_799;
    rfc3339(UNIX_EPOCH + Duration::from_secs(key.client_id().not_after.min(END_OF_9999)))
}

pub(super) fn roles(certificate: &Certificate) -> String {
    if certificate.is_authority() { "CA".to_owned() } else { list(certificate.roles()) }
}

fn certificate_text(certificate: &Certificate) -> String {
    let key = certificate.public_key();
    let rows = [
        ("MAC", list(certificate.mac().as_slice())),
        ("addresses", list(certificate.addresses())),
        ("pool", list(certificate.pool().as_slice())),
        ("roles", roles(certificate)),
        ("groups", list(certificate.groups())),
        ("issuer", certificate.issuer().to_owned()),
        (
            "valid",
            format!(
                "{} to {}",
                rfc3339(certificate.not_before()),
                rfc3339(certificate.not_after())
            ),
        ),
        ("key", format!("{key}, SHA-256 {}", hex::encode(key.fingerprint()))),
        ("serial", hex::encode(certificate.serial())),
    ];
    format!("{}\n{}", certificate.name(), table(&rows))
}

pub(super) fn certificate_json(certificate: &Certificate) -> Value {
    json!({
        "kind": "certificate",
        "name": certificate.name(),
        "mac": certificate.mac().map(|mac| mac.to_string()),
        "addresses": certificate.addresses(),
        "pool": certificate.pool().map(|pool| pool.to_string()),
        "roles": certificate.roles().iter().map(Role::to_string).collect::<Vec<_>>(),
        "groups": certificate.groups().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "is_ca": certificate.is_authority(),
        "issuer": certificate.issuer(),
        "not_before": rfc3339(certificate.not_before()),
        "not_after": rfc3339(certificate.not_after()),
        "key_type": certificate.public_key().to_string(),
        "key_sha256": hex::encode(certificate.public_key().fingerprint()),
        "serial": hex::encode(certificate.serial()),
    })
}
