//! Schoolbook arithmetic in safe Rust, for any CPU.

/// `sum += a * factor`; returns the limb carried out.
pub(super) fn add_product(sum: &mut [u64], a: &[u64], factor: u64) -> u64 {
    let mut carry = 0;
    for (sum, &a) in sum.iter_mut().zip(a) {
        (*sum, carry) = a.carrying_mul_add(factor, *sum, carry);
    }
    carry
}

pub(super) fn multiply(out: &mut [u64], a: &[u64], b: &[u64]) {
    out.fill(0);
    for (i, &factor) in b.iter().enumerate() {
        out[i + a.len()] = add_product(&mut out[i..], a, factor);
    }
}

pub(super) fn square(out: &mut [u64], a: &[u64]) {
    out.fill(0);
    for (i, &factor) in a.iter().enumerate() {
        out[i + a.len()] = add_product(&mut out[2 * i + 1..], &a[i + 1..], factor);
    }
    let (mut shifted_out, mut carry) = (0, false);
    for (pair, &limb) in out.as_chunks_mut::<2>().0.iter_mut().zip(a) {
        let cross = u128::from(pair[1]) << 64 | u128::from(pair[0]);
        let sum;
        (sum, carry) = (cross << 1 | shifted_out).carrying_add(u128::from(limb).pow(2), carry);
        shifted_out = cross >> 127;
        *pair = [sum as u64, (sum >> 64) as u64];
    }
}

/// Montgomery reduction, a limb at a time.
pub(super) fn reduce(wide: &mut [u64], modulus: &[u64], inverse: u64) -> bool {
    let mut carry = false;
    for i in 0..modulus.len() {
        let factor = wide[i].wrapping_mul(inverse);
        let high = add_product(&mut wide[i..], modulus, factor);
        let top = &mut wide[i + modulus.len()];
        (*top, carry) = top.carrying_add(high, carry);
    }
    carry
}
