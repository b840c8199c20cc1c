//! The CA's records: every certificate that it issued or imported, in SQLite.
//!
//! The database has a rollback journal, so it is one file at rest and can be read on read-only
//! media. Processes share it through SQLite's own locks.

mod conflicts;
mod enrolment;
mod inventory;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use cll_pki::{Certificate, rfc3339};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, Params, Transaction, TransactionBehavior, params,
};

pub use self::{
    enrolment::CheckIn,
    inventory::{Entry, Import, Inventory, State},
};
use crate::{file_names::RECORDS, issue::Issued};

/// SQLite's `user_version` is the number of these that have been applied.
const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("schema_2.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const MIN_KEY_DIGITS: usize = 8;
/// How many hex digits of a fingerprint name a key in messages.
const KEY_ID_DIGITS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordsError {
    #[error("it cannot be written; check the permissions of the file and its folder")]
    ReadOnly,
    #[error("it is damaged ({0}); restore it, or move it away and run `clld cert import`")]
    Damaged(String),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("it has format version {0}, which this release cannot read; upgrade it")]
    Version(u32),
    #[error("there is no ca.key here; give the CA's folder")]
    NotCaFolder,
    #[error(
        "no certificate has the name {name:?}{}; see `clld cert list`, and add those of the first \
         release with `clld cert import`",
        similar.iter().map(|name| format!(", but one has {name:?}")).collect::<String>()
    )]
    UnknownName { name: String, similar: Option<String> },
    #[error(
        "several hosts or CAs have that name; add --all if they are one machine's interfaces, or choose one of these:{}",
        .0.iter().map(describe).collect::<String>()
    )]
    AmbiguousName(Vec<Certificate>),
    #[error(
        "{0:?} is not the start of exactly one key's fingerprint; copy at least {MIN_KEY_DIGITS} \
         digits from `clld cert list`"
    )]
    UnknownKey(String),
}

impl From<rusqlite::Error> for RecordsError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::ReadOnly) => Self::ReadOnly,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Sqlite(error),
        }
    }
}

type Result<T> = std::result::Result<T, RecordsError>;

/// The file is opened when it is first needed, and made when something is first recorded. So a
/// damaged file does not keep a stolen key from being revoked by its certificate.
#[derive(Debug)]
pub(crate) struct Records {
    file: PathBuf,
    /// The mutex is never locked. It only lets a CA be shared between threads.
    connection: Option<Mutex<Connection>>,
}

impl Records {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        // SQLite would take a path that starts with "file:" for a URI.
        let folder = if folder.to_string_lossy().starts_with("file:") {
            &Path::new(".").join(folder)
        } else {
            folder
        };
        Self { file: folder.join(RECORDS), connection: None }
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    /// Records all of `issued` in one transaction, and returns how many certificates were new.
    pub(crate) fn add(&mut self, issued: &[Issued]) -> Result<usize> {
        let transaction = self.begin()?;
        let added = insert_all(&transaction, issued)?;
        transaction.commit()?;
        Ok(added)
    }

