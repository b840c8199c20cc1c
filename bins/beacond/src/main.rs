//! `beacond` serves and fetches random beacons.

#![forbid(unsafe_code)]

mod cli;
mod follow;
mod inspect;

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::SystemTime,
};

use cli::{Cli, Command, Init, Run};
use cll_beacon::{Folder, FolderConfig, Server, ServerConfig};
use cll_linux::StopSignals;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let result = match cll_manual::parse::<Cli>().command {
        Command::Init(arguments) => init(arguments),
        Command::Run(arguments) => run(arguments),
        Command::Get { follow, timeout } => follow::get(follow, timeout),
        Command::Watch { follow, count } => follow::watch(follow, count),
        Command::Inspect(arguments) => inspect::show(arguments),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "beacond: {error}");
    ExitCode::FAILURE
}

fn init(Init { dir, period, span, ca, name, valid_for, json }: Init) -> Result {
    let mut config = FolderConfig::default();
    (config.period, config.span, config.ca) = (period, span, ca);
    (config.name, config.valid_for) = (name, valid_for);
    Folder::create(&dir, &config, SystemTime::now())?;
    inspect::describe_new(&dir, json)
}

fn run(arguments: Run) -> Result {
    static STOP: AtomicBool = AtomicBool::new(false);

    let mut config = ServerConfig::default();
    config.via = arguments.via;
    config.interfaces = arguments.interface;
    config.broadcast = arguments.broadcast;
    config.multicast = arguments.multicast;
    config.hops = arguments.hops;
    config.unicast = arguments.unicast;
    config.min_request_len = arguments.min_request.unwrap_or(0).into();
    config.dns = arguments.dns;
    config.zone = arguments.zone;
    config.nameservers = arguments.nameserver;
    config.emitter.emergency = !arguments.no_emergency;
    config.emitter.puzzle_bits = arguments.puzzle_bits;

    start_log();
    let signals = StopSignals::block()?;
    let server = Server::bind(Folder::open(&arguments.dir, SystemTime::now())?, &config)?;
    thread::spawn(move || signals.wait().map(|()| STOP.store(true, Ordering::Relaxed)));
    Ok(server.run(&STOP)?)
}

fn start_log() {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    log.log_internal_errors(false).init();
}

/// With milliseconds only where a short period makes them matter.
fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string().replace(".000Z", "Z")
}
