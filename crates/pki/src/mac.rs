use std::{fmt, str::FromStr};

use crate::Error;

/// An Ethernet address.
///
/// Parses from `02:00:00:00:00:01`, `02-00-00-00-00-01`, `0200.0000.0001` and `020000000001`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// The address of every host on the link.
    pub const BROADCAST: Self = Self([0xff; 6]);

    /// Whether one interface can have this address.
    pub fn is_unicast(self) -> bool {
        self.0[0] & 1 == 0 && self.0 != [0; 6]
    }
}

impl FromStr for Mac {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let groups: Vec<&str> = text.trim().split([':', '-', '.', ' ']).collect();
        let width = 12 / groups.len();
        // BSD tools leave out an octet's leading zero.
        let fits = |group: &&str| group.len() == width || (width == 2 && group.len() == 1);
        let digits: String = groups.iter().map(|group| format!("{group:0>width$}")).collect();
        let well_formed = [1, 2, 3, 6].contains(&groups.len())
            && groups.iter().all(fits)
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        match u64::from_str_radix(&digits, 16).map(u64::to_be_bytes) {
            Ok([_, _, octets @ ..]) if well_formed => Ok(Self(octets)),
            _ => Err(Error::MacSyntax(text.to_owned())),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

impl fmt::Debug for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_parse() {
        for text in [
            "02:ab:00:00:00:01",
            " 02-AB-00-00-00-01\r\n",
            "02ab.0000.0001",
            "02ab00-000001",
            "02AB00000001",
            "2:ab:0:0:0:1",
        ] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "02:ab:00:00:00:01");
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in [
            "",
            "02:00:00:00:01",
            "02:00:00:00:00:01:02",
            "02:00:00:00::01",
            "+2:00:00:00:00:01",
            "02:00:00:00:00:0g",
            "192.168.100.100",
            "2ab00000001",
            ":::::::::::::",
            "é2:00:00:00:00:01",
        ] {
            assert!(text.parse::<Mac>().is_err(), "{text}");
        }
    }
}
