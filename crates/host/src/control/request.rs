//! The requests on the daemon's control socket.

use std::time::Duration;

pub(super) const SOCKET: &str = "control.sock";

/// How long the daemon may take for a request that changes something.
pub(crate) const CHANGE_WITHIN: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Status,
    Change(Change),
    Stop,
}

/// A request that is answered with success or an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Reload,
    /// Takes up what the site has sent, and leaves `clld.toml` unread.
    Refresh,
    Pause,
    Resume,
}

impl Request {
    /// The protocol's version, then the request's name.
    pub(super) fn line(self) -> &'static str {
        match self {
            Self::Status => "1 status\n",
            Self::Change(Change::Reload) => "1 reload\n",
            Self::Change(Change::Refresh) => "1 refresh\n",
            Self::Change(Change::Pause) => "1 pause\n",
            Self::Change(Change::Resume) => "1 resume\n",
            Self::Stop => "1 stop\n",
        }
    }

    pub(super) fn parse(line: &str) -> Option<Self> {
        let changes =
            [Change::Reload, Change::Refresh, Change::Pause, Change::Resume].map(Self::Change);
        [Self::Status, Self::Stop].into_iter().chain(changes).find(|request| request.line() == line)
    }
}
