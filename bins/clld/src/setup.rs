//! `clld setup`.

use std::time::Duration;

use clap::Args;
use cll_host::{
    Paths,
    setup::{self, Request},
};

use crate::{
    Result,
    cli::{Folder, confirm_time},
    log_to_stderr, print,
};

pub(crate) const HELP: &str = "\
Copy the host's folder to /etc/clld first. setup finds what manages the interface (NetworkManager, \
systemd-networkd, netplan or ifupdown), has that run the interface's address, gateway and DNS \
settings on cll0, and enables clld.service. From then on, also after a reboot, the host reaches \
only certified hosts through the interface. It finishes even if your SSH session is cut off.

Examples:
  clld setup --interface eth0 --dry-run
  clld setup --interface eth0 --confirm-within 5m
  clld setup --interface eth0.20 --dir /etc/clld/voice     (a further interface, as clld@voice)
  clld setup --undo";

#[derive(Debug, Args)]
pub(crate) struct Setup {
    #[command(flatten)]
    folder: Folder,
    /// The interface on the LAN [default: that in clld.toml, or the one with the certified MAC]
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
    /// Print each change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Go back to the plain network that was there before
    #[arg(long)]
    undo: bool,
    /// Reverse the change after this time (1s to 1d), unless `clld confirm` comes first
    #[arg(long, value_name = "TIME", value_parser = confirm_time)]
    confirm_within: Option<Duration>,
    /// Do the work in this process; setup starts a unit that does so
    #[arg(long, hide = true)]
    foreground: bool,
    /// The timer of --confirm-within has run out
    #[arg(long, hide = true)]
    unconfirmed: bool,
}

pub(crate) fn run(options: Setup) -> Result {
    let Setup { folder, interface, dry_run, undo, confirm_within, foreground, unconfirmed } =
        options;
    let paths = folder.paths();
    let request = Request { interface, undo, confirm_within, is_unconfirmed: unconfirmed };
    if dry_run {
        return print(&request.dry_run(&paths)?);
    }
    if foreground {
        return Ok(request.apply(&paths, &|line| _ = print(line))?);
    }
    apply(&paths, &request)?;
    setup::await_address(&paths)?.map_or(Ok(()), |addresses| print(&addresses))
}

/// `clld down` on a host that is set up, whose manager would otherwise give it no address.
pub(crate) fn undo(paths: &Paths, interface: Option<&str>) -> Result {
    apply(
        paths,
        &Request { interface: interface.map(str::to_owned), undo: true, ..Request::default() },
    )
}

pub(crate) fn list_closed() -> Result {
    setup::closed_interfaces()?.iter().try_for_each(print)
}

pub(crate) fn follow_pause(paths: &Paths) -> Result {
    log_to_stderr();
    Ok(setup::follow_pause(paths)?)
}

fn apply(paths: &Paths, request: &Request) -> Result {
    let (is_done, printed) = request.apply_detached(paths)?;
    if is_done {
        return print(&printed);
    }
    // The unit's error comes last, after its steps.
    let printed = format!("\n{printed}");
    let (steps, error) =
        printed.rsplit_once("\nclld: ").unwrap_or((&printed, "setup was interrupted"));
    if !steps.is_empty() {
        print(steps.trim_start())?;
    }
    Err(error.into())
}
