//! The command line.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use cll_beacon::DomainName;
use cll_puzzles::ModulusSize;
use ipnet::IpNet;

/// Client puzzles and gradual authentication in front of any TLS server.
#[derive(Debug, Parser)]
#[command(
    name = "cll-gate",
    version,
    propagate_version = true,
    after_help = "\
Examples:
  cll-gate serve   --listen 127.0.0.1:8443 --backend 127.0.0.1:4443
  cll-gate connect --listen 127.0.0.1:9443 --server 127.0.0.1:8443
  cll-gate keygen  --out alice"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Stand in front of a TLS server, and ask for puzzles when it is under load
    #[command(after_help = "\
SIGTERM or Ctrl-C closes the port and lets open connections finish; a second one cuts them. SIGHUP \
reads --clients and --secret again.

Examples:
  cll-gate serve --listen 127.0.0.1:8443 --backend 127.0.0.1:4443
  cll-gate serve --listen [::]:443 --backend 127.0.0.1:4443 --clients alice/client.pub
  cll-gate serve --listen [::]:443 --backend web:4443 --secret gate/gate.secret --replay-store redis://127.0.0.1")]
    Serve(Box<Serve>),
    /// Solve a gate's puzzles for unmodified clients
    #[command(after_help = "\
Example:
  cll-gate connect --listen 127.0.0.1:9443 --server example.org:443 &
  curl --connect-to example.org:443:127.0.0.1:9443 https://example.org/")]
    Connect(Box<Connect>),
    /// Make a client's key, or a secret for replicas to share
    #[command(after_help = "\
Examples:
  cll-gate keygen --out alice             # alice/client.key and alice/client.pub
  cll-gate keygen --secret --out gate     # gate/gate.secret")]
    Keygen(Keygen),
}

#[derive(Debug, Args)]
pub(crate) struct Serve {
    /// Where clients connect
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// The TLS server. A name is looked up again every few seconds
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) backend: String,
    /// Tell the server each client's address
    #[arg(long, value_name = "VERSION")]
    pub(crate) proxy_protocol: Option<ProxyVersion>,
    /// Answer GET /metrics here
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    pub(crate) metrics: Option<SocketAddr>,

    /// When to ask for puzzles
    #[arg(long, value_name = "WHEN", default_value = "auto", help_heading = "Puzzles")]
    pub(crate) puzzles: When,
    /// The kind of puzzle
    #[arg(long, default_value = "gpuz", help_heading = "Puzzles")]
    pub(crate) scheme: Scheme,
    /// Start at this many committed handshakes, and give the server no more at once
    #[arg(long, value_name = "N", default_value_t = 40, help_heading = "Puzzles")]
    pub(crate) high: usize,
    /// Start to lower raised work at once at this many [default: a quarter of --high]
    #[arg(long, value_name = "N", help_heading = "Puzzles")]
    pub(crate) low: Option<usize>,
    /// The work first asked for, in hashes
    #[arg(long, value_name = "N", default_value = "2^18", value_parser = hashes, help_heading = "Puzzles")]
    pub(crate) min_work: u64,
    /// The most work ever asked for [default: 2^25, or --min-work if that is more]
    #[arg(long, value_name = "N", value_parser = hashes, help_heading = "Puzzles")]
    pub(crate) max_work: Option<u64>,
    /// Issue puzzles under the first secret in this file, and accept all [default: a new one]
    #[arg(long, value_name = "FILE", help_heading = "Puzzles")]
    pub(crate) secret: Option<PathBuf>,

    /// Accept a solution once among all replicas that use this Redis or Valkey, such as
    /// redis://127.0.0.1. A URL with a password belongs in the variable CLL_GATE_REPLAY_STORE
    #[arg(long, value_name = "URL", help_heading = "Replicas")]
    pub(crate) replay_store: Option<String>,
    /// Refuse solutions while the store is slow or down [default: use this gate's own memory]
    #[arg(long, help_heading = "Replicas")]
    pub(crate) replay_store_required: bool,
    /// How long the store may take to answer
    #[arg(long, value_name = "TIME", default_value = "250ms", value_parser = duration, help_heading = "Replicas")]
    pub(crate) replay_store_timeout: Duration,

    /// The part of the handshakes that is reserved under load for clients that cannot solve
    #[arg(long, value_name = "PERCENT", default_value = "20", value_parser = percent, help_heading = "Clients")]
    pub(crate) share: u8,
    /// Always pass this address or network; may be repeated
    #[arg(long, value_name = "NETWORK", value_delimiter = ',', value_parser = network, help_heading = "Clients")]
    pub(crate) allow: Vec<IpNet>,
    /// A list of the public keys of clients that go first; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Clients")]
    pub(crate) clients: Vec<PathBuf>,
    /// Admit only those clients, and --allow
    #[arg(long, requires = "clients", help_heading = "Clients")]
    pub(crate) authenticated_only: bool,
    /// Bind solutions and signatures to this name, which clients must give too
    #[arg(long, help_heading = "Clients")]
    pub(crate) name: Option<String>,

    /// Connections that may await admission
    #[arg(long, value_name = "N", default_value_t = 4096, help_heading = "Limits")]
    pub(crate) max_waiting: usize,
    /// Admitted connections that may be open
    #[arg(long, value_name = "N", default_value_t = 4096, help_heading = "Limits")]
    pub(crate) max_connections: usize,
    /// For a ClientHello to arrive
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration, help_heading = "Limits")]
    pub(crate) hello_timeout: Duration,
    /// For a solution to arrive
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = duration, help_heading = "Limits")]
    pub(crate) solve_timeout: Duration,
    /// For a connection's turn to come
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration, help_heading = "Limits")]
    pub(crate) queue_timeout: Duration,
    /// For the server to answer a ClientHello, and the client to follow up
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration, help_heading = "Limits")]
    pub(crate) handshake_timeout: Duration,
    /// For any byte after that
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration, help_heading = "Limits")]
    pub(crate) idle_timeout: Duration,
    /// For open connections to finish after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration, help_heading = "Limits")]
    pub(crate) drain_timeout: Duration,

    #[command(flatten)]
    pub(crate) beacons: Beacons,
}

