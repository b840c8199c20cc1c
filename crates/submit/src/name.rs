//! The names of people, assignments and files.

use std::{cmp::Ordering, fmt, str::FromStr};

use feruca::{Collator, Tailoring};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result, invalid};

const MAX_NAME_CHARS: usize = 64;

/// Leaves room for our suffixes within the 255 bytes that file systems allow.
const MAX_FILE_NAME_BYTES: usize = 200;

/// An author's or an assignment's name: 1 to 64 characters, with no control characters.
///
/// Spaces and accents are normalised and invisible marks dropped, so that one name typed on two
/// systems is one name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The normalised text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let visible = text.replace(is_invisible, "");
        let name: String = visible.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(is_control) {
            let start: String = text.chars().take(MAX_NAME_CHARS + 1).collect();
            return Err(invalid(format!(
                "{start:?} cannot be a name; use 1 to {MAX_NAME_CHARS} characters and no control \
                 characters"
            )));
        }
        Ok(Self(name))
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Characters that come along unseen when a name is copied from a roster or a page. The joiners
/// are not among them, since some scripts spell with joiners.
fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}'
    )
}

/// Control characters, line separators and the marks that change the direction of text.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` without the characters that a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    text.replace(is_control, "\u{fffd}")
}

/// `text` in lower case and without Latin accents, for comparing and searching.
pub(crate) fn fold(text: &str) -> String {
    let unaccented = text.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c));
    // By way of upper case, so that "ß" meets "SS" and a final sigma meets the other one.
    unaccented.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// What the spellings of one name have in common: "Lovelace, Ada" and "ada lovelace" give one key.
pub(crate) fn match_key(name: &str) -> String {
    let folded = fold(name).replace('\u{2019}', "'");
    let mut words: Vec<_> = folded.split([' ', ',', '-']).filter(|it| !it.is_empty()).collect();
    words.sort_unstable();
    words.join(" ")
}

pub(crate) fn is_same_name(a: &str, b: &str) -> bool {
    match_key(a) == match_key(b)
}

/// From 0 for unrelated names to 1 for spellings of the same name.
pub(crate) fn similarity(a: &str, b: &str) -> f64 {
    let as_typed = strsim::normalized_damerau_levenshtein(&fold(a), &fold(b));
    as_typed.max(strsim::normalized_damerau_levenshtein(&match_key(a), &match_key(b)))
}

/// Compares names by the Unicode collation algorithm, so that "Émile" comes before "Zoe".
pub(crate) fn alphabetical() -> impl FnMut(&str, &str) -> Ordering {
    let mut collator = Collator::new(Tailoring::default(), false, true);
    move |a, b| collator.collate(a, b)
}

/// The last part of a path from any system, made fit for a folder, a header and a terminal.
pub(crate) fn file_name(path: &str) -> String {
    let last = path.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain = last.replace(|c| is_control(c) || "\":*?<>|".contains(c), "_");
    // The end is kept, since the extension says how to open the file.
    let start = plain.ceil_char_boundary(plain.len().saturating_sub(MAX_FILE_NAME_BYTES));
    match plain[start..].trim_matches(['.', ' ']) {
        "" => "document".to_owned(),
        name => name.to_owned(),
    }
}
