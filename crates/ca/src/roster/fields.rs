//! The cells of one row to a [`Host`].

use std::net::{IpAddr, Ipv4Addr};

use super::{
    RosterError,
    columns::{Column, Fields, words},
};
use crate::{Address, Error, Host};

pub(super) fn to_host(fields: &Fields<'_>, prefix_len: Option<u8>) -> Result<Host, Error> {
    let all =
        |wanted| fields.iter().filter(move |&&(column, _)| column == wanted).map(|field| field.1);
    let one = |wanted| all(wanted).next();
    let mac = one(Column::Mac).ok_or(RosterError::NoMac)?;
    let name = one(Column::Name).ok_or(RosterError::NoName)?;
    check_folder_name(name)?;

    let mut host = Host::new(name, mac.parse()?, Vec::new());
    host.is_router = one(Column::Router).map_or(Ok(false), |cell| is_yes(cell, "router"))?;
    host.is_dhcp_client = one(Column::Dhcp).map_or(Ok(false), |cell| is_yes(cell, "dhcp"))?;
    let prefix_len = one(Column::Prefix).map(parse_prefix_len).transpose()?.or(prefix_len);
    let mut uses_slaac = false;
    for word in all(Column::Address).flat_map(words) {
        match word.to_ascii_lowercase().as_str() {
            "dhcp" => host.is_dhcp_client = true,
            "slaac" => uses_slaac = true,
            "-" | "n/a" => {}
            _ => host.addresses.push(parse_address(word, prefix_len)?),
        }
    }
    if host.addresses.is_empty() && !host.is_dhcp_client && !uses_slaac {
        return Err(RosterError::NoAddress.into());
    }
    Ok(host)
}

fn check_folder_name(name: &str) -> Result<(), Error> {
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(RosterError::NameEncoding(name.to_owned()).into());
    }
    if name.starts_with(['.', '-']) || name.contains(['/', '\\']) {
        return Err(RosterError::FolderName(name.to_owned()).into());
    }
    Ok(())
}

fn is_yes(cell: &str, heading: &'static str) -> Result<bool, Error> {
    match cell.to_lowercase().as_str() {
        "yes" | "y" | "true" | "1" | "x" | "✓" | "ja" | "wahr" => Ok(true),
        "no" | "n" | "false" | "0" | "-" | "nein" | "falsch" => Ok(false),
        word if word == heading => Ok(true),
        _ => Err(RosterError::NotYesOrNo(cell.to_owned(), heading).into()),
    }
}

fn parse_prefix_len(cell: &str) -> Result<u8, Error> {
    let from_mask = || ipnet::ipv4_mask_to_prefix(cell.parse::<Ipv4Addr>().ok()?).ok();
    match cell.trim_start_matches('/').parse().ok().or_else(from_mask) {
        Some(len) => Ok(len),
        None => Err(RosterError::PrefixLength(cell.to_owned()).into()),
    }
}

fn parse_address(word: &str, prefix_len: Option<u8>) -> Result<Address, Error> {
    match (word.parse(), prefix_len) {
        (Ok(IpAddr::V4(ip)), Some(len)) => format!("{ip}/{len}").parse(),
        (Ok(IpAddr::V6(ip)), Some(len)) => {
            format!("{ip}/{}", if len > 32 { len } else { 64 }).parse()
        }
        (Ok(ip), None) => Err(RosterError::NoPrefixLength(ip).into()),
        (Err(_), _) => word.parse(),
    }
}
