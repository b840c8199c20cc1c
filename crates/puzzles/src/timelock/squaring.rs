//! Long runs of squarings that check themselves.

use std::time::Duration;

use num_bigint::BigUint;

use crate::arith::Squarer;
use crate::clock::Instant;
use crate::modulus::Modulus;
use crate::{Error, ModulusSize, hash};

/// The most squarings between looks at the clock and the cancel flag.
const BLOCK: u64 = 2048;

/// The most blocks between checks, and so the most that a fault can cost.
const BLOCKS_PER_CHECK: u64 = 1024;

/// Measures this machine's rate for about `duration`, but at most a minute.
///
/// It is the rate of the bare kernel, which a [`Solver`](super::Solver) nearly reaches.
pub fn squarings_per_second(size: ModulusSize, duration: Duration) -> f64 {
    let mut n = BigUint::from_bytes_be(&hash::expand(&[0; 32], size.bits()));
    // The form of a product of two primes whose top bits are set.
    for bit in [0, size.bits() - 1, size.bits() - 2] {
        n.set_bit(bit, true);
    }
    let kernel = Squarer::fastest(&n);
    let mut value = Modulus { n, size }.full_domain_hash(&[1; 32]);
    let (start, mut count) = (Instant::now(), 0);
    while count == 0 || start.elapsed() < duration.min(Duration::from_secs(60)) {
        value = kernel.square_repeatedly(&value, BLOCK);
        count += BLOCK;
    }
    count as f64 / start.elapsed().as_secs_f64()
}

/// A number, and how often it has been squared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub(super) done: u64,
    pub(super) value: BigUint,
}

impl State {
    /// Squares modulo `n` until `done` is `goal` or `tick` fails, keeping only checked results.
    ///
    /// The check is Gerbicz's. If each of x₁ … xₖ is the one before to the power E, then
    /// x₀·x₁…xₖ = x₀·(x₀·x₁…xₖ₋₁)^E. That costs a multiplication per block and one more block.
    pub(super) fn advance(
        &mut self,
        goal: u64,
        n: &BigUint,
        square_repeatedly: impl Fn(&BigUint, u64) -> BigUint,
        tick: impl Fn(u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while self.done < goal {
            tick(self.done)?;
            // Shorter blocks make the check cheaper, and the multiplications dearer.
            let remaining = goal - self.done;
            let block = (2 * remaining.isqrt()).min(BLOCK).min(remaining);
            let end = self.done + block * (remaining / block).min(BLOCKS_PER_CHECK);

            let (mut next, mut product) = (self.clone(), self.value.clone());
            let (all_but_last, verdict) = loop {
                next =
                    Self { done: next.done + block, value: square_repeatedly(&next.value, block) };
                let verdict = if next.done < end { tick(next.done) } else { Ok(()) };
                let with_last = &product * &next.value % n;
                let all_but_last = std::mem::replace(&mut product, with_last);
                if next.done == end || verdict.is_err() {
                    break (all_but_last, verdict);
                }
            };
            // Zero would pass the comparison, and is a likely result of a fault.
            if product == BigUint::ZERO
                || product != &self.value * square_repeatedly(&all_but_last, block) % n
            {
                return Err(Error::ArithmeticFault);
            }
            *self = next;
            verdict?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const N: u64 = 0xd2f0_d9f2_5a7a_7355;

    fn honest(x: &BigUint, count: u64) -> BigUint {
        x.modpow(&(BigUint::from(1u8) << count), &N.into())
    }

    #[test]
    fn a_fault_in_any_block_is_caught_and_nothing_wrong_is_kept() {
        let faults: [fn(BigUint) -> BigUint; 2] =
            [|x| (x ^ BigUint::from(4u8)) % N, |_| 0u8.into()];
        for fault in faults {
            // 400 squarings are ten blocks and the check.
            for faulty_call in 0..11 {
                let (mut state, calls) = (State { done: 0, value: 3u8.into() }, Cell::new(0));
                let flaky = |x: &BigUint, count| match calls.replace(calls.get() + 1) {
                    call if call == faulty_call => fault(honest(x, count)),
                    _ => honest(x, count),
                };
                let outcome = state.advance(400, &N.into(), flaky, |_| Ok(()));
                assert_eq!((outcome, state.done), (Err(Error::ArithmeticFault), 0));

                state.advance(400, &N.into(), honest, |_| Ok(())).unwrap();
                assert_eq!(state.value, honest(&3u8.into(), 400));
            }
        }
    }

    #[test]
    fn every_count_is_reached_exactly() {
        for goal in (0..70).chain([4095, 4096, 10_007]) {
            let mut state = State { done: 0, value: 3u8.into() };
            state.advance(goal, &N.into(), honest, |_| Ok(())).unwrap();
            assert_eq!(state, State { done: goal, value: honest(&3u8.into(), goal) });
        }
    }
}
