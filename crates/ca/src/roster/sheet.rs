//! Text to rows of cells, whichever program saved it.

use cll_pki::Mac;

use super::columns::Column;

const SEPARATORS: [u8; 4] = *b"|\t;,";

/// A row with at least one cell that is not empty.
pub(super) struct Row {
    pub(super) line: usize,
    pub(super) cells: Vec<String>,
    /// Whether a quote that was left open has swallowed the hosts below.
    pub(super) has_open_quote: bool,
}

impl Row {
    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// A running number such as `#1` starts no comment.
    pub(super) fn is_comment(&self) -> bool {
        let rest = self.cells[0].strip_prefix('#');
        rest.is_some_and(|rest| rest.parse::<u32>().is_err()) && !self.has_open_quote
    }

    pub(super) fn has_mac(&self) -> bool {
        self.filled().any(is_mac)
    }
}

pub(super) fn is_mac(cell: &str) -> bool {
    cell.parse::<Mac>().is_ok()
}

pub(super) fn rows(text: &str) -> Vec<Row> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let first = text.lines().next().unwrap_or_default();
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] =
        *first.trim_start_matches('"').as_bytes()
    {
        return split(&text, separator).into_iter().skip(1).collect();
    }
    // Only the right separator sets MACs and headings apart in cells of their own.
    let is_recognised = |cell: &&str| is_mac(cell) || Column::named(cell).is_some();
    let score = |rows: &Vec<Row>| {
        rows.iter()
            .filter(|row| row.cells.len() > 1)
            .flat_map(Row::filled)
            .filter(is_recognised)
            .count()
    };
    SEPARATORS
        .into_iter()
        .map(|separator| split(&text, separator))
        .max_by_key(score)
        .unwrap_or_default()
}

fn split(text: &str, separator: u8) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).delimiter(separator);
    // With rows of any length, read from memory, there is no error to meet.
    let records = reader.from_reader(text.as_bytes()).into_byte_records().flatten();
    let rows = records.filter_map(|record| {
        // A record's position is that of the empty lines before it.
        let start = record.position()?;
        let skipped =
            text.as_bytes().get(start.byte() as usize..)?.iter().take_while(|&&byte| byte == b'\n');
        let cells: Vec<_> =
            record.iter().map(|cell| clean(&String::from_utf8_lossy(cell))).collect();
        let has_open_quote = cells.iter().flat_map(|cell| cell.lines().skip(1)).any(|line| {
            line.contains(char::from(separator))
                && line.split(char::from(separator)).any(|cell| is_mac(&clean(cell)))
        });
        Some(Row { line: start.line() as usize + skipped.count(), cells, has_open_quote })
    });
    rows.filter(|row| row.filled().next().is_some()).collect()
}

/// Also drops quotes after a space, and the marks with which spreadsheets keep a number as text.
fn clean(cell: &str) -> String {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}');
    let cell = cell.trim_matches(is_blank);
    let quoted = [("=\"", '"'), ("\"", '"'), ("'", '\'')]
        .iter()
        .find_map(|&(open, close)| cell.strip_prefix(open)?.strip_suffix(close));
    let marked = cell.strip_prefix('\'').filter(|rest| is_mac(rest));
    quoted.or(marked).unwrap_or(cell).trim_matches(is_blank).replace('\u{a0}', " ")
}
