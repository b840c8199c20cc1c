//! The flags of the instructor's commands.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Args;
use cll_pki::parse_duration;
use cll_submit::{ModulusSize, Name, Time};
use ipnet::IpNet;

use super::values::{Received, parse_bits, parse_network, parse_received, parse_size, parse_url};

#[derive(Debug, Args)]
pub(crate) struct Bench {
    /// The width of the modulus: 2048, 3072 or 4096
    #[arg(long, default_value = "2048", value_parser = parse_bits)]
    pub(crate) bits: ModulusSize,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Init {
    /// The folder to write
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// The assignment's name
    #[arg(long)]
    pub(crate) name: Name,
    /// The deadline, with its offset
    #[arg(long, value_name = "TIME")]
    pub(crate) deadline: Time,
    /// The reference speed in squarings a second [default: this machine's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) rate: Option<u64>,
    /// How long after the deadline a proof may arrive [default: 3d]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) max_late: Option<Duration>,
    /// Issue up to six fixed-time keys, in place of the open-ended one
    #[arg(long, value_name = "DURATIONS", value_delimiter = ',', value_parser = parse_duration)]
    pub(crate) chain: Vec<Duration>,
    /// The width of the modulus: 2048, 3072 or 4096
    #[arg(long, default_value = "2048", value_parser = parse_bits)]
    pub(crate) bits: ModulusSize,
    /// The folder with the institution's ca.crt and ca.key [default: make a new CA]
    #[arg(long, value_name = "DIR")]
    pub(crate) ca: Option<PathBuf>,
    /// Name the upload page's address in the puzzle, so that students need not type it
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub(crate) server: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Serve {
    /// An assignment's folder, or a term's folder of assignments
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// The address to listen on
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:8080")]
    pub(crate) listen: SocketAddr,
    /// Serve HTTPS with this certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The largest document [default: 100MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub(crate) max_size: Option<u64>,
    /// All documents of an assignment together [default: 20GB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub(crate) max_storage: Option<u64>,
    /// What one address may send [default: 12000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) requests_per_minute: Option<u32>,
    /// A reverse proxy whose X-Forwarded-For header names the client. May be repeated
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = parse_network)]
    pub(crate) trusted_proxy: Vec<IpNet>,
    /// Offer the files of this folder on the upload page, such as osrtlp for each system
    #[arg(long, value_name = "FOLDER")]
    pub(crate) downloads: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Verify {
    /// The document, or a folder or a ZIP archive of documents and proofs
    pub(crate) path: PathBuf,
    /// The assignment's folder, whose key checks a proof at once
    #[arg(long, group = "assignment")]
    pub(crate) dir: Option<PathBuf>,
    /// Or its puzzle.pem: that needs no key, but takes as long as making the proof did
    #[arg(long, value_name = "FILE", group = "assignment")]
    pub(crate) puzzle: Option<PathBuf>,
    /// The proof [default: the document's name with .osr added]
    #[arg(long, value_name = "FILE")]
    pub(crate) proof: Option<PathBuf>,
    /// When the proof arrived: a time, `modified` for its file's time, or a CSV file with the
    /// columns file, received and perhaps author [default: now]
    #[arg(long, value_name = "TIME|SHEET", value_parser = parse_received)]
    pub(crate) received: Option<Received>,
    /// The zone of the sheet's times that have no offset, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", requires = "received")]
    pub(crate) time_zone: Option<String>,
    /// The format of the sheet's times, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT", requires = "received")]
    pub(crate) time_format: Option<String>,
    /// The sheet's encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", requires = "received")]
    pub(crate) encoding: Option<String>,
    /// Refuse a proof by anyone else
    #[arg(long, value_name = "NAME")]
    pub(crate) author: Option<Name>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub(crate) csv: bool,
    /// Write CSV to this file, in the form that Excel opens correctly
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct List {
    /// The assignment's folder
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// A row for each student, with those who are missing, in place of one for each version
    #[arg(long)]
    pub(crate) students: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct Extend {
    /// The assignment's folder
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// For whom, by name or id [default: everyone]
    #[arg(long, value_name = "NAME")]
    pub(crate) author: Option<Name>,
    /// The new deadline, with its offset
    #[arg(long, value_name = "TIME", group = "change")]
    pub(crate) deadline: Option<Time>,
    /// How long after the deadline a proof may arrive
    #[arg(long, value_name = "DURATION", group = "change", value_parser = parse_duration)]
    pub(crate) max_late: Option<Duration>,
    /// The squarings that earn a second, such as a slow machine's `osrtlp bench`
    #[arg(long, value_name = "N", group = "change", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) rate: Option<u64>,
    /// Take the earlier changes back
    #[arg(long, group = "change", conflicts_with_all = ["deadline", "max_late", "rate"])]
    pub(crate) undo: bool,
    /// Make a change that looks like a typing mistake
    #[arg(long)]
    pub(crate) yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Publish {
    /// An assignment's folder, or a term's
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// The address at which students reach that folder's pages
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub(crate) server: String,
}

#[derive(Debug, Args)]
pub(crate) struct Export {
    /// The assignment's folder
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// The ZIP archive to write
    #[arg(long, value_name = "FILE")]
    pub(crate) out: PathBuf,
    /// Print each student's row as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Backup {
    /// An assignment's folder, or a term's
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// A new or empty folder for the copy
    #[arg(long, value_name = "FOLDER")]
    pub(crate) out: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}
