//! The responses that the layer writes itself.

use axum::{
    http::{
        HeaderName, HeaderValue, Method, StatusCode,
        header::{
            ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, RETRY_AFTER,
            X_CONTENT_TYPE_OPTIONS,
        },
        request::Parts,
    },
    response::{Html, IntoResponse, Response},
};

use crate::{CHALLENGE_HEADER, Challenge, REFUSAL_HEADER, Refusal, challenge::header_value};

const SOLVER: &str = include_str!("solver.js");

/// A handler that serves the solver for browsers.
///
/// Route [`Config::script_path`](crate::Config::script_path) to it, unless the layer covers the
/// whole router and so answers that path itself.
pub async fn script() -> Response {
    let headers = [
        (CONTENT_TYPE, "text/javascript; charset=utf-8"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "public, max-age=3600"),
        // A worker runs under its script's policy, so the page's own need not allow WebAssembly.
        (CONTENT_SECURITY_POLICY, "default-src 'none'; script-src 'wasm-unsafe-eval'"),
    ];
    (headers, SOLVER).into_response()
}

/// The answer to a request that asks only for a challenge.
pub(crate) fn challenge_only(challenge: Option<Challenge>) -> Response {
    (StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")], header(challenge), ()).into_response()
}

pub(crate) fn refusal(
    request: &Parts,
    refusal: Refusal,
    challenge: Option<Challenge>,
    script_path: &str,
) -> Response {
    let accept = request.headers.get(ACCEPT).and_then(|value| value.to_str().ok());
    let body = if accept.is_some_and(|accept| accept.contains("text/html")) {
        // Only a GET can be repeated by a page. After any other refusal it could loop for ever.
        let is_repeatable = request.method == Method::GET
            && matches!(refusal, Refusal::Required | Refusal::Expired | Refusal::Replayed);
        let policy = [(CONTENT_SECURITY_POLICY, "default-src 'none'; script-src 'self'")];
        (policy, Html(page(refusal, challenge.filter(|_| is_repeatable), script_path)))
            .into_response()
    } else {
        format!("{refusal}\n").into_response()
    };
    let status = refusal.status();
    let headers = [(CACHE_CONTROL, "no-store"), (REFUSAL_HEADER, refusal.label())];
    let retry = status.is_server_error().then_some([(RETRY_AFTER, "1")]);
    let mut response = (status, headers, retry, header(challenge), body).into_response();
    response.extensions_mut().insert(refusal);
    response
}

fn header(challenge: Option<Challenge>) -> Option<[(HeaderName, HeaderValue); 1]> {
    challenge.map(|challenge| [(CHALLENGE_HEADER, header_value(challenge))])
}

/// Nothing in it comes from the request, and `script_path` was checked to need no escaping.
fn page(refusal: Refusal, challenge: Option<Challenge>, script_path: &str) -> String {
    let (title, content) = match challenge {
        Some(challenge) => (
            "One moment",
            format!(
                "<p>Your browser is doing a little work, which protects this site from floods.</p>\n\
                 <noscript><p>It needs JavaScript to do so.</p></noscript>\n\
                 <script src=\"{script_path}\" data-cll-challenge=\"{challenge}\"></script>"
            ),
        ),
        None => ("Please go back and try again", format!("<p>Reason: {refusal}.</p>")),
    };
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\n\
         <title>{title}</title>\n<h1>{title}</h1>\n{content}\n"
    )
}
