//! The text form of puzzles, solutions and bindings, and serde's view of them.
//!
//! The text form is the binary encoding in base64url without padding, so it fits a header, a URL
//! or a form field unescaped.

use std::fmt;
use std::str::FromStr;

use base64ct::{Base64UrlUnpadded, Encoding};

use crate::fvds::SignedSolution;
use crate::{Binding, Error, Puzzle, Solution};

/// Refuses a text that is too long for `max_len` bytes before it allocates anything.
fn decode(what: &'static str, text: &str, max_len: usize) -> Result<Vec<u8>, Error> {
    let malformed = |reason| Error::Malformed { what, reason };
    let text = text.trim_ascii();
    if text.len() > (4 * max_len).div_ceil(3) {
        return Err(malformed("its text is too long"));
    }
    Base64UrlUnpadded::decode_vec(text)
        .map_err(|_| malformed("its text is not base64url without padding"))
}

macro_rules! text_form {
    ($type:ty, $what:literal, $max_len:expr) => {
        /// Writes the text form: the encoding in base64url, without padding.
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&Base64UrlUnpadded::encode_string(&self.to_bytes()))
            }
        }

        /// Reads the text form. White space around it is ignored.
        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                Self::from_bytes(&decode($what, text, $max_len)?)
            }
        }

        /// Writes the text form, as a string in every format.
        #[cfg(feature = "serde")]
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        #[cfg(feature = "serde")]
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

text_form!(Puzzle, "puzzle", Puzzle::MAX_LEN);
text_form!(Solution, "solution", Solution::MAX_LEN);
text_form!(SignedSolution, "signed solution", SignedSolution::MAX_LEN);
text_form!(Binding, "binding", 32);

/// Writes the number of hashes.
#[cfg(feature = "serde")]
impl serde::Serialize for crate::Work {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.hashes())
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for crate::Work {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::deserialize(deserializer).map(Self::from_hashes)
    }
}
