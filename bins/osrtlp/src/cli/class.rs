//! The flags of the commands for students, tokens and groups.

use std::path::{Path, PathBuf};

use clap::Args;
use cll_submit::{Name, Sheet};

use super::{institution::Format, values::parse_token_holder};

#[derive(Debug, Args)]
pub(crate) struct Roster {
    /// A term's folder, or an assignment's
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// The class list, as CSV with an id and a name for each student
    pub(crate) file: PathBuf,
    /// Remove the students who are not in the file, and revoke their tokens. Their work is kept
    #[arg(long)]
    pub(crate) remove_absent: bool,
    #[command(flatten)]
    pub(crate) sheet: SheetOptions,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct SheetOptions {
    /// The heading of the column of ids [default: the usual ones]
    #[arg(long, value_name = "HEADING")]
    id_column: Option<String>,
    /// The file's encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl SheetOptions {
    pub(crate) fn for_file(self, path: &Path) -> Sheet {
        let mut sheet = Sheet::new(path);
        (sheet.id_column, sheet.encoding) = (self.id_column, self.encoding);
        sheet
    }
}

#[derive(Debug, Args)]
pub(crate) struct Token {
    /// A term's folder, or an assignment's
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// Who gets a new token, by name or id
    #[arg(value_name = "NAME", group = "action", value_parser = parse_token_holder)]
    #[arg(conflicts_with_all = ["csv", "out"])]
    pub(crate) authors: Vec<Name>,
    /// List the tokens. As CSV, that is the table for a mail merge
    #[arg(long, group = "action")]
    pub(crate) list: bool,
    /// Revoke the tokens of these students, by name or id
    #[arg(long, value_name = "NAME", num_args = 1.., group = "action")]
    #[arg(conflicts_with_all = ["csv", "out", "json"])]
    pub(crate) revoke: Vec<Name>,
    /// Delete all tokens that were made by name. Without a roster, uploads then need no token
    #[arg(long, group = "action", conflicts_with_all = ["csv", "out", "json"])]
    pub(crate) remove_named: bool,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct Group {
    /// The assignment's folder
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// The group's name
    #[arg(requires = "membership")]
    pub(crate) name: Option<Name>,
    /// All of its members, by name or id
    #[arg(group = "membership")]
    pub(crate) members: Vec<String>,
    /// Dissolve the group
    #[arg(long, group = "membership", requires = "name")]
    pub(crate) dissolve: bool,
    /// Read the groups from a CSV file with the columns group, and id or name
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    pub(crate) from: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) sheet: SheetOptions,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}
