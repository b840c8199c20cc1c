//! Beacons and short packages as TXT records.

#[cfg(feature = "server")]
pub(crate) mod fast_path;
#[cfg(feature = "tokio")]
pub(crate) mod query;
#[cfg(all(test, feature = "_checkout", feature = "server", feature = "tokio"))]
mod samples;
#[cfg(feature = "server")]
pub(crate) mod zone;

use std::{fmt, str::FromStr};

use hickory_proto::rr::Name;

use crate::Error;

/// Leaves room for the longest label that a zone puts in front of its name.
const MAX_NAME_LEN: usize = 200;

/// A name in the DNS, such as `beacon.example.org`. It parses with or without the final dot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DomainName(Name);

impl FromStr for DomainName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let labels = text.strip_suffix('.').unwrap_or(text).split('.');
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        // A leading hyphen would be printed with an escape.
        let has_hyphen_first = labels.clone().any(|label| label.starts_with('-'));
        let name = Name::from_labels(labels.map(str::as_bytes)).ok().filter(|_| !has_hyphen_first);
        let name = name.filter(|_| text.len() <= MAX_NAME_LEN && text.chars().all(is_plain));
        name.map(|name| Self(name.to_lowercase())).ok_or_else(|| {
            Error::Setting(format!(
                "{text:?} is not a domain name of up to {MAX_NAME_LEN} ASCII characters; write it \
                 like beacon.example.org"
            ))
        })
    }
}

impl fmt::Display for DomainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.to_ascii().trim_end_matches('.'))
    }
}

impl DomainName {
    /// Whether this name is in `zone`, which has an address only for `ns`.
    #[cfg(feature = "server")]
    pub(crate) fn lacks_address_in(&self, zone: &Self) -> bool {
        zone.0.zone_of(&self.0) && self.to_string() != format!("ns.{zone}")
    }

    fn child(&self, label: &str) -> Name {
        self.0.prepend_label(label).expect("a name leaves room for one of our labels")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_refused_or_reads_back_from_its_display() {
        let longest = ["a"; MAX_NAME_LEN / 2].join(".") + "b";
        for text in ["B.example.", "_x.a-b.example", "xn--bcher-kva.example", &longest] {
            let name: DomainName = text.parse().unwrap();
            assert_eq!(name.to_string().parse::<DomainName>().unwrap(), name);
            assert!(name.child("part-0123456789").len() <= 255);
        }
        for text in ["", ".", "a..b", "-a.example", "a b", "bücher.example", &(longest + "c")] {
            assert!(text.parse::<DomainName>().is_err(), "{text}");
        }
    }
}
