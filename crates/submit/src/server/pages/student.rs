//! The pages that anyone may see: the assignments, the upload form and the receipt.

use std::sync::Arc;

use axum::response::Response;
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{badge, time};
use crate::{
    Receipt, Time,
    disk::size_text,
    receipt,
    server::{
        assignments::{Assignment, Target},
        downloads::Download,
    },
    term::url_segment,
    terms::Rules,
    time::span,
    web::{page, sentence},
};

/// What the upload page depends on.
pub(in crate::server) struct Form {
    pub(in crate::server) rules: Rules,
    pub(in crate::server) needs_token: bool,
    pub(in crate::server) max_size: u64,
    pub(in crate::server) downloads: Vec<Download>,
}

/// What a student had filled in when an upload was refused, and why it was.
#[derive(Default)]
pub(in crate::server) struct Draft {
    pub(in crate::server) author: Option<String>,
    pub(in crate::server) token: Option<String>,
    pub(in crate::server) error: Option<String>,
}

pub(in crate::server) fn term(
    assignments: &[(Arc<Assignment>, Time)],
    downloads: &[Download],
) -> Response {
    let content = html! {
        h1 { "Assignments" }
        section {
            h2 { "Choose one to hand in" }
            ul.plain {
                @for (assignment, deadline) in assignments {
                    li { div {
                        a href={ "./" (assignment.path) } { (assignment.name()) }
                        small { "Due " (time(*deadline)) }
                    } }
                }
            }
        }
        @if !downloads.is_empty() {
            section {
                h2 { "In case you are offline at a deadline" }
                p { "Save this program now, and each assignment's puzzle from its page." }
                .actions { (download_links("./", downloads)) }
            }
        }
    };
    page("./", "Assignments", false, content)
}

fn download_links(root: &str, downloads: &[Download]) -> Markup {
    html! {
        @for file in downloads {
            a.button.quiet href={ (root) "downloads/" (url_segment(&file.name)) } {
                @if let Some(system) = file.system() { "The program for " (system) }
                @else { (file.name) }
                small { (file.name) ", " (size_text(file.size)) }
            }
        }
    }
}

pub(in crate::server) fn upload(target: &Target, form: &Form, draft: &Draft) -> Response {
    let (Target { root, base, assignment }, Form { rules, max_size, .. }) = (target, form);
    let content = html! {
        @if !assignment.path.is_empty() { nav { a href=(root) { "All assignments" } } }
        h1 { (assignment.name()) }
        p.soft { "Due " (time(rules.deadline)) }
        section {
            h2 { "Hand in your work" }
            @if Time::now() > rules.deadline {
                p.notice.warn {
                    "The deadline has passed. Without a proof or an extension, an upload is late."
                }
            }
            form action={ (base) "submissions" } method="post" enctype="multipart/form-data" {
                @if form.needs_token {
                    label {
                        "Your token"
                        input name="token" value=[&draft.token] required autocomplete="off"
                            autocapitalize="off" spellcheck="false";
                        small { "Your instructor gave it to you. It stands for your name." }
                    }
                } @else {
                    label { "Your name" input name="author" value=[&draft.author] required maxlength="64"; }
                }
                // Before the document, so that a slow upload does not delay the proof's arrival.
                label {
                    "Proof " span.soft { "(only after the deadline)" }
                    input type="file" name="proof" accept=".osr";
                }
                label {
                    "Document"
                    input type="file" name="document" data-limit=(max_size);
                    small {
                        "One file of up to " (size_text(*max_size)) "; put several into a ZIP archive. \
                        With a proof, choose the frozen copy. You may also send the proof now and \
                        the document later."
                    }
                }
                p.notice.alarm.bad #error role="alert" {
                    @if let Some(error) = &draft.error { (sentence(error)) }
                }
                button { "Hand in" }
            }
        }
        section {
            h2 { "In case you are offline at the deadline" }
            p {
                "Save the puzzle" @if !form.downloads.is_empty() { " and the program" } " now. If \
                you cannot reach this page when you are done, start " code { "osrtlp" } " before \
                the deadline, give it the puzzle and your document, and leave it running. It \
                proves when your document was finished, and uploads it as soon as it can. A proof \
                must arrive by " (time(rules.closes())) "."
            }
            .actions {
                a.button.quiet href={ (base) "puzzle.pem" } { "The puzzle" small { "puzzle.pem" } }
                (download_links(root, &form.downloads))
            }
            details {
                summary { "On the command line" }
                pre {
                    "osrtlp solve FILE --puzzle puzzle.pem --author \"YOUR NAME\" --submit "
                    span #address { "URL" }
                    @if form.needs_token { " --token TOKEN" }
                }
            }
        }
        script type="module" src={ (root) "upload.js" } {}
    };
    page(root, assignment.name(), false, content)
}

pub(in crate::server) fn receipt(target: &Target, receipt: &Receipt) -> Response {
    let report = receipt.report();
    let link = format!("data:text/plain,{}", utf8_percent_encode(&receipt.text, NON_ALPHANUMERIC));
    let content = html! {
        h1 { (receipt.assignment()) }
        section {
            h2 {
                @if report.awaits_file() { "Proof received " } @else { "Received " }
                (badge(report.status()))
            }
            @if let Some(warnings) = &report.warnings {
                p.notice.alarm.warn role="alert" { "Check this: " (warnings) "." }
            }
            @if report.awaits_file() {
                p.notice.alarm.warn {
                    "The proof is " @if report.on_time { "on time" } @else { "late" } ", but you \
                    have not handed in yet. Send the frozen copy of " (report.file) ", unchanged."
                }
            } @else if let Some(reason) = &report.reason {
                p.notice.bad { "Late: " (reason) "." }
            }
            @if report.counts == Some(false) && !report.awaits_file() {
                p.notice.warn { "This version is stored, but another one counts." }
            }
            dl {
                dt { "Author" }
                dd {
                    (report.author.as_deref().unwrap_or_default())
                    @if let Some(id) = &report.student { " (" (id) ")" }
                }
                @if let Some(group) = &report.group { dt { "For the group" } dd { (group) } }
                dt { "File" } dd { (report.file) }
                @if let Some(size) = report.size { dt { "Size" } dd { (size_text(size)) } }
                dt { "Arrived" } dd { (time(report.received)) }
                @if let Some(finished_by) = report.finished_by.filter(|_| report.squarings > 0) {
                    dt { "Credit" } dd { (span(report.credit())) " at " (report.rate) " squarings/s" }
                    dt { "Finished by" } dd { (time(finished_by)) }
                }
                dt { "Deadline" } dd { (time(report.deadline)) }
                dt { "SHA-256" } dd { code { (report.sha256.as_deref().unwrap_or_default()) } }
            }
            p.soft { "Keep the signed receipt. " code { "osrtlp receipt" } " checks it offline." }
            .actions {
                a.button #receipt href=(link) download={ (report.file) (receipt::SUFFIX) } {
                    "Save the receipt"
                }
                a.button.quiet href=(target.base) { "Back" }
            }
        }
    };
    page(&target.root, receipt.assignment(), false, content)
}
