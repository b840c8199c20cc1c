//! What the submission server and the wizard share: the listener, headers and error answers.

mod listener;
mod short_reads;
mod throttle;

use std::{path::Path, sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    body::Body,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
pub(crate) use listener::Listener;
use maud::{DOCTYPE, Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tokio_util::io::ReaderStream;

pub(crate) use self::throttle::Limits;
use crate::error::{Error, InFile, Kind, Result, internal};

/// How long a request's body may be silent.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Adds the style sheet, and the headers that every answer has.
pub(crate) fn finish(router: Router) -> Router {
    let harden = async |mut response: Response| {
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-store"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    };
    router
        .route("/style.css", get(async || text("text/css", include_str!("style.css"))))
        .layer(middleware::map_response(harden))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler")]
pub(crate) fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn text(media_type: &str, body: impl Into<String>) -> Response {
    ([(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], body.into()).into_response()
}

/// The relative link from the page at `path` to the service's root. All links begin with it, so
/// that the pages work under any sub-path of a reverse proxy.
pub(crate) fn link_to_root(path: &str) -> String {
    format!("./{}", "../".repeat(path.matches('/').count().saturating_sub(1)))
}

/// Maud escapes whatever is spliced in.
pub(crate) fn page(root: &str, title: &str, wide: bool, content: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (root) "style.css" };
            }
            body { main.wide[wide] { (content) } }
        }
    };
    text("text/html", document)
}

/// A message as a sentence. A path or an address at its start keeps its case.
pub(crate) fn sentence(message: &str) -> String {
    let first_word = message.split(' ').next().unwrap_or_default();
    let mut text = message.trim_end_matches('.').to_owned() + ".";
    if !first_word.is_empty() && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        text[..1].make_ascii_uppercase();
    }
    text
}

pub(crate) fn is_from_browser(headers: &HeaderMap) -> bool {
    header_text(headers, header::ACCEPT).contains("text/html")
}

pub(crate) async fn stream_file(path: &Path) -> Result<Response> {
    let file = tokio::fs::File::open(path).await.in_file(path)?;
    let length = [(header::CONTENT_LENGTH, file.metadata().await.in_file(path)?.len())];
    Ok((length, Body::from_stream(ReaderStream::with_capacity(file, 1 << 16))).into_response())
}

/// A download, which a browser never shows as a page of ours.
pub(crate) fn attachment(name: &str, body: impl IntoResponse) -> Response {
    attachment_or(name, name, body)
}

/// Clients that do not understand names outside ASCII get `fallback`, with those letters replaced.
pub(crate) fn attachment_or(name: &str, fallback: &str, body: impl IntoResponse) -> Response {
    let plain = fallback.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    let exact = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let disposition = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}");
    let media_type = "application/octet-stream".to_owned();
    ([(header::CONTENT_DISPOSITION, disposition), (header::CONTENT_TYPE, media_type)], body)
        .into_response()
}

/// An uploaded file as people save it: UTF-8, or UTF-16 with a byte order mark. Our formats are
/// ASCII, so bytes of a legacy code page can only be in the text around them.
pub(crate) fn file_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// A form's field, unless it was left blank.
pub(crate) fn filled_in(text: String) -> Option<String> {
    Some(text).filter(|text| !text.trim().is_empty())
}

pub(crate) fn header_text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION).split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// Runs work that waits for the disk or the CPU.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(internal)?
}

pub(crate) async fn unless_stalled<T>(read: impl Future<Output = T>) -> Result<T> {
    let stalled = |_| Kind::Stalled.because("the upload stalled; send it again");
    tokio::time::timeout(STALL_TIMEOUT, read).await.map_err(stalled)
}

/// The header in which a solver names its puzzle, by which a term finds the assignment.
pub(crate) const PUZZLE_HEADER: HeaderName = HeaderName::from_static("osrtlp-puzzle");

/// An error as a client sees it.
#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            Kind::Invalid | Kind::Misdirected => StatusCode::BAD_REQUEST,
            Kind::Unconfirmed => StatusCode::CONFLICT,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Stalled => StatusCode::REQUEST_TIMEOUT,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::Full => StatusCode::INSUFFICIENT_STORAGE,
            Kind::DiskFull => {
                tracing::error!("{error}");
                let message = "the server's disk is full; keep your solver running, and tell the \
                               instructor";
                return Self { status: StatusCode::INSUFFICIENT_STORAGE, message: message.into() };
            }
            Kind::Internal => {
                tracing::error!("{error}");
                let message = "that failed on the server, whose log says why; try again".to_owned();
                return Self { status: StatusCode::INTERNAL_SERVER_ERROR, message };
            }
        };
        Self { status, message: error.to_string() }
    }
}

impl Failure {
    /// The message on a page, with a link to `back`.
    pub(crate) fn page(&self, root: &str, back: &str) -> Response {
        let title =
            if self.status == StatusCode::NOT_FOUND { "Not found" } else { "That did not work" };
        let content = html! {
            h1 { (title) }
            section {
                p.notice.bad #error role="alert" { (sentence(&self.message)) }
                .actions { a.button href=(back) { "Back" } }
            }
        };
        (self.status, page(root, title, false, content)).into_response()
    }

    /// A page for a browser that asked for `path`, and JSON for any other client.
    pub(crate) fn answer(self, headers: &HeaderMap, path: &str) -> Response {
        let root = link_to_root(path);
        if is_from_browser(headers) { self.page(&root, &root) } else { self.into_response() }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Extension(self.clone()), Json(json!({ "error": self.message })))
            .into_response()
    }
}
