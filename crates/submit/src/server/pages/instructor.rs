//! The instructor's pages: the sign-in, the term and one assignment by student.

use std::{collections::HashMap, sync::Arc};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{badge, colour, time};
use crate::{
    Overview, Report, Time,
    disk::size_text,
    name,
    overview::Standing,
    report::Status,
    roster::Person,
    server::assignments::{Assignment, Target},
    store::{Adjustment, Policy},
    time::span,
    web::{Failure, page, sentence},
};

/// Which students a page lists.
#[derive(Deserialize)]
pub(in crate::server) struct Filter {
    #[serde(default)]
    search: String,
    status: Option<Status>,
}

/// The form for an extension.
#[derive(Clone, Default, Deserialize)]
pub(in crate::server) struct Change {
    #[serde(default)]
    pub(in crate::server) author: String,
    pub(in crate::server) deadline: String,
    #[serde(default)]
    pub(in crate::server) max_late: String,
    #[serde(default)]
    pub(in crate::server) rate: String,
    #[serde(default)]
    pub(in crate::server) confirm: String,
    #[serde(default)]
    pub(in crate::server) form_key: String,
}

/// One assignment on the term's page.
pub(in crate::server) struct Column {
    pub(in crate::server) assignment: Arc<Assignment>,
    pub(in crate::server) policy: Policy,
    pub(in crate::server) overview: Overview,
}

pub(in crate::server) fn sign_in(root: &str, complaint: &str) -> Response {
    let content = html! {
        h1 { "For the instructor" }
        section {
            p.notice.bad role="alert" { (complaint) }
            form action={ (root) "login" } method="post" {
                label {
                    "Token"
                    input type="password" name="token" required autofocus;
                    small { "It is in the file admin.token, in the folder that is being served." }
                }
                button { "Sign in" }
            }
        }
    };
    page(root, "Sign in", false, content)
}

fn navigation(root: &str, has_term_above: bool, form_key: &str) -> Markup {
    html! {
        nav {
            span { @if has_term_above { a href={ (root) "admin" } { "The whole term" } } }
            form action={ (root) "logout" } method="post" {
                input type="hidden" name="form_key" value=(form_key) hidden;
                button.quiet #sign-out { "Sign out" }
            }
        }
    }
}

fn search_form(filter: &Filter) -> Markup {
    html! {
        form.search role="search" {
            input type="search" name="search" value=(filter.search)
                placeholder="Name, id or group" aria-label="Search for a student";
            button.quiet #search { "Search" }
        }
    }
}

/// The totals, each a link to the students in it.
fn totals(admin: &str, overview: &Overview, chosen: Option<Status>) -> Markup {
    html! {
        .actions {
            @for status in Status::ALL {
                @let value = serde_json::json!(status);
                a class={ "badge " (colour(status)) } aria-current=[(chosen == Some(status)).then_some("true")]
                    href={ (admin) "?status=" (value.as_str().unwrap_or_default()) } {
                    (overview.count(status)) " " (status.label().to_lowercase())
                }
            }
        }
    }
}

fn student(row: &Standing) -> Markup {
    let details =
        Vec::from_iter([&row.student, &row.group].into_iter().flatten().map(String::as_str));
    html! { bdi { (row.name) } small { (details.join(", ")) } }
}

