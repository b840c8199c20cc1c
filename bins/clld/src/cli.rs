//! The command line.

use std::{ffi::OsString, net::IpAddr, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};
use cll_host::Paths;

use crate::{cert::Cert, setup};

/// Authenticates and encrypts an Ethernet LAN, on any switch.
#[derive(Debug, Parser)]
#[command(
    version,
    propagate_version = true,
    after_help = "\
Examples:
  clld demo
  clld cert ca --dir ca --name \"Lab LAN\"
  clld cert issue --ca ca --name alice --mac 02:00:00:00:00:01 --ip 192.0.2.1/24 --out alice
  clld run --dir alice --interface eth0"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Show two attacks on a private LAN, without CLL and with it
    #[command(
        after_help = "It builds the LAN in namespaces, and leaves this machine's network alone.\n\nExample:\n  clld demo"
    )]
    Demo,
    /// Make and examine keys and certificates
    #[command(subcommand, after_help = "Example:\n  clld cert ca --dir ca --name \"Lab LAN\"")]
    Cert(Cert),
    /// Get this host's certificate from the issuer on the LAN
    #[command(after_help = "\
It makes the host's key, needs no address, and writes a folder that is ready to run.

Examples:
  clld join --interface eth0 --token cll1...
  clld join --dir laptop --interface eth0 --token - < token.txt")]
    Join {
        #[command(flatten)]
        folder: Folder,
        /// The interface on the LAN
        #[arg(long, value_name = "NAME")]
        interface: String,
        /// What `clld cert invite` printed, or - to read it from standard input
        #[arg(long)]
        token: String,
        /// How long to look for the issuer (1s to 1d)
        #[arg(long, value_name = "TIME", default_value = "15s", value_parser = confirm_time)]
        timeout: Duration,
    },
    /// Protect an interface for good: set up its network manager and the service
    #[command(after_help = setup::HELP)]
    Setup(setup::Setup),
    /// Close an interface; the udev rule of `clld setup` runs this
    #[command(hide = true)]
    Guard { interface: String },
    /// List the interfaces that are closed; the package asks this before it is removed
    #[command(hide = true)]
    Closed,
    /// Have the network manager follow a pause; `clld pause` starts this
    #[command(hide = true)]
    FollowPause {
        #[command(flatten)]
        folder: Folder,
    },
    /// Protect an interface, in the foreground
    #[command(after_help = "\
The interface's addresses and routes move to cll0. From then on the host reaches only certified \
hosts through it, and that stays so when clld ends: `clld down` opens it again. SIGHUP reloads.

Examples:
  clld run --dir alice --interface eth0
  clld run --dir alice --interface eth0 --confirm-within 120s")]
    Run {
        #[command(flatten)]
        folder: Folder,
        /// The interface on the LAN [default: `interface` in clld.toml]
        #[arg(long, value_name = "NAME")]
        interface: Option<String>,
        /// The bridge that `clld setup` found, which at a boot does not exist yet
        #[arg(long, hide = true)]
        bridge: Option<String>,
        /// `clld setup` found the interface to be a bond or a VLAN
        #[arg(long, hide = true)]
        stacked: bool,
        /// Run `clld down` after this time (1s to 1d), unless `clld confirm` comes first
        #[arg(long, value_name = "TIME", value_parser = confirm_time)]
        confirm_within: Option<Duration>,
    },
    /// Wait for `clld confirm`; `clld run --confirm-within` starts this
    #[command(hide = true)]
    Watch {
        #[command(flatten)]
        folder: Folder,
        #[arg(long)]
        interface: String,
        #[arg(long, value_parser = confirm_time)]
        within: Duration,
    },
    /// Keep what `clld setup` or `clld run` did with --confirm-within
    #[command(after_help = "\
Run it over a new connection, which shows that the host can still be reached.

Example:
  clld confirm --dir alice")]
    Confirm {
        #[command(flatten)]
        folder: Folder,
    },
    /// Have the running daemon read its folder again
    #[command(after_help = "\
No frame is lost. If a file is wrong, the daemon goes on as it was.

Example:
  clld reload --dir alice")]
    Reload {
        #[command(flatten)]
        folder: Folder,
    },
    /// Use a network without CLL, in plaintext
    #[command(after_help = "\
cll0 loses the addresses and routes of the protected LAN, and can get the other network's lease. \
Protection returns when the link changes, a certified host answers, clld restarts, or you run \
`clld resume`.

Example:
  clld pause")]
    Pause {
        #[command(flatten)]
        folder: Folder,
    },
    /// End a pause
    #[command(after_help = "Example:\n  clld resume")]
    Resume {
        #[command(flatten)]
        folder: Folder,
    },
    /// Check the files, clock and interface, and name each fix
    #[command(after_help = "\
It changes nothing, needs no running daemon, and exits with 1 if it finds a problem. --peer needs \
the daemon, and sends probes, the last of them in plaintext.

Examples:
  clld doctor --dir alice --interface eth0
  clld doctor --peer 192.0.2.2")]
    Doctor {
        #[command(flatten)]
        folder: Folder,
        /// The interface on the LAN [default: the one that was taken, or that in clld.toml]
        #[arg(long, value_name = "NAME")]
        interface: Option<String>,
        /// Also find out whether this neighbour can be reached, and why not
        #[arg(long, value_name = "ADDRESS")]
        peer: Option<IpAddr>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the running daemon's warnings, peers and dropped frames
    #[command(after_help = "Example:\n  clld status --dir alice --json")]
    Status {
        #[command(flatten)]
        folder: Folder,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop the daemon if it runs, and return the interface to plaintext
    #[command(after_help = "Example:\n  clld down --dir alice --interface eth0")]
    Down {
        #[command(flatten)]
        folder: Folder,
        /// The interface on the LAN [default: the one that was taken]
        #[arg(long, value_name = "NAME")]
        interface: Option<String>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Folder {
    /// The host's folder, which also holds its state unless it is /etc/clld/NAME [default: /etc/clld and /var/lib/clld]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Folder {
    pub(crate) fn paths(&self) -> Paths {
        self.dir.as_deref().map_or_else(Paths::system, Paths::for_folder)
    }

    /// The same choice, for another clld.
    pub(crate) fn as_argument(&self) -> Option<OsString> {
        self.dir.as_ref().map(|dir| ["--dir=".as_ref(), dir.as_os_str()].into_iter().collect())
    }
}

pub(crate) fn confirm_time(text: &str) -> Result<Duration, String> {
    let time = cll_pki::parse_duration(text).map_err(|error| error.to_string())?;
    let is_in_range = (1..=86_400).contains(&time.as_secs());
    is_in_range.then_some(time).ok_or_else(|| "use 1s to 1d".to_owned())
}
