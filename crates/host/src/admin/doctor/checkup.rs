//! The findings of one run of `doctor`.

use std::fmt::Display;

use crate::{
    control::{client, status::Status},
    error::Error,
    findings::{Finding, Verdict},
    folder::paths::Paths,
};

pub(super) struct Checkup<'a> {
    pub(super) paths: &'a Paths,
    /// `None` if no daemon runs.
    pub(super) status: Option<Status>,
    findings: Vec<Finding>,
}

impl<'a> Checkup<'a> {
    /// Begins by asking the daemon.
    pub(super) fn new(paths: &'a Paths) -> Self {
        let mut checkup = Self { paths, status: None, findings: Vec::new() };
        match checkup.require("daemon", client::status_if_running(paths)) {
            Some(Some(status)) => {
                checkup.ok("daemon", format_args!("running; peers: {}", status.peers.len()));
                checkup.status = Some(status);
            }
            Some(None) => checkup.note("daemon", "no clld is running; start one with `clld run`"),
            None => {}
        }
        checkup
    }

    pub(super) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
    }

    pub(super) fn ok(&mut self, check: &'static str, message: impl Display) {
        self.findings.push(Finding::new(check, Verdict::Ok, message));
    }

    pub(super) fn note(&mut self, check: &'static str, message: impl Display) {
        self.findings.push(Finding::new(check, Verdict::Note, message));
    }

    pub(super) fn problem(&mut self, check: &'static str, message: impl Display) {
        self.findings.push(Finding::new(check, Verdict::Problem, message));
    }

    /// Makes an error a problem.
    pub(super) fn require<T>(
        &mut self,
        check: &'static str,
        result: Result<T, Error>,
    ) -> Option<T> {
        result.map_err(|error| self.problem(check, error)).ok()
    }

    /// Adds `findings`, or if there are none, says that all is `well`.
    pub(super) fn expect_none(
        &mut self,
        check: &'static str,
        findings: impl IntoIterator<Item = Finding>,
        well: impl Display,
    ) {
        let before = self.findings.len();
        self.add(findings);
        if self.findings.len() == before {
            self.ok(check, well);
        }
    }

    /// Adds the daemon's findings, but for the kinds that `doctor` has just found itself. A check for
    /// which the daemon reports a problem is no longer called ok.
    pub(super) fn finish(mut self) -> Vec<Finding> {
        let Some(status) = self.status else { return self.findings };
        // A daemon of the first release has only the warnings.
        let is_typed =
            |warning: &&String| status.findings.iter().any(|found| found.message == **warning);
        let untyped = status.warnings.iter().filter(|warning| !is_typed(warning));
        let untyped = untyped.map(|warning| Finding::new("daemon", Verdict::Problem, warning));
        let is_new = |found: &Finding| {
            let is_same = |own: &Finding| {
                own.message == found.message || found.kind.is_some() && own.kind == found.kind
            };
            !self.findings.iter().any(is_same)
        };
        let reported: Vec<Finding> =
            status.findings.iter().cloned().chain(untyped).filter(is_new).collect();
        self.findings.retain(|own| {
            let contradicts =
                |found: &Finding| found.check == own.check && found.verdict == Verdict::Problem;
            own.verdict != Verdict::Ok || own.check == "daemon" || !reported.iter().any(contradicts)
        });
        self.findings.extend(reported);
        self.findings
    }
}
