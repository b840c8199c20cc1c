//! A list of hosts, as a spreadsheet saves it.

mod columns;
mod error;
mod fields;
mod sheet;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use cll_pki::files;

pub(crate) use self::error::{Problems, RosterError};
use self::{columns::Header, sheet::Row};
use crate::{
    Error, Host,
    error::{InFile, Kind},
};

const MAX_HOSTS: usize = 10_000;

/// The hosts of a CSV file, for [`Ca::issue_all`](crate::Ca::issue_all).
#[derive(Debug)]
pub struct Roster {
    pub(crate) file: PathBuf,
    /// Each host with its line number.
    pub(crate) hosts: Vec<(usize, Host)>,
    pub(crate) problems: Problems,
    pub(crate) warnings: Vec<String>,
}

impl Roster {
    /// Reads up to 1 MiB and 10,000 hosts. Faulty rows are reported when it is issued, together
    /// with those that the CA refuses.
    ///
    /// With `prefix_len`, an address without a length gets that one if it is IPv4, and else 64.
    pub fn load(file: &Path, prefix_len: Option<u8>) -> Result<Self, Error> {
        let rows = sheet::rows(&files::read_text(file)?);
        let mut roster = Self {
            file: file.to_owned(),
            hosts: Vec::new(),
            problems: Problems::default(),
            warnings: Vec::new(),
        };
        let (header, body) = roster.split_off_header(&rows)?;
        let body: Vec<_> = body
            .iter()
            .filter(|row| Header::of(row).is_none_or(|again| Some(again) != header))
            .collect();
        if body.len() > MAX_HOSTS {
            return Err(RosterError::TooManyRows).in_file(file);
        }
        for row in body {
            if row.is_comment() {
                roster.skip(row, "a comment");
                continue;
            }
            match read_row(row, header.as_ref(), prefix_len) {
                Ok(host) => roster.hosts.push((row.line, host)),
                Err(error) => roster.problems.add(row.line, error),
            }
        }
        if roster.hosts.is_empty() && roster.problems.is_empty() {
            return Err(RosterError::NoHosts).in_file(file);
        }
        roster.find_duplicates();
        Ok(roster)
    }

    /// The lines and columns that were passed over.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The hosts, to set what the file does not say, such as their key type.
    pub fn hosts_mut(&mut self) -> impl Iterator<Item = &mut Host> {
        self.hosts.iter_mut().map(|(_, host)| host)
    }

    /// Skips any titles, and returns the header and the rows below.
    fn split_off_header<'a>(
        &mut self,
        rows: &'a [Row],
    ) -> Result<(Option<Header>, &'a [Row]), Error> {
        let mut above_hosts = rows.iter().take_while(|row| !row.has_mac()).enumerate();
        let Some((index, header)) =
            above_hosts.find_map(|(index, row)| Some((index, Header::of(row)?)))
        else {
            let start = rows
                .iter()
                .take_while(|row| !row.has_open_quote && !columns::resembles_host(row))
                .count();
            rows[..start].iter().for_each(|row| self.skip(row, "a title"));
            return Ok((None, &rows[start..]));
        };
        let (file, row) = (self.file.display(), &rows[index]);
        if let Err(cause) = header.check() {
            return Err(Kind::InRow { file: self.file.clone(), line: row.line, cause }.into());
        }
        let unknown: Vec<_> =
            row.filled().filter(|cell| columns::Column::named(cell).is_none()).collect();
        if !unknown.is_empty() {
            self.warnings
                .push(format!("{file}, line {}: ignored the columns {unknown:?}", row.line));
        }
        Ok((Some(header), &rows[index + 1..]))
    }

    fn skip(&mut self, row: &Row, kind: &str) {
        self.warnings.push(format!(
            "{}, line {}: passed over as {kind}",
            self.file.display(),
            row.line
        ));
    }

    fn find_duplicates(&mut self) {
        let mut first_lines = HashMap::new();
        for (line, host) in &self.hosts {
            // Some file systems take names that differ only in case for one folder.
            let name = format!("the name {:?}", host.name.to_lowercase());
            let addresses = host.ips().map(|ip| format!("the address {ip}"));
            for value in [name, format!("the MAC {}", host.mac)].into_iter().chain(addresses) {
                let first = *first_lines.entry(value.clone()).or_insert(*line);
                if first != *line {
                    self.problems.add(*line, RosterError::Duplicate { value, line: first });
                }
            }
        }
    }
}

fn read_row(row: &Row, header: Option<&Header>, prefix_len: Option<u8>) -> Result<Host, Error> {
    if row.has_open_quote {
        return Err(RosterError::OpenQuote.into());
    }
    let fields = header.map_or_else(|| columns::guess_fields(row), |header| header.fields(row))?;
    fields::to_host(&fields, prefix_len)
}
