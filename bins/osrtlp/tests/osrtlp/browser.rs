//! Headless Chromium, through WebDriver.

use serde_json::json;

use super::*;

pub(crate) struct Browser<'a> {
    desk: &'a Desk,
    agent: ureq::Agent,
    session: String,
    _driver: Process,
}

impl<'a> Browser<'a> {
    pub(crate) fn new(desk: &'a Desk) -> Self {
        desk.says("chromedriver --version", 0, "ChromeDriver");
        let driver = desk.start("chromedriver --port=0");
        let port = driver.line_after("started successfully on port ");
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(Duration::from_secs(120))).build().new_agent();
        let session = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let mut browser = Self { desk, agent, session, _driver: driver };
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
            "--window-size=1280,1050",
        ];
        let prefs = json!({ "download.default_directory": desk.path("downloads") });
        let options = json!({ "goog:chromeOptions": { "args": args, "prefs": prefs } });
        let created = browser.call("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session += &format!("/{}", created["sessionId"].as_str().unwrap());
        browser
    }

    fn try_call(&self, path: &str, body: Value) -> Value {
        let response = self.agent.post(format!("{}{path}", self.session)).send(body.to_string());
        let text = response.unwrap().body_mut().read_to_string().unwrap();
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        let value = self.try_call(path, body);
        assert!(value["error"].is_null(), "{path}: {}", value["message"]);
        value
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self.call("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{id}/{action}"), body);
    }

    pub(crate) fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub(crate) fn enter(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({}));
        self.act(selector, "value", json!({ "text": text }));
    }

    #[track_caller]
    pub(crate) fn choose(&self, selector: &str, file: &str) {
        self.act(selector, "value", json!({ "text": self.desk.path(file) }));
    }

    /// Waits until the expression is true. While a page loads, it may fail.
    #[track_caller]
    pub(crate) fn until(&self, expression: &str) {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        wait_for(expression, || {
            (self.try_call("/execute/sync", script.clone()) == true).then_some(())
        });
    }

    #[track_caller]
    pub(crate) fn shows(&self, text: &str) {
        self.until(&format!("document.body.innerText.includes({})", json!(text)));
    }

    /// Leaves a picture in `target/tmp`, for whoever changes a page.
    pub(crate) fn screenshot(&self, name: &str) {
        let (session, folder) = (&self.session, env!("CARGO_TARGET_TMPDIR"));
        self.desk.ok(&format!(
            "curl -sS {session}/screenshot | cut -d '\"' -f 4 | base64 -d > '{folder}/osrtlp-{name}.png'"
        ));
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.session).call();
    }
}
