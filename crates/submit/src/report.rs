//! Verdicts, as a line of text, JSON or CSV.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Error, Time, disk::size_text, name::printable, terms::Rules, time::span};

/// The verdict on one submission, with everything that it rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The document's name.
    pub file: String,
    /// The document's author, if the submission is valid.
    pub author: Option<String>,
    /// Whether the proof, if one was needed, is right for this document.
    pub valid: bool,
    /// Whether it is valid, was finished by the deadline, and arrived no later than allowed.
    pub on_time: bool,
    /// The squarings proven.
    pub squarings: u64,
    /// `squarings / rate`.
    pub credit_seconds: f64,
    /// `received - credit_seconds`, if the submission is valid.
    pub finished_by: Option<Time>,
    /// When the proof arrived, or else the document.
    pub received: Time,
    /// The deadline for this author, with any extension.
    pub deadline: Time,
    /// The squarings per second that are assumed.
    pub rate: u64,
    /// How much later than `finished_by` a machine twice as fast could have begun.
    pub gain_at_double_speed_seconds: f64,
    /// Whether it would be on time even if such a machine had made it.
    pub on_time_at_double_speed: bool,
    /// Why it is invalid or late, or that its file is still to come.
    pub reason: Option<String>,
    /// The document's hash in hex, if the submission is valid.
    pub sha256: Option<String>,
    /// The submission's number on the server.
    pub submission: Option<i64>,
    /// When the server got the document itself.
    pub file_received: Option<Time>,
    /// The author's id on the roster.
    pub student: Option<String>,
    /// The author's group, for all of whose members the submission stands.
    pub group: Option<String>,
    /// The document's size in bytes.
    pub size: Option<u64>,
    /// Whether this is the version that counts, of those that the server has from the author or
    /// the author's group.
    pub counts: Option<bool>,
    /// For an arrival after the deadline: whether the server was running at the deadline.
    pub server_reachable: Option<bool>,
    /// For an arrival after the deadline: how long the server was down between the two.
    pub server_down_seconds: Option<u64>,
    /// What deserves a second look. It changes no verdict.
    pub warnings: Option<String>,
}

/// Where a student stands, from the best case to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    OnTime,
    /// The server has a proof, but not its document.
    FileMissing,
    Late,
    /// Nothing was handed in.
    Missing,
}

impl Status {
    pub(crate) const ALL: [Self; 4] = [Self::OnTime, Self::Late, Self::FileMissing, Self::Missing];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::OnTime => "On time",
            Self::FileMissing => "File missing",
            Self::Late => "Late",
            Self::Missing => "Not handed in",
        }
    }
}

impl Report {
    pub(crate) fn judge(file: &str, rules: Rules, received: Time, squarings: u64) -> Self {
        let (received, credit) = (received.in_zone_of(rules.deadline), rules.credit(squarings));
        let (finished_by, on_time) = (received.minus(credit), rules.on_time(received, credit));
        let reason = (!on_time).then(|| match finished_by > rules.deadline {
            true => format!("{} after the deadline", excess(finished_by, rules.deadline)),
            false => format!(
                "it arrived {} after the deadline, and at most {} is allowed",
                excess(received, rules.deadline),
                span(rules.max_late)
            ),
        });
        Self {
            file: printable(file),
            author: None,
            valid: true,
            on_time,
            squarings,
            credit_seconds: credit.as_secs_f64(),
            finished_by: Some(finished_by),
            received,
            deadline: rules.deadline,
            rate: rules.rate,
            gain_at_double_speed_seconds: (credit / 2).as_secs_f64(),
            on_time_at_double_speed: rules.on_time(received, credit / 2),
            reason,
            sha256: None,
            submission: None,
            file_received: None,
            student: None,
            group: None,
            size: None,
            counts: None,
            server_reachable: None,
            server_down_seconds: None,
            warnings: None,
        }
    }

    pub(crate) fn refuse(file: &str, rules: Rules, received: Time, reason: &Error) -> Self {
        Self {
            valid: false,
            on_time: false,
            on_time_at_double_speed: false,
            finished_by: None,
            reason: Some(reason.to_string()),
            ..Self::judge(file, rules, received, 0)
        }
    }

    pub(crate) fn credit(&self) -> Duration {
        Duration::try_from_secs_f64(self.credit_seconds).unwrap_or_default()
    }

    pub(crate) fn awaits_file(&self) -> bool {
        self.submission.is_some() && self.file_received.is_none()
    }

