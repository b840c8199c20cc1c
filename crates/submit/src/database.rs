//! An SQLite file: its migrations, its transactions and its queries.

use std::{fs::File, path::Path, time::Duration};

use rusqlite::{
    Connection, ErrorCode, OptionalExtension, Params, Row, Transaction, TransactionBehavior,
    types::FromSql,
};

use crate::{
    disk,
    error::{Error, InFile, Kind, Result, internal, invalid},
};

pub(crate) struct Database(Connection);

impl Database {
    /// Opens or creates a file that only its owner may read, and refuses one of a later version.
    ///
    /// If the file's version is below `latest`, `migrate` gets that version (0 for a new file) and
    /// runs in one transaction, so that a kill leaves the file as it was.
    pub(crate) fn open(
        path: &Path,
        latest: i64,
        migrate: impl FnOnce(&Self, i64) -> Result,
    ) -> Result<Self> {
        // Closing a file drops this process's POSIX locks on it, so never open an existing one.
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        match options.write(true).create_new(true).open(path) {
            Ok(_) => disk::give_to_owner_of(path.parent().unwrap_or(path), path),
            Err(_) if path.exists() => {}
            Err(error) => return Err(error).in_file(path),
        }
        let open = || -> Result<Self> {
            let database = Self(Connection::open(path).map_err(failure)?);
            database.0.busy_timeout(Duration::from_secs(30)).map_err(failure)?;
            database.batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
            // A migration may rebuild a table that others refer to.
            database.batch("PRAGMA foreign_keys = OFF")?;
            database.atomically(|| {
                match database.value("PRAGMA user_version", [])?.unwrap_or(0) {
                    version if version == latest => Ok(()),
                    version if version > latest => {
                        Err(invalid(format!("it has format version {version}; use a newer osrtlp")))
                    }
                    version => {
                        migrate(&database, version)?;
                        database.batch(&format!("PRAGMA user_version = {latest}"))
                    }
                }
            })?;
            database.batch("PRAGMA foreign_keys = ON").map(|()| database)
        };
        open().in_file(path)
    }

    /// Keeps all of what `work` changes, or nothing if it fails.
    pub(crate) fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.transaction(TransactionBehavior::Immediate, work)
    }

    /// Lets `work` read one state of the database, while others go on writing.
    pub(crate) fn consistently<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.0, behavior).map_err(failure)?;
        let result = work()?;
        transaction.commit().map_err(failure).map(|()| result)
    }

    /// Writes one consistent state of the database to the new file `path`.
    pub(crate) fn snapshot(&self, path: &Path) -> Result {
        let name = path.to_str().ok_or_else(|| invalid("SQLite needs a path in UTF-8"));
        self.execute("VACUUM INTO ?", [name.in_file(path)?]).in_file(path)?;
        File::options().write(true).open(path).and_then(|file| file.sync_all()).in_file(path)
    }

    pub(crate) fn batch(&self, sql: &str) -> Result {
        self.0.execute_batch(sql).map_err(failure)
    }

    /// Returns the new row's id.
    pub(crate) fn insert(&self, sql: &str, values: impl Params) -> Result<i64> {
        self.execute(sql, values).map(|()| self.0.last_insert_rowid())
    }

    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result {
        self.0.prepare_cached(sql).and_then(|mut it| it.execute(values)).map(drop).map_err(failure)
    }

    pub(crate) fn value<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        let mut statement = self.0.prepare_cached(sql).map_err(failure)?;
        statement.query_row(values, |row| row.get(0)).optional().map_err(failure)
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.0.prepare_cached(sql).map_err(failure)?;
        statement.query_map(values, read).and_then(Iterator::collect).map_err(failure)
    }
}

fn failure(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Kind::DiskFull.because(format!("{error}; free some space")),
        _ => internal(error),
    }
}
