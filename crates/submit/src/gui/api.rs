//! The wizard's routes. Each action is answered with the whole state, which the page then shows.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{self, DefaultBodyLimit, Path, Query, Request},
    http::header,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempPath;
use tokio::{io::AsyncWriteExt, sync::Notify};

use super::{
    state::{Assignment, State, Step},
    view,
};
use crate::{
    author::frozen_path,
    disk,
    error::{InFile, Kind, Result, invalid},
    proof, receipt,
    sync::lock,
    term::folder_name,
    token,
    web::{self, Failure},
};

/// The limit for every request but those that carry a document.
const MAX_REQUEST_LEN: usize = 1 << 20;
const MAX_DOCUMENT_LEN: u64 = 100_000_000_000;

/// Lets the answer to "Quit" reach the page.
const QUIT_DELAY: Duration = Duration::from_millis(200);

pub(super) struct Wizard {
    pub(super) address: SocketAddr,
    pub(super) token: String,
    pub(super) state: Mutex<State>,
    pub(super) quit: Notify,
}

type Shared = extract::State<Arc<Wizard>>;
type Answer = Result<Json<Value>, Failure>;

pub(super) fn routes(wizard: Arc<Wizard>) -> Router {
    let script = async || web::text("text/javascript", include_str!("wizard.js"));
    Router::new()
        .route("/api/status", get(async |wizard: Shared| act(&wizard, |_| Ok(())).await))
        .route("/api/file/{kind}", get(file))
        .route("/api/step", post(go_to))
        .route("/api/puzzle", post(choose_puzzle))
        .route("/api/document", post(choose_document))
        .route("/api/part", post(add_part))
        .route("/api/pack", post(pack))
        .route("/api/destination", post(set_destination))
        .route("/api/start", post(start))
        .route("/api/answer", post(answer))
        .route("/api/open", post(open_saved))
        .route("/api/resume", post(async |wizard: Shared| act(&wizard, State::resume).await))
        .route("/api/stop", post(stop))
        .route("/api/quit", post(quit))
        .route_layer(DefaultBodyLimit::max(MAX_REQUEST_LEN))
        .route_layer(middleware::from_fn_with_state(wizard.clone(), guard))
        .route("/", get(async || web::text("text/html", include_str!("wizard.html"))))
        .route("/wizard.js", get(script))
        .with_state(wizard)
}

/// The token keeps out other sites and other users. The other two checks hold if it leaks.
async fn guard(wizard: Shared, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = web::header_text(headers, header::HOST);
    let is_ours = host == wizard.address.to_string()
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
        && web::bearer(headers).is_some_and(|given| token::matches(given, &wizard.token));
    if !is_ours {
        let refusal = Kind::Forbidden.because("open the whole link that `osrtlp gui` printed");
        return Failure::from(refusal).into_response();
    }
    next.run(request).await
}

async fn with_state<T: Send + 'static>(
    wizard: &Arc<Wizard>,
    action: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
) -> Result<T> {
    let wizard = wizard.clone();
    let act = move || {
        let mut state = lock(&wizard.state);
        state.refresh();
        action(&mut state)
    };
    web::blocking(act).await.map_err(for_author)
}

/// The author owns this machine, and so may read what went wrong on it.
fn for_author(error: crate::Error) -> crate::Error {
    invalid(web::sentence(&error.to_string()))
}

async fn act(
    wizard: &Arc<Wizard>,
    action: impl FnOnce(&mut State) -> Result + Send + 'static,
) -> Answer {
    Ok(Json(with_state(wizard, |state| action(state).map(|()| view::of(state))).await?))
}

async fn go_to(wizard: Shared, Json(step): Json<Step>) -> Answer {
    act(&wizard, move |state| state.go_to(step)).await
}

async fn choose_puzzle(wizard: Shared, file: Bytes) -> Answer {
    act(&wizard, move |state| state.choose_puzzle(&web::file_text(&file))).await
}

#[derive(Deserialize)]
struct Named {
    name: String,
    /// Whether earlier parts belong to the same choice.
    #[serde(default)]
    more: bool,
}

