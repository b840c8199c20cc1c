//! What each cell of a row means: by the header if there is one, else by its form.

use std::net::IpAddr;

use super::{
    RosterError,
    sheet::{Row, is_mac},
};
use crate::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Name,
    Mac,
    Address,
    Prefix,
    Router,
    Dhcp,
}

impl Column {
    pub(super) fn named(heading: &str) -> Option<Self> {
        let heading = heading.split('(').next()?.to_lowercase();
        let letters: String = heading.chars().filter(|c| c.is_alphabetic()).collect();
        let suffixes = ["addresses", "address", "adressen", "adresse", "addr", "name"];
        let stem = suffixes.iter().find_map(|suffix| letters.strip_suffix(suffix));
        Some(match stem.filter(|stem| !stem.is_empty()).unwrap_or(&letters) {
            "name" | "host" | "device" | "computer" | "machine" | "node" | "common" | "cn" => {
                Self::Name
            }
            "mac" | "ether" | "ethernet" | "hardware" | "hw" | "physical" => Self::Mac,
            "ip" | "ips" | "ipv" | "address" | "addresses" | "adresse" | "addr" | "cidr"
            | "ipcidr" | "staticip" | "fixedip" => Self::Address,
            "prefix" | "prefixlength" | "mask" | "netmask" | "subnetmask" => Self::Prefix,
            "router" | "isrouter" => Self::Router,
            "dhcp" => Self::Dhcp,
            _ => return None,
        })
    }
}

/// The cells of one row that mean something, and are not empty.
pub(super) type Fields<'a> = Vec<(Column, &'a str)>;

#[derive(PartialEq)]
pub(super) struct Header(Vec<Option<Column>>);

impl Header {
    pub(super) fn of(row: &Row) -> Option<Self> {
        let columns: Vec<_> = row.cells.iter().map(|cell| Column::named(cell)).collect();
        let is_header = columns.iter().flatten().count() > 1 && !row.filled().any(is_value_of_host);
        is_header.then_some(Self(columns))
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let count = |column| self.0.iter().filter(|&&found| found == Some(column)).count();
        for (column, heading) in [(Column::Name, "name"), (Column::Mac, "mac")] {
            if count(column) != 1 {
                return Err(RosterError::ColumnCount(count(column), heading).into());
            }
        }
        if count(Column::Address) + count(Column::Dhcp) == 0 {
            return Err(RosterError::NoAddressColumn.into());
        }
        if [Column::Prefix, Column::Router, Column::Dhcp]
            .into_iter()
            .any(|column| count(column) > 1)
        {
            return Err(RosterError::RepeatedColumn.into());
        }
        Ok(())
    }

    pub(super) fn fields<'a>(&self, row: &'a Row) -> Result<Fields<'a>, Error> {
        if let Some(extra) = row.cells.iter().skip(self.0.len()).find(|cell| !cell.is_empty()) {
            return Err(RosterError::ExtraCell(extra.clone()).into());
        }
        let cells = self.0.iter().zip(&row.cells).filter(|(_, cell)| !cell.is_empty());
        Ok(cells.filter_map(|(&column, cell)| Some((column?, cell.as_str()))).collect())
    }
}

pub(super) fn guess_fields(row: &Row) -> Result<Fields<'_>, Error> {
    let mut fields = Fields::new();
    for cell in row.filled() {
        let has = |column| fields.iter().any(|&(found, _)| found == column);
        let column = match cell {
            _ if is_mac(cell) && !has(Column::Mac) => Column::Mac,
            _ if words(cell).any(is_address) => Column::Address,
            _ if !is_mac(cell) && !has(Column::Name) => Column::Name,
            _ if cell.eq_ignore_ascii_case("router") => Column::Router,
            // Most likely a MAC with a typing error, which its parser will explain.
            _ if !row.has_mac() && !has(Column::Mac) => Column::Mac,
            _ => return Err(RosterError::UnclearCell(cell.to_owned()).into()),
        };
        fields.push((column, cell));
    }
    Ok(fields)
}

/// The entries of a cell with several addresses.
pub(super) fn words(cell: &str) -> impl Iterator<Item = &str> {
    cell.split(|c: char| c.is_whitespace() || ",;|".contains(c)).filter(|word| !word.is_empty())
}

fn is_address(word: &str) -> bool {
    is_ip(word) || ["dhcp", "slaac"].iter().any(|kind| word.eq_ignore_ascii_case(kind))
}

fn is_ip(word: &str) -> bool {
    word.split('/').next().is_some_and(|ip| ip.parse::<IpAddr>().is_ok())
}

fn is_value_of_host(cell: &str) -> bool {
    is_mac(cell) || is_ip(cell)
}

/// Whether a row above the first host could be a host itself, and so must not pass for a title.
pub(super) fn resembles_host(row: &Row) -> bool {
    row.has_mac()
        || row.filled().count() > 1 && row.filled().any(|cell| words(cell).all(is_address))
}
