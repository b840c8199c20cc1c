//! The command line of `clld cert`.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Subcommand};
use cll_ca::Address;
use cll_pki::{Group, KeyType, Mac, Pool, parse_duration};

use crate::cli::Folder;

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
        #[arg(long, value_name = "TIME", default_value = "3650d", value_parser = parse_duration)]
        valid_for: Duration,
        /// ed25519, p256, rsa2048, rsa3072 or rsa4096
        #[arg(long, value_name = "TYPE", default_value = "ed25519")]
        key_type: KeyType,
    },
    /// Make an intermediate CA with an Ed25519 key, so that the root can stay offline
    #[command(after_help = "\
Under an RSA root, only an intermediate can issue --dhcp.

Example:
  clld cert intermediate --ca root --dir ca --name \"Lab LAN issuing\"")]
    Intermediate {
        #[command(flatten)]
        ca: CaFolder,
        /// The folder to write
        #[arg(long, visible_alias = "out", value_name = "FOLDER")]
        dir: PathBuf,
        /// The intermediate's name
        #[arg(long)]
        name: String,
        /// How long it lasts, if the CA does
        #[arg(long, value_name = "TIME", default_value = "1825d", value_parser = parse_duration)]
        valid_for: Duration,
        /// Let it sign the site policy too, with which it can switch protection off
        #[arg(long)]
        policy: bool,
    },
    /// Serve joining and renewal, beside the clld of this host
    #[command(after_help = "\
It takes up invitations, revocations and the site policy from the CA's folder while it runs. No \
traffic depends on it.

Example:
  clld cert serve --ca ca --dir gateway")]
    Serve(Serve),
    /// Make a token with which a host can join
    #[command(after_help = "\
The token decides the host's name, addresses, roles and groups.

Examples:
  clld cert invite --ca ca --name laptop --dhcp --group staff
  clld cert invite --ca ca --name db --ip 192.0.2.5/24 --mac 02:00:00:00:00:05 --json
  clld cert invite --ca ca --from hosts.csv")]
    Invite(Invite),
    /// Sign the site policy, as the CA's policy.pem
    #[command(after_help = "\
The file has these keys of clld.toml: lan, mode, min_cipher, post_quantum, min_protocol, legacy and \
legacy_subnets; and retired_roots. A host's own clld.toml wins.

Example:
  clld cert policy --ca ca site.toml")]
    Policy {
        /// The whole policy, in TOML
        file: PathBuf,
        #[command(flatten)]
        ca: CaFolder,
    },
    /// Certify a host, and write a folder that is ready to run
    #[command(after_help = "\
Examples:
  clld cert issue --ca ca --name alice --mac 02:00:00:00:00:01 --ip 192.0.2.1/24 --out alice
  clld cert issue --ca ca --name bob --mac 02:00:00:00:00:02 --ip 192.0.2.2/24 --public-key host.pub --out bob
  clld cert issue --ca ca --name server --mac 02:00:00:00:00:03 --ip 192.0.2.3/24 --dhcp-server 192.0.2.128/25 --out server
  clld cert issue --ca ca --name laptop --mac 02:00:00:00:00:04 --dhcp --out laptop
  clld cert issue --ca ca --from hosts.csv --out hosts")]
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
    /// Certify hosts again, with the keys, addresses and roles that they have
    #[command(after_help = "\
A folder needs only its host.crt, which may have expired. Take the new files to the host, and run \
`clld reload` there. If a folder is refused, the others are still renewed.

Examples:
  clld cert renew --ca ca alice bob
  clld cert renew --ca new-ca --previous-ca ca alice")]
    Renew {
        /// The hosts' folders
        #[arg(required = true, value_name = "FOLDER")]
        folders: Vec<PathBuf>,
        #[command(flatten)]
        ca: CaFolder,
        /// Also accept certificates of this CA, given as its folder or its ca.crt
        #[arg(long, value_name = "PATH")]
        previous_ca: Vec<PathBuf>,
        /// How long they last, if the CA does
        #[arg(long, value_name = "TIME", default_value = "365d", value_parser = parse_duration)]
        valid_for: Duration,
    },
    /// Revoke the keys of hosts or intermediates for good, in the CA's revoked.crl
    #[command(after_help = "\
An issuer with this CA passes the list on. Otherwise copy it to any one host's folder, and run \
`clld reload` there.

