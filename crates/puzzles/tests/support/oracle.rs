//! Independent answers, shared by the unit tests and the tests of the public interface.

use num_bigint::BigUint;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn ring_sha256(message: &[u8]) -> [u8; 32] {
    ring::digest::digest(&ring::digest::SHA256, message).as_ref().try_into().unwrap()
}

/// The first `bits` of MGF1, as a number.
pub(crate) fn ring_mgf1(seed: &[u8; 32], bits: u64) -> BigUint {
    let blocks = (0u32..).flat_map(|i| ring_sha256(&[&seed[..], &i.to_be_bytes()].concat()));
    let bytes: Vec<u8> = blocks.take(bits.div_ceil(8) as usize).collect();
    BigUint::from_bytes_be(&bytes) % (BigUint::from(1u8) << bits)
}

/// One section of the known answers.
pub(crate) fn vectors(section: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("known-answers.json")).unwrap()[section].take()
}

pub(crate) fn number(record: &Value, field: &str) -> BigUint {
    BigUint::parse_bytes(record[field].as_str().unwrap().as_bytes(), 16).unwrap()
}
