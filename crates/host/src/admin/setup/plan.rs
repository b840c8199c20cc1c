//! What a network manager's planner is told, and the steps that it answers with.

use std::{
    fmt,
    net::IpAddr,
    path::{Path, PathBuf},
};

use cll_pki::Mac;
use serde::{Deserialize, Serialize};

const DEFAULT_MTU: u32 = 1500;

/// The interface to protect, and the TAP that takes over its addresses.
#[derive(Debug, Clone)]
pub(super) struct Interface {
    pub(super) name: String,
    pub(super) mac: Mac,
    /// Whether the adapter appears with that MAC, so that the MAC finds it under any name.
    pub(super) is_mac_permanent: bool,
    /// Whether it is a bond or a VLAN, whose MAC other interfaces have too.
    pub(super) is_stacked: bool,
    pub(super) mtu: u32,
    pub(super) tap: String,
}

impl Interface {
    /// An MTU that the manager has to set itself from now on, since DHCP may have been its source.
    pub(super) fn unusual_mtu(&self) -> Option<u32> {
        Some(self.mtu).filter(|&mtu| mtu != DEFAULT_MTU)
    }

    /// `text` with the TAP's name wherever the interface's name stands as a word.
    pub(super) fn renamed_in(&self, text: &str) -> String {
        let is_boundary = |c: char| !c.is_alphanumeric() && !"._-".contains(c);
        let rename = |piece: &str| match piece.trim_end_matches(is_boundary) == self.name {
            true => piece.replacen(&self.name, &self.tap, 1),
            false => piece.to_owned(),
        };
        text.split_inclusive(is_boundary).map(rename).collect()
    }
}

/// How one manager hands the interface's IP settings to the TAP, and takes them back.
#[derive(Debug, Default)]
pub(super) struct Handover {
    /// The fixed addresses that the manager gives the interface.
    pub(super) addresses: Vec<IpAddr>,
    pub(super) uses_dhcp: bool,
    /// Turns IP off on the interface, before the daemon starts.
    pub(super) release: Vec<Step>,
    /// Configures the TAP, once the daemon runs.
    pub(super) activate: Vec<Step>,
    /// Lets go of the TAP, before the daemon stops.
    pub(super) deactivate: Vec<Step>,
    /// Gives the interface its settings back, once it is open.
    pub(super) restore: Vec<Step>,
    pub(super) pause: PauseSteps,
}

/// How the manager swaps the TAP's settings for a foreign network's lease, and back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PauseSteps {
    pub(super) before_pause: Vec<Step>,
    pub(super) after_pause: Vec<Step>,
    pub(super) after_resume: Vec<Step>,
}

/// One change to the host. A step of the way back does no harm if it is repeated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// Writes a file of our own.
    Write {
        path: PathBuf,
        mode: u32,
        text: String,
    },
    Remove(PathBuf),
    /// Replaces a file of ifupdown's with a `text` in which our changes are marked.
    Edit {
        path: PathBuf,
        text: String,
    },
    /// Takes the marked changes out of that file, and keeps any that were made since.
    RevertEdit(PathBuf),
    Run(Vec<String>),
    /// Runs a command whose failure is no error, as when the cable is out or it has nothing to do.
    Try(Vec<String>),
    /// Does what `clld down` does, and sets the interface up.
    Open {
        interface: String,
        mac: [u8; 6],
    },
}

impl Step {
    pub(super) fn write(path: impl AsRef<Path>, mode: u32, text: impl ToString) -> Self {
        Self::Write { path: path.as_ref().to_owned(), mode, text: text.to_string() }
    }

    pub(super) fn remove(path: impl AsRef<Path>) -> Self {
        Self::Remove(path.as_ref().to_owned())
    }

    pub(super) fn run(command: &[&str]) -> Self {
        Self::Run(command.iter().map(|&word| word.to_owned()).collect())
    }

    pub(super) fn attempt(command: &[&str]) -> Self {
        Self::Try(command.iter().map(|&word| word.to_owned()).collect())
    }

    pub(super) fn written_path(&self) -> Option<&Path> {
        if let Self::Write { path, .. } = self { Some(path) } else { None }
    }

    /// The text that it writes, without passwords. Of an edited file, only the changed lines.
    pub(super) fn shown_lines(&self) -> Vec<String> {
        let lines = match self {
            Self::Write { text, .. } => text.lines().collect(),
            Self::Edit { text, .. } => super::ifupdown::changed_lines(text),
            _ => Vec::new(),
        };
        lines.into_iter().map(without_secret).collect()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write { path, .. } => write!(f, "write {}", path.display()),
            Self::Remove(path) => write!(f, "remove {}", path.display()),
            Self::Edit { path, .. } => write!(f, "edit {}", path.display()),
            Self::RevertEdit(path) => write!(f, "take the edits out of {}", path.display()),
            Self::Run(command) | Self::Try(command) => {
                f.write_str("run")?;
                command.iter().try_for_each(|word| match word.contains(' ') {
                    true => write!(f, " '{word}'"),
                    false => write!(f, " {word}"),
                })
            }
            Self::Open { interface, .. } => write!(f, "open {interface} to plaintext"),
        }
    }
}

/// The comment at the top of each file that is written.
pub(super) fn header(purpose: &str) -> String {
    format!("# {purpose}\n# Written by `clld setup`. `clld setup --undo` removes it.\n")
}

fn without_secret(line: &str) -> String {
    let is_secret = |key: &&str| {
        ["psk", "password", "passphrase", "wep-key", "wireless-key", "private-key"]
            .iter()
            .any(|secret| key.contains(secret))
            || key.rsplit('-').next() == Some("pin")
    };
    let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
    let key = words.find(|word| !word.starts_with('#')).filter(is_secret);
    match key.and_then(|key| Some((line.split_once(key)?.0, key))) {
        Some((before, key)) => format!("{before}{key} (hidden)"),
        None => line.to_owned(),
    }
}
