//! From an upload to a receipt.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;

use super::{
    Shared,
    assignments::{Assignment, Target},
    multipart::{self, Upload},
    pages::student::{self as pages, Draft},
};
use crate::{
    Name, Receipt, Report, Time,
    error::{Kind, Result, invalid},
    proof::Proof,
    roster::Person,
    store::{Document, Entry, Store},
    web::{self, Failure},
};

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    report: &'a Report,
    receipt: &'a str,
    max_size: u64,
}

pub(super) async fn submit(
    State(service): Shared,
    target: Target,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let (max_size, max_storage) = (service.options.max_size, service.options.max_storage);
    let (assignment, mut upload) = (&target.assignment, Upload::default());
    let media_type = web::header_text(&headers, header::CONTENT_TYPE);
    let read = multipart::read(media_type, body, &assignment.incoming, max_size, &mut upload).await;
    let (author, token) = (upload.author.clone(), upload.token.clone());
    upload.token = upload.token.or(web::bearer(&headers).map(str::to_owned));
    let outcome = match read {
        Ok(()) => take(assignment, upload, max_storage).await,
        Err(error) => Err(error),
    };
    if let Some(error) =
        outcome.as_ref().err().filter(|it| ![Kind::Internal, Kind::DiskFull].contains(&it.kind))
    {
        tracing::warn!("{}: an upload was refused: {error}", assignment.name());
    }
    match (outcome.map_err(Failure::from), web::is_from_browser(&headers)) {
        (Ok(receipt), true) => pages::receipt(&target, &receipt),
        (Ok(receipt), false) => {
            Json(Answer { report: receipt.report(), receipt: &receipt.text, max_size })
                .into_response()
        }
        (Err(failure), true) => {
            let draft = Draft { author, token, error: Some(failure.message.clone()) };
            match super::upload_form(&service, &target, &draft).await {
                Ok(form) => (failure.status, form).into_response(),
                Err(_) => failure.page(&target.root, &target.base),
            }
        }
        (Err(failure), false) => failure.into_response(),
    }
}

async fn take(assignment: &Arc<Assignment>, upload: Upload, max_storage: u64) -> Result<Receipt> {
    let Upload { author, token, proof, document } = upload;
    let named = author.as_deref().map(str::parse::<Name>).transpose()?;
    let claimed = named.clone();
    let holder = assignment.with_store(move |store| authenticate(store, token, claimed)).await?;
    let (name, mut entry) = match (proof, document) {
        (Some((text, received)), document) => {
            let (assignment, holder) = (assignment.clone(), holder.clone());
            let document = document.map(|(_, document)| document);
            let sender = holder.or(named.map(|name| Person { id: None, name: name.to_string() }));
            web::blocking(move || with_proof(&assignment, sender, &text, received, document))
                .await?
        }
        (None, Some((file, document))) => {
            let name = named.or(holder.as_ref().and_then(|holder| holder.name.parse().ok()));
            let name = name.ok_or_else(|| invalid("the author is missing; give your name"))?;
            let (sha256, received) = (document.sha256, document.received);
            let (author, document) = (Person { id: None, name: name.to_string() }, Some(document));
            (name, Entry { author, file, sha256, received, squarings: 0, proof: None, document })
        }
        (None, None) => return Err(invalid("nothing came; send a document, a proof or both")),
    };
    let spelling = name.to_string();
    let record = move |store: &Store| {
        entry.author = holder.map_or_else(|| store.person_named(&name), Ok)?;
        store.record(entry, max_storage)
    };
    let report = assignment.with_store(record).await?;
    tracing::info!("{}: {report}", assignment.name());
    // A solver refuses a receipt that does not spell the name as its proof does.
    let report = Report { author: Some(spelling), ..report };
    Receipt::sign(report, assignment.course.puzzle(), &assignment.receipt_key)
}

/// Verifies a proof, and returns the name in it with what is to be stored.
fn with_proof(
    assignment: &Assignment,
    sender: Option<Person>,
    text: &str,
    received: Time,
    document: Option<Document>,
) -> Result<(Name, Entry)> {
    let proof = Proof { resume: None, ..Proof::from_text(text)? };
    let name = proof.claim.author.clone();
    if let Some(sender) = sender.filter(|sender| !sender.goes_by(name.as_str())) {
        return Err(invalid(format!(
            "the proof is for another author: \"{name}\", not \"{sender}\""
        )));
    }
    let squarings = assignment.course.check(&proof)?;
    document.iter().try_for_each(|document| proof.claim.check_document(document.sha256))?;
    let (text, claim) = (Some(proof.to_text()), proof.claim);
    let (author, file, sha256) =
        (Person { id: None, name: name.to_string() }, claim.file, claim.sha256);
    Ok((name, Entry { author, file, sha256, received, squarings, proof: text, document }))
}

/// The holder of the token, or `None` if the assignment has no tokens.
fn authenticate(
    store: &Store,
    token: Option<String>,
    named: Option<Name>,
) -> Result<Option<Person>> {
    if !store.needs_tokens()? {
        return Ok(None);
    }
    match (store.token_holder(token.as_deref().unwrap_or_default())?, named) {
        (None, _) => Err(Kind::Forbidden
            .because("the token is missing or wrong; use the one that your instructor gave you")),
        (Some(holder), Some(named)) if !holder.goes_by(named.as_str()) => {
            let holder = holder.name;
            let cause = format!("the token is for \"{holder}\", not \"{named}\"; use that name");
            Err(Kind::Forbidden.because(cause))
        }
        (holder, _) => Ok(holder),
    }
}
