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

/// Whether a time daemon has told the kernel that the wall clock is synchronised. `None` if the
/// kernel may not be asked, as under systemd's `ProtectClock=`.
pub fn is_clock_synchronised() -> Option<bool> {
    // SAFETY: `timex` holds only integers, so zeros are a valid value. With `modes` at zero,
    // `adjtimex` changes nothing and only fills it in.
    let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
    (state >= 0).then_some(state != libc::TIME_ERROR)
}