    pub(crate) fn status(&self) -> Status {
        match (self.awaits_file(), self.on_time) {
            (true, _) => Status::FileMissing,
            (false, true) => Status::OnTime,
            (false, false) => Status::Late,
        }
    }

    pub(crate) fn warn(&mut self, warning: impl fmt::Display) {
        let earlier = self.warnings.take().map(|text| text + "; ").unwrap_or_default();
        self.warnings = Some(printable(&format!("{earlier}{warning}")));
    }

    /// Nobody can have solved before the puzzle existed, so such a proof shows a faster machine.
    pub(crate) fn warn_if_before(&mut self, issued: Time) {
        if self.squarings > 0 && self.finished_by.is_some_and(|finished| finished < issued) {
            self.warn(
                "the proof claims a time before the puzzle was issued, so its machine is faster \
                 than the assumed rate",
            );
        }
    }

    /// [`Self::server_reachable`] and [`Self::server_down_seconds`] in words.
    pub(crate) fn reachability(&self) -> Option<String> {
        let down = span(Duration::from_secs(self.server_down_seconds?));
        Some(match (self.server_reachable?, self.server_down_seconds?) {
            (true, 0) => "the server was up from the deadline on".to_owned(),
            (true, _) => format!("the server was up at the deadline, and later down for {down}"),
            (false, _) => format!("the server was down at the deadline, and for {down} after it"),
        })
    }
}

fn excess(time: Time, limit: Time) -> String {
    span(Duration::from_secs(time.since(limit).as_millis().div_ceil(1000) as u64))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let author = self.author.as_deref().unwrap_or("an unnamed author");
        let Some(finished_by) = self.finished_by else {
            return f.write_str(&printable(&format!("{}: INVALID{reason}", self.file)));
        };
        let verdict = match self.status() {
            Status::OnTime => "ON TIME",
            Status::FileMissing => "FILE MISSING",
            _ => "LATE",
        };
        let mut line = format!(
            "{} by {author}{}: finished by {}, {verdict}{reason} (received {}; credit {} at {} \
             squarings/s; a machine twice as fast could have gained {})",
            self.file,
            self.student.as_ref().map(|id| format!(" ({id})")).unwrap_or_default(),
            finished_by.whole_seconds(),
            self.received.whole_seconds(),
            span(self.credit()),
            self.rate,
            span(self.credit() / 2)
        );
        let notes = [
            self.size.map(size_text),
            (self.counts == Some(false)).then(|| "another version counts".to_owned()),
            self.reachability(),
            self.warnings.as_ref().map(|warnings| format!("WARNING: {warnings}")),
        ];
        line.extend(notes.into_iter().flatten().map(|note| format!("; {note}")));
        f.write_str(&printable(&line))
    }
}

/// The reports with a header row. Text that a spreadsheet would run gets an apostrophe before it.
pub fn to_csv(reports: &[Report]) -> String {
    const HEADER: &str = "file,author,valid,on_time,squarings,credit_seconds,finished_by,received,\
        deadline,rate,gain_at_double_speed_seconds,on_time_at_double_speed,reason,sha256,\
        submission,file_received,student,group,size,counts,server_reachable,server_down_seconds,\
        warnings";
    let escape = |text: &Option<String>| text.as_deref().map(escape_formulas);
    let row = |report: &Report| Report {
        file: escape_formulas(&report.file),
        author: escape(&report.author),
        reason: escape(&report.reason),
        student: escape(&report.student),
        group: escape(&report.group),
        warnings: escape(&report.warnings),
        ..report.clone()
    };
    write_csv(HEADER, reports.iter().map(row))
}

/// Each row must be flat, with as many fields as `header`.
pub(crate) fn write_csv(header: &str, rows: impl Iterator<Item = impl Serialize>) -> String {
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(format!("{header}\n").into_bytes());
    for row in rows {
        writer.serialize(row).expect("a row is flat");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes any write")).into_owned()
}

/// Without the byte order mark, Excel garbles names outside ASCII.
pub(crate) fn for_excel(csv: &str) -> String {
    format!("\u{feff}{csv}")
}

/// Puts an apostrophe before a formula: at the start of the text, and also after a semicolon,
/// where spreadsheets in much of Europe begin a new cell.
pub(crate) fn escape_formulas(text: &str) -> String {
    let escape = |cell: &str| match cell.trim_start_matches([' ', '"']).chars().next() {
        Some('=' | '+' | '-' | '@' | '\t' | '\r') => format!("'{cell}"),
        _ => cell.to_owned(),
    };
    text.split(';').map(escape).collect::<Vec<_>>().join(";")
}
