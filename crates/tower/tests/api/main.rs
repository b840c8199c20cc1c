//! The layer as its users apply it.

mod bodies;
mod browser;
mod client;
mod load;
mod replicas;
mod samples;
mod solutions;

use std::time::Duration;

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Request, StatusCode, request::Builder},
    response::Response,
    routing::any,
};
use cll_puzzles::Control;
use cll_tower::{
    CHALLENGE_HEADER, Challenge, Config, PassConfig, PuzzleLayer, Puzzles, REFUSAL_HEADER, Refusal,
    SOLUTION_HEADER, Secret, Work,
};
use tower_service::Service;

const WORK: Work = Work::from_hashes(64);
const SECOND: Duration = Duration::from_secs(1);

/// A layer that always asks for a little work, unless `change` says otherwise.
fn layer(change: impl FnOnce(&mut Config)) -> PuzzleLayer {
    let user = |request: &axum::http::request::Parts| {
        request.headers.get("user").map_or(Vec::new(), |user| user.as_bytes().to_vec())
    };
    let mut config = Config::default().bind_to(user);
    config.min_work = WORK;
    change(&mut config);
    PuzzleLayer::new(config).unwrap()
}

/// Answers every request with its own body.
fn echo(layer: &PuzzleLayer) -> Router {
    Router::new().fallback(async |body: Body| body).layer(layer.clone())
}

fn login() -> Builder {
    Request::post("/login")
}

async fn send_body(app: &Router, request: Builder, body: impl Into<Body>) -> Response {
    app.clone().call(request.body(body.into()).unwrap()).await.unwrap()
}

async fn send(app: &Router, request: Builder) -> Response {
    send_body(app, request, Body::empty()).await
}

async fn text(response: Response) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}

fn refusal(response: &Response) -> Option<Refusal> {
    let refusal = response.extensions().get::<Refusal>().copied();
    let header = response.headers().get(REFUSAL_HEADER).map(|label| label.to_str().unwrap());
    assert_eq!(
        (header, response.status().is_success()),
        (refusal.map(Refusal::label), refusal.is_none())
    );
    refusal
}

/// Asks for the challenge of `request`, and solves it.
async fn solution_for(app: &Router, request: Builder) -> String {
    let response = send(app, request.header(CHALLENGE_HEADER, "?")).await;
    let challenge = Challenge::from_headers(response.headers()).unwrap().unwrap();
    challenge.puzzle.solve(&challenge.binding, &Control::new()).unwrap().to_string()
}

async fn solved_login(app: &Router) -> Builder {
    login().header(SOLUTION_HEADER, solution_for(app, login()).await)
}

/// The value of a metric, which is named without `cll_tower_`.
fn metric(layer: &PuzzleLayer, name: &str) -> u64 {
    cll_lab::gate::metric(&layer.metrics().replace("cll_tower_", "cll_gate_"), name)
}
