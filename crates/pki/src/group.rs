use std::{fmt, str::FromStr};

use crate::Error;

/// The name of a group of hosts. It is also a valid start of an nftables identifier.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group(Box<str>);

impl Group {
    /// The most groups in one certificate.
    pub(crate) const MAX_PER_HOST: usize = 16;
    pub(crate) const MAX_LEN: usize = 24;

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Group {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
        let is_valid = name.len() <= Self::MAX_LEN
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(is_allowed);
        is_valid.then(|| Self(name.into())).ok_or_else(|| Error::GroupName(name.to_owned()))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
