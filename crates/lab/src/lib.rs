//! Where CLL is tested: [`sim`] steps endpoints in virtual time, and [`lan`] runs real programs
//! on real kernels. Both panic when something is amiss, as a test should.

#![forbid(unsafe_code)]

pub mod beacon;
pub mod campus;
pub mod crowd;
pub mod dhcp;
pub mod faketime;
pub mod flood;
#[cfg(feature = "gate")]
pub mod gate;
pub mod lan;
pub mod packets;
pub mod sim;

use std::net::Ipv4Addr;

use cll_pki::Mac;
use serde_json::Value;

/// The MAC of host number `n`.
pub fn mac(n: u8) -> Mac {
    Mac([2, 0, 0, 0, 0, n])
}

/// The address of host number `n`, in `192.0.2.0/24`.
pub fn ip(n: u8) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, n)
}

/// Whether `needle` occurs in `bytes`.
pub fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    bytes.windows(needle.len()).any(|window| window == needle)
}

/// Checks that the report `new` says all that `old` did. It may have more fields.
pub fn assert_says_all(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old.iter().for_each(|(name, old)| {
            let path = format!("{path}/{name}");
            assert_says_all(new.get(name).unwrap_or_else(|| panic!("no {path}")), old, &path);
        }),
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_says_all(new, old, path));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}
