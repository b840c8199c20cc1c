//! The Jacobi symbol. A square root needs three on average, so they must be cheap beside it.

use std::mem::swap;

use num_bigint::BigUint;

use super::limbs;

/// Halvings that can be decided from one limb, leaving the low bits that the sign rules need.
const BATCH: u32 = 62;

/// (`a`/`n`) for an odd `n`: 1, -1, or 0 if they share a factor.
pub(crate) fn jacobi(a: &BigUint, n: &BigUint) -> i8 {
    let (mut a, mut n, mut negative) = (a % n, n.clone(), false);
    // Euclid's algorithm, which ends whatever `shrink` achieves: that never raises the larger.
    while let Some(twos) = a.trailing_zeros() {
        a >>= twos;
        negative ^= halving_flips(twos, low(&n)) ^ swapping_flips(low(&a), low(&n));
        (a, n) = (n % &a, a);
        if a.bits() > 64 {
            (a, n) = shrink(&a, &n, &mut negative);
            a %= &n;
        }
    }
    match (n.bits(), negative) {
        (1, false) => 1,
        (1, true) => -1,
        _ => 0,
    }
}

fn low(value: &BigUint) -> u64 {
    value.iter_u64_digits().next().unwrap_or(0)
}

fn halving_flips(twos: u64, n: u64) -> bool {
    twos & (n >> 1 ^ n >> 2) & 1 == 1
}

fn swapping_flips(a: u64, n: u64) -> bool {
    a & n & 2 == 2
}

/// Shrinks `a < n` to a pair with the same symbol up to sign, by Bernstein and Yang's division
/// steps in the variant that only adds, so that both numbers stay positive.
fn shrink(a: &BigUint, n: &BigUint, negative: &mut bool) -> (BigUint, BigUint) {
    let mut n = n.to_u64_digits();
    let mut a = limbs::from_big(a, n.len());
    let mut balance = -1;
    // About three batches remove a limb.
    for _ in 0..4 * n.len() {
        let [to_n, to_a] = batch(a[0], n[0], &mut balance, negative);
        let (mut sum_n, mut sum_a) = (0u128, 0u128);
        let (mut last_n, mut last_a) = (0, 0);
        for i in 0..=n.len() {
            if i < n.len() {
                let mix = |[x, y]: [u64; 2]| {
                    u128::from(x) * u128::from(n[i]) + u128::from(y) * u128::from(a[i])
                };
                (sum_n, sum_a) = (sum_n + mix(to_n), sum_a + mix(to_a));
            }
            if i > 0 {
                n[i - 1] = last_n >> BATCH | (sum_n as u64) << (64 - BATCH);
                a[i - 1] = last_a >> BATCH | (sum_a as u64) << (64 - BATCH);
            }
            (last_n, last_a) = (sum_n as u64, sum_a as u64);
            (sum_n, sum_a) = (sum_n >> 64, sum_a >> 64);
        }
        if n.last() == Some(&0) && a.last() == Some(&0) {
            n.pop();
            a.pop();
        }
        if n.len() == 1 {
            break;
        }
    }
    (limbs::to_big(&a), limbs::to_big(&n))
}

/// The coefficients of the old (n, a) in the new n and the new a, times 2^`BATCH`.
fn batch(mut a: u64, mut n: u64, balance: &mut i64, negative: &mut bool) -> [[u64; 2]; 2] {
    let (mut to_n, mut to_a) = ([1, 0], [0, 1]);
    let mut left = BATCH;
    loop {
        let twos = a.trailing_zeros().min(left);
        a >>= twos;
        to_n = to_n.map(|x| x << twos);
        *balance -= i64::from(twos);
        *negative ^= halving_flips(twos.into(), n);
        left -= twos;
        if left == 0 {
            return [to_n, to_a];
        }
        if *balance < 0 {
            *balance = -*balance;
            *negative ^= swapping_flips(a, n);
            swap(&mut a, &mut n);
            swap(&mut to_a, &mut to_n);
        }
        // n·(n² - 2) is -1/n mod 64, so this multiple of n clears up to six low bits of a.
        let bits = (*balance + 1).min(left.min(6).into());
        let multiple =
            a.wrapping_mul(n).wrapping_mul(n.wrapping_mul(n).wrapping_sub(2)) & ((1 << bits) - 1);
        a = a.wrapping_add(n.wrapping_mul(multiple));
        to_a = [to_a[0] + to_n[0] * multiple, to_a[1] + to_n[1] * multiple];
    }
}