Examples:
  clld cert revoke --ca ca --name laptop
  clld cert revoke --ca ca alice/host.crt
  clld cert revoke --ca ca bob carol")]
    Revoke {
        /// Certificates, hosts' folders, or the revoked.crl of a CA that is being replaced
        #[arg(required_unless_present_any = ["name", "key"], value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Revoke every key of the host or intermediate with this name in `clld cert list`
        #[arg(long)]
        name: Vec<String>,
        /// With --name: also if the name is certified for several MACs, as for a dock and Wi-Fi
        #[arg(long, requires = "name")]
        all: bool,
        /// Revoke the key with this fingerprint in `clld cert list`
        #[arg(long, value_name = "HEX")]
        key: Vec<String>,
        #[command(flatten)]
        ca: CaFolder,
    },
    /// Show what the CA has issued, to whom and until when
    #[command(after_help = "\
The states are valid, expiring (30 days or less are left, or a renewal is overdue), expired, revoked and untrusted.

Example:
  clld cert list --ca ca")]
    List {
        /// The CA's folder
        #[arg(long, value_name = "FOLDER")]
        ca: PathBuf,
        /// Print JSON: an array with one object for each key
        #[arg(long)]
        json: bool,
    },
    /// Add certificates that the CA issued earlier to its records
    #[command(
        after_help = "Examples:\n  clld cert import --ca ca hosts\n  clld cert import --ca ca alice bob.crt"
    )]
    Import {
        /// Certificates, hosts' folders, a folder of hosts' folders, or another CA's folder
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The CA's folder
        #[arg(long, value_name = "FOLDER")]
        ca: PathBuf,
    },
    /// Replace the master key that DHCP clients' keys are derived from
    #[command(after_help = "\
Example:
  clld cert rotate-dhcp --ca ca
  clld cert renew --ca ca server laptop phone
  clld cert rotate-dhcp --ca ca --finish
  cp ca/dhcp.secret server/")]
    RotateDhcp {
        #[command(flatten)]
        ca: CaFolder,
        /// Forget the older keys, once every client is renewed
        #[arg(long)]
        finish: bool,
    },
    /// Show what a file says, without checking it and without its secrets
    #[command(
        after_help = "Examples:\n  clld cert inspect alice/host.crt\n  clld cert inspect ca/revoked.crl"
    )]
    Inspect {
        /// A certificate, bundle, revocation list, site policy, key or dhcp.secret
        file: PathBuf,
        /// Print JSON: one object for each item in the file
        #[arg(long)]
        json: bool,
    },
    /// Check that a host's certificate, or another of its files, is trusted now
    #[command(after_help = "\
A revoked.crl beside the bundle is honoured.

Examples:
  clld cert verify --ca ca alice/host.crt
  clld cert verify --ca ca laptop/dhcp.secret")]
    Verify {
        /// A certificate, revocation list, site policy, key or dhcp.secret
        file: PathBuf,
        /// A bundle of CAs, or a folder with one as ca.crt [default: the file's folder]
        #[arg(long, value_name = "PATH")]
        ca: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

// The options of the commands that use the CA's key.
#[derive(Debug, Args)]
pub(crate) struct CaFolder {
    /// The CA's folder
    #[arg(id = "ca", long = "ca", value_name = "FOLDER")]
    pub(crate) folder: PathBuf,
    /// If ca.key is encrypted, read its password from this file's first line, and do not ask
    #[arg(long, value_name = "FILE")]
    pub(crate) password_file: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("addressing").args(["ip", "dhcp", "slaac", "floating", "from"]).required(true).multiple(true)))]
