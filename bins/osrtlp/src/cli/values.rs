//! Parsers for the values of flags.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use cll_submit::{Arrival, Destination, ModulusSize, Name};
use ipnet::IpNet;

pub(super) fn parse_bits(text: &str) -> Result<ModulusSize, &'static str> {
    let size = text.parse().ok().and_then(|bits| ModulusSize::from_bits(bits).ok());
    size.ok_or("use 2048, 3072 or 4096")
}

pub(super) fn parse_url(text: &str) -> Result<String, cll_submit::Error> {
    Destination::new(text, None).map(|_| text.to_owned())
}

/// The value of `verify --received`.
#[derive(Debug, Clone)]
pub(crate) enum Received {
    Arrival(Arrival),
    Sheet(PathBuf),
}

pub(super) fn parse_received(text: &str) -> Result<Received, cll_submit::Error> {
    match text.parse() {
        _ if text == "modified" => Ok(Received::Arrival(Arrival::Modified)),
        Ok(time) => Ok(Received::Arrival(Arrival::At(time))),
        Err(_) if Path::new(text).exists() || names_a_sheet(text) => {
            Ok(Received::Sheet(text.into()))
        }
        Err(error) => Err(error),
    }
}

fn names_a_sheet(text: &str) -> bool {
    let text = text.to_lowercase();
    [".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"]
        .iter()
        .any(|extension| text.ends_with(extension))
}

/// Refuses a file's name, whose token would lock every real student out.
pub(super) fn parse_token_holder(text: &str) -> Result<Name, String> {
    if names_a_sheet(text) {
        return Err(format!("that is a file; import it with `osrtlp roster --dir DIR {text}`"));
    }
    text.parse().map_err(|error: cll_submit::Error| error.to_string())
}

pub(super) fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "write an address or a network, like 127.0.0.1 or 10.0.0.0/8")
}

pub(super) fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_uppercase();
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| *known == unit.trim_end_matches('B'));
    let size = || number.parse::<u64>().ok()?.checked_mul(1000u64.pow(power? as u32));
    size().ok_or("write a whole number of bytes, kB, MB, GB or TB, like 100MB")
}
