//! Keeps the machine awake: on Windows by a system call, and elsewhere by the system's own tool.

#[cfg(not(windows))]
use std::{
    io::{Read, Write},
    process::{ChildStdin, Command, Stdio},
    thread,
};

const WARNING: &str = "cannot keep this machine awake; turn off its sleep and leave the lid open, \
                       since a sleeping machine earns no credit";

/// Windows ends the request with the thread that made it.
#[cfg(windows)]
pub(super) struct Awake {
    _request: Option<keepawake::KeepAwake>,
}

#[cfg(windows)]
impl Awake {
    /// Calls `warn` if it cannot be done.
    pub(super) fn request(warn: impl FnOnce(String) + Send + 'static) -> Self {
        let request = keepawake::Builder::default().idle(true).create();
        Self { _request: request.inspect_err(|_| warn(WARNING.to_owned())).ok() }
    }
}

/// The tool holds its lock while `cat` reads our pipe, so it ends with us even if we are killed.
#[cfg(not(windows))]
pub(super) struct Awake {
    _pipe: Option<ChildStdin>,
}

#[cfg(not(windows))]
impl Awake {
    /// Calls `warn` from another thread if it cannot be done.
    pub(super) fn request(warn: impl FnOnce(String) + Send + 'static) -> Self {
        let mut command;
        if cfg!(target_os = "macos") {
            command = Command::new("caffeinate");
            command.arg("-i");
        } else {
            command = Command::new("systemd-inhibit");
            command.args(["--what=sleep:idle", "--who=osrtlp", "--why=Proving a deadline"]);
        }
        command.arg("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().ok();
        let mut pipe = child.as_mut().and_then(|child| child.stdin.take());
        let asked = pipe.as_mut().is_some_and(|pipe| pipe.write_all(b"\n").is_ok());
        thread::spawn(move || {
            // The echo shows that `cat` runs, and so that the lock was granted.
            let echo = child.as_mut().and_then(|child| child.stdout.as_mut());
            if !asked || echo.is_none_or(|echo| echo.read_exact(&mut [0]).is_err()) {
                warn(WARNING.to_owned());
            }
            child.map(|mut child| child.wait())
        });
        Self { _pipe: pipe }
    }
}
