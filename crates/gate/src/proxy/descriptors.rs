//! The process's limit on open files, which a flood would otherwise reach before any of ours.

use crate::Error;

/// For listeners, logs, scrapes, listed networks and connections that are on their way out.
const RESERVE: usize = 512;

/// Raises the soft limit as far as it goes, and fails if `sockets` do not fit under it.
pub(super) fn reserve(sockets: usize) -> Result<(), Error> {
    let needed = (sockets + RESERVE) as u64;
    match raise_limit() {
        Some(limit) if limit < needed => Err(Error::Setting(format!(
            "the limits on connections need {needed} open files, but only {limit} are allowed; \
             lower those limits, or raise this one with `ulimit -n` or systemd's LimitNOFILE"
        ))),
        _ => Ok(()),
    }
}

#[cfg(unix)]
fn raise_limit() -> Option<u64> {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

    let (soft, hard) = getrlimit(RLIMIT_NOFILE).ok()?;
    // Some systems report a hard limit that they do not let a process take up.
    let raised = [hard, 1 << 16]
        .into_iter()
        .find(|&wanted| wanted >= soft && setrlimit(RLIMIT_NOFILE, wanted, hard).is_ok());
    Some(raised.unwrap_or(soft) as _)
}

#[cfg(not(unix))]
fn raise_limit() -> Option<u64> {
    None
}
