//! Judges the stored facts by the rules as they are now, and picks the version that counts.

use std::{cmp::Reverse, collections::HashMap, fs};

use super::{Policy, Store, uptime::Uptime};
use crate::{
    Report, Time,
    disk::Digest,
    error::{Error, Kind, Result},
    name,
    roster::Person,
    wrong_file::WrongFile,
};

/// One author's one document.
pub(super) struct Submission {
    pub(super) id: i64,
    author: Person,
    pub(super) sha256: Digest,
    file: String,
    size: Option<u64>,
    file_received: Option<Time>,
    sent: i64,
    wrong_file: Option<WrongFile>,
}

/// One upload of a submission.
pub(super) struct Arrival {
    pub(super) id: i64,
    pub(super) received: Time,
    pub(super) squarings: u64,
}

/// A judged submission.
pub(crate) struct Version {
    pub(crate) author: Person,
    pub(crate) report: Report,
    /// The arrival that the verdict rests on.
    arrival: i64,
    sent: i64,
    is_wrong_file: bool,
}

fn unknown() -> Error {
    Kind::NotFound.because("there is no such submission")
}

impl Store {
    fn select(&self, policy: &Policy, condition: &str, value: &str) -> Result<Vec<Submission>> {
        let sql = format!(
            "SELECT id, student, author, sha256, file, size, file_received, sent, wrong_file
             FROM submissions WHERE {condition}"
        );
        self.database.rows(&sql, [value], |row| {
            Ok(Submission {
                id: row.get(0)?,
                author: policy.class.resolve(row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?),
                sha256: Digest(row.get(3)?),
                file: row.get(4)?,
                size: row.get(5)?,
                file_received: row.get::<_, Option<i64>>(6)?.map(Time::from_millis),
                sent: row.get(7)?,
                wrong_file: row.get::<_, Option<i64>>(8)?.and_then(WrongFile::from_code),
            })
        })
    }

    pub(super) fn submissions_of(
        &self,
        policy: &Policy,
        team: &[Person],
    ) -> Result<Vec<Submission>> {
        let mut found = Vec::new();
        for member in team {
            // A student's rows from before the roster have no id, and may have another spelling.
            let rows = match &member.id {
                Some(id) => self.select(policy, "student IN (?, '')", id)?,
                None => self.select(policy, "student = '' AND author = ?", &member.name)?,
            };
            found.extend(rows.into_iter().filter(|row| row.author == *member));
        }
        Ok(found)
    }

    /// From the earliest to the latest.
    pub(super) fn arrivals(&self, submission: i64) -> Result<Vec<Arrival>> {
        let sql = "SELECT id, received, squarings FROM arrivals WHERE submission = ? ORDER BY 2, 1";
        self.database.rows(sql, [submission], |row| {
            let (id, received, squarings): (i64, i64, i64) = row.try_into()?;
            let (received, squarings) = (Time::from_millis(received), squarings.cast_unsigned());
            Ok(Arrival { id, received, squarings })
        })
    }

    /// The verdict rests on the first arrival that is on time, or else the one that proves most.
    fn judge(&self, policy: &Policy, uptime: &Uptime, submission: Submission) -> Result<Version> {
        let Submission { id, author, sha256, file, size, file_received, sent, wrong_file } =
            submission;
        let rules = policy.rules(Some(&author));
        let judge = |it: Arrival| (Report::judge(&file, rules, it.received, it.squarings), it.id);
        let (mut report, arrival) = (self.arrivals(id)?.into_iter().map(judge))
            .min_by_key(|(report, _)| report.finished_by.filter(|_| !report.on_time))
            .ok_or_else(unknown)?;
        let sha256 = sha256.to_string();
        let is_stored =
            fs::metadata(self.document_path(&sha256)).is_ok_and(|it| Some(it.len()) == size);
        (report.author, report.student) = (Some(author.name.clone()), author.id.clone());
        (report.sha256, report.submission, report.size) = (Some(sha256), Some(id), size);
        report.group = policy.group(&author).cloned();
        report.file_received =
            file_received.filter(|_| is_stored).map(|it| it.in_zone_of(rules.deadline));
        if report.awaits_file() {
            let late = report.reason.map(|reason| reason + "; ").unwrap_or_default();
            report.reason = Some(match size {
                None => late + "the file itself has not arrived yet",
                Some(_) => late + "the file arrived, but is missing from the server's folder",
            });
        }
        wrong_file.into_iter().for_each(|kind| report.warn(kind.warning()));
        report.warn_if_before(self.issued);
        uptime.annotate(&mut report);
        Ok(Version { author, report, arrival, sent, is_wrong_file: wrong_file.is_some() })
    }

