//! What the puzzles are measured against: OpenSSL and GMP.

use std::process::Command;

use openssl::bn::{BigNum, BigNumContext};
use openssl::rsa::{Padding, Rsa};
use rug::Integer;
use rug::integer::Order;

use crate::timing::{Timer, timer};

/// `BN_mod_exp` to a power of two is the kernel of `BN_mod_mul_montgomery` in a loop, without that
/// function's overhead on each call.
pub(crate) fn squaring(modulus: &[u8]) -> (&'static str, Timer) {
    const COUNT: i32 = 20_000;
    let [n, base] = [modulus, &modulus[1..]].map(|bytes| BigNum::from_slice(bytes).unwrap());
    let [mut exponent, mut result] = [(); 2].map(|()| BigNum::new().unwrap());
    exponent.set_bit(COUNT).unwrap();
    let mut context = BigNumContext::new().unwrap();
    let job = move || result.mod_exp(&base, &exponent, &n, &mut context).unwrap();
    ("OpenSSL", timer(COUNT as u64, job))
}

/// The thesis's Algorithm 2, with its five modular multiplications for each bit.
pub(crate) fn cipolla_lehmer(prime: &[u8]) -> (&'static str, Timer) {
    let p = Integer::from_digits(prime, Order::Msf);
    let filler = |seed: u32| Integer::from(seed).pow_mod(&(p.clone() / 7u32), &p).unwrap();
    let a = filler(2).square() % &p;
    let minus_a = Integer::from(&p - &a);
    let is_fit = |b: &Integer| (b.clone().square() + 4u32 * minus_a.clone()).legendre(&p) == -1;
    let b = (3..200).map(filler).find(is_fit).unwrap();
    let exponent = (p.clone() + 1u32) / 2u32;
    let job = move || {
        let product = |x: &Integer, y: &Integer| Integer::from(x * y) % &p;
        let (mut linear, mut constant) = (Integer::new(), Integer::from(1));
        for bit in (0..exponent.significant_bits()).rev() {
            let leading = product(&linear, &linear);
            linear = (product(&linear, &constant) * 2u32 + product(&leading, &b)) % &p;
            constant = (product(&constant, &constant) + product(&leading, &minus_a)) % &p;
            if exponent.get_bit(bit) {
                (linear, constant) = (product(&linear, &b) + constant, product(&linear, &minus_a));
            }
        }
        assert_eq!(product(&constant, &constant), a);
    };
    ("Cipolla-Lehmer on GMP", timer(1, job))
}

pub(crate) fn sha256() -> (&'static str, Timer) {
    let job = || {
        let arguments = ["speed", "-mr", "-seconds", "1", "-bytes", "64", "sha256"];
        let output =
            Command::new("openssl").args(arguments).output().expect("openssl must be installed");
        let text = String::from_utf8(output.stdout).unwrap();
        let result = text.lines().find(|line| line.starts_with("+F:")).unwrap();
        64.0 / result.rsplit(':').next().unwrap().parse::<f64>().unwrap()
    };
    ("openssl speed sha256", Box::new(job))
}

/// The public operation and the padding check, with no hashing.
pub(crate) fn rsa_verification(bits: u64) -> (&'static str, Timer) {
    let key = Rsa::generate(bits as u32).unwrap();
    let [mut signature, mut digest] = [(); 2].map(|()| vec![0; key.size() as usize]);
    key.private_encrypt(&[7; 51], &mut signature, Padding::PKCS1).unwrap();
    let job = move || key.public_decrypt(&signature, &mut digest, Padding::PKCS1).unwrap();
    ("OpenSSL's RSA", timer(1, job))
}
