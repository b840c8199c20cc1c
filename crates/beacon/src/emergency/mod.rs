//! Emergency deployment: a short package in single messages, for hosts that have none.
//!
//! The server repeats its certificate, a signed header with the digest of each part, and the
//! parts. A forged part costs a host one hash. Certificates and headers cost a signature check,
//! so they are observed first, and only the likely ones are verified.

mod candidates;
mod check;
mod collector;
mod header;
mod puzzle;
mod short_package;

pub use self::check::{Check, Checked};
pub(crate) use self::{
    check::Signer,
    collector::Collector,
    header::Header,
    puzzle::{MAX_BITS, PuzzleMessage},
    short_package::{STRIDE, ShortPackage, overlap},
};
use crate::{MAX_MESSAGE_LEN, metadata::PackageId, wire::ENVELOPE_LEN};

pub(crate) const MAX_CERTIFICATE_LEN: usize = MAX_MESSAGE_LEN - ENVELOPE_LEN - puzzle::NONCE_LEN;

/// The start of a package's identity, and a part's number from 0.
pub(crate) type PartName = [u8; 5];

fn part_name(package: &PackageId, number: usize) -> PartName {
    [package[0], package[1], package[2], package[3], number as u8]
}
