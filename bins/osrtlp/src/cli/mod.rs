//! The commands, and their examples.

pub(crate) mod author;
pub(crate) mod class;
pub(crate) mod institution;
pub(crate) mod values;

use clap::{ArgGroup, Parser, Subcommand};

use self::{
    author::{Gui, Inspect, Receipt, Solve},
    class::{Group, Roster, Token},
    institution::{Backup, Bench, Export, Extend, Init, List, Publish, Serve, Verify},
};

/// Proves offline that a document was finished before its deadline.
#[derive(Debug, Parser)]
#[command(
    version,
    propagate_version = true,
    after_help = "\
The instructor:
  osrtlp init --dir term/essay1 --name \"Essay 1\" --deadline 2027-01-15T23:59:00+01:00
  osrtlp roster --dir term roster.csv
  osrtlp serve --dir term --listen 127.0.0.1:8080

The author, who saved puzzle.pem in advance:
  osrtlp solve essay.pdf --puzzle puzzle.pem --author \"Ada Lovelace\" --submit http://127.0.0.1:8080
  osrtlp gui

On a desktop, osrtlp without a command opens the wizard."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Freeze a finished document and earn credit for it
    #[command(after_help = "\
It runs until Ctrl-C, until --for has passed or until the upload succeeds. The same command \
resumes it. With a server it exits 0 if on time, 3 if late, and 1 if it could not hand in.

Example:
  osrtlp solve essay.pdf --puzzle puzzle.pem --author \"Ada Lovelace\" --submit https://submit.example.edu")]
    Solve(Solve),
    /// Do the same in the browser, step by step
    #[command(after_help = "Example:\n  osrtlp gui --trust ca.crt")]
    Gui(Gui),
    /// Check a receipt, offline
    #[command(
        group = ArgGroup::new("anchor").required(true),
        after_help = "\
It exits 0 if the receipt says on time, 3 if it says late, and 1 if it is not genuine.

Example:
  osrtlp receipt essay.pdf.receipt --puzzle puzzle.pem --document essay.pdf"
    )]
    Receipt(Receipt),
    /// Explain a puzzle, a proof, a receipt or a key
    #[command(after_help = "Example:\n  osrtlp inspect puzzle.pem")]
    Inspect(Inspect),
    /// Measure this machine's squarings per second
    #[command(after_help = "Example:\n  osrtlp bench --bits 2048 --json")]
    Bench(Bench),
    /// Make an assignment: its keys and the puzzle to publish
    #[command(after_help = "\
Examples:
  osrtlp init --dir course --name \"Essay 1\" --deadline 2027-01-15T23:59:00+01:00
  osrtlp init --dir exam --name Exam --deadline 2027-02-01T12:00:00Z --chain 10m,1h,4h --ca course")]
    Init(Init),
    /// Take submissions over the web
    #[command(after_help = "\
The instructor's page is /admin, and its token is in admin.token in the folder.

Examples:
  osrtlp serve --dir course --listen 0.0.0.0:8443 --tls-cert site.crt --tls-key site.key
  osrtlp serve --dir term --trusted-proxy 127.0.0.1 --downloads programs")]
    Serve(Serve),
    /// Judge a document and its proof, or an LMS's download of them
    #[command(group = ArgGroup::new("assignment").required(true), after_help = "\
It exits 1 if any is invalid, or else 3 if any is late, or else 0.

Examples:
  osrtlp verify essay.pdf --dir course --received 2027-01-16T01:30:00+01:00
  osrtlp verify inbox --dir course --received modified --csv
  osrtlp verify submissions.zip --dir term/essay1 --received times.csv --out verdicts.csv
  osrtlp verify essay.pdf --puzzle puzzle.pem --received 2027-01-16T01:30:00+01:00")]
    Verify(Verify),
    /// Show what the server has taken in
    #[command(
        after_help = "Examples:\n  osrtlp list --dir course --csv\n  osrtlp list --dir term/essay1 --students"
    )]
    List(List),
    /// Change the deadline, the greatest lateness or the rate, for one student or for all
    #[command(
        group = ArgGroup::new("change").required(true).multiple(true),
        after_help = "\
Examples:
  osrtlp extend --dir term/essay1 --author \"Ada Lovelace\" --deadline 2027-01-17T12:00:00+01:00
  osrtlp extend --dir term/essay1 --author 1001 --rate 400000
  osrtlp extend --dir term/essay1 --max-late 5d"
    )]
    Extend(Extend),
    /// Import a class list, and give each new student a token for the term
    #[command(after_help = "\
It reads the CSV exports of spreadsheets, Canvas, Moodle, Blackboard and Brightspace. Importing \
again changes only what is new.

Example:
  osrtlp roster --dir term roster.csv")]
    Roster(Roster),
    /// List, replace or revoke the tokens that keep students from submitting as each other
    #[command(group = ArgGroup::new("action").required(true), after_help = "\
From the first token on, every upload needs one. A new token replaces the student's old one.

Examples:
  osrtlp token --dir term --list --out tokens.csv
  osrtlp token --dir term --revoke 1001
  osrtlp token --dir course \"Ada Lovelace\" \"Alan Turing\"")]
    Token(Token),
    /// Set or list the groups that hand in an assignment together
    #[command(after_help = "\
Examples:
  osrtlp group --dir term/project \"Team A\" 1001 1002
  osrtlp group --dir term/project --from groups.csv")]
    Group(Group),
    /// Name the server in each puzzle.pem, so that students need not type it
    #[command(
        after_help = "Example:\n  osrtlp publish --dir term --server https://example.edu/submit/"
    )]
    Publish(Publish),
    /// Write all the work that counts as one ZIP archive, with a CSV file of the students
    #[command(after_help = "Example:\n  osrtlp export --dir term/essay1 --out essay1.zip")]
    Export(Export),
    /// Copy a term or an assignment consistently, also while it is being served
    #[command(after_help = "\
To restore it, serve the copy or move it back.

Example:
  osrtlp backup --dir term --out backups/2027-01-16")]
    Backup(Backup),
}
