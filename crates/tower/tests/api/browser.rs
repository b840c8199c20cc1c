//! The solver and the example's login page in Chromium.

#[path = "../../../../examples/login/site.rs"]
mod site;

use axum::{
    response::{Html, Redirect},
    routing::{get, post},
};
use cll_lab::{gate::Browser, lan::wait_until};
use tokio::{net::TcpListener, runtime::Runtime};

use super::*;

/// Counts the workers that start and end, and all that the page's policy blocks.
const WATCH: &str = "(seen = { started: 0, ended: 0, replies: 0, blocked: [] },
    addEventListener('securitypolicyviolation', (event) => seen.blocked.push(event.blockedURI)),
    Worker = class extends Worker {
        constructor(...all) {
            super(...all);
            seen.started++;
            this.addEventListener('message', () => seen.replies++);
        }
        terminate() { seen.ended++; super.terminate(); }
    }, null)";

const FORMS: &str = r#"<!doctype html><script src="/cll-puzzle.js"></script>
    <form id="upload" method="post" action="/echo?a=b%20c" enctype="multipart/form-data" data-cll-puzzle>
        <input name="action" value="an upload"><button>Go</button></form>
    <form id="long" action="/nowhere" data-cll-puzzle><textarea name="text"></textarea>
        <button name="choice" value="second" formaction="/echo" formmethod="post">Go</button></form>
    <form id="search" action="/echo" data-cll-puzzle><input name="q" value="cats"><button>Go</button></form>"#;

fn serve(runtime: &Runtime, app: Router) -> String {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, app).into_future());
    origin
}

fn sign_in(browser: &Browser, password: &str) {
    let fill =
        format!("(form => {{ form.user.value = 'alice'; form.password.value = '{password}'; }})");
    browser
        .evaluate(&format!("{fill}(document.forms[0]), document.querySelector('button').click()"));
}

/// One test, since a browser takes seconds to start.
#[test]
fn in_chromium() {
    let (runtime, browser) = (Runtime::new().unwrap(), Browser::start());
    the_login_page_solves_under_its_strict_policy(&runtime, &browser);
    progress_is_shown_and_can_be_cancelled(&runtime, &browser);
    every_kind_of_form_and_fetch_gets_through(&runtime, &browser);
    a_protected_page_loads_and_then_its_pass_suffices(&runtime, &browser);
}

fn the_login_page_solves_under_its_strict_policy(runtime: &Runtime, browser: &Browser) {
    let layer = PuzzleLayer::new(Config::default()).unwrap();
    browser.open(&serve(runtime, site::router(layer.clone())));
    sign_in(browser, "wrong");
    browser.wait_for("password is wrong");
    wait_until("the solver has loaded", || browser.evaluate("!!window.cllPuzzle") == true);
    sign_in(browser, "sesame");
    browser.wait_for("Welcome, alice");
    assert_eq!(metric(&layer, r#"admitted_total{by="solution"}"#), 2);
}

fn progress_is_shown_and_can_be_cancelled(runtime: &Runtime, browser: &Browser) {
    let most = Work::from_hashes(1 << 30);
    let layer = layer(|config| (config.min_work, config.max_work) = (most, most));
    browser.open(&serve(runtime, site::router(layer.clone())));
    browser.evaluate(WATCH);
    // Cancels at the first report, so that even a lucky search has hardly a chance to end first.
    browser.evaluate(
        "new MutationObserver(([{ target: bar }], observer) => {
            observer.disconnect();
            window.shown = [bar.value > 0, bar.ariaLabel, document.querySelector('[role=status]').textContent];
            bar.parentNode.querySelector('button').click();
        }).observe(document.forms[0], { subtree: true, attributeFilter: ['value'] })",
    );
    sign_in(browser, "sesame");
    browser.wait_for("Cancelled.");
    let working = "Checking your browser…";
    assert_eq!(browser.evaluate("shown"), serde_json::json!([true, working, working]));
    let seen = browser.evaluate("seen");
    assert!(seen["replies"] != 0 && seen["started"] == seen["ended"], "{seen}");
    assert_eq!(seen["blocked"], serde_json::json!([]));
    assert_eq!(metric(&layer, r#"admitted_total{by="solution"}"#), 0);
}

fn every_kind_of_form_and_fetch_gets_through(runtime: &Runtime, browser: &Browser) {
    let layer = layer(|_| {});
    let echo = async |request: Request<Body>| {
        let uri = request.uri().to_string();
        format!("{uri} {}", text(Response::new(request.into_body())).await)
    };
    let no_workers =
        ([("content-security-policy", "worker-src 'none'; script-src 'self'")], Html(FORMS));
    let app = Router::new()
        .route("/echo", any(echo))
        .route("/moved", post(Redirect::to("/echo")))
        .layer(layer.clone())
        .route("/", get(Html(FORMS)))
        .route("/no-workers", get(no_workers));
    let origin = serve(runtime, app);
    for (page, form, expected) in [
        ("/", "upload", &["/echo?a=b%20c&cll-solution=", "an upload"][..]),
        ("/", "long", &["xxx&choice=second"]),
        ("/", "search", &["&q=cats"]),
        ("/no-workers", "search", &["&q=cats"]),
    ] {
        browser.open(&format!("{origin}{page}"));
        browser.evaluate("document.querySelector('textarea').value = 'x'.repeat(20000)");
        browser.evaluate(&format!("document.querySelector('#{form} button').click()"));
        expected.iter().for_each(|text| browser.wait_for(text));
    }

    browser.open(&origin);
    let fetch = |path| format!("cllPuzzle.fetch('{path}', {{ method: 'POST', body: 'a body' }})");
    assert_eq!(
        browser.evaluate(&format!("{}.then(it => it.text())", fetch("/echo"))),
        "/echo a body"
    );
    // The redirect's target refuses, and the POST must not be repeated for that.
    assert_eq!(browser.evaluate(&format!("{}.then(it => it.status)", fetch("/moved"))), 403);
    assert_eq!(metric(&layer, r#"admitted_total{by="solution"}"#), 6);
}

fn a_protected_page_loads_and_then_its_pass_suffices(runtime: &Runtime, browser: &Browser) {
    let layer = layer(|config| config.pass.insert(PassConfig::default()).secure = false);
    let pages = Router::new().route("/one", get("page one")).route("/two", get("page two"));
    let origin = serve(
        runtime,
        pages.route_layer(layer.clone()).route("/cll-puzzle.js", get(cll_tower::script)),
    );
    for page in ["one", "two"] {
        browser.open(&format!("{origin}/{page}"));
        browser.wait_for(&format!("page {page}"));
    }
    assert_eq!(metric(&layer, "challenges_total"), 1);
}
