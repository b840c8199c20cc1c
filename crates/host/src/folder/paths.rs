use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

pub(crate) use cll_ca::file_names::*;

use crate::error::{Error, InFile};

/// Where one daemon keeps its files.
#[derive(Debug, Clone)]
pub struct Paths {
    pub(crate) config: PathBuf,
    pub(crate) state: PathBuf,
    pub(crate) runtime: PathBuf,
}

impl Paths {
    /// Everything under `folder`, with the state and the control socket in its `state`.
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            config: folder.to_owned(),
            state: folder.join("state"),
            runtime: folder.join("state"),
        }
    }

    /// `/etc/clld`, `/var/lib/clld` and `/run/clld`.
    pub fn system() -> Self {
        Self {
            config: "/etc/clld".into(),
            state: "/var/lib/clld".into(),
            runtime: "/run/clld".into(),
        }
    }

    /// What `--dir` means. `/etc/clld` is the [`system`](Self::system)'s folder. `/etc/clld/NAME` is
    /// the folder of `clld@NAME`, which has `/var/lib/clld@NAME` and `/run/clld@NAME`. Any other
    /// folder, and one that has a `state`, holds everything.
    pub fn for_folder(folder: &Path) -> Self {
        let config = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let (system, has_state) = (Self::system(), config.join("state").exists());
        if config == system.config && !has_state {
            return system;
        }
        let name = config.file_name().and_then(|name| name.to_str());
        let is_instance = config.parent() == Some(&system.config) && !has_state;
        let Some(name) = name.filter(|_| is_instance) else { return Self::in_folder(folder) };
        let [state, runtime] =
            ["/var/lib", "/run"].map(|root| format!("{root}/clld@{name}").into());
        Self { config, state, runtime }
    }

    /// The `NAME` of `clld@NAME`.
    pub(crate) fn instance(&self) -> Option<&str> {
        self.state.to_str()?.strip_prefix("/var/lib/clld@")
    }

    pub(crate) fn certificate(&self) -> PathBuf {
        self.config.join(HOST_CERTIFICATE)
    }

    /// Where the watcher of a [`Rollback`](crate::Rollback) says what it did.
    pub fn rollback_log(&self) -> PathBuf {
        self.state.join("rollback.log")
    }

    pub(crate) fn trust(&self) -> PathBuf {
        self.config.join(CA_CERTIFICATE)
    }

    /// The folders that a reload reads: the host's, and those that its files are links into.
    pub(crate) fn readable(&self) -> Vec<PathBuf> {
        let files =
            [CONFIG, CA_CERTIFICATE, HOST_CERTIFICATE, HOST_KEY, REVOKED, POLICY].into_iter();
        let files = files.chain([DHCP_SECRET, LEASE_CERTIFICATE, LEASE_KEY]);
        // The whole folder, since renewing a file replaces it.
        let folder = |name| Some(self.config.join(name).canonicalize().ok()?.parent()?.to_owned());
        files.filter_map(folder).chain([self.config.clone()]).collect()
    }

    pub(crate) fn lock_file(&self) -> PathBuf {
        self.runtime.join("lock")
    }

    pub(crate) fn make_folders(&self) -> Result<(), Error> {
        [&self.state, &self.runtime].into_iter().try_for_each(|folder| {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).in_file(folder)
        })
    }

    /// Takes the lock on the state, which lasts while the file is open. `None` if another process
    /// holds it.
    pub(crate) fn lock(&self) -> Result<Option<File>, Error> {
        self.make_folders()?;
        let path = self.lock_file();
        let file = File::options().create(true).append(true).mode(0o600).open(&path);
        let file = file.in_file(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).in_file(&path),
        }
    }
}

/// Whether there is anything at `path`. A dangling link counts, and a folder that cannot be searched
/// is an error, so that a file which cannot be read is never taken for an absent one.
pub(crate) fn is_present(path: &Path) -> Result<bool, Error> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true).in_file(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn naming_the_default_folder_finds_the_default_daemon() {
        for (folder, runtime) in
            [("/etc/clld", "/run/clld"), ("/etc/clld/wifi", "/run/clld@wifi"), ("a", "a/state")]
        {
            assert_eq!(Paths::for_folder(folder.as_ref()).runtime, Path::new(runtime));
        }
    }
}
