//! `clld` authenticates and encrypts an Ethernet LAN.

#![forbid(unsafe_code)]

mod cert;
mod cli;
mod demo;
mod doctor;
mod run;
mod setup;
mod status;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use cli::{Cli, Command};
use cll_host::{Down, Paths};
use cll_support::print;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let result = match cll_manual::parse::<Cli>().command {
        Command::Demo => demo::run(),
        Command::Cert(command) => cert::run(command),
        Command::Join { folder, interface, token, timeout } => {
            cert::join(&folder.paths(), &interface, &token, timeout)
        }
        Command::Setup(options) => setup::run(options),
        Command::Guard { interface } => cll_host::setup::guard(&interface).map_err(Into::into),
        Command::Closed => setup::list_closed(),
        Command::FollowPause { folder } => setup::follow_pause(&folder.paths()),
        Command::Run { folder, interface, bridge, stacked, confirm_within } => {
            let hints = cll_host::Hints { bridge, is_stacked: stacked };
            run::run(&folder, interface.as_deref(), hints, confirm_within)
        }
        Command::Watch { folder, interface, within } => run::watch(&folder, &interface, within),
        Command::Confirm { folder } => confirm(&folder.paths()),
        Command::Reload { folder } => reload(&folder.paths()),
        Command::Pause { folder } => pause(&folder.paths()),
        Command::Resume { folder } => resume(&folder.paths()),
        Command::Doctor { folder, interface, peer, json } => {
            doctor::run(&folder.paths(), interface.as_deref(), peer, json)
        }
        Command::Status { folder, json } => status::show(&folder.paths(), json),
        Command::Down { folder, interface } => down(&folder.paths(), interface.as_deref()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "clld: {error}");
    ExitCode::FAILURE
}

fn confirm(paths: &Paths) -> Result {
    if cll_host::setup::confirm(paths)? {
        return print("confirmed; the change stays");
    }
    cll_host::confirm(paths)?;
    print("confirmed; the interface stays protected")
}

fn reload(paths: &Paths) -> Result {
    cll_host::reload(paths)?;
    let warnings = cll_host::status(paths).map(|status| status.warnings).unwrap_or_default();
    warnings.iter().for_each(|warning| _ = writeln!(io::stderr(), "warning: {warning}"));
    print("reloaded")
}

fn pause(paths: &Paths) -> Result {
    cll_host::setup::pause(paths, || cll_host::pause(paths))?;
    print(
        "paused: all traffic passes in plaintext, until the link changes, a certified host answers \
         or you run `clld resume`",
    )
}

fn resume(paths: &Paths) -> Result {
    cll_host::resume(paths)?;
    print("protection is on")
}

fn down(paths: &Paths, interface: Option<&str>) -> Result {
    if cll_host::setup::is_set_up(paths) {
        return setup::undo(paths, interface);
    }
    log_to_stderr();
    print(&report_down(cll_host::down(paths, interface)?)?)
}

fn report_down(down: Down) -> Result<String> {
    let name = down.interface;
    let advice = match down.is_left_down {
        true => format!("; it is left down, as it was: to use it, run `ip link set {name} up`"),
        false => String::new(),
    };
    if !down.lost.is_empty() {
        return Err(format!("{name} is open again, but: {}{advice}", down.lost.join("; ")).into());
    }
    let outcome = match (down.is_absent, down.was_guarded) {
        (true, _) => format!("{name} is gone, and will be open when it comes back"),
        (false, true) => format!("{name} is open again, with its addresses and routes"),
        (false, false) => format!("{name} is open already"),
    };
    Ok(outcome + &advice)
}

fn log_to_stderr() {
    // With nowhere to log to, the daemon carries on.
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

/// Labels and values, in two columns.
fn table(rows: &[(&str, String)]) -> String {
    let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    rows.map(|(label, value)| format!("  {label:width$}  {value}")).collect::<Vec<_>>().join("\n")
}

fn list<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}
