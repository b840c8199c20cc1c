use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// The time since boot. Unlike `Instant` it counts suspend, so keys age while a laptop sleeps.
pub fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39").into()
}

/// How long the calling thread has run.
pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)
        .expect("Linux has had this clock since 2.6.12")
        .into()
}
