//! Finding the program that manages an interface, and reading the settings that it has for it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use cll_pki::files::read_text;

use super::{
    ifupdown, network_manager, networkd,
    plan::{Handover, Interface, Step},
    system::output_of,
};
use crate::{
    Error,
    error::{InFile, fail},
};

const MAX_INCLUDED_FILES: usize = 4096;

/// A network manager, with the files that hold its settings for the interface.
#[derive(Debug, Clone)]
pub(super) enum Source {
    NetworkManager { path: PathBuf, text: String },
    Networkd { path: PathBuf, text: String },
    Ifupdown { files: Vec<(PathBuf, String)> },
}

impl Source {
    /// The one manager that has configured the interface `name`, whose number is `index`.
    pub(super) fn find(name: &str, index: u32) -> Result<Self, Error> {
        match Self::find_if_any(name, index)? {
            Some(manager) => Ok(manager),
            None => fail!(
                "none of NetworkManager, systemd-networkd, netplan and ifupdown has configured \
                 {name}; connect it with one of them first, or see \"Without setup\" in packages.md"
            ),
        }
    }

    pub(super) fn find_if_any(name: &str, index: u32) -> Result<Option<Self>, Error> {
        let found = [find_network_manager(name)?, find_networkd(index)?, find_ifupdown(name)?];
        let mut found = found.into_iter().flatten();
        match (found.next(), found.next()) {
            (Some(one), Some(other)) => {
                fail!("both {} and {} manage {name}; keep only one", one.name(), other.name())
            }
            (manager, _) => Ok(manager),
        }
    }

    /// netplan only writes the files of one of the other managers, and ours take their place.
    pub(super) fn name(&self) -> String {
        let (name, path) = match self {
            Self::NetworkManager { path, .. } => ("NetworkManager", path),
            Self::Networkd { path, .. } => ("systemd-networkd", path),
            Self::Ifupdown { .. } => return "ifupdown".to_owned(),
        };
        match path.starts_with("/run") && path.to_string_lossy().contains("netplan-") {
            true => format!("netplan with {name}"),
            false => name.to_owned(),
        }
    }

    pub(super) fn plan(&self, interface: &Interface) -> Result<Handover, Error> {
        match self {
            Self::NetworkManager { path, text } => network_manager::plan(interface, path, text),
            Self::Networkd { path, text } => networkd::plan(interface, path, text),
            Self::Ifupdown { files } => ifupdown::plan(interface, files),
        }
    }

    /// Keeps the manager from putting a port back each time that the daemon takes it off `bridge`.
    pub(super) fn plan_port(&self, port: &Interface, bridge: &str) -> Result<Handover, Error> {
        match self {
            Self::NetworkManager { path, text } => {
                network_manager::plan_port(port, bridge, path, text)
            }
            Self::Networkd { path, text } => networkd::plan_port(port, path, text),
            // It adds a port only when it makes the bridge.
            Self::Ifupdown { .. } => Ok(Handover::default()),
        }
    }

    /// Restarts the DHCP client of `bridge`, which keeps its ports. `close` closes the LAN's port.
    pub(super) fn restart_dhcp(&self, bridge: &str, close: Step) -> Handover {
        let plan = match self {
            Self::NetworkManager { .. } => network_manager::restart_dhcp(bridge),
            Self::Networkd { .. } => networkd::restart_dhcp(bridge, close),
            Self::Ifupdown { .. } => ifupdown::restart_dhcp(bridge),
        };
        Handover { uses_dhcp: true, ..plan }
    }
}

fn is_active(unit: &str) -> bool {
    output_of(&["systemctl", "is-active", unit]).is_ok()
}

fn find_network_manager(name: &str) -> Result<Option<Source>, Error> {
    if !is_active("NetworkManager") {
        return Ok(None);
    }
    let active = ["--escape", "no", "-g", "DEVICE,FILENAME", "connection", "show", "--active"];
    let active = output_of(&[&["nmcli"][..], &active].concat())?;
    let path = active.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let Some(path) = path.filter(|path| !path.is_empty()).map(PathBuf::from) else {
        return Ok(None);
    };
    let text = read_text(&path)?;
    // NetworkManager makes up such a profile for an interface that another program configured.
    let is_external = text.lines().any(|line| line == "external=true");
    Ok((!is_external).then_some(Source::NetworkManager { path, text }))
}

fn find_networkd(index: u32) -> Result<Option<Source>, Error> {
    let state = PathBuf::from(format!("/run/systemd/netif/links/{index}"));
    if !state.exists() || !is_active("systemd-networkd") {
        return Ok(None);
    }
    let state = read_text(&state)?;
    let path = state.lines().find_map(|line| line.strip_prefix("NETWORK_FILE=")).map(PathBuf::from);
    let Some(path) = path.filter(|_| !state.contains("ADMIN_STATE=unmanaged")) else {
        return Ok(None);
    };
    // Of drop-ins with the same name, the one in the later folder counts.
    let mut drop_ins = BTreeMap::new();
    for root in ["/usr/lib", "/usr/local/lib", "/run", "/etc"] {
        let file = glob::Pattern::escape(&path.file_name().unwrap_or_default().to_string_lossy());
        for drop_in in
            matching_files(Path::new(&format!("{root}/systemd/network/{file}.d/*.conf")))?
        {
            drop_ins.insert(drop_in.file_name().map(ToOwned::to_owned), drop_in);
        }
    }
    let texts: Result<Vec<_>, _> =
        [&path].into_iter().chain(drop_ins.values()).map(|file| read_text(file)).collect();
    Ok(Some(Source::Networkd { text: texts?.join("\n"), path }))
}

fn find_ifupdown(name: &str) -> Result<Option<Source>, Error> {
    if output_of(&["ifquery", "--state", name]).is_err() {
        return Ok(None);
    }
    let files = read_with_includes(Path::new("/etc/network/interfaces"))?;
    let is_defined = files.iter().any(|(_, text)| ifupdown::defines(text, name));
    Ok(is_defined.then_some(Source::Ifupdown { files }))
}

/// Reads each file once, however often it is included.
pub(super) fn read_with_includes(first: &Path) -> Result<Vec<(PathBuf, String)>, Error> {
    let (mut files, mut unread) = (Vec::<(PathBuf, String)>::new(), vec![first.to_owned()]);
    while let Some(path) = unread.pop() {
        let real_path = fs::canonicalize(&path).in_file(&path)?;
        if files.iter().any(|(known, _)| *known == real_path) {
            continue;
        }
        if files.len() == MAX_INCLUDED_FILES {
            fail!("{} includes over {MAX_INCLUDED_FILES} files", first.display());
        }
        // Strictly, since the text is written back.
        let text = fs::read_to_string(&path).in_file(&path)?;
        for (pattern, is_directory) in ifupdown::includes(&text).iter().rev() {
            let included = matching_files(&path.parent().unwrap_or(&path).join(pattern))?;
            // ifupdown passes over backups such as `wired.bak` and `wired~` there.
            let is_read = |file: &PathBuf| {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                !is_directory || name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            };
            unread.extend(included.into_iter().filter(is_read).rev());
        }
        files.push((real_path, text));
    }
    Ok(files)
}

fn matching_files(pattern: &Path) -> Result<Vec<PathBuf>, Error> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), options).in_file(pattern)?;
    let found: Vec<PathBuf> = found.collect::<Result<_, _>>().in_file(pattern)?;
    Ok(found.into_iter().filter(|path| path.is_file()).collect())
}
