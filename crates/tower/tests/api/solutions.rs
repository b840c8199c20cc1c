//! What a solution and a pass are good for.

use cll_puzzles::Binding;

use super::*;

#[tokio::test]
async fn a_request_is_challenged_and_its_solution_is_good_once() {
    let layer = layer(|_| {});
    let app = echo(&layer);
    let first = send(&app, login().header("user", "alice")).await;
    assert_eq!((first.status().as_u16(), refusal(&first)), (429, Some(Refusal::Required)));
    assert_eq!(first.headers()["cache-control"], "no-store");
    let Challenge { puzzle, binding, .. } =
        Challenge::from_headers(first.headers()).unwrap().unwrap();
    // As the manual defines it.
    assert_eq!(binding, Binding::new(&[b"cll-tower 1", b"POST", b"/login", b"alice"]));
    assert!(text(first).await.contains("needs the solution"));

    let solution = puzzle.solve(&binding, &Control::new()).unwrap().to_string();
    let request = || login().header("user", "alice").header(SOLUTION_HEADER, &solution);
    assert_eq!(text(send_body(&app, request(), "a body").await).await, "a body");
    assert_eq!(refusal(&send(&app, request()).await), Some(Refusal::Replayed));
    for name in [
        r#"admitted_total{by="solution"}"#,
        r#"refused_total{reason="required"}"#,
        r#"refused_total{reason="replayed"}"#,
    ] {
        assert_eq!(metric(&layer, name), 1, "{name}");
    }
}

#[tokio::test]
async fn a_solution_is_bound_to_the_method_the_whole_path_and_the_context() {
    let inner = Router::new().route("/login", any(async || ())).route_layer(layer(|_| {}));
    let app = Router::new().nest("/a", inner.clone()).nest("/b", inner);
    let solution = solution_for(&app, Request::post("/a/login")).await;
    for (request, expected) in [
        (Request::put("/a/login"), Some(Refusal::WrongBinding)),
        (Request::post("/b/login"), Some(Refusal::WrongBinding)),
        (Request::post("/a/login").header("user", "bob"), Some(Refusal::WrongBinding)),
        (Request::post("/a/login?next=1"), None),
    ] {
        assert_eq!(
            refusal(&send(&app, request.header(SOLUTION_HEADER, &solution)).await),
            expected
        );
    }
}

#[tokio::test]
async fn no_changed_character_of_a_solution_passes() {
    let app = echo(&layer(|_| {}));
    let solution = solution_for(&app, login()).await;
    for position in 0..solution.len() {
        let mut changed = solution.clone().into_bytes();
        changed[position] = if changed[position] == b'B' { b'C' } else { b'B' };
        assert!(refusal(&send(&app, login().header(SOLUTION_HEADER, changed)).await).is_some());
    }
    assert_eq!(
        refusal(&send(&app, Request::post(format!("/login?a=b&cll-solution={solution}"))).await),
        None
    );
}

#[tokio::test]
async fn an_old_puzzle_and_another_layers_puzzle_are_named() {
    let app = echo(&layer(|config| config.puzzle_lifetime = Duration::from_millis(1)));
    let late = solved_login(&app).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(refusal(&send(&app, late).await), Some(Refusal::Expired));
    let foreign = solved_login(&echo(&layer(|_| {}))).await;
    assert_eq!(refusal(&send(&app, foreign).await), Some(Refusal::UnknownSecret));
}

#[tokio::test]
async fn a_pass_spares_its_holder_puzzles_and_is_not_renewed_for_free() {
    let app = echo(&layer(|config| config.pass = Some(PassConfig::default())));
    let solved = send(&app, solved_login(&app).await).await;
    let cookie = solved.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let holder = || Request::get("/other").header("cookie", cookie);
    let response = send(&app, holder()).await;
    assert_eq!((refusal(&response), response.headers().get("set-cookie")), (None, None));
    let in_advance = send(&app, holder().header(CHALLENGE_HEADER, "?")).await;
    assert_eq!(Challenge::from_headers(in_advance.headers()), Ok(None));
    assert_eq!(refusal(&send(&app, holder().header("user", "bob")).await), Some(Refusal::Required));
}

#[tokio::test]
async fn a_browsers_page_repeats_only_a_get_and_quotes_nothing_of_the_request() {
    let app = echo(&layer(|_| {}));
    for (request, is_repeated) in [
        (Request::get("/%3Cmarker%3E?marker"), true),
        (Request::get("/?cll-solution=marker"), false),
        (Request::post("/marker"), false),
    ] {
        let page = text(send(&app, request.header("accept", "text/html,*/*")).await).await;
        assert!(page.starts_with("<!doctype html>") && !page.contains("marker"), "{page}");
        assert_eq!(page.contains("<script"), is_repeated);
    }
    assert!(text(send(&app, Request::get("/cll-puzzle.js")).await).await.contains("cllPuzzle"));
}

#[test]
fn a_senseless_setting_is_named() {
    type Change = fn(&mut Config);
    let changes: [(&str, Change); 7] = [
        ("concurrency", |config| config.concurrency = 0),
        ("min_work", |config| config.max_work = Work::from_hashes(1)),
        ("max_work", |config| config.max_work = Work::from_hashes(1 << 31)),
        ("body_timeout", |config| config.body_timeout = Duration::MAX),
        ("script_path", |config| config.script_path = "/\"><b>".to_owned()),
        ("script_path", |config| config.script_path = "//example.org/x.js".to_owned()),
        ("pass.cookie", |config| {
            config.pass.insert(PassConfig::default()).cookie = "a;b".to_owned()
        }),
    ];
    for (name, change) in changes {
        let mut config = Config::default();
        change(&mut config);
        assert!(PuzzleLayer::new(config).unwrap_err().to_string().starts_with(name));
    }
}
