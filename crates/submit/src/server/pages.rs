//! The server's HTML. Maud escapes whatever is spliced in.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    Name, Receipt, Report, Time, receipt,
    terms::Rules,
    time::span,
    web::{self, Failure},
};

fn page(title: &str, wide: bool, content: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/style.css";
            }
            body { main.wide[wide] { h1 { (title) } (content) } }
        }
    };
    web::text("text/html", document)
}

fn time(time: Time) -> Markup {
    html! { time datetime=(time) { (time.spelled_out()) } }
}

fn badge(report: &Report) -> Markup {
    html! {
        @if report.on_time { span.badge.good { "On time" } } @else { span.badge.bad { "Late" } }
    }
}

pub(super) fn upload(name: &Name, rules: Rules, needs_token: bool, max_size: u64) -> Response {
    let content = html! {
        p.soft { "Due " (time(rules.deadline)) }
        section {
            h2 { "Hand in your work" }
            @if Time::now() > rules.deadline {
                p.notice.bad {
                    "The deadline has passed. Without a proof or an extension, an upload is late."
                }
            }
            form action="/submissions" method="post" enctype="multipart/form-data" {
                @if needs_token {
                    label {
                        "Your token"
                        input name="token" required autocomplete="off" spellcheck="false";
                        small { "Your instructor gave it to you. It stands for your name." }
                    }
                } @else {
                    label { "Your name" input name="author" required maxlength="64"; }
                }
                // Before the document, so that a slow upload does not delay its arrival.
                label {
                    "Proof " span.soft { "(only after the deadline)" }
                    input type="file" name="proof" accept=".osr";
                }
                label {
                    "Document"
                    input type="file" name="document" data-limit=(max_size);
                    small {
                        "Up to " (max_size as f64 / 1e6) " MB. With a proof, choose the frozen \
                        copy; you may also send the proof now and the document later."
                    }
                }
                button { "Hand in" }
            }
        }
        section {
            h2 { "In case you are offline at the deadline" }
            p {
                "Save the puzzle now. If you cannot reach this page when you are done, run the \
                command below before the deadline and leave it running. It proves when your \
                document was finished, and uploads it as soon as it can."
            }
            pre {
                "osrtlp solve FILE --puzzle puzzle.pem --author \"YOUR NAME\" --submit "
                span #address { "URL" }
                @if needs_token { " --token TOKEN" }
            }
            p.soft {
                code { "osrtlp gui" } " does the same in your browser. A proof must arrive by "
                (time(rules.closes())) "."
            }
            .actions { a.button.quiet href="/puzzle.pem" { "Download the puzzle" } }
        }
        script src="/upload.js" {}
    };
    page(name.as_str(), false, content)
}

pub(super) fn receipt(receipt: &Receipt) -> Response {
    let report = receipt.report();
    let link = format!("data:text/plain,{}", utf8_percent_encode(&receipt.text, NON_ALPHANUMERIC));
    let content = html! {
        section {
            h2 { @if report.awaits_file() { "Proof received " } @else { "Received " } (badge(report)) }
            @if let Some(reason) = &report.reason { p.notice.bad { (reason) "." } }
            dl {
                dt { "Author" } dd { (report.author.as_deref().unwrap_or_default()) }
                dt { "File" } dd { (report.file) }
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
                a.button.quiet href="/" { "Back" }
            }
        }
    };
    page(receipt.assignment(), false, content)
}

pub(super) fn failure(failure: &Failure, back: &str) -> Response {
    let content = html! {
        section {
            p.notice.bad role="alert" { (failure.message) "." }
            .actions { a.button href=(back) { "Try again" } }
        }
    };
    (failure.status, page("That was not accepted", false, content)).into_response()
}

pub(super) fn login(name: &Name, complaint: &str) -> Response {
    let content = html! {
        section {
            h2 { "For the instructor" }
            p.notice.bad role="alert" { (complaint) }
            form action="/admin/login" method="post" {
                label {
                    "Token"
                    input type="password" name="token" required autofocus;
                    small { "It is in the file admin.token, in the assignment's folder." }
                }
                button { "Sign in" }
            }
        }
    };
    page(name.as_str(), false, content)
}

pub(super) fn overview(
    name: &Name,
    rules: Rules,
    reports: &[Report],
    deadlines: &[(String, Time)],
    form_key: &str,
) -> Response {
    let on_time = reports.iter().filter(|report| report.on_time).count();
    let content = html! {
        p.soft {
            "Due " (time(rules.deadline)) ". Proofs count until " (time(rules.closes())) ", at "
            (rules.rate) " squarings/s."
        }
        section {
            h2 { "Submissions " span.soft { (on_time) " on time, " (reports.len() - on_time) " late" } }
            @if reports.is_empty() { p.soft { "Nothing has been handed in yet." } } @else {
                .scroll { table {
                    tr {
                        @for title in ["Author", "File", "Verdict", "Finished by", "Arrived", "Credit"] {
                            th { (title) }
                        }
                    }
                    @for report in reports { (row(report)) }
                } }
            }
            .actions {
                a.button.quiet href="/admin/submissions.csv" { "Export CSV" }
                a.button.quiet href="/admin/submissions.json" download { "Export JSON" }
            }
        }
        section {
            h2 { "Extensions" }
            @if !deadlines.is_empty() {
                dl {
                    @for (author, deadline) in deadlines {
                        dt { @if author.is_empty() { em { "Everyone" } } @else { (author) } }
                        dd { (time(*deadline)) }
                    }
                }
            }
            (extension_form(rules, reports, form_key))
        }
    };
    page(name.as_str(), true, content)
}

fn row(report: &Report) -> Markup {
    let base = format!("/admin/submissions/{}", report.submission.unwrap_or_default());
    html! {
        tr {
            td { (report.author.as_deref().unwrap_or_default()) }
            td {
                @if report.awaits_file() { (report.file) }
                @else { a href={ (base) "/document" } { (report.file) } }
            }
            td { (badge(report)) @if let Some(reason) = &report.reason { small { (reason) } } }
            td { @if let Some(finished_by) = report.finished_by { (time(finished_by)) } }
            td {
                (time(report.received))
                @if let Some(later) = report.file_received.map(|at| at.since(report.received))
                    .filter(|later| later.as_secs() > 0) {
                    small { "the file " (span(later)) " later" }
                }
            }
            td {
                @if report.squarings == 0 { span.soft { "none" } } @else {
                    a href={ (base) "/proof" } { (span(report.credit())) }
                    small { "twice the speed gains " (span(report.credit() / 2)) }
                }
            }
        }
    }
}

fn extension_form(rules: Rules, reports: &[Report], form_key: &str) -> Markup {
    html! {
        form action="/admin/deadline" method="post" {
            input type="hidden" name="form_key" value=(form_key) hidden;
            .columns {
                label {
                    "Author"
                    input name="author" list="authors" maxlength="64";
                    small { "Leave it empty to move everyone's deadline." }
                }
                label {
                    "New deadline"
                    input name="deadline" value=(rules.deadline);
                    small { "With its offset. Leave it empty to take an extension back." }
                }
            }
            datalist #authors {
                @for own in reports.chunk_by(|a, b| a.author == b.author) {
                    option value=[&own[0].author] {}
                }
            }
            button { "Set the deadline" }
        }
    }
}