pub(crate) struct Issue {
    #[command(flatten)]
    pub(crate) ca: CaFolder,
    /// The name that the host's peers will see
    #[arg(long, required_unless_present = "from")]
    pub(crate) name: Option<String>,
    /// The MAC of the interface that it will protect
    #[arg(long, required_unless_present = "from")]
    pub(crate) mac: Option<Mac>,
    /// An address with the LAN's prefix length; repeat it for more
    #[arg(long, value_name = "ADDRESS/LENGTH", value_delimiter = ',')]
    pub(crate) ip: Vec<Address>,
    /// It gets its IPv4 address by DHCP
    #[arg(long)]
    pub(crate) dhcp: bool,
    /// It uses only the IPv6 addresses made from its MAC
    #[arg(long, conflicts_with_all = ["ip", "dhcp", "floating"])]
    pub(crate) slaac: bool,
    /// An address that it may use but is not given at the start, as for keepalived
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = with_any_prefix)]
    pub(crate) floating: Vec<IpAddr>,
    /// Let it lease these addresses: 192.0.2.128/25 or 192.0.2.100-192.0.2.199
    #[arg(long, value_name = "POOL", conflicts_with_all = ["dhcp", "slaac"])]
    pub(crate) dhcp_server: Option<Pool>,
    /// Certify the hosts of a CSV file that have no folder yet; its columns are name, mac and ip
    #[arg(long, value_name = "FILE", conflicts_with_all = ONE_HOST)]
    pub(crate) from: Option<PathBuf>,
    /// Also skip the file's hosts that the CA has certified and whose folders have been moved away
    #[arg(long, conflicts_with_all = ONE_HOST)]
    pub(crate) only_new: bool,
    /// The prefix length of the file's IPv4 addresses that have none; IPv6 ones then get 64
    #[arg(long, value_name = "LENGTH", conflicts_with_all = ONE_HOST, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub(crate) prefix: Option<u8>,
    /// The folder to write; with --from, where each host's folder goes [default: .]
    #[arg(long, value_name = "FOLDER", required_unless_present = "from")]
    pub(crate) out: Option<PathBuf>,
    /// A group for firewall rules; repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) group: Vec<Group>,
    /// Let it forward packets from other networks
    #[arg(long)]
    pub(crate) router: bool,
    /// How long it lasts, if the CA does
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = parse_duration)]
    pub(crate) valid_for: Duration,
    /// ed25519, p256 or rsa2048
    #[arg(long, value_name = "TYPE", default_value = "ed25519")]
    pub(crate) key_type: KeyType,
    /// Certify this key, made by `clld cert keygen`, and write no host.key
    #[arg(long, value_name = "FILE", conflicts_with = "key_type")]
    pub(crate) public_key: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    pub(crate) ca: CaFolder,
    #[command(flatten)]
    pub(crate) folder: Folder,
    /// How long the certificates last, if the CA does: 10s or more
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = certificate_lifetime)]
    pub(crate) valid_for: Duration,
    /// How long after its end a certificate can still be renewed
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = parse_duration)]
    pub(crate) grace: Duration,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("addressing").args(["ip", "dhcp", "slaac", "floating", "from"]).required(true).multiple(true)))]
pub(crate) struct Invite {
    #[command(flatten)]
    pub(crate) ca: CaFolder,
    /// The name that the host's peers will see
    #[arg(long, required_unless_present = "from")]
    pub(crate) name: Option<String>,
    /// The only MAC that may use the token [default: any]
    #[arg(long)]
    pub(crate) mac: Option<Mac>,
    /// An address with the LAN's prefix length; repeat it for more
    #[arg(long, value_name = "ADDRESS/LENGTH", value_delimiter = ',')]
    pub(crate) ip: Vec<Address>,
    /// It gets its IPv4 address by DHCP
    #[arg(long)]
    pub(crate) dhcp: bool,
    /// It uses only the IPv6 addresses made from its MAC
    #[arg(long, conflicts_with_all = ["ip", "dhcp", "floating"])]
    slaac: bool,
    /// An address that it may use but is not given at the start, as for keepalived
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = with_any_prefix)]
    pub(crate) floating: Vec<IpAddr>,
    /// Let it forward packets from other networks
    #[arg(long)]
    pub(crate) router: bool,
    /// A group for firewall rules; repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) group: Vec<Group>,
    /// Make a token for each row of a CSV file, as `clld cert issue --from` reads it
    #[arg(long, value_name = "FILE", conflicts_with_all = &ONE_HOST[..7])]
    pub(crate) from: Option<PathBuf>,
    /// The prefix length of the file's IPv4 addresses that have none; IPv6 ones then get 64
    #[arg(long, value_name = "LENGTH", conflicts_with_all = &ONE_HOST[..7], value_parser = clap::value_parser!(u8).range(1..=32))]
    pub(crate) prefix: Option<u8>,
    /// How long the token can be used: up to 90d
    #[arg(long, visible_alias = "valid-for", value_name = "TIME", default_value = "1d", value_parser = parse_duration)]
    pub(crate) expires_in: Duration,
    /// Print JSON: an object with name, token and expires; with --from, an array of them
    #[arg(long)]
    pub(crate) json: bool,
}

fn certificate_lifetime(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    (time.as_secs() >= 10).then_some(time).ok_or_else(|| "use 10s or more".to_owned())
}

/// The options that describe a single host. An invitation has the first seven.
const ONE_HOST: [&str; 9] =
    ["name", "mac", "ip", "dhcp", "slaac", "floating", "router", "dhcp_server", "public_key"];

fn with_any_prefix(text: &str) -> Result<IpAddr, cll_ca::Error> {
    text.trim().parse().or_else(|_| text.parse().map(Address::ip))
}
