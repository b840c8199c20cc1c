//! `osrtlp` proves offline that a document was finished before its deadline.

#![forbid(unsafe_code)]

mod author;
mod class;
mod cli;
mod institution;

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use cli::{Cli, Command};
use cll_submit::Report;

type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error>>;

const LATE: u8 = 3;

fn main() -> ExitCode {
    let command = (!author::was_double_clicked()).then(|| cll_manual::parse::<Cli>().command);
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    log.log_internal_errors(false).init();
    command.map_or_else(author::open_wizard, run).unwrap_or_else(|error| {
        note(format_args!("osrtlp: {error}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result {
    match command {
        Command::Solve(flags) => author::solve(flags),
        Command::Gui(flags) => author::gui(flags),
        Command::Receipt(flags) => author::receipt(flags),
        Command::Inspect(flags) => author::inspect(flags),
        Command::Bench(flags) => institution::bench(flags),
        Command::Init(flags) => institution::init(flags),
        Command::Serve(flags) => institution::serve(flags),
        Command::Verify(flags) => institution::verify(flags),
        Command::List(flags) => institution::list(flags),
        Command::Extend(flags) => institution::extend(flags),
        Command::Token(flags) => class::token(flags),
        Command::Roster(flags) => class::roster(flags),
        Command::Group(flags) => class::group(flags),
        Command::Publish(flags) => institution::publish(flags),
        Command::Export(flags) => institution::export(flags),
        Command::Backup(flags) => institution::backup(flags),
    }
}

fn exit_code(reports: &[Report]) -> ExitCode {
    if !reports.iter().all(|report| report.valid) {
        ExitCode::FAILURE
    } else if reports.iter().all(|report| report.on_time) {
        ExitCode::SUCCESS
    } else {
        LATE.into()
    }
}

/// Prints a command's result.
fn print(text: impl Display) -> Result {
    cll_support::print(text).map(|()| ExitCode::SUCCESS)
}

/// Prints `csv`, or writes it to the private file `out` with the byte order mark that Excel needs.
fn write_csv(csv: &str, out: Option<&Path>) -> Result {
    let Some(out) = out else { return print(csv.trim_end()) };
    cll_pki::files::replace(out, format!("\u{feff}{csv}"), true)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a line to standard error. If that fails, the work goes on.
fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
