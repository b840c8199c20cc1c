//! What can be wrong with a roster or its rows.

use std::{fmt, net::IpAddr, path::Path};

use super::MAX_HOSTS;
use crate::{
    Error,
    address::AddressError,
    error::{InFile, Kind},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RosterError {
    #[error("it has over {MAX_HOSTS} rows; split it")]
    TooManyRows,
    #[error("it lists no hosts; write rows like alice,02:00:00:00:00:01,192.0.2.1/24")]
    NoHosts,
    #[error("the header has {0} columns for the {1}; it needs one, headed {1:?}")]
    ColumnCount(usize, &'static str),
    #[error("the header has no column for the address; head one \"ip\"")]
    NoAddressColumn,
    #[error(
        "the header has two columns for the prefix, for \"router\" or for \"dhcp\"; remove one"
    )]
    RepeatedColumn,
    #[error("{0:?} is beyond the last heading; put quotes around a cell that holds the separator")]
    ExtraCell(String),
    #[error("it is not clear what {0:?} is; add a header row such as name,mac,ip,router")]
    UnclearCell(String),
    #[error("a quote opens here and takes in the rows below; close it")]
    OpenQuote,
    #[error("{value} is also on line {line}; change one")]
    Duplicate { value: String, line: usize },
    #[error("there is no MAC; add it, or remove the row")]
    NoMac,
    #[error("there is no name; add it")]
    NoName,
    #[error("there is no address; write one like 192.0.2.1/24, or dhcp or slaac")]
    NoAddress,
    #[error("the name {0:?} is in an old encoding; save the file as \"CSV UTF-8\"")]
    NameEncoding(String),
    #[error("{0:?} cannot name a folder; leave out slashes, and a dot or dash at the start")]
    FolderName(String),
    #[error("{0:?} under {1:?} is neither yes nor no; write one, or rename the column")]
    NotYesOrNo(String, &'static str),
    #[error("{0:?} is not a prefix length; write it like 24 or 255.255.255.0")]
    PrefixLength(String),
    #[error("{}, or give --prefix 24", AddressError::NoPrefixLength(*.0))]
    NoPrefixLength(IpAddr),
}

/// Errors in rows, each with its line. They display as indented lines.
#[derive(Debug, Default)]
pub(crate) struct Problems(Vec<(usize, Error)>);

impl Problems {
    pub(crate) fn add(&mut self, line: usize, problem: impl Into<Error>) {
        self.0.push((line, problem.into()));
    }

    pub(crate) fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn refuse_any(mut self, file: &Path) -> Result<(), Error> {
        self.0.sort_by_key(|&(line, _)| line);
        if self.is_empty() { Ok(()) } else { Err(Kind::Rows(self)).in_file(file) }
    }

    pub(crate) fn into_errors(self, file: &Path) -> Vec<Error> {
        let in_row = |(line, cause)| Kind::InRow { file: file.to_owned(), line, cause }.into();
        self.0.into_iter().map(in_row).collect()
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(line, problem)| write!(f, "\n  line {line}: {problem}"))
    }
}
