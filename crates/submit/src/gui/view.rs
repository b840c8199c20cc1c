//! What the page shows of the wizard's state. Every claim about the author's standing is worded
//! here, and only a receipt for the whole document is ever called on time.

use std::fs;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    run::Latest,
    saved::SavedWork,
    state::{Assignment, Conflict, State},
};
use crate::{
    Report, Time,
    author::{UploadState, frozen_path},
    disk::size_text,
    error::Kind,
    term::folder_name,
    time::span,
    web::sentence,
};

/// A text with the class that colours it.
#[derive(Serialize)]
struct Remark {
    tone: &'static str,
    text: String,
}

fn remark(tone: &'static str, text: impl Into<String>) -> Remark {
    Remark { tone, text: text.into() }
}

/// The current document's card.
#[derive(Serialize)]
struct Work {
    running: bool,
    handed_in: bool,
    headline: &'static str,
    badge: Remark,
    /// What the author should read, with the most urgent first.
    remarks: Vec<Remark>,
    credit_seconds: f64,
    link_done: Option<f64>,
    /// Labels and values.
    facts: Vec<(&'static str, String)>,
}

pub(super) fn of(state: &State) -> Value {
    let Some(assignment) = &state.assignment else { return json!({ "step": state.step }) };
    let (puzzle, settings) = (&assignment.puzzle, &assignment.settings);
    let issuer = puzzle.certificate.issuer();
    let is_running = |work: &SavedWork| {
        assignment.run.is_some() && assignment.document().as_ref() == Some(&work.document)
    };
    let saved = assignment.saved.iter().filter(|work| !is_running(work)).map(|work| {
        json!({
            "id": work.document.to_string_lossy(),
            "title": format!("{} by {}", work.claim.file, work.claim.author),
            "detail": format!("{}, {}", frozen_size(work), standing(work)),
            "action": if work.is_handed_in() { "Show" } else { "Resume" },
        })
    });
    json!({
        "step": state.step,
        "puzzle": puzzle.describe(),
        "due": puzzle.rules().deadline.spelled_out(),
        "issuer": match state.options.trust {
            Some(_) => format!("The puzzle is signed by “{issuer}”, which you trust."),
            None => format!("The puzzle says that it is from “{issuer}”. Use only one from your instructor."),
        },
        "form": { "author": settings.author, "url": settings.url, "token": settings.token },
        "chosen": assignment.chosen.as_ref().map(|it| format!("{}, {}", it.name, size_text(it.size))),
        "question": assignment.conflict.as_ref().map(|conflict| question(assignment, conflict)),
        "saved": Vec::from_iter(saved),
        "work": work(assignment),
    })
}

fn frozen_size(work: &SavedWork) -> String {
    fs::metadata(frozen_path(&work.document))
        .map_or("size unknown".into(), |it| size_text(it.len()))
}

fn standing(work: &SavedWork) -> String {
    match work.verdict.as_ref().filter(|_| work.is_handed_in()) {
        Some(verdict) => format!("handed in {}", verdict.status().label().to_lowercase()),
        None => format!("not handed in, {} of credit", span(work.credit)),
    }
}

fn question(assignment: &Assignment, Conflict { saved, author }: &Conflict) -> Value {
    let (file, earlier_author, standing) =
        (&saved.claim.file, &saved.claim.author, standing(saved));
    let chosen = assignment.chosen.as_ref();
    let (text, keep, replace) = match chosen.filter(|chosen| chosen.sha256 != saved.claim.sha256) {
        Some(chosen) => (
            format!(
                "The {file} that you chose ({}) differs from the one that you began with ({}; \
                 {standing}). Credit cannot move to a changed file.",
                size_text(chosen.size),
                frozen_size(saved)
            ),
            "Keep the earlier file and its credit".to_owned(),
            "Use the new file, with no credit".to_owned(),
        ),
        None => (
            format!(
                "You began on this document as “{earlier_author}” ({standing}). Credit cannot \
                 move to another name."
            ),
            format!("Go on as {earlier_author}"),
            format!("Start as {author}, with no credit"),
        ),
    };
    json!({ "text": text, "keep": keep, "replace": replace })
}

fn work(assignment: &Assignment) -> Option<Work> {
    let (document, saved, run) =
        (assignment.document()?, assignment.current(), assignment.run.as_ref());
    let latest = run.map_or_else(|| assignment.ended.clone(), |run| run.latest());
    let upload = run.map(|run| run.controls.upload_state()).unwrap_or_default();
    let verdicts = [&latest.verdict, &upload.verdict, &saved.and_then(|it| it.verdict.clone())];
    let verdict = verdicts.into_iter().flatten().next().cloned();
    let credit = latest.progress.as_ref().filter(|_| run.is_some()).map(|it| it.credit_seconds);

    let size = fs::metadata(frozen_path(&document)).or_else(|_| fs::metadata(&document));
    let size = size.map(|file| format!(", {}", size_text(file.len()))).unwrap_or_default();
    let mut work = Work {
        running: run.is_some(),
        handed_in: false,
        headline: if run.is_some() { "Solving" } else { "Stopped" },
        badge: remark("warn", "Not handed in yet"),
        remarks: Vec::new(),
        credit_seconds: credit.or(saved.map(|it| it.credit.as_secs_f64())).unwrap_or(0.0),
        link_done: latest.progress.as_ref().and_then(|it| it.link_done).filter(|_| run.is_some()),
        facts: vec![
            ("File", folder_name(&document) + &size),
            ("Name", assignment.settings.author.clone()),
        ],
    };
    if let Some(error) = &latest.error {
        work.remarks.push(remark("alarm bad", sentence(&error.to_string())));
    }
    work.add_upload_failure(&upload);
    match &verdict {
        Some(verdict) if !verdict.awaits_file() => {
            work.add_verdict(verdict, upload.verdict.is_some(), &assignment.settings.url)
        }
        proof_verdict => work.add_outlook(assignment, &latest, proof_verdict.as_ref()),
    }
    let notices = latest.notices.iter().filter(|_| run.is_some()).cloned();
    let unsaved =
        assignment.unsaved.iter().map(|cause| format!("your choices are not saved: {cause}"));
    work.remarks.extend(notices.chain(unsaved).map(|text| remark("warn", sentence(&text))));
    work.facts.push(("Kept in", document.parent()?.display().to_string()));
    Some(work)
}

impl Work {
    fn add_upload_failure(&mut self, upload: &UploadState) {
        let Some(failure) = &upload.failure else { return };
        let cause = sentence(&failure.to_string());
        if matches!(failure.kind, Kind::Invalid | Kind::Misdirected) {
            self.badge = remark("bad", "Upload refused");
            let text = format!("{cause} This upload will not succeed until that is put right.");
            self.remarks.push(remark("alarm bad", text));
        } else {
            let text = format!(
                "{cause} The upload will be retried. If there is no outage, check the address."
            );
            self.remarks.push(remark("warn", text));
        }
    }