#[derive(Debug, Args)]
pub(crate) struct Connect {
    /// Where clients connect. Whoever can reach it uses this host's time and key
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// The gate
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) server: String,
    /// The most time to spend on one connection's puzzles
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub(crate) budget: Duration,
    /// How long to wait for each answer of the gate
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub(crate) timeout: Duration,
    /// Authenticate with this client.key
    #[arg(long, value_name = "FILE")]
    pub(crate) key: Option<PathBuf>,
    /// The gate's --name, if it has one
    #[arg(long)]
    pub(crate) name: Option<String>,
    #[command(flatten)]
    pub(crate) beacons: Beacons,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Beacons", group = ArgGroup::new("source").requires("beacon_trust"))]
pub(crate) struct Beacons {
    /// Use puzzles derived from the beacons of a server that this CA has certified
    #[arg(long, value_name = "FILE", requires = "source")]
    pub(crate) beacon_trust: Option<PathBuf>,
    /// Its fingerprint package [default: get one from the server]
    #[arg(long, value_name = "FILE", requires = "beacon_trust")]
    pub(crate) beacon_package: Option<PathBuf>,
    /// Ask this beacon server
    #[arg(long, value_name = "ADDR:PORT", group = "source", value_parser = address)]
    pub(crate) beacon_unicast: Option<SocketAddr>,
    /// Listen to this group
    #[arg(long, value_name = "GROUP:PORT", group = "source", value_parser = address)]
    pub(crate) beacon_multicast: Option<SocketAddr>,
    /// Ask this DNS server or resolver
    #[arg(long, value_name = "ADDR:PORT", group = "source", requires = "beacon_zone", value_parser = address)]
    pub(crate) beacon_dns: Option<SocketAddr>,
    /// The DNS zone
    #[arg(long, value_name = "NAME", requires = "beacon_dns", conflicts_with_all = ["beacon_unicast", "beacon_multicast"])]
    pub(crate) beacon_zone: Option<DomainName>,
}

#[derive(Debug, Args)]
pub(crate) struct Keygen {
    /// The folder to write into
    #[arg(long, value_name = "FOLDER")]
    pub(crate) out: PathBuf,
    /// The size of the key: 2048, 3072 or 4096
    #[arg(long, default_value = "2048", value_parser = bits)]
    pub(crate) bits: ModulusSize,
    /// Make a secret for replicas instead
    #[arg(long, conflicts_with = "bits")]
    pub(crate) secret: bool,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum When {
    Auto,
    Always,
    Never,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Scheme {
    Gpuz,
    PartialPreimage,
    SquareRoot,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum ProxyVersion {
    V1,
    V2,
}

type Parsed<T> = Result<T, &'static str>;

fn address(text: &str) -> Parsed<SocketAddr> {
    text.parse().map_err(|_| "write it like 127.0.0.1:8443 or [::]:8443")
}

fn network(text: &str) -> Parsed<IpNet> {
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| "write it like 192.0.2.7, 192.0.2.0/24 or 2001:db8::/32")
}

fn duration(text: &str) -> Parsed<Duration> {
    cll_pki::parse_duration(text).map_err(|_| "write it like 500ms, 90s or 10m")
}

fn hashes(text: &str) -> Parsed<u64> {
    let count = match text.strip_prefix("2^") {
        Some(exponent) => exponent.parse().ok().and_then(|exponent| 1u64.checked_shl(exponent)),
        None => text.parse().ok(),
    };
    count.ok_or("write it like 250000 or 2^18")
}

fn percent(text: &str) -> Parsed<u8> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|&number| number <= 100).ok_or("give a whole number from 0 to 100")
}

fn bits(text: &str) -> Parsed<ModulusSize> {
    let size = text.parse().ok().and_then(|bits| ModulusSize::from_bits(bits).ok());
    size.ok_or("give 2048, 3072 or 4096")
}
