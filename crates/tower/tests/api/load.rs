//! The work and the queue follow the load. The clock is tokio's, paused.

use tokio::{task::JoinHandle, time::sleep};

use super::*;

const MOMENT: Duration = Duration::from_millis(1);

/// Two places, and a route that takes as many seconds as its path says.
fn service(change: impl FnOnce(&mut Config)) -> (PuzzleLayer, Router) {
    let layer = layer(|config| {
        (config.puzzles, config.concurrency) = (Puzzles::Auto, 2);
        change(config);
    });
    let route = async |request: Request<Body>| {
        sleep(request.uri().path()[1..].parse::<u32>().unwrap() * SECOND).await
    };
    (layer.clone(), Router::new().fallback(route).layer(layer))
}

async fn start(app: &Router, request: Builder) -> JoinHandle<Option<Refusal>> {
    let app = app.clone();
    let task = tokio::spawn(async move { refusal(&send(&app, request).await) });
    sleep(MOMENT).await;
    task
}

async fn solved(app: &Router, path: &str) -> Builder {
    Request::get(path).header(SOLUTION_HEADER, solution_for(app, Request::get(path)).await)
}

#[tokio::test(start_paused = true)]
async fn the_layer_is_invisible_until_its_places_are_taken_and_again_soon_after() {
    let (layer, app) = service(|_| {});
    let first = start(&app, Request::get("/3")).await;
    assert_eq!(layer.demand(), None);
    let second = start(&app, Request::get("/3")).await;
    assert_eq!(refusal(&send(&app, Request::get("/0")).await), Some(Refusal::Required));
    assert_eq!(refusal(&send(&app, solved(&app, "/0").await).await), None);
    assert_eq!((first.await.unwrap(), second.await.unwrap()), (None, None));
    sleep(2 * SECOND).await;
    let response = send(&app, Request::get("/0")).await;
    assert_eq!((refusal(&response), response.headers().get(CHALLENGE_HEADER)), (None, None));
    assert_eq!(metric(&layer, r#"admitted_total{by="idle"}"#), 3);
}

#[tokio::test(start_paused = true)]
async fn waiting_solvers_raise_the_work_and_a_stock_of_old_solutions_then_waits_behind() {
    let (layer, app) = service(|config| config.queue_timeout = 60 * SECOND);
    let _busy = [start(&app, Request::get("/5")).await, start(&app, Request::get("/50")).await];
    let stock = start(&app, solved(&app, "/9").await).await;
    for _ in 0..3 {
        sleep(SECOND).await;
        assert_eq!(layer.demand(), Some(WORK.doubled()));
    }
    assert_eq!(refusal(&send(&app, solved(&app, "/0").await).await), None);
    assert!(!stock.is_finished());
}

#[tokio::test(start_paused = true)]
async fn passes_wait_behind_solutions_and_raise_no_work() {
    let (layer, app) = service(|config| {
        (config.puzzles, config.max_queued) = (Puzzles::Always, 1);
        config.pass = Some(PassConfig::default());
    });
    let cookie = send(&app, solved(&app, "/0").await).await.headers()["set-cookie"].clone();
    let holder = || Request::get("/4").header("cookie", &cookie);
    let [_first, _second, queued] =
        [start(&app, holder()).await, start(&app, holder()).await, start(&app, holder()).await];
    sleep(2 * SECOND).await;
    assert_eq!((layer.demand(), metric(&layer, "queued")), (Some(WORK), 1));
    assert_eq!(refusal(&send(&app, solved(&app, "/0").await).await), None);
    assert_eq!(queued.await.unwrap(), Some(Refusal::Busy));
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_turn_does_not_come_gets_a_new_challenge() {
    let (_, app) = service(|_| {});
    let _busy = [start(&app, Request::get("/9")).await, start(&app, Request::get("/9")).await];
    let response = send(&app, solved(&app, "/0").await).await;
    assert_eq!((response.status().as_u16(), refusal(&response)), (503, Some(Refusal::Busy)));
    assert!(response.headers().contains_key(CHALLENGE_HEADER));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_hangs_up_keeps_its_place_while_the_route_works_and_leaves_the_queue() {
    let (layer, app) = service(|_| {});
    for path in ["/3", "/1000", "/1000"] {
        start(&app, solved(&app, path).await).await.abort();
    }
    for (seconds, running) in [(1, 2), (3, 1), (7, 0)] {
        sleep(seconds * SECOND).await;
        assert_eq!(metric(&layer, "running"), running);
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_panics_gives_its_place_back() {
    let (layer, app) = service(|_| {});
    assert!(start(&app, Request::get("/no-number")).await.await.unwrap_err().is_panic());
    assert_eq!(metric(&layer, "running"), 0);
}
