//! Carrying out steps on this host.

use std::{
    fs::{self, DirBuilder, Permissions},
    io::{ErrorKind, Read, Seek},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use cll_linux::Netlink;

use super::{ifupdown, plan::Step};
use crate::{
    Error, Paths, down,
    error::{InFile, fail},
    network::record::taken_interface,
};

/// Longer than systemd waits for a service, NetworkManager for a profile, or dhclient for a lease.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(180);

pub(super) fn carry_out(step: &Step, paths: &Paths) -> Result<(), Error> {
    match step {
        Step::Write { path, mode, text } => write(path, *mode, text),
        Step::Remove(path) => match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.in_file(path),
        },
        Step::Edit { path, text } => rewrite(path, text),
        Step::RevertEdit(path) => match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            text => rewrite(path, &ifupdown::revert_edit(&text.in_file(path)?).in_file(path)?),
        },
        Step::Run(command) => output_of(command).map(drop),
        Step::Try(command) => output_of(command).map(drop).or(Ok(())),
        Step::Open { interface, mac } => open(paths, interface, *mac),
    }
}

pub(super) fn write(path: &Path, mode: u32, text: &str) -> Result<(), Error> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o755).create(folder).in_file(folder)?;
    }
    cll_pki::files::replace(path, text, true)?;
    fs::set_permissions(path, Permissions::from_mode(mode)).in_file(path)
}

/// Keeps the mode, since the file may hold a Wi-Fi password.
fn rewrite(path: &Path, text: &str) -> Result<(), Error> {
    write(path, fs::metadata(path).in_file(path)?.permissions().mode(), text)
}

/// The adapter may have another name by now, or be unplugged.
fn open(paths: &Paths, interface: &str, mac: [u8; 6]) -> Result<(), Error> {
    let mut netlink = Netlink::open()?;
    let links = netlink.links()?;
    // Any other interface with the MAC of a bond or VLAN is not ours. The record knows of those.
    let taken = taken_interface(&mut netlink, paths).ok().flatten();
    let named = links.iter().find(|link| {
        link.name == interface && (link.is_stacked || taken.as_ref() == Some(&link.name))
    });
    let with_mac = || links.iter().find(|link| link.mac == Some(mac) && !link.is_stacked);
    let Some(link) = named.or_else(with_mac) else {
        // Without a record or a TAP there is nothing to take back, and `down` calls that an error.
        let has_tap = links.iter().any(|link| link.mac == Some(mac) && link.is_tap);
        let opened = down(paths, None).or_else(|_| down(paths, Some(interface))).map(drop);
        return if has_tap { opened } else { Ok(()) };
    };
    if down(paths, Some(&link.name))?.was_guarded {
        // The manager gives the interface its addresses, and ifupdown fails on one that is there.
        let settings = netlink.settings(link)?;
        netlink.remove_settings(link, &settings)?;
    }
    Ok(netlink.set_up(link)?)
}

/// Runs a command, and returns what it printed. That is also the error's text if it fails.
pub(super) fn output_of(command: &[impl AsRef<str>]) -> Result<String, Error> {
    let words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
    let Some((program, arguments)) = words.split_first() else { fail!("a command is empty") };
    let run = || {
        // A pipe would stay open for as long as a DHCP client that the command leaves behind.
        let mut file = tempfile::tempfile_in("/run").or_else(|_| tempfile::tempfile())?;
        let mut child = Command::new(program)
            .args(arguments)
            .env("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file.try_clone()?)
            .spawn()?;
        let start = Instant::now();
        while child.try_wait()?.is_none() && start.elapsed() < COMMAND_TIMEOUT {
            thread::sleep(Duration::from_millis(20));
        }
        child.kill()?;
        let (status, mut output) = (child.wait()?, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut output)?;
        std::io::Result::Ok((status, String::from_utf8_lossy(&output).trim_end().to_owned()))
    };
    match run() {
        Ok((status, output)) if status.success() => Ok(output),
        Ok((status, output)) => fail!("`{}` failed ({status}): {output}", words.join(" ")),
        Err(error) => fail!("cannot run {program}: {error}"),
    }
}