    /// Judges the submissions of one author or group, in the order in which they were sent.
    ///
    /// The last one sent counts. But a late version does not displace one that is on time, nor
    /// does a proof alone or a wrong file displace a document.
    fn judge_team(
        &self,
        policy: &Policy,
        uptime: &Uptime,
        all: Vec<Submission>,
    ) -> Result<Vec<Version>> {
        let judged = all.into_iter().map(|submission| self.judge(policy, uptime, submission));
        let mut versions = judged.collect::<Result<Vec<_>>>()?;
        versions.sort_by_key(|version| version.sent);
        let rank = |it: &&Version| {
            (!it.report.on_time, it.is_wrong_file, it.report.awaits_file(), Reverse(it.sent))
        };
        let Some(best) = versions.iter().min_by_key(rank) else { return Ok(versions) };
        let counts = best.report.submission;
        let awaited = versions.iter().rfind(|it| it.report.size.is_none());
        let awaited = awaited.map(|it| (it.sent, it.report.file.clone(), it.report.submission));
        for Version { report, sent, .. } in &mut versions {
            report.counts = Some(report.submission == counts);
            if let Some((proof_sent, file, proof)) = &awaited
                && report.size.is_some()
                && (*sent > *proof_sent || *proof == counts)
            {
                report.warn(format_args!(
                    "this is not the file that the proof for \"{file}\" was made for, so that \
                     proof does not cover it; send the frozen copy"
                ));
            }
        }
        Ok(versions)
    }

    /// The verdict on one submission, and the id of the arrival that the verdict rests on.
    pub(crate) fn report(&self, id: i64) -> Result<(Report, i64)> {
        self.report_under(&self.policy()?, id)
    }

    pub(super) fn report_under(&self, policy: &Policy, id: i64) -> Result<(Report, i64)> {
        let author =
            self.select(policy, "id = ?", &id.to_string())?.pop().ok_or_else(unknown)?.author;
        let team = self.submissions_of(policy, policy.team(&author))?;
        let mut versions = self.judge_team(policy, &self.uptime()?, team)?.into_iter();
        let version = versions.find(|it| it.report.submission == Some(id)).ok_or_else(unknown)?;
        Ok((version.report, version.arrival))
    }

    /// Every submission. Those of one author or group are in the order in which they were sent.
    pub(crate) fn versions(&self, policy: &Policy) -> Result<Vec<Version>> {
        self.database.consistently(|| {
            let (uptime, mut teams) = (self.uptime()?, HashMap::<Person, Vec<_>>::new());
            for submission in self.select(policy, "? IS NOT NULL", "")? {
                let first_member = policy.team(&submission.author)[0].clone();
                teams.entry(first_member).or_default().push(submission);
            }
            let mut versions = Vec::new();
            for team in teams.into_values() {
                versions.extend(self.judge_team(policy, &uptime, team)?);
            }
            Ok(versions)
        })
    }

    /// Every submission, by author and then in the order in which they were sent.
    pub(crate) fn reports(&self) -> Result<Vec<Report>> {
        let (policy, mut compare) = (self.policy()?, name::alphabetical());
        let mut versions = self.versions(&policy)?;
        versions.sort_by(|a, b| {
            compare(policy.class.sort_name(&a.author), policy.class.sort_name(&b.author))
                .then_with(|| (&a.author.id, a.sent).cmp(&(&b.author.id, b.sent)))
        });
        Ok(versions.into_iter().map(|version| version.report).collect())
    }

    /// The proof that the verdict rests on.
    pub(crate) fn proof(&self, id: i64) -> Result<Option<String>> {
        let sql = "SELECT proof FROM arrivals WHERE id = ?";
        Ok(self.database.value(sql, [self.report(id)?.1])?.flatten())
    }
}
