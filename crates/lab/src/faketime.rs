//! Beginnings of shell command lines that run a program under libfaketime.
//!
//! The library names files in `/dev/shm` after the process id, and leaves them there when it is
//! killed. The `faketime` command fails on such files once ids wrap around, so no test uses it.

/// The library, as `LD_PRELOAD` takes it. The loader expands `$LIB`.
pub const LIBRARY: &str = "'/usr/$LIB/faketime/libfaketimeMT.so.1'";

/// Goes before a program that the test kills, so that the library leaves no files behind.
pub const OWN_SHM: &str = r#"unshare --mount sh -ec 'mount -t tmpfs none /dev/shm; exec "$@"' sh"#;

/// Goes before a program whose clock is to show `time`, such as `-2d` or `2020-01-01 00:00:00`.
pub fn at(time: &str) -> String {
    format!("env LD_PRELOAD={LIBRARY} FAKETIME='{time}'")
}
