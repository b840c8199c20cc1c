//! PEM text, read leniently and written strictly.

use rustls_pki_types::pem::PemObject;
use x509_cert::der::pem::{LineEnding, encode_string};
use zeroize::Zeroizing;

use crate::Error;

/// Every `T` in `text`, which may be indented and have other text around it. Never empty.
pub(crate) fn decode<T: PemObject>(text: &str, what: &'static str) -> Result<Vec<T>, Error> {
    let mut clean = Zeroizing::new(String::with_capacity(text.len() + 1));
    for line in text.split(['\r', '\n']) {
        // Joining files leaves byte order marks in the middle.
        clean.push_str(line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
        clean.push('\n');
    }
    match T::pem_slice_iter(clean.as_bytes()).collect::<Result<Vec<T>, _>>() {
        Ok(found) if found.is_empty() => Err(Error::MissingPem(what)),
        Ok(found) => Ok(found),
        Err(_) => Err(Error::DamagedPem),
    }
}

pub(crate) fn encode(label: &'static str, der: &[u8]) -> String {
    encode_string(label, LineEnding::LF, der).expect("our labels are valid PEM labels")
}
