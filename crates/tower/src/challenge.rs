//! A puzzle as it travels in a header.

use std::{fmt, str::FromStr};

use axum::http::{HeaderMap, HeaderValue};
use cll_puzzles::{Binding, Error, Puzzle};

use crate::CHALLENGE_HEADER;

/// A puzzle and what it is bound to. Its text form is the text forms of the two, joined by a dot.
///
/// The binding is sent because a client cannot know what the application has added to it. The
/// server does not trust a client's copy: it derives the binding from each request again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Challenge {
    /// The puzzle.
    pub puzzle: Puzzle,
    /// The binding to solve it for.
    pub binding: Binding,
}

impl Challenge {
    /// The challenge among a response's headers, if there is one.
    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, Error> {
        let parse = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).parse();
        headers.get(CHALLENGE_HEADER).map(parse).transpose()
    }
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.puzzle, self.binding)
    }
}

impl FromStr for Challenge {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = Error::Malformed { what: "challenge", reason: "it has no dot" };
        let (puzzle, binding) = text.split_once('.').ok_or(malformed)?;
        Ok(Self { puzzle: puzzle.parse()?, binding: binding.parse()? })
    }
}

/// For the text form of a challenge, a solution or a pass.
pub(crate) fn header_value(text: impl fmt::Display) -> HeaderValue {
    text.to_string().try_into().expect("text forms are visible ASCII")
}
