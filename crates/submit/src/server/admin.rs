//! The instructor's routes.

use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
};

use axum::{
    Extension as FromGuard, Form, Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, Query, Request, State},
    http::{Method, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use serde::Deserialize;
use tokio::sync::mpsc;
use zip::ZipWriter;

use super::{
    Service, Shared,
    assignments::{Assignments, Target},
    pages::instructor::{self as pages, Change, Filter},
    sign_in::{self, Access},
};
use crate::{
    Extension, Overview, Report, Time,
    error::{Kind, Result, invalid},
    export::Export,
    name, proof,
    report::for_excel,
    store::Store,
    to_csv,
    web::{self, Failure},
};

const MAX_FORM_LEN: usize = 4096;

/// `prefix` is the part of a route that names the assignment.
pub(super) fn routes(service: &Arc<Service>, prefix: &str) -> Router<Arc<Service>> {
    let in_time = async |request: Request, next: Next| match *request.method() {
        Method::POST => web::unless_stalled(next.run(request)).await.map_err(Failure::from),
        _ => Ok(next.run(request).await),
    };
    let admin = |rest: &str| format!("{prefix}/admin{rest}");
    let drop_slash = || get(async || Redirect::to("../admin"));
    let mut guarded = Router::new()
        .route(&admin(""), get(overview))
        .route(&admin("/students.csv"), get(students_csv))
        .route(&admin("/submissions.csv"), get(submissions_csv))
        .route(&admin("/submissions.json"), get(submissions_json))
        .route(&admin("/submissions.zip"), get(submissions_zip))
        .route(&admin("/submissions/{id}/document"), get(document))
        .route(&admin("/submissions/{id}/proof"), get(stored_proof))
        .route(&admin("/deadline"), post(extend));
    let mut open = Router::new()
        .route(&admin("/"), drop_slash())
        .route("/login", post(sign_in::sign_in).get(async || Redirect::to("./admin")))
        .route("/admin/login", post(sign_in::sign_in))
        .route("/logout", post(sign_in::sign_out));
    if service.assignments.is_term() {
        guarded = guarded.route("/admin", get(term_overview));
        open = open.route("/admin/", drop_slash());
    }
    guarded
        .route_layer(middleware::from_fn_with_state(service.clone(), sign_in::guard))
        .merge(open)
        .route_layer(middleware::from_fn(in_time))
        .route_layer(DefaultBodyLimit::max(MAX_FORM_LEN))
}

async fn term_overview(
    State(service): Shared,
    Query(filter): Query<Filter>,
) -> Result<Response, Failure> {
    let mut columns = Vec::new();
    for assignment in Assignments::refreshed(&service).await? {
        let read = |store: &Store| Ok((store.policy()?, Overview::of(store)?));
        let (policy, overview) = assignment.with_store(read).await?;
        columns.push(pages::Column { assignment, policy, overview });
    }
    columns.sort_by_key(|column| column.policy.rules(None).deadline);
    Ok(pages::term(&columns, &filter, &service.sessions.form_key))
}

async fn overview(
    State(service): Shared,
    target: Target,
    Query(filter): Query<Filter>,
) -> Result<Response, Failure> {
    let read = |store: &Store| Ok((store.policy()?, Overview::of(store)?));
    let (policy, overview) = target.assignment.with_store(read).await?;
    Ok(pages::overview(&target, &policy, &overview, &filter, &service.sessions.form_key))
}

async fn students_csv(target: Target) -> Result<Response, Failure> {
    let csv = target.assignment.with_store(Overview::of).await?.to_csv();
    Ok(web::attachment("students.csv", for_excel(&csv)))
}

async fn submissions_csv(target: Target) -> Result<Response, Failure> {
    let csv = to_csv(&target.assignment.with_store(Store::reports).await?);
    Ok(web::attachment("submissions.csv", for_excel(&csv)))
}

async fn submissions_json(target: Target) -> Result<Response, Failure> {
    Ok(Json(target.assignment.with_store(Store::reports).await?).into_response())
}

/// Passes what is written on to a response's body, and waits while the client is behind.
struct BodyWriter(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn submissions_zip(target: Target) -> Result<Response, Failure> {
    let export = target.assignment.with_store(Export::of).await?;
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut body = BufWriter::with_capacity(1 << 16, BodyWriter(sender.clone()));
        let written = export.write(ZipWriter::new_stream(&mut body)).map(drop);
        if let Err(error) = written.and_then(|()| Ok(body.flush()?)) {
            // This breaks the download off, so that half an archive is not taken for a whole one.
            tracing::warn!("the export ended early: {error}");
            let _ = sender.blocking_send(Err(io::Error::other(error)));
        }
    });
    let body = Body::from_stream(futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)));
    let name =
        name::file_name(&format!("{}.zip", target.assignment.name().replace(['/', '\\'], "_")));
    Ok(web::attachment(&name, body))
}

