use std::sync::LazyLock;

use counterflood::{Assumptions, Parameters};

/// How many handshakes a core is assumed to verify in a second, of two signatures each.
const USUAL_RATE: u32 = 6000;
const MIN_RATE: u32 = 100;

/// What every host assumes of the others: three attackers, two senders, and a quarter of a core at
/// the usual rate. So 50 handshakes are verified in each 33 ms.
pub(super) static PARAMETERS: LazyLock<Parameters> = LazyLock::new(|| for_rate(USUAL_RATE));

/// A slower host needs longer periods. A faster one keeps to those that senders count on.
pub(super) fn for_rate(verifications_per_second: u32) -> Parameters {
    let rate = verifications_per_second.clamp(MIN_RATE, USUAL_RATE);
    Parameters::new(&Assumptions::new(rate.into())).expect("these are in range")
}
