use std::sync::LazyLock;

use counterflood::{Assumptions, Parameters};

/// The same on every host: three attackers, two senders, and a quarter of a core that checks 6000
/// handshakes a second, of two signatures each. So 50 handshakes are verified in each 33 ms.
pub(super) static PARAMETERS: LazyLock<Parameters> =
    LazyLock::new(|| Parameters::new(&Assumptions::new(6000.0)).expect("these are in range"));