pub(in crate::server) fn term(columns: &[Column], filter: &Filter, form_key: &str) -> Response {
    let mut students = HashMap::<Person, (&str, Vec<Option<&Standing>>)>::new();
    for (index, Column { policy, overview, .. }) in columns.iter().enumerate() {
        for row in &overview.rows {
            let listed = row.student.as_deref().and_then(|id| policy.class.with_id(id));
            let sort_name = listed.map_or(&row.name, |student| &student.sort_name);
            let entry =
                students.entry(row.person()).or_insert((sort_name, vec![None; columns.len()]));
            entry.1[index] = Some(row);
        }
    }
    let (all, mut compare) = (students.len(), name::alphabetical());
    students.retain(|_, (_, rows)| rows.iter().flatten().any(|row| row.matches(&filter.search)));
    let mut students = Vec::from_iter(students);
    students.sort_by(|a, b| compare(a.1.0, b.1.0).then_with(|| a.0.id.cmp(&b.0.id)));
    let content = html! {
        (navigation("./", false, form_key))
        h1 { "The term" }
        .columns {
            @for Column { assignment, policy, overview } in columns {
                @let admin = format!("./{}admin", assignment.path);
                section {
                    h2 { a href=(admin) { (assignment.name()) } }
                    small { "Due " (time(policy.rules(None).deadline)) }
                    (totals(&admin, overview, None))
                }
            }
        }
        section {
            h2 { "Students " span.soft { (students.len()) " of " (all) } }
            (search_form(filter))
            .scroll { table {
                thead { tr { th { "Student" } @for column in columns { th { (column.assignment.name()) } } } }
                @for (person, (_, rows)) in &students {
                    tr {
                        td { bdi { (person.name) } small { (person.id_or_empty()) } }
                        @for (column, row) in columns.iter().zip(rows) {
                            td data-label=(column.assignment.name()) {
                                (badge(row.map_or(Status::Missing, |row| row.status)))
                            }
                        }
                    }
                }
            } }
        }
    };
    page("./", "The term", true, content)
}

pub(in crate::server) fn overview(
    target: &Target,
    policy: &Policy,
    overview: &Overview,
    filter: &Filter,
    form_key: &str,
) -> Response {
    let (rules, admin) = (policy.rules(None), format!("{}admin", target.base));
    let is_shown = |row: &&Standing| {
        row.matches(&filter.search) && filter.status.is_none_or(|status| status == row.status)
    };
    let shown = Vec::from_iter(overview.rows.iter().filter(is_shown));
    let form = Change { deadline: rules.deadline.to_string(), ..Change::default() };
    let content = html! {
        (navigation(&target.root, !target.assignment.path.is_empty(), form_key))
        h1 { (target.assignment.name()) }
        p.soft {
            "Due " (time(rules.deadline)) ". Proofs count until " (time(rules.closes())) ", at "
            (rules.rate) " squarings/s."
        }
        .actions {
            a.button #export href={ (admin) "/submissions.zip" } { "Download the work that counts" }
            a href={ (admin) "/students.csv" } { "CSV of students" }
            a href={ (admin) "/submissions.csv" } { "CSV of all versions" }
            a href={ (admin) "/submissions.json" } download { "JSON" }
            a href="#extensions" { "Extensions" }
        }
        section {
            h2 {
                "Students " span.soft { (shown.len()) " of " (overview.rows.len()) " " }
                @if shown.len() < overview.rows.len() { a href=(admin) { "Show all" } }
            }
            (search_form(filter))
            (totals(&admin, overview, filter.status))
            @if overview.rows.is_empty() { p.soft { "Nothing has been handed in yet." } }
            @if !shown.is_empty() {
                .scroll { table {
                    thead { tr {
                        @for title in ["Student", "Status", "Version that counts", "Arrived", "Credit"] {
                            th { (title) }
                        }
                    } }
                    @for standing in shown { (row(&admin, standing)) }
                } }
            }
        }
        section #extensions {
            h2 { "Extensions" }
            (adjustments(policy))
            (change_form(&admin, &form, form_key, false))
            datalist #authors { @for row in &overview.rows { option value=(row.person()) {} } }
        }
    };
    page(&target.root, target.assignment.name(), true, content)
}

fn short_time(time: Time) -> Markup {
    html! { time datetime=(time) title=(time.spelled_out()) { (time.day_and_time()) } }
}

fn file_link(admin: &str, report: &Report) -> Markup {
    let id = report.submission.unwrap_or_default();
    html! {
        @if report.awaits_file() { (report.file) }
        @else { a href={ (admin) "/submissions/" (id) "/document" } { (report.file) } }
        @if let Some(size) = report.size { " " span.soft { (size_text(size)) } }
    }
}

