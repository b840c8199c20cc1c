//! PEM text, read leniently and written strictly.

use base64ct::{Base64, Base64Unpadded, Encoding};
use zeroize::Zeroizing;

use crate::Error;

/// The contents of every block of `text` that has this `label`. There is at least one.
///
/// Blocks may be indented, be wrapped at any width, and have other text around them. A block that
/// is cut short is an error, and one whose first line is commented out is skipped. `what` names
/// the contents in the error, as in "no *certificate* was found".
pub fn decode(
    text: &str,
    label: &str,
    what: &'static str,
) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let starts = text.match_indices(&begin).filter(|(start, _)| is_line_start(&text[..*start]));
    let blocks = starts.map(|(start, _)| {
        let (body, _) = text[start + begin.len()..].split_once(&end)?;
        let mut base64 = Zeroizing::new(String::with_capacity(body.len()));
        base64.extend(body.split(is_blank));
        Base64Unpadded::decode_vec(base64.trim_end_matches('=')).ok().map(Zeroizing::new)
    });
    match blocks.collect::<Option<Vec<_>>>() {
        None => Err(Error::DamagedPem),
        Some(blocks) if blocks.is_empty() => Err(Error::MissingPem(what)),
        Some(blocks) => Ok(blocks),
    }
}

/// Like [`decode`], for files in which a block that has lost its first line must not pass for a
/// comment: skipping a revocation list would trust its keys again.
pub(crate) fn decode_strictly(
    text: &str,
    label: &str,
    what: &'static str,
) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
    let (blocks, end) = (decode(text, label, what), format!("-----END {label}-----"));
    let ends = text.match_indices(&end).filter(|(start, _)| is_line_start(&text[..*start]));
    if ends.count() > blocks.as_ref().map_or(0, Vec::len) { Err(Error::DamagedPem) } else { blocks }
}

/// Joining files leaves byte order marks in the middle.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// Whether a marker may follow `before`. Joining files can also put two markers on one line.
fn is_line_start(before: &str) -> bool {
    let before = before.trim_end_matches(|c| is_blank(c) && !matches!(c, '\r' | '\n'));
    before.is_empty() || before.ends_with(['\r', '\n']) || before.ends_with("-----")
}

/// One block, in lines of 64 characters.
pub fn encode(label: &str, contents: &[u8]) -> String {
    // Sized once, so that growing leaves no copy of a key behind.
    let mut text = String::with_capacity(2 * (label.len() + contents.len()) + 40);
    text.extend(["-----BEGIN ", label, "-----\n"]);
    for line in contents.chunks(48) {
        text.extend([Zeroizing::new(Base64::encode_string(line)).as_str(), "\n"]);
    }
    text + "-----END " + label + "-----\n"
}

#[cfg(test)]
mod tests {
    use x509_cert::der::pem::{LineEnding, encode_string};

    use super::*;

    #[test]
    fn a_block_is_written_as_rfc_7468_has_it_and_its_label_may_hold_a_hyphen() {
        for contents in (1..150).map(|len| vec![0xfb; len]) {
            assert_eq!(Ok(encode("X", &contents)), encode_string("X", LineEnding::LF, &contents));
            assert_eq!(*decode(&encode("X-Y", &contents), "X-Y", "x").unwrap()[0], contents);
        }
    }

    #[test]
    fn blocks_are_found_however_they_were_joined_and_never_in_a_comment() {
        let (one, two) = (encode("X", b"one"), encode("X", b"two!"));
        let read = |text: String| {
            let blocks = decode(&text, "X", "x").map_err(|error| format!("{error:?}"))?;
            Ok::<_, String>(blocks.iter().map(|block| block.len()).collect::<Vec<_>>())
        };
        assert_eq!(read(format!("{}{two}", one.trim())), Ok(vec![3, 4]));
        assert_eq!(read(format!("{one}\u{feff}  {}", two.replace('\n', " "))), Ok(vec![3, 4]));
        assert_eq!(read(format!("# {one}{two}")), Ok(vec![4]));
        assert_eq!(read(format!("{one}{}", &two[..24])), Err("DamagedPem".into()));
        assert_eq!(read(format!("{}\n{two}", &one[..22])), Err("DamagedPem".into()));
        assert!(decode_strictly(&format!("# {one}{two}"), "X", "x").is_err());
    }
}