#[derive(Deserialize)]
struct SubmissionId {
    id: i64,
}

async fn document(
    target: Target,
    Path(SubmissionId { id }): Path<SubmissionId>,
) -> Result<Response, Failure> {
    let find = move |store: &Store| {
        let (report, _) = store.report(id)?;
        let sha256 = report.sha256.as_ref().filter(|_| !report.awaits_file());
        let sha256 = sha256.ok_or_else(|| Kind::NotFound.because("the server lacks that file"))?;
        Ok((store.document_path(sha256), report))
    };
    let (path, report) = target.assignment.with_store(find).await?;
    Ok(download(&report, "", web::stream_file(&path).await?))
}

async fn stored_proof(
    target: Target,
    Path(SubmissionId { id }): Path<SubmissionId>,
) -> Result<Response, Failure> {
    let find = move |store: &Store| Ok((store.report(id)?.0, store.proof(id)?));
    let (report, text) = target.assignment.with_store(find).await?;
    let text = text.ok_or_else(|| Kind::NotFound.because("the verdict rests on no proof"))?;
    Ok(download(&report, proof::SUFFIX, text))
}

/// The name has the author in front, since most authors will have named their files alike. Where
/// ASCII cannot spell the author, the fallback has the submission's number too.
fn download(report: &Report, suffix: &str, body: impl IntoResponse) -> Response {
    let id = report.student.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    let author = format!("{}{id}", report.author.as_deref().unwrap_or_default());
    let name = format!("{} - {}", author.replace(['/', '\\'], "_"), report.file);
    let name = name::file_name(&name) + suffix;
    let number = report.submission.filter(|_| !author.is_ascii());
    let fallback = number.map_or_else(|| name.clone(), |number| format!("{number}-{name}"));
    web::attachment_or(&name, &fallback, body)
}

async fn extend(
    State(service): Shared,
    FromGuard(access): FromGuard<Access>,
    target: Target,
    Form(change): Form<Change>,
) -> Response {
    let outcome = async {
        service.sessions.check_form(access, &change.form_key)?;
        let mut extension = parse_change(change.clone())?;
        let apply = move |store: &Store| {
            // The form comes filled in with everyone's deadline. Left so, it ends no extension.
            if extension.max_late.is_some() || extension.rate.is_some() {
                let general = store.policy()?.rules(None).deadline;
                extension.deadline = extension.deadline.filter(|deadline| *deadline != general);
            }
            extension.apply(store)
        };
        target.assignment.with_store(apply).await
    };
    match outcome.await.map_err(Failure::from) {
        Ok(_) => Redirect::to(&format!("{}admin#extensions", target.base)).into_response(),
        Err(failure) if failure.status == StatusCode::FORBIDDEN => {
            failure.page(&target.root, &format!("{}admin", target.base))
        }
        Err(failure) => {
            pages::refused_change(&target, &failure, &change, &service.sessions.form_key)
        }
    }
}

/// A form whose terms are all blank takes the earlier changes back.
fn parse_change(change: Change) -> Result<Extension> {
    let parse_rate = |text: String| {
        text.trim()
            .parse()
            .map_err(|_| invalid(format!("{text:?} is no rate; write a whole number")))
    };
    let deadline = web::filled_in(change.deadline).map(Time::try_from).transpose()?;
    let max_late = web::filled_in(change.max_late).map(|it| cll_pki::parse_duration(it.trim()));
    let max_late = max_late.transpose().map_err(invalid)?;
    let rate = web::filled_in(change.rate).map(parse_rate).transpose()?;
    Ok(Extension {
        author: web::filled_in(change.author).map(|author| author.trim().to_owned()),
        undo: deadline.is_none() && max_late.is_none() && rate.is_none(),
        confirmed: !change.confirm.is_empty(),
        deadline,
        max_late,
        rate,
    })
}
