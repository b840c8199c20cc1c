//! The sheet that says when each file reached the LMS, and from whom.

use std::collections::HashMap;

use jiff::{
    civil::DateTime,
    fmt::{strtime, temporal::DateTimeParser},
    tz::TimeZone,
};
use unicode_normalization::UnicodeNormalization;

use crate::{
    Name, Sheet, Time,
    error::{InFile, Result, invalid},
};

const FILE: &[&str] = &["file", "file name", "path"];
const RECEIVED: &[&str] =
    &["received", "received at", "submitted", "submitted at", "last modified (submission)"];
const AUTHOR: &[&str] = &["author", "student id", "student", "name", "full name"];

/// Spellings in which the day cannot be taken for the month, without their time of day.
const DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%A %d %B %Y",
    "%a %d %b %Y",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d %Y",
    "%b %d %Y",
    "%A %B %d %Y",
];
const TIMES_OF_DAY: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

#[derive(Debug)]
pub(super) struct SheetRow {
    line: usize,
    /// The parts of the file's path.
    parts: Vec<String>,
    pub(super) received: Time,
    pub(super) author: Option<Name>,
}

pub(super) struct ArrivalSheet {
    sheet: Sheet,
    /// The rows by the last part of their path.
    rows: HashMap<String, Vec<SheetRow>>,
}

/// In one Unicode form, since macOS stores accents apart from their letters.
fn parts(path: &str) -> Vec<String> {
    let parts = path.split(['/', '\\']).filter(|part| !["", "."].contains(part));
    parts.map(|part| part.nfc().collect()).collect()
}

impl ArrivalSheet {
    pub(super) fn read(sheet: &Sheet) -> Result<Self> {
        let zone = sheet.time_zone.as_deref().map(|zone| {
            DateTimeParser::new().parse_time_zone(zone).map_err(|_| {
                invalid(format!("{zone:?} is no time zone; write it like Europe/Berlin or +01:00"))
            })
        });
        let zone = zone.transpose()?;
        let table = sheet.read(&[FILE, RECEIVED], "the columns \"file\" and \"received\"")?;
        let (file, received) =
            (table.required(FILE, "a file")?, table.required(RECEIVED, "a time")?);
        let author = table.column(AUTHOR);
        let mut rows = HashMap::<String, Vec<SheetRow>>::new();
        for row in &table.rows {
            let (parts, time) = (parts(row.cell(Some(file))), row.cell(Some(received)));
            // A student who handed in nothing.
            let Some(last) = parts.last().cloned() else { continue };
            let add = || {
                let received = parse_time(time, zone.as_ref(), sheet.time_format.as_deref())?;
                let author = Some(row.cell(author)).filter(|it| !it.is_empty());
                let author = author.map(str::parse).transpose()?;
                let same_name = rows.entry(last).or_default();
                match same_name.iter().find(|other| other.parts == parts) {
                    None => same_name.push(SheetRow { line: row.line, parts, received, author }),
                    Some(other) if other.received == received && other.author == author => {}
                    Some(SheetRow { line, .. }) => {
                        let fix = "keep one row, or write each file with its folder";
                        return Err(invalid(format!("line {line} names the same file; {fix}")));
                    }
                }
                Ok(())
            };
            add().map_err(|cause| table.error(row, cause))?;
        }
        Ok(Self { sheet: sheet.clone(), rows })
    }