/// A page never learns a file's path, so it sends the bytes.
async fn choose_document(wizard: Shared, Query(file): Query<Named>, body: Body) -> Answer {
    let copy = receive(&wizard, body, false).await?;
    act(&wizard, move |state| state.assignment()?.choose_document(&file.name, copy)).await
}

async fn add_part(wizard: Shared, Query(file): Query<Named>, body: Body) -> Answer {
    let copy = receive(&wizard, body, file.more).await?;
    act(&wizard, move |state| state.assignment()?.add_part(&file.name, copy)).await
}

async fn pack(wizard: Shared, Query(archive): Query<Named>) -> Answer {
    act(&wizard, move |state| state.assignment()?.pack(&archive.name)).await
}

async fn receive(wizard: &Arc<Wizard>, body: Body, keeps_parts: bool) -> Result<TempPath> {
    let prepare = move |state: &mut State| {
        let assignment = state.assignment()?;
        if !keeps_parts {
            assignment.clear_choice();
        }
        assignment.scratch_file()
    };
    let (file, path) = with_state(wizard, prepare).await?.into_parts();
    let (mut file, mut chunks) = (tokio::fs::File::from_std(file), body.into_data_stream());
    let copy = async {
        let mut size = 0;
        while let Some(chunk) = web::unless_stalled(chunks.next()).await? {
            let chunk = chunk.map_err(|_| invalid("the document broke off; choose it again"))?;
            size += chunk.len() as u64;
            if size > MAX_DOCUMENT_LEN {
                return Err(invalid("the wizard takes up to 100 GB; use `osrtlp solve`"));
            }
            file.write_all(&chunk).await.in_file(&path)?;
        }
        file.flush().await.in_file(&path)
    };
    copy.await.map_err(for_author).map(|()| path)
}

#[derive(Deserialize)]
struct Server {
    url: String,
    token: String,
}

async fn set_destination(wizard: Shared, Json(server): Json<Server>) -> Answer {
    act(&wizard, move |state| state.assignment()?.set_destination(&server.url, &server.token)).await
}

#[derive(Deserialize)]
struct Start {
    author: String,
    /// An empty address leaves the destination as it is.
    #[serde(default)]
    url: String,
    #[serde(default)]
    token: String,
    #[serde(default)]
    restart: bool,
}

async fn start(wizard: Shared, Json(start): Json<Start>) -> Answer {
    let action = move |state: &mut State| {
        if !start.url.trim().is_empty() {
            state.assignment()?.set_destination(&start.url, &start.token)?;
        }
        state.start(start.author.parse()?, start.restart)
    };
    act(&wizard, action).await
}

async fn answer(wizard: Shared, Json(use_saved): Json<bool>) -> Answer {
    act(&wizard, move |state| state.resolve_conflict(use_saved)).await
}

async fn open_saved(wizard: Shared, Json(id): Json<String>) -> Answer {
    act(&wizard, move |state| state.open_saved(&id)).await
}

async fn stop(wizard: Shared) -> Answer {
    let action = |state: &mut State| {
        state.assignment.iter_mut().for_each(Assignment::stop);
        Ok(())
    };
    act(&wizard, action).await
}

async fn quit(wizard: Shared) -> Answer {
    let answer = stop(wizard.clone()).await;
    tokio::spawn(async move {
        tokio::time::sleep(QUIT_DELAY).await;
        wizard.quit.notify_one();
    });
    answer
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FileKind {
    Receipt,
    Proof,
    Frozen,
}

/// One of the current document's files, for the author to save elsewhere.
async fn file(wizard: Shared, Path(kind): Path<FileKind>) -> Result<Response, Failure> {
    let document = with_state(&wizard, |state| Ok(state.assignment()?.document())).await?;
    let document = document.ok_or_else(|| invalid("Choose the document first."))?;
    let path = match kind {
        FileKind::Receipt => disk::with_suffix(&document, receipt::SUFFIX),
        FileKind::Proof => disk::with_suffix(&document, proof::SUFFIX),
        FileKind::Frozen => frozen_path(&document),
    };
    Ok(web::attachment(&folder_name(&path), web::stream_file(&path).await.map_err(for_author)?))
}
