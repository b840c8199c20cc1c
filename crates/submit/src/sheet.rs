//! Tables, as spreadsheets and learning management systems export them.

use std::{
    fmt::Display,
    io::Read,
    path::{Path, PathBuf},
};

use encoding_rs::Encoding;

use crate::{
    disk,
    error::{Error, InFile, Result, invalid},
    name,
};

const MAX_LEN: u64 = 32_000_000;
const MAX_ROWS: usize = 100_000;
/// The header is looked for among this many rows, since titles and notes may stand above it.
const MAX_TITLE_ROWS: usize = 30;

/// A CSV file with a header row, and what cannot be told from the file itself.
///
/// Its cells may be separated by commas, semicolons, tabs or vertical bars.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sheet {
    /// The file.
    pub path: PathBuf,
    /// The encoding of a file without a byte order mark, such as `windows-1252`. UTF-8 if `None`.
    pub encoding: Option<String>,
    /// The heading of the column of student ids, if the usual headings would pick another.
    pub id_column: Option<String>,
    /// The zone of times that have no offset, such as `Europe/Berlin` or `+01:00`.
    pub time_zone: Option<String>,
    /// The `strftime` format of the times, such as `%d/%m/%Y %H:%M`.
    pub time_format: Option<String>,
}

pub(crate) struct Table {
    path: PathBuf,
    header: Vec<String>,
    pub(crate) rows: Vec<Row>,
}

pub(crate) struct Row {
    pub(crate) line: usize,
    cells: Vec<String>,
}

impl Sheet {
    /// A file in UTF-8 with the usual headings.
    pub fn new(path: &Path) -> Self {
        let path = path.to_owned();
        Self { path, encoding: None, id_column: None, time_zone: None, time_format: None }
    }

    /// Reads the rows below the first one that has a heading from each list in `required`.
    ///
    /// `wanted` names those columns in the error for a file that lacks them.
    pub(crate) fn read(&self, required: &[&[&str]], wanted: &str) -> Result<Table> {
        let text = self.text()?;
        let is_header = |row: &Row| {
            let has = |heading: &&str| row.cells.iter().any(|cell| is_heading(cell, heading));
            required.iter().all(|headings| headings.iter().any(has))
        };
        for delimiter in *b",;\t|" {
            let mut rows = rows(&text, delimiter);
            let Some(header) = rows.by_ref().take(MAX_TITLE_ROWS).find(is_header) else { continue };
            // An export of several pages repeats its header.
            let rows = rows.filter(|row| row.cells != header.cells).take(MAX_ROWS + 1).collect();
            let table = Table { path: self.path.clone(), header: header.cells, rows };
            return table.check_shape(&text, delimiter).map(|()| table);
        }
        let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let cause = format!("it needs a header row with {wanted}, but begins {first:.200?}");
        Err(invalid(cause)).in_file(&self.path)
    }

    fn text(&self) -> Result<String> {
        let mut bytes = Vec::new();
        disk::open(&self.path)?.take(MAX_LEN + 1).read_to_end(&mut bytes).in_file(&self.path)?;
        let label = self.encoding.as_deref().unwrap_or("utf-8");
        let encoding = Encoding::for_label(label.as_bytes())
            .ok_or_else(|| invalid(format!("{label:?} is no encoding; try windows-1252")))?;
        let (text, encoding, is_malformed) = encoding.decode(&bytes);
        let cause = if bytes.len() as u64 > MAX_LEN {
            format!("it is larger than {}; check the path", disk::size_text(MAX_LEN))
        } else if is_malformed || text.contains('\0') {
            format!(
                "it is not text in {}; save it as \"CSV UTF-8\", or name its encoding, as in \
                 --encoding windows-1252",
                encoding.name()
            )
        } else {
            // The last line break lets `check_shape` see a quote that is never closed.
            return Ok(text.replace("\r\n", "\n").replace('\r', "\n") + "\n");
        };
        Err(invalid(cause)).in_file(&self.path)
    }
}

/// The rows that have any text, with their cells trimmed.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let records = reader(text, delimiter).into_records().map_while(Result::ok);
    let row = |record: csv::StringRecord| {
        // The reader gives the position before any blank lines that it skipped.
        let (line, byte) = record.position().map_or((0, 0), |at| (at.line(), at.byte()));
        let blank = text.bytes().skip(byte as usize).take_while(|&byte| byte == b'\n').count();
        let cells = record.iter().map(|cell| cell.trim().to_owned()).collect();
        Row { line: line as usize + blank, cells }
    };
    records.map(row).filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
}

/// Ignores case, accents, spaces and punctuation.
fn is_heading(cell: &str, heading: &str) -> bool {
    let letters = |text| name::fold(text).replace(|c: char| !c.is_alphanumeric(), "");
    letters(cell) == letters(heading)
}

impl Table {
    /// Refuses the two faults that would otherwise shift or swallow cells in silence.
    fn check_shape(&self, text: &str, delimiter: u8) -> Result {
        if self.rows.len() > MAX_ROWS {
            return Err(invalid(format!("it has over {MAX_ROWS} rows"))).in_file(&self.path);
        }
        let overflows =
            |row: &&Row| row.cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty());
        if let Some(row) = self.rows.iter().find(overflows) {
            let fix = format!("put a cell with {:?} in it in double quotes", char::from(delimiter));
            return Err(self.error(row, format!("it has more cells than the header; {fix}")));
        }
        let last = reader(text, delimiter).into_records().map_while(Result::ok).last();
        let runs_to_the_end = last.is_some_and(|last| last.as_slice().ends_with('\n'));
        match self.rows.last() {
            Some(row) if runs_to_the_end && text.matches('"').count() % 2 == 1 => {
                Err(self.error(row, "a double quote is never closed; close or remove it"))
            }
            _ => Ok(()),
        }
    }

    /// The column of the first of `headings` that the table has and that is not all blank.
    pub(crate) fn column(&self, headings: &[&str]) -> Option<usize> {
        let is_used = |index| self.rows.iter().any(|row| !row.cell(Some(index)).is_empty());
        headings.iter().find_map(|heading| {
            let mut columns = 0..self.header.len();
            columns.find(|&index| is_heading(&self.header[index], heading) && is_used(index))
        })
    }

    /// Like [`Self::column`], for a column that must have values.
    pub(crate) fn required(&self, headings: &[&str], what: &str) -> Result<usize> {
        let blank = || invalid(format!("no row has {what}; check that it is the right file"));
        self.column(headings).ok_or_else(blank).in_file(&self.path)
    }

    pub(crate) fn heading(&self, column: usize) -> String {
        name::printable(&self.header[column])
    }

    pub(crate) fn error(&self, row: &Row, cause: impl Display) -> Error {
        invalid(format!("{}, line {}: {cause}", self.path.display(), row.line))
    }
}

impl Row {
    /// Empty if the table lacks the column, or the row ends before it.
    pub(crate) fn cell(&self, column: Option<usize>) -> &str {
        column.and_then(|column| self.cells.get(column)).map_or("", String::as_str)
    }
}