    /// Begins to write, and makes the file and its tables if they are missing.
    fn begin(&mut self) -> Result<Transaction<'_>> {
        let is_new = !self.exists();
        let connection = match self.connect(OpenFlags::SQLITE_OPEN_CREATE) {
            Err(RecordsError::Sqlite(error))
                if is_new && error.sqlite_error_code() == Some(ErrorCode::CannotOpen) =>
            {
                return Err(RecordsError::ReadOnly);
            }
            connection => connection?,
        };
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (script, reached) in MIGRATIONS.iter().zip(1_u32..).skip(version(&transaction)?) {
            transaction.execute_batch(script)?;
            transaction.pragma_update(None, "user_version", reached)?;
        }
        Ok(transaction)
    }

    /// `None` if the tables of version `needed` have not been made yet.
    fn reader(&mut self, needed: usize) -> Result<Option<&Connection>> {
        if !self.exists() {
            return Ok(None);
        }
        let connection = &*self.connect(OpenFlags::empty())?;
        Ok((version(connection)? >= needed).then_some(connection))
    }

    /// For each name and key, the certificate that lasts longest. They are in the order of names.
    pub(crate) fn latest(&mut self) -> Result<Vec<Certificate>> {
        self.latest_where("1", [])
    }

    pub(crate) fn named(&mut self, name: &str) -> Result<Vec<Certificate>> {
        self.latest_where("name = ?1", [name])
    }

    pub(crate) fn with_key(&mut self, digits: &str) -> Result<Certificate> {
        let start = digits.trim().replace(':', "").to_ascii_lowercase();
        let mut found = self.latest_where("substr(key, 1, length(?1)) = ?1", [&start])?;
        let is_one_key = found.iter().all(|it| it.public_key() == found[0].public_key());
        let found = found.pop().filter(|_| is_one_key && start.len() >= MIN_KEY_DIGITS);
        found.ok_or_else(|| RecordsError::UnknownKey(digits.to_owned()))
    }

    pub(crate) fn contains(&mut self, certificate: &Certificate) -> Result<bool> {
        let values = params![key_of(certificate), certificate.der()];
        Ok(!self.latest_where("key = ?1 AND der = ?2", values)?.is_empty())
    }

    /// The error for a name that is not in the records.
    pub(crate) fn unknown_name(&mut self, name: &str) -> Result<RecordsError> {
        let similar = self.latest_where("instr(lower(name), lower(trim(?1)))", [name])?;
        let similar = similar.first().map(|certificate| certificate.name().to_owned());
        Ok(RecordsError::UnknownName { name: name.to_owned(), similar })
    }

    fn latest_where(&mut self, condition: &str, values: impl Params) -> Result<Vec<Certificate>> {
        // With max(), SQLite takes the other columns from the row that has the maximum.
        let query = format!(
            "SELECT der, max(not_after) FROM certificates WHERE {condition}
             GROUP BY name, key ORDER BY name, mac IS NULL, id"
        );
        Ok(self.select(&query, values)?.into_iter().map(|(certificate, _)| certificate).collect())
    }

    /// Runs a query whose columns are a certificate and a number.
    fn select(
        &mut self,
        query: &str,
        values: impl Params,
    ) -> Result<Vec<(Certificate, Option<i64>)>> {
        let Some(connection) = self.reader(1)? else { return Ok(Vec::new()) };
        let mut statement = connection.prepare_cached(query)?;
        let rows = statement.query_and_then(values, |row| {
            let certificate = Certificate::from_der(&row.get::<_, Vec<u8>>(0)?);
            let certificate = certificate.map_err(|error| RecordsError::Damaged(error.to_string()));
            Ok((certificate?, row.get(1)?))
        });
        rows?.collect()
    }

    /// A file that cannot be examined counts, so that opening it tells why.
    fn exists(&self) -> bool {
        self.connection.is_some() || crate::trust::is_present(&self.file).unwrap_or(true)
    }

    fn connect(&mut self, flags: OpenFlags) -> Result<&mut Connection> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            closed => {
                let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE;
                let connection = Connection::open_with_flags(&self.file, flags)?;
                connection.busy_timeout(BUSY_TIMEOUT)?;
                // EXTRA also syncs the removal of the journal, which is the moment of the commit.
                connection.pragma_update(None, "synchronous", "EXTRA")?;
                closed.insert(Mutex::new(connection))
            }
        };
        Ok(connection.get_mut().unwrap_or_else(PoisonError::into_inner))
    }
}

fn version(connection: &Connection) -> Result<usize> {
    match connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
        known if known as usize <= MIGRATIONS.len() => Ok(known as usize),
        other => Err(RecordsError::Version(other)),
    }
}

/// Returns how many certificates were new.
fn insert_all(connection: &Connection, issued: &[Issued]) -> Result<usize> {
    let mut added = 0;
    for Issued { certificate, lease_certificate, floating, .. } in issued {
        for certificate in lease_certificate.iter().chain([certificate]) {
            added += insert(connection, certificate, floating.as_deref())?;
        }
    }
    Ok(added)
}

/// Returns 1 if the certificate is new, and else 0.
fn insert(
    connection: &Connection,
    certificate: &Certificate,
    floating: Option<&[IpAddr]>,
) -> Result<usize> {
    let key = key_of(certificate);
    let mut statement = connection.prepare_cached(
        "INSERT INTO certificates (key, serial, name, mac, not_after, der)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING",
    )?;
    let added = statement.execute(params![
        key,
        hex::encode(certificate.serial()),
        certificate.name(),
        certificate.mac().map(|mac| mac.to_string()),
        unix_seconds(certificate.not_after()),
        certificate.der(),
    ])?;
    let id = connection.last_insert_rowid();
    // A renewal learns which addresses float from the key's earlier certificates.
    let mut statement = connection.prepare_cached(
        "INSERT INTO addresses VALUES (?1, ?2, coalesce(?3, (
             SELECT max(is_floating) FROM addresses JOIN certificates ON id = certificate
             WHERE address = ?1 AND key = ?4)))",
    )?;
    for address in certificate.addresses().iter().filter(|_| added > 0) {
        let is_floating = floating.map(|floating| floating.contains(address));
        statement.execute(params![address.to_string(), id, is_floating, key])?;
    }
    Ok(added)
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn key_of(certificate: &Certificate) -> String {
    hex::encode(certificate.public_key().fingerprint())
}

fn key_id(certificate: &Certificate) -> String {
    key_of(certificate)[..KEY_ID_DIGITS].to_owned()
}

fn describe(certificate: &Certificate) -> String {
    let whose = certificate.mac().map_or("a CA".to_owned(), |mac| mac.to_string());
    let start = rfc3339(certificate.not_before());
    format!("\n  --key {}  ({whose}, valid from {start})", key_id(certificate))
}
