//! Müller's square root, which costs one squaring for each bit of the prime.
//!
//! If a·t² - 4 is not a square, a root of a is V/t, where V is term (p - 1)/4 = i·2^(l-3) of the
//! Lucas sequence V(0) = 2, V(1) = a·t² - 2, V(2k) = V(k)² - 2, V(2k+1) = V(k)·V(k+1) - V(1).

use num_bigint::BigUint;

use super::{NON_RESIDUE_TRIES, Prime, SLICE};
use crate::Error;
use crate::arith::{Backend, jacobi};

/// The smaller root of `a`, which must be below the prime. `tick` is told the squarings done.
pub(super) fn square_root(
    prime: Prime,
    backend: Backend,
    a: &BigUint,
    tick: impl Fn(u64) -> Result<(), Error>,
) -> Result<BigUint, Error> {
    if *a == BigUint::ZERO {
        return Ok(BigUint::ZERO);
    }
    let (p, i, mut field) = (prime.value(), prime.multiplier(), prime.field(backend));
    let mut tries = 1..=NON_RESIDUE_TRIES;
    let t = loop {
        tick(0)?;
        let t = tries.next().ok_or(Error::NoSquareRoot)?;
        if jacobi(&(a * (t * t) + &p - 4u8), &p) == -1 {
            break t;
        }
    };

    // The field holds each term divided by i.
    let first = divide(&((a * (t * t) + &p - 2u8) % &p), i, &p)?;
    let minus_first = field.import(&((&p - &first) % &p));
    let mut terms = [field.import(&divide(&2u8.into(), i, &p)?), field.import(&first)];
    for bit in (0..=i.ilog2()).rev() {
        let [lower, upper] = &mut terms;
        let (doubled, crossed) = if i >> bit & 1 == 1 { (upper, lower) } else { (lower, upper) };
        field.multiply(crossed, doubled);
        field.add(crossed, &minus_first);
        field.lucas_double(doubled);
    }
    let [mut term, _] = terms;
    for step in 1..=u64::from(prime.level()) - 3 {
        field.lucas_double(&mut term);
        if step % SLICE == 0 {
            tick(step)?;
        }
    }
    field.scale(&mut term, i);
    smaller_root(divide(&field.export(&term), t, &p)?, a, &p)
}

/// The smaller of ±`candidate`, if it is a root of `a` at all.
pub(super) fn smaller_root(candidate: BigUint, a: &BigUint, p: &BigUint) -> Result<BigUint, Error> {
    if &candidate * &candidate % p != *a {
        return Err(Error::NoSquareRoot);
    }
    Ok((p - &candidate).min(candidate))
}

/// `value`/`divisor` mod p, by adding the multiple of p that makes the division exact.
pub(super) fn divide(value: &BigUint, divisor: u32, p: &BigUint) -> Result<BigUint, Error> {
    let inverse = (p % divisor).modinv(&divisor.into()).ok_or(Error::NoSquareRoot)?;
    let multiple = (divisor - value % divisor) * inverse % divisor;
    Ok((value + p * multiple) / divisor)
}
