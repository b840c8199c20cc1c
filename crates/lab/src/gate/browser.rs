use std::{os::unix::fs::MetadataExt, process::Command, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::lan::{Process, wait_until};

/// Headless Chromium, which can reach only loopback, driven through WebDriver.
#[derive(Debug)]
pub struct Browser {
    session: String,
    _driver: Process,
    _folder: TempDir,
}

impl Browser {
    /// Starts chromedriver and the browser.
    pub fn start() -> Self {
        let (folder, started) = (tempfile::tempdir().unwrap(), "successfully on port ");
        let life = Duration::from_secs(600);
        let driver = Process::spawn("chromedriver", &["--port=0"], folder.path(), life);
        driver.wait_for(started);
        let log = driver.log();
        let port = log.split_once(started).unwrap().1.split('.').next().unwrap();
        let sessions = format!("http://127.0.0.1:{port}/session");

        let flags = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage \
                     --disable-background-networking --disable-component-update --no-proxy-server";
        let mut args: Vec<_> = flags.split_whitespace().collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        args.extend(is_root.then_some("--no-sandbox"));
        let wanted =
            json!({ "goog:chromeOptions": { "args": args }, "timeouts": { "script": 120_000 } });
        let created =
            send("POST", &sessions, &json!({ "capabilities": { "alwaysMatch": wanted } }));
        let id = created["sessionId"].as_str().unwrap_or_else(|| panic!("{created}"));
        Self { session: format!("{sessions}/{id}"), _driver: driver, _folder: folder }
    }

    /// Loads a page.
    pub fn open(&self, url: &str) {
        send("POST", &format!("{}/url", self.session), &json!({ "url": url }));
    }

    /// The value of a JavaScript expression, once it has resolved, or the error as an object.
    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        send("POST", &format!("{}/execute/sync", self.session), &script)
    }

    /// Waits until the page shows `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(&format!("the page shows {text:?}"), || {
            self.evaluate("document.body.innerText")
                .as_str()
                .is_some_and(|page| page.contains(text))
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send("DELETE", &self.session, &json!({}));
    }
}

fn send(method: &str, url: &str, body: &Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args([
        "-qs",
        "--noproxy",
        "*",
        "-m",
        "150",
        "-X",
        method,
        "--json",
        &body.to_string(),
        url,
    ]);
    let reply = serde_json::from_slice::<Value>(&curl.output().unwrap().stdout);
    reply.unwrap_or_default().get_mut("value").map(Value::take).unwrap_or_default()
}
