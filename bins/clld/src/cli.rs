//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};
use cll_host::{Address, Paths};
use cll_pki::{KeyType, Mac};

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
    /// Protect an interface, in the foreground
    #[command(after_help = "\
The interface's addresses and routes move to cll0. From then on the host reaches only certified \
hosts through it, and that stays so when clld ends: `clld down` opens it again.

Example:
  clld run --dir alice --interface eth0")]
    Run {
        #[command(flatten)]
        folder: Folder,
        /// The interface on the LAN [default: `interface` in clld.toml]
        #[arg(long, value_name = "NAME")]
        interface: Option<String>,
    },
    /// Show the running daemon's peers and dropped frames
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
    /// The host's folder, which also holds its state [default: /etc/clld and /var/lib/clld]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Folder {
    pub(crate) fn paths(&self) -> Paths {
        self.dir.as_deref().map_or_else(Paths::system, Paths::in_folder)
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Cert {
    /// Make a certificate authority: ca.crt and ca.key
    #[command(after_help = "Example:\n  clld cert ca --dir ca --name \"Lab LAN\"")]
    Ca {
        /// The folder to write
        #[arg(long, value_name = "FOLDER")]
        dir: PathBuf,
        /// The CA's name
        #[arg(long)]
        name: String,
        /// How long it lasts
        #[arg(long, value_name = "TIME", default_value = "3650d", value_parser = humantime::parse_duration)]
        valid_for: Duration,
        /// ed25519, p256, rsa2048, rsa3072 or rsa4096
        #[arg(long, value_name = "TYPE", default_value = "ed25519")]
        key_type: KeyType,
    },
    /// Certify a host, and write a folder that is ready to run
    #[command(after_help = "\
Examples:
  clld cert issue --ca ca --name alice --mac 02:00:00:00:00:01 --ip 192.0.2.1/24 --out alice
  clld cert issue --ca ca --name bob --mac 02:00:00:00:00:02 --ip 192.0.2.2/24 --public-key host.pub --out bob")]
    Issue(Issue),
    /// Make a host's key where it will be used: host.key and host.pub
    #[command(
        after_help = "Give host.pub to `clld cert issue --public-key`.\n\nExample:\n  clld cert keygen --out /etc/clld"
    )]
    Keygen {
        /// The folder to write
        #[arg(long, visible_alias = "dir", value_name = "FOLDER")]
        out: PathBuf,
        /// ed25519, p256 or rsa2048
        #[arg(long, value_name = "TYPE", default_value = "ed25519")]
        key_type: KeyType,
    },
    /// Show what the certificates in a file say, without checking them
    #[command(after_help = "Example:\n  clld cert inspect alice/host.crt")]
    Inspect {
        /// A certificate or a bundle
        file: PathBuf,
        /// Print JSON: one object for each certificate
        #[arg(long)]
        json: bool,
    },
    /// Check that a host's certificate is trusted now
    #[command(after_help = "Example:\n  clld cert verify --ca ca alice/host.crt")]
    Verify {
        /// The host's certificate
        file: PathBuf,
        /// A bundle of CAs, or a folder with one as ca.crt [default: the certificate's folder]
        #[arg(long, value_name = "PATH")]
        ca: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Issue {
    /// The CA's folder
    #[arg(long, value_name = "FOLDER")]
    pub(crate) ca: PathBuf,
    /// The name that the host's peers will see
    #[arg(long)]
    pub(crate) name: String,
    /// The MAC of the interface that it will protect
    #[arg(long)]
    pub(crate) mac: Mac,
    /// An address with the LAN's prefix length; repeat it for more
    #[arg(long, required = true, value_name = "ADDRESS/LENGTH", value_delimiter = ',')]
    pub(crate) ip: Vec<Address>,
    /// The folder to write
    #[arg(long, value_name = "FOLDER")]
    pub(crate) out: PathBuf,
    /// Let it forward packets from other networks
    #[arg(long)]
    pub(crate) router: bool,
    /// How long it lasts, if the CA does
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = humantime::parse_duration)]
    pub(crate) valid_for: Duration,
    /// ed25519, p256 or rsa2048
    #[arg(long, value_name = "TYPE", default_value = "ed25519")]
    pub(crate) key_type: KeyType,
    /// Certify this key, made by `clld cert keygen`, and write no host.key
    #[arg(long, value_name = "FILE", conflicts_with = "key_type")]
    pub(crate) public_key: Option<PathBuf>,
}
