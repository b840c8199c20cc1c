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
        let prefs = json!({ "download.default_directory": desk.path("downloads"), "profile.default_content_setting_values.automatic_downloads": 1 });
        let options = json!({
            "goog:chromeOptions": { "args": args, "prefs": prefs },
            // The tests make their own certificate for nginx.
            "acceptInsecureCerts": true,
        });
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
        // The page may be about to show the element, or to replace it.
        wait_for(selector, || {
            let found =
                self.try_call("/element", json!({ "using": "css selector", "value": selector }));
            let id = found.as_object().filter(|it| it.len() == 1)?.values().next()?.as_str()?;
            self.try_call(&format!("/element/{id}/{action}"), body.clone())["error"]
                .is_null()
                .then_some(())
        });
    }

    pub(crate) fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    /// Activates a button or a link with the Enter key. A click aims at a place, and misses without
    /// an error when a new notice moves the button at that moment.
    #[track_caller]
    pub(crate) fn press(&self, selector: &str) {
        self.act(selector, "value", json!({ "text": "\u{e007}" }));
    }

    /// Ticks a checkbox with the space bar.
    #[track_caller]
    pub(crate) fn tick(&self, selector: &str) {
        self.act(selector, "value", json!({ "text": " " }));
    }

    #[track_caller]
    pub(crate) fn enter(&self, selector: &str, text: &str) {
        self.act(selector, "clear", json!({}));
        self.act(selector, "value", json!({ "text": text }));
    }

    /// `file` may have several lines, each with a file.
    #[track_caller]
    pub(crate) fn choose(&self, selector: &str, file: &str) {
        let paths =
            Vec::from_iter(file.lines().map(|file| self.desk.path(file).display().to_string()));
        self.act(selector, "value", json!({ "text": paths.join("\n") }));
    }

    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    #[track_caller]
    pub(crate) fn lacks(&self, text: &str) {
        let page = self.evaluate("document.body.innerText");
        assert!(!page.as_str().unwrap().contains(text), "{page}");
    }

    /// Presses a button or a link, and waits for the download `name`.
    #[track_caller]
    pub(crate) fn download(&self, selector: &str, name: &str) {
        self.press(selector);
        let path = self.desk.path("downloads").join(name);
        wait_for(name, || fs::metadata(&path).ok().filter(|file| file.len() > 0));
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

    /// Checks that the page fits a phone and a desktop. Leaves a picture of each in `target/tmp`,
    /// for whoever changes a page.
    #[track_caller]
    pub(crate) fn screenshot(&self, name: &str) {
        let (session, folder) = (&self.session, env!("CARGO_TARGET_TMPDIR"));
        for width in [390, 1280] {
            let size =
                json!({ "width": width, "height": 1100, "deviceScaleFactor": 1, "mobile": false });
            self.call(
                "/goog/cdp/execute",
                json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": size }),
            );
            self.desk.ok(&format!(
                "curl -sS {session}/screenshot | cut -d '\"' -f 4 | base64 -d > '{folder}/osrtlp-{name}-{width}.png'"
            ));
            let overflows =
                "[document.documentElement, ...document.querySelectorAll('section, dl')]
                .some((part) => part.scrollWidth > part.clientWidth)";
            assert_eq!(self.evaluate(overflows), false, "{name} at {width} px");
        }
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let script = json!({ "script": "return document.body.innerText", "args": [] });
            eprintln!("The page: {}", self.try_call("/execute/sync", script));
        }
        let _ = self.agent.delete(&self.session).call();
    }
}
