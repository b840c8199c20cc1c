//! The example's routes.

use std::collections::HashMap;

use axum::{
    Form, Router,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use cll_tower::PuzzleLayer;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; require-trusted-types-for 'script'";

pub(crate) fn router(puzzles: PuzzleLayer) -> Router {
    let style = ([(header::CONTENT_TYPE, "text/css")], include_str!("style.css"));
    Router::new()
        .route(
            "/",
            get(async || page(StatusCode::OK, "Try the user alice and the password sesame.")),
        )
        .route("/login", post(login).route_layer(puzzles.clone()))
        .route("/cll-puzzle.js", get(cll_tower::script))
        .route("/style.css", get(style))
        .route("/metrics", get(async move || puzzles.metrics() + "# EOF\n"))
}

/// A real site would check a slow hash of the password here, which is the cost that puzzles protect.
async fn login(Form(form): Form<HashMap<String, String>>) -> Response {
    let field = |name| form.get(name).map(String::as_str);
    match (field("user"), field("password")) {
        (Some("alice"), Some("sesame")) => {
            page(StatusCode::OK, "Welcome, alice. You are signed in.")
        }
        _ => page(StatusCode::FORBIDDEN, "The user or the password is wrong."),
    }
}

fn page(status: StatusCode, message: &'static str) -> Response {
    let html = Html(include_str!("page.html").replace("{message}", message));
    (status, [(header::CONTENT_SECURITY_POLICY, POLICY)], html).into_response()
}
