//! The crate as its users see it.

mod admission;
mod control;
mod encodings;
mod formats;
mod issuer;
#[path = "../support/oracle.rs"]
mod oracle;
mod puzzles;
mod samples;
mod signatures;
mod text;
mod timelock;

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use cll_puzzles::admission::{Issuer, IssuerConfig, Secret};
use cll_puzzles::fvds::SigningKey;
use cll_puzzles::square_root::Prime;
use cll_puzzles::{Binding, Control, Difficulty, ModulusSize, Puzzle, Solution};

const SIZE: ModulusSize = ModulusSize::Bits2048;

static CLIENT: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::generate(SIZE).unwrap());

fn request() -> Binding {
    Binding::new(&[b"a request"])
}

fn other_request() -> Binding {
    Binding::new(&[b"another request"])
}

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

fn secret(fill: u8) -> Secret {
    Secret::from_bytes([fill; 32])
}

fn issuer() -> Issuer {
    Issuer::new(&secret(1), IssuerConfig::default()).unwrap()
}

fn roots(count: u32) -> Difficulty {
    Difficulty::square_root(Prime::BUILT_IN[0], count).unwrap()
}

/// One quick difficulty of each scheme, yet too hard for a guess to pass.
fn every_scheme() -> [Difficulty; 4] {
    [
        Difficulty::hash_reversal(20).unwrap(),
        Difficulty::gpuz(22, 2).unwrap(),
        roots(3),
        Difficulty::partial_preimage(18).unwrap(),
    ]
}

fn solve(puzzle: Puzzle) -> Solution {
    puzzle.solve(&request(), &Control::new()).unwrap()
}

fn solve_own(difficulty: Difficulty) -> Solution {
    solve(Puzzle::new(difficulty).unwrap())
}

/// `bytes` with each byte in turn changed.
fn each_byte_changed(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len()).map(|index| {
        let mut changed = bytes.to_vec();
        changed[index] ^= 1 << (index % 8);
        changed
    })
}