fn row(admin: &str, standing: &Standing) -> Markup {
    let Some(work) = &standing.work else {
        return html! { tr { td { (student(standing)) } td { (badge(standing.status)) } td {} td {} td {} } };
    };
    let others = &standing.other_versions;
    let file_delay =
        work.file_received.map(|at| at.since(work.received)).filter(|it| it.as_secs() > 0);
    html! {
        tr {
            td { (student(standing)) }
            td { (badge(standing.status)) @if let Some(reason) = &work.reason { small { (reason) } } }
            td {
                (file_link(admin, work))
                @if standing.group.is_some() {
                    small { "sent by " (work.author.as_deref().unwrap_or_default()) }
                }
                @if let Some(warnings) = &work.warnings { small.warn { (sentence(warnings)) } }
                @if !others.is_empty() {
                    details {
                        summary {
                            (others.len()) " other version" @if others.len() > 1 { "s" }
                            @if work.on_time && others.iter().any(|it| !it.on_time) { ", some late" }
                        }
                        @for other in others.iter().rev() {
                            div {
                                (file_link(admin, other))
                                small { (other.status().label()) ", arrived " (short_time(other.received)) }
                                @if let Some(warnings) = &other.warnings { small.warn { (sentence(warnings)) } }
                            }
                        }
                    }
                }
            }
            td data-label="Arrived" {
                (short_time(work.received))
                @if let Some(delay) = file_delay { small { "the file " (span(delay)) " later" } }
                @if let Some(text) = work.reachability() {
                    small.warn[work.on_time && work.server_reachable == Some(true)] { (text) }
                }
            }
            @if let Some(finished_by) = work.finished_by.filter(|_| work.squarings > 0) {
                td data-label="Credit" {
                    a href={ (admin) "/submissions/" (work.submission.unwrap_or_default()) "/proof" } {
                        (span(work.credit()))
                    }
                    small { "finished by " (short_time(finished_by)) }
                    small { "twice the speed gains " (span(work.credit() / 2)) }
                }
            } @else { td {} }
        }
    }
}

fn adjustments(policy: &Policy) -> Markup {
    let (mut personal, mut compare) = (Vec::from_iter(&policy.personal), name::alphabetical());
    personal.sort_by(|a, b| compare(policy.class.sort_name(a.0), policy.class.sort_name(b.0)));
    let terms = |change: &Adjustment| {
        html! {
            @if let Some(deadline) = change.deadline { div { "due " (time(deadline)) } }
            @if let Some(limit) = change.max_late { div { "a proof may be " (span(limit)) " late" } }
            @if let Some(rate) = change.rate { div { (rate) " squarings/s" } }
        }
    };
    html! {
        dl {
            @if policy.general != Adjustment::default() {
                dt { em { "Everyone" } } dd { (terms(&policy.general)) }
            }
            @for (person, change) in personal { dt { (person) } dd { (terms(change)) } }
        }
    }
}

fn change_form(admin: &str, change: &Change, form_key: &str, asks_to_confirm: bool) -> Markup {
    html! {
        form action={ (admin) "/deadline" } method="post" {
            input type="hidden" name="form_key" value=(form_key) hidden;
            .columns {
                label {
                    "Student"
                    input name="author" value=(change.author) list="authors" maxlength="140";
                    small { "A name or an id. Leave it empty for everyone." }
                }
                label {
                    "New deadline"
                    input name="deadline" value=(change.deadline);
                    small { "With its offset. Empty this and the next two to take a change back." }
                }
                label {
                    "Greatest lateness of a proof"
                    input name="max_late" value=(change.max_late) placeholder="unchanged";
                    small { "Such as 12h or 5d." }
                }
                label {
                    "Rate"
                    input name="rate" value=(change.rate) placeholder="unchanged" inputmode="numeric";
                    small { "For a slow machine: what " code { "osrtlp bench" } " prints on it." }
                }
            }
            @if asks_to_confirm {
                label.check { input type="checkbox" name="confirm"; "That is what I mean" }
            }
            button #extend { "Change the terms" }
        }
    }
}

/// The form again, as it was filled in, with the reason.
pub(in crate::server) fn refused_change(
    target: &Target,
    failure: &Failure,
    change: &Change,
    form_key: &str,
) -> Response {
    let admin = format!("{}admin", target.base);
    let content = html! {
        nav { a href=(admin) { "Back to " (target.assignment.name()) } }
        h1 { "Nothing was changed" }
        section {
            p.notice.alarm.bad role="alert" { (sentence(&failure.message)) }
            (change_form(&admin, change, form_key, failure.status == StatusCode::CONFLICT))
        }
    };
    (failure.status, page(&target.root, "Nothing was changed", false, content)).into_response()
}