    /// The row for each of `paths`, which are those of an inbox's files.
    ///
    /// A row names a file by its path, with more or fewer of the folders above it, or it names the
    /// folder that the file is in. One row is never taken for two files of the same name.
    pub(super) fn match_up(&self, paths: &[&str]) -> Result<Vec<Option<&SheetRow>>> {
        let (mut found, mut claimed) = (Vec::new(), HashMap::<usize, Vec<String>>::new());
        let paths: Vec<_> = paths.iter().map(|path| parts(path)).collect();
        let exact: std::collections::HashSet<&[String]> = paths.iter().map(Vec::as_slice).collect();
        for path in &paths {
            let mut row_and_subject = None;
            for subject in (1..=path.len()).rev().map(|len| &path[..len]) {
                let rows = self.rows.get(&subject[subject.len() - 1]).into_iter().flatten();
                let fits = |row: &&SheetRow| match exact.contains(row.parts.as_slice()) {
                    true => row.parts == subject,
                    false => subject.ends_with(&row.parts) || row.parts.ends_with(subject),
                };
                let fitting: Vec<_> = rows.filter(fits).collect();
                let shared = |row: &SheetRow| row.parts.len().min(subject.len());
                let most = fitting.iter().map(|row| shared(row)).max();
                match Vec::from_iter(fitting.into_iter().filter(|row| Some(shared(row)) == most))[..]
                {
                    [] => continue,
                    [row] => row_and_subject = Some((row, subject)),
                    [first, second, ..] => {
                        let (first, second, file) = (first.line, second.line, subject.join("/"));
                        return self
                            .ambiguous(format!("lines {first} and {second} both fit {file}"));
                    }
                }
                break;
            }
            if let Some((row, subject)) = row_and_subject
                && let Some(other) = claimed.insert(row.line, subject.to_vec())
                && other != subject
            {
                let (line, other, file) = (row.line, other.join("/"), subject.join("/"));
                return self.ambiguous(format!("line {line} fits both {other} and {file}"));
            }
            found.push(row_and_subject.map(|(row, _)| row));
        }
        let mut unused = Vec::from_iter(self.rows.values().flatten());
        unused.retain(|row| !claimed.contains_key(&row.line));
        unused.sort_by_key(|row| row.line);
        for SheetRow { line, parts, .. } in unused {
            let (sheet, file) = (self.sheet.path.display(), parts.join("/"));
            tracing::warn!("{sheet}, line {line}: the file {file:?} is not among those given");
        }
        Ok(found)
    }

    fn ambiguous<T>(&self, cause: String) -> Result<T> {
        Err(invalid(cause + "; write each file with its folder")).in_file(&self.sheet.path)
    }
}

/// Never guesses a zone, nor whether the day or the month comes first.
fn parse_time(text: &str, zone: Option<&TimeZone>, format: Option<&str>) -> Result<Time> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let parsed = match format {
        Some(format) => strtime::parse(format, text).ok(),
        None => parse_usual_spelling(text),
    };
    let parsed = parsed.filter(|parsed| parsed.hour().is_some());
    let local = parsed.as_ref().and_then(|parsed| parsed.to_datetime().ok());
    // `%Y` would also take the 27 of 15.01.27.
    let local: DateTime = local.filter(|local| local.year() >= 1970).ok_or_else(|| {
        invalid(format!(
            "{text:.64?} cannot be read as a date with a time of day; write it like \
             2027-01-15T23:59:00+01:00, or give its format, as in --time-format '%d/%m/%Y %H:%M'"
        ))
    })?;
    let stated = parsed.and_then(|parsed| parsed.offset()).map(TimeZone::fixed);
    let zone = stated.as_ref().or(zone).ok_or_else(|| {
        invalid(format!("{text:?} has no offset; name its zone, as in --time-zone Europe/Berlin"))
    })?;
    let moment = zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
        invalid(format!("the clocks changed at {text:?}; write that time with its offset"))
    })?;
    Ok(Time::from_millis(moment.as_millisecond()))
}

fn parse_usual_spelling(text: &str) -> Option<strtime::BrokenDownTime> {
    let words = text.split(|c: char| c.is_whitespace() || c == ',');
    let words = words.filter(|word| !["", "at"].contains(word));
    let words = words.map(|word| if ["UTC", "GMT"].contains(&word) { "+0000" } else { word });
    let text = Vec::from_iter(words).join(" ");
    // A space in a format also matches no space.
    let spellings = DATES.iter().flat_map(|date| {
        let with_time = move |time| [format!("{date} {time}"), format!("{date}T{time}")];
        TIMES_OF_DAY.iter().flat_map(with_time)
    });
    let mut spellings =
        spellings.flat_map(|it| ["", " %z", " %:z"].map(|zone| format!("{it}{zone}")));
    spellings.find_map(|format| strtime::parse(format, &text).ok())
}