    fn add_verdict(&mut self, verdict: &Report, is_new: bool, url: &str) {
        self.handed_in = true;
        // The solver takes a moment to end after its upload, and quitting then loses nothing.
        self.running &= !is_new;
        self.headline = if self.running { "Sending again" } else { "Handed in" };
        if self.badge.tone != "bad" {
            self.badge =
                remark(if verdict.on_time { "good" } else { "bad" }, verdict.status().label());
        }
        let reason = verdict.reason.iter().map(|it| remark("alarm bad", format!("Late: {it}.")));
        let warnings =
            verdict.warnings.iter().map(|it| remark("warn", format!("Check this: {it}.")));
        self.remarks.extend(reason.chain(warnings));
        if verdict.counts == Some(false) {
            self.remarks.push(remark("warn", "This version is stored, but another one counts."));
        }
        self.facts.extend(verdict.group.clone().map(|group| ("For the group", group)));
        self.facts.extend(Some(("Server", url.to_owned())).filter(|_| !url.is_empty()));
        self.facts.extend(verdict.file_received.map(|time| ("Arrived", time.spelled_out())));
    }

    /// Where the upload will go, and until when it will be on time.
    fn add_outlook(&mut self, assignment: &Assignment, latest: &Latest, proof: Option<&Report>) {
        let (rules, now) = (assignment.puzzle.rules(), Time::now());
        let upload = match (assignment.settings.url.as_str(), self.running) {
            ("", _) => {
                let text = "Not uploading. Name the server below, or save the proof and the frozen \
                            copy and hand both in yourself.";
                self.remarks.push(remark("alarm warn", text));
                "Not uploading".to_owned()
            }
            (url, true) => format!("Will upload to {url}"),
            (url, false) => format!("Not uploading while stopped. Once you resume: {url}"),
        };
        self.facts.push(("Upload", upload));

        let credit = assignment.current().map(|saved| saved.credit).unwrap_or_default();
        let until = match (self.running, &latest.progress) {
            (true, None) => return self.facts.push(("Covered", "Measuring this machine…".into())),
            (true, Some(progress)) => {
                let speed =
                    format!("{:.0}% of the reference speed", progress.relative_speed * 100.0);
                self.facts.push(("This machine", speed));
                progress.covered_until
            }
            (false, _) => {
                Some(rules.deadline.plus(credit).min(rules.closes())).filter(|it| *it >= now)
            }
        };
        let covered = match (proof.is_some_and(|proof| proof.on_time), until.map(Time::spelled_out))
        {
            (true, _) => {
                "The server has your proof in time, but still lacks the document.".to_owned()
            }
            (false, Some(until)) if self.running => {
                format!("Until {until}, if this keeps running and the upload succeeds by then")
            }
            (false, Some(until)) => format!("Only until {until}: a stopped solver earns nothing"),
            (false, None) => {
                let text = "An upload now would be late, unless you have an extension.";
                self.remarks.push(remark("alarm bad", text));
                "No longer".to_owned()
            }
        };
        self.facts.insert(3, ("Covered", covered));
    }
}
