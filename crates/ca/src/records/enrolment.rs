//! What the records hold for an issuer: invitations, and the hosts' last contacts.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cll_pki::{Certificate, Mac, PublicKey};
use rusqlite::{OptionalExtension, params};

use super::{Records, RecordsError, Result, unix_seconds};
use crate::{Invitation, issue::Issued};

/// An invitation is kept this long after its end, so that a late token is told why it fails.
const INVITATION_RETENTION: Duration = Duration::from_secs(90 * 86_400);
/// A key's latest certificate is looked for among so many of its last records.
const RECENT: usize = 8;

pub(crate) struct StoredInvitation {
    pub(crate) terms: Invitation,
    pub(crate) expires: SystemTime,
    /// The fingerprint of the key that redeemed it, in hex.
    pub(crate) used_by: Option<String>,
}

/// A host's last contact with the issuer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckIn {
    /// When it was.
    pub at: SystemTime,
    /// The number of the site policy that the host had then.
    pub policy: Option<u64>,
}

impl Records {
    /// Stores all of `invitations`, each under the hash of its secret, or none.
    pub(crate) fn add_invitations(
        &mut self,
        invitations: &[([u8; 32], &Invitation)],
        expires: SystemTime,
    ) -> Result<()> {
        let transaction = self.begin()?;
        let stale = unix_seconds(SystemTime::now() - INVITATION_RETENTION);
        transaction.execute("DELETE FROM invitations WHERE expires < ?1", [stale])?;
        for (id, terms) in invitations {
            transaction.execute(
                "INSERT INTO invitations VALUES (?1, ?2, ?3, NULL)",
                params![id, terms.to_json()?, unix_seconds(expires)],
            )?;
        }
        Ok(transaction.commit()?)
    }

    pub(crate) fn invitation(&mut self, id: &[u8; 32]) -> Result<Option<StoredInvitation>> {
        let Some(connection) = self.reader(2)? else { return Ok(None) };
        let query = "SELECT terms, expires, used_by FROM invitations WHERE id = ?1";
        let row = connection.query_row(query, [id], |row| <(String, u32, _)>::try_from(row));
        let Some((terms, expires, used_by)) = row.optional()? else { return Ok(None) };
        let terms = Invitation::from_json(&terms);
        let terms = terms.ok_or_else(|| RecordsError::Damaged("an invitation".to_owned()))?;
        Ok(Some(StoredInvitation { terms, expires: from_unix(expires), used_by }))
    }

    /// Records a host's contact, with its new certificates and the invitation that it has used up,
    /// in one transaction. The caller holds the CA's lock.
    pub(crate) fn check_in(
        &mut self,
        key: &PublicKey,
        policy: Option<u64>,
        issued: &[Issued],
        invitation: Option<&[u8; 32]>,
    ) -> Result<()> {
        let (transaction, key) = (self.begin()?, hex::encode(key.fingerprint()));
        super::insert_all(&transaction, issued)?;
        if let Some(id) = invitation {
            transaction
                .execute("UPDATE invitations SET used_by = ?1 WHERE id = ?2", params![key, id])?;
        }
        transaction.prepare_cached("REPLACE INTO check_ins VALUES (?1, ?2, ?3)")?.execute(
            params![key, unix_seconds(SystemTime::now()), policy.map(|number| number.to_string())],
        )?;
        Ok(transaction.commit()?)
    }

    /// By the key's fingerprint, in hex.
    pub(crate) fn check_ins(&mut self) -> Result<HashMap<String, CheckIn>> {
        let Some(connection) = self.reader(2)? else { return Ok(HashMap::new()) };
        let mut statement = connection.prepare("SELECT key, at, policy FROM check_ins")?;
        let rows = statement.query_and_then([], |row| {
            let (key, at, policy): (String, u32, Option<String>) = row.try_into()?;
            let policy = policy.and_then(|number| number.parse().ok());
            Ok((key, CheckIn { at: from_unix(at), policy }))
        });
        rows?.collect()
    }

    /// The certificate of `key` that was issued last.
    pub(crate) fn newest_of(&mut self, key: &PublicKey) -> Result<Option<Certificate>> {
        let query = "SELECT der, id FROM certificates WHERE key = ?1 ORDER BY id DESC LIMIT ?2";
        let recent = self.select(query, params![hex::encode(key.fingerprint()), RECENT])?;
        let newest = recent.into_iter().max_by_key(|(found, id)| (found.not_before(), *id));
        Ok(newest.map(|(certificate, _)| certificate))
    }

    /// The name, other than `name`, for which an open invitation holds `mac`.
    pub(crate) fn invited_with(&mut self, mac: Mac, name: &str) -> Result<Option<String>> {
        let Some(connection) = self.reader(2)? else { return Ok(None) };
        let query = "SELECT terms ->> 'name' AS name FROM invitations
                     WHERE used_by IS NULL AND expires > ?1 AND terms ->> 'mac' = ?2 AND name != ?3";
        let parameters = params![unix_seconds(SystemTime::now()), mac.to_string(), name];
        Ok(connection.query_row(query, parameters, |row| row.get(0)).optional()?)
    }

    pub(crate) fn with_mac(&mut self, mac: Mac) -> Result<Vec<Certificate>> {
        self.latest_where("mac = ?1", [mac.to_string()])
    }
}

impl From<serde_json::Error> for RecordsError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

fn from_unix(seconds: u32) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.into())
}
