//! Giving up privileges. Capabilities and Landlock belong to a thread and to those that it starts
//! later, so a process confines itself before it has a second one.

use std::{io, path::PathBuf};

use caps::{CapSet, CapsHashSet};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    path_beneath_rules,
};
use nix::sys::{
    prctl,
    resource::{Resource, setrlimit},
};

use crate::{Error, error::Doing};

/// A privilege that a thread may keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Configuring interfaces, addresses, routes, neighbours and filters.
    NetAdmin,
    /// Opening packet sockets.
    NetRaw,
    /// Reading other users' files.
    ReadAnyFile,
    /// Writing other users' files.
    WriteAnyFile,
}

impl Capability {
    fn to_kernel(self) -> caps::Capability {
        match self {
            Self::NetAdmin => caps::Capability::CAP_NET_ADMIN,
            Self::NetRaw => caps::Capability::CAP_NET_RAW,
            Self::ReadAnyFile => caps::Capability::CAP_DAC_READ_SEARCH,
            Self::WriteAnyFile => caps::Capability::CAP_DAC_OVERRIDE,
        }
    }
}

/// Takes all other capabilities from the calling thread.
pub fn keep_only(wanted: &[Capability]) -> Result<(), Error> {
    let drop_others = || {
        let permitted = caps::read(None, CapSet::Permitted)?;
        let kept = wanted.iter().map(|capability| capability.to_kernel());
        let kept: CapsHashSet = kept.filter(|capability| permitted.contains(capability)).collect();
        caps::clear(None, CapSet::Inheritable)?; // and with it the ambient set
        caps::set(None, CapSet::Effective, &kept)?;
        caps::set(None, CapSet::Permitted, &kept)
    };
    drop_others().map_err(io::Error::other).doing("drop capabilities")
}

/// Rules out new privileges through `exec`, core files, and debuggers without privileges.
pub fn seal_process() -> Result<(), Error> {
    prctl::set_no_new_privs().doing("renounce new privileges")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0).doing("turn core files off")?;
    prctl::set_dumpable(false).doing("turn core files off")
}

/// Leaves the calling thread no files but those below these folders, and none to execute. Returns
/// false if the kernel lacks Landlock.
pub fn limit_files(readable: &[PathBuf], writable: &[PathBuf]) -> Result<bool, Error> {
    use AccessFs::{MakeReg, ReadDir, ReadFile, RemoveFile, Truncate, WriteFile};
    let read = ReadFile | ReadDir;
    let write = read | WriteFile | Truncate | MakeReg | RemoveFile;
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V5))?
            .create()?
            .add_rules(path_beneath_rules(readable, read))?
            .add_rules(path_beneath_rules(writable, write))?
            .restrict_self()
    };
    let status = restrict().map_err(io::Error::other).doing("limit file access with Landlock")?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}
