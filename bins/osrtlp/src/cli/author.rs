//! The flags of the author's commands.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use cll_pki::parse_duration;
use cll_submit::Name;

use super::values::parse_url;

pub(crate) const WORK_FOLDER: &str = "osrtlp-work";

#[derive(Debug, Args)]
pub(crate) struct Solve {
    /// The finished document, whose proof gets its name with .osr added. A folder or several
    /// files are packed into one ZIP archive
    #[arg(required = true, value_name = "DOCUMENT")]
    pub(crate) documents: Vec<PathBuf>,
    /// The archive to pack them into [default: the first one's name with .zip]
    #[arg(long, value_name = "FILE")]
    pub(crate) archive: Option<PathBuf>,
    /// The assignment's puzzle.pem
    #[arg(long, value_name = "FILE")]
    pub(crate) puzzle: PathBuf,
    /// Your name, as the instructor lists it
    #[arg(long, value_name = "NAME")]
    pub(crate) author: Name,
    /// Stop after this much more time, such as 30m
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) duration: Option<Duration>,
    /// Upload to this server as soon as it answers [default: the one that the puzzle names]
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    pub(crate) submit: Option<String>,
    /// Do not upload, even if the puzzle names a server
    #[arg(long, conflicts_with_all = ["submit", "token"])]
    pub(crate) no_submit: bool,
    /// Your token, if the instructor gave you one [default: $OSRTLP_TOKEN]
    #[arg(long)]
    pub(crate) token: Option<String>,
    /// Put earlier work aside, and start on the document as it is now
    #[arg(long)]
    pub(crate) restart: bool,
    /// The time between checkpoints, from 10ms to 10s
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    pub(crate) checkpoint_every: Duration,
    #[command(flatten)]
    pub(crate) machine: Machine,
    /// Print a line of JSON for each checkpoint, and one at the end
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Machine {
    /// Refuse a puzzle that this CA certificate does not vouch for
    #[arg(long, value_name = "FILE")]
    pub(crate) trust: Option<PathBuf>,
    /// Do not keep the machine awake
    #[arg(long)]
    pub(crate) allow_sleep: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Gui {
    /// Where to keep documents, proofs and receipts
    #[arg(long, default_value = WORK_FOLDER)]
    pub(crate) dir: PathBuf,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub(crate) port: u16,
    /// Also open the page in the browser
    #[arg(long)]
    pub(crate) open: bool,
    #[command(flatten)]
    pub(crate) machine: Machine,
}

#[derive(Debug, Args)]
pub(crate) struct Receipt {
    /// The receipt
    pub(crate) file: PathBuf,
    /// The assignment's puzzle, whose key must have signed it
    #[arg(long, value_name = "FILE", group = "anchor")]
    pub(crate) puzzle: Option<PathBuf>,
    /// Or the institution's CA certificate
    #[arg(long, value_name = "FILE", group = "anchor")]
    pub(crate) trust: Option<PathBuf>,
    /// Also check that it is for this document
    #[arg(long, value_name = "FILE")]
    pub(crate) document: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Inspect {
    /// The file
    pub(crate) file: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}
