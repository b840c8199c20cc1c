//! The real command, with curl, OpenSSL, nginx and Chromium as its counterparts. All on loopback.

#![cfg(unix)]

mod browser;
mod commands;
mod crashes;
mod lms;
mod outage;
mod pages;
mod proxies;
mod samples;
mod server;
mod term;
mod wizard;

use std::{
    collections::HashMap,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Output},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_submit::Time;
use serde_json::Value;
use tempfile::TempDir;

const SOLVE: &str = "osrtlp solve essay.txt --puzzle course/puzzle.pem --author Ada --allow-sleep";
const VERIFY: &str = "osrtlp verify essay.txt --dir course";

const ROSTER: &str = "id,name,email
1,Ada Lovelace,ada@example.edu
2,Wei Zhang,wei@example.edu
3,Wei Zhang,zhang@example.edu
4,Émile Borel,emile@example.edu
";

/// Any machine is faster than this, however loaded.
const SLOW: u64 = 5000;

/// No machine is as fast as this.
const FAST: u64 = 1_000_000_000;

fn in_seconds(seconds: i64) -> Time {
    let (now, distance) = (SystemTime::now(), Duration::from_secs(seconds.unsigned_abs()));
    Time::from(if seconds < 0 { now - distance } else { now + distance })
}

#[track_caller]
fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A folder with `essay.txt`, in which scripts run.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        fs::create_dir(desk.path("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_osrtlp"), desk.path("bin/osrtlp")).unwrap();
        fs::write(desk.path("essay.txt"), "Finished.\n").unwrap();
        desk
    }

    /// Also with `course`, which is due in `seconds`.
    fn with_course(seconds: i64, rate: u64, options: &str) -> Self {
        let (desk, deadline) = (Self::new(), in_seconds(seconds));
        desk.ok(&format!(
            "osrtlp init --dir course --name 'Essay 1' --deadline {deadline} --rate {rate} {options}"
        ));
        desk
    }

    /// Also with `term`: the assignments `essay1` and `essay2`, due in an hour, and a roster.
    fn with_term() -> Self {
        let (desk, deadline) = (Self::new(), in_seconds(3600));
        desk.write("roster.csv", ROSTER);
        desk.ok(&format!(
            "for n in 1 2; do
                 osrtlp init --dir term/essay$n --name \"Essay $n\" --deadline {deadline} --rate {SLOW}
             done
             osrtlp roster --dir term roster.csv"
        ));
        desk
    }

    /// The term's tokens by student id.
    fn tokens(&self) -> HashMap<String, String> {
        let holders = self.json("osrtlp token --dir term --list --json", 0);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        holders.as_array().unwrap().iter().map(|it| (text(&it["id"]), text(&it["token"]))).collect()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Without the caller's environment, which may name a proxy.
    fn command(&self, script: &str) -> Command {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script]).current_dir(&self.0);
        command.env_clear().env("PATH", path).env("HOME", self.0.path());
        command
    }

    /// Everything that the script printed, once it has ended with `code`.
    #[track_caller]
    fn exits(&self, script: &str, code: i32) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(script).output().unwrap();
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(code), "{script}\n{out}{err}");
        (out, err)
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        self.exits(script, 0).0
    }

    #[track_caller]
    fn says(&self, script: &str, code: i32, expected: &str) {
        let (out, err) = self.exits(script, code);
        assert!(out.contains(expected) || err.contains(expected), "{script}\n{out}{err}");
    }

    #[track_caller]
    fn json(&self, script: &str, code: i32) -> Value {
        serde_json::from_str(&self.exits(script, code).0).unwrap()
    }

    fn start(&self, script: &str) -> Process {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let log = self.path(&format!(".log-{}", COUNT.fetch_add(1, Relaxed)));
        let file = File::create(&log).unwrap();
        let mut command = self.command(&format!("exec {script}"));
        Process {
            child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(),
            log,
        }
    }

    /// The server of `term` or else of `course`, and its address without the last slash.
    fn serve(&self, options: &str) -> (Process, String) {
        self.serve_at("127.0.0.1:0", options)
    }

    fn serve_at(&self, address: &str, options: &str) -> (Process, String) {
        let folder = if self.path("term").exists() { "term" } else { "course" };
        let server =
            self.start(&format!("osrtlp serve --dir {folder} --listen {address} {options}"));
        let url = server.line_after("Upload page: ").trim_end_matches('/').to_owned();
        (server, url)
    }
}

/// Is killed when it is dropped.
struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Waits for a whole line with `marker`, and returns the rest of it.
    #[track_caller]
    fn line_after(&self, marker: &str) -> String {
        wait_for(marker, || {
            Some(self.output().split_once(marker)?.1.split_once('\n')?.0.to_owned())
        })
    }

    /// The squarings in each whole line of `--json`.
    fn counts(&self) -> Vec<u64> {
        let count = |line| serde_json::from_str::<Value>(line).ok()?["squarings"].as_u64();
        self.output().lines().filter_map(count).collect()
    }

    fn interrupt(&self) {
        let kill = format!("kill -INT {}", self.child.id());
        assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    fn ends_with(&mut self, code: i32) {
        let status = wait_for("the end", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.output());
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("{}", self.output());
        }
    }
}

/// An address where nothing listens yet. Its host is its own, so no other test can take the port.
fn vacant_address() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(2);
    let host = if cfg!(target_os = "linux") { COUNT.fetch_add(1, Relaxed) } else { 1 };
    let socket = std::net::TcpListener::bind(format!("127.0.0.{host}:0")).unwrap();
    socket.local_addr().unwrap().to_string()
}

/// One field of each object in a list, as text.
fn column(rows: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    rows.as_array().unwrap().iter().map(|row| text(&row[field])).collect()
}

/// Spread evenly below `limit`, in no order.
fn moment(round: u32, limit: Duration) -> Duration {
    limit.mul_f64((f64::from(round) * 0.618_034).fract())
}
