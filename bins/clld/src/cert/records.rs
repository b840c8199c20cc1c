//! `clld cert list` and `clld cert import`.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use cll_ca::{Entry, Inventory};
use cll_pki::rfc3339;
use cll_support::print;
use serde_json::Value;

use super::{fail_if_any, inspect, warn};
use crate::Result;

const HEADINGS: [&str; 9] =
    ["NAME", "STATE", "UNTIL", "KEY", "MAC", "ROLES", "ADDRESSES", "GROUPS", "POLICY"];

pub(super) fn list(ca: &Path, json: bool) -> Result {
    let mut inventory = Inventory::open(ca)?;
    let (entries, policy) = (inventory.list(SystemTime::now())?, inventory.policy_number()?);
    let (as_json, as_row) = (|entry| as_json(entry, policy), |entry| as_row(entry, policy));
    if json {
        return print(format_args!("{:#}", entries.iter().map(as_json).collect::<Value>()));
    }
    if entries.is_empty() {
        return print(format!(
            "Nothing is recorded yet. To add the hosts that the first release certified, run \
             `clld cert import --ca {} FOLDER...`.",
            ca.display()
        ));
    }
    let rows: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(entries.iter().map(as_row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        print(cells.collect::<String>().trim_end())
    })
}

/// Whether the host had the `latest` policy at its last contact with the issuer.
fn has_policy(entry: &Entry, latest: Option<u64>) -> Option<bool> {
    Some(entry.check_in?.policy == Some(latest?))
}

fn as_json(entry: &Entry, policy: Option<u64>) -> Value {
    let mut object = inspect::certificate_json(&entry.certificate);
    object["state"] = entry.state.to_string().into();
    object["last_contact"] = entry.check_in.map(|it| rfc3339(it.at)).into();
    object["policy"] = entry.check_in.and_then(|it| it.policy).into();
    object["has_current_policy"] = has_policy(entry, policy).into();
    object
}

fn as_row(entry @ Entry { certificate, state, .. }: &Entry, policy: Option<u64>) -> [String; 9] {
    let pool = certificate.pool().map(|pool| pool.to_string());
    let cells = [
        certificate.name().to_owned(),
        state.to_string(),
        rfc3339(certificate.not_after()),
        hex::encode(&certificate.public_key().fingerprint()[..8]),
        crate::list(certificate.mac().as_slice()),
        inspect::roles(certificate),
        pool.unwrap_or_else(|| crate::list(certificate.addresses())),
        crate::list(certificate.groups()),
        has_policy(entry, policy)
            .map_or("", |has| if has { "current" } else { "behind" })
            .to_owned(),
    ];
    cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
}

pub(super) fn import(ca: &Path, paths: &[PathBuf]) -> Result {
    let import = Inventory::open(ca)?.import(paths)?;
    warn(&import.warnings);
    for certificate in &import.added {
        print(format!("Recorded the {}.", super::key_of(certificate)))?;
    }
    print(format!(
        "New certificates: {}. Known already: {}.",
        import.added.len(),
        import.known.len()
    ))?;
    fail_if_any(&import.refused, "files that were not imported")
}
