//! Bodies are read no sooner than they must be, and reach the route whole.

use axum::{body::Bytes, http::HeaderMap};
use http_body_util::{
    BodyExt,
    channel::{Channel, Sender},
};
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::time::{Instant, sleep};

use super::*;

fn form() -> Builder {
    login().header("content-type", "application/x-www-form-urlencoded; charset=UTF-8")
}

/// A body that has these chunks so far, and ends when its sender is dropped.
async fn open_body<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Sender<Bytes, std::io::Error>, Body) {
    let (mut sender, body) = Channel::new(1 << 16);
    for chunk in chunks {
        sender.send_data(Bytes::copy_from_slice(chunk)).await.unwrap();
    }
    (sender, Body::new(body))
}

#[tokio::test(start_paused = true)]
async fn garbage_is_refused_without_waiting_for_the_body() {
    let (app, start) = (echo(&layer(|_| {})), Instant::now());
    let wrong = solution_for(&app, Request::post("/other")).await;
    let long = [b'x'; (16 << 10) + 1];
    for (request, sent, expected) in [
        (form().header(SOLUTION_HEADER, "garbage"), &b""[..], Refusal::Malformed),
        (form().header(SOLUTION_HEADER, &b"\xff"[..]), b"", Refusal::Malformed),
        (form().header(SOLUTION_HEADER, &wrong), b"", Refusal::WrongBinding),
        (form().uri("/login?cll-solution=garbage"), b"", Refusal::Malformed),
        (login(), b"", Refusal::Required),
        (form(), b"cll-solution=garbage&", Refusal::Malformed),
        (form(), &long, Refusal::Required),
    ] {
        let (_sender, body) = open_body([sent]).await;
        assert_eq!(refusal(&send_body(&app, request, body).await), Some(expected));
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_form_field_is_found_however_the_body_is_cut_and_the_route_gets_every_byte(
        before in "(cll-solution=&)?([a-z%+=]{0,40}&){0,4}",
        after in "(&[a-z]{1,3000}){0,12}",
        chunk in prop_oneof![1usize..9, 1usize..40_000],
        read_ahead in prop_oneof![Just(0), Just(100), Just(1 << 20)],
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let app = echo(&layer(|config| config.read_ahead = read_ahead));
            let sent = format!("{before}cll-solution={}{after}", solution_for(&app, form()).await);
            let (_, body) = open_body(sent.as_bytes().chunks(chunk)).await;
            assert_eq!(text(send_body(&app, form(), body).await).await, sent);
        });
    }
}

#[tokio::test]
async fn a_field_must_end_within_16_kib() {
    let app = echo(&layer(|_| {}));
    for (len, expected) in [(16 << 10, None), ((16 << 10) + 1, Some(Refusal::Required))] {
        for after in ["", "&more=1"] {
            let field = format!("&cll-solution={}", solution_for(&app, form()).await);
            let body = "x".repeat(len - field.len()) + &field + after;
            assert_eq!(refusal(&send_body(&app, form(), body).await), expected);
        }
    }
}

#[tokio::test]
async fn trailers_and_errors_reach_the_route() {
    let app = echo(&layer(|config| config.puzzles = Puzzles::Auto));
    let trailers = HeaderMap::from_iter([(REFUSAL_HEADER, "a trailer".try_into().unwrap())]);
    let (mut sender, body) = open_body([&b"data"[..]]).await;
    sender.send_trailers(trailers.clone()).await.unwrap();
    let echoed = send_body(&app, login(), body).await.into_body().collect().await.unwrap();
    assert_eq!(echoed.trailers(), Some(&trailers));

    let (sender, body) = open_body([&b"data"[..]]).await;
    sender.abort(std::io::Error::other("cut short"));
    let echoed = send_body(&app, login(), body).await.into_body().collect().await;
    assert!(echoed.unwrap_err().to_string().contains("cut short"));
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_holds_no_place_and_times_out() {
    let layer = layer(|config| (config.puzzles, config.concurrency) = (Puzzles::Auto, 1));
    let app = Router::new().fallback(async |_: Bytes| ()).layer(layer.clone());
    let (_sender, body) = open_body([&b"a start"[..]]).await;
    let meanwhile = async {
        sleep(SECOND).await;
        assert_eq!((metric(&layer, "running"), layer.demand()), (0, None));
    };
    let (response, ()) = tokio::join!(send_body(&app, login(), body), meanwhile);
    assert_eq!(
        (response.status(), refusal(&response)),
        (StatusCode::REQUEST_TIMEOUT, Some(Refusal::TimedOut))
    );
}
