//! After an upgrade, today's commands meet a daemon of version 1 that is still running.

use std::{
    io::{BufRead, BufReader},
    os::unix::net::UnixListener,
    sync::mpsc,
};

use super::*;

/// Answers one client for each of `answers` on a socket of host 1, and then passes its request on.
pub(super) fn stand_in(lan: &Lan, socket: &str, answers: Vec<String>) -> mpsc::Receiver<String> {
    let folder = lan.folder().join("host1/state");
    fs::create_dir_all(&folder).unwrap();
    let (listener, (heard, requests)) =
        (UnixListener::bind(folder.join(socket)).unwrap(), mpsc::channel());
    thread::spawn(move || {
        for answer in answers {
            let (mut client, mut request) = (listener.accept().unwrap().0, String::new());
            BufReader::new(&client).read_line(&mut request).unwrap();
            let _ = heard.send(request);
            client.write_all(answer.as_bytes()).unwrap();
        }
    });
    requests
}

fn recorded(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| read(FILES, &format!("control/{name}.json"))).collect()
}

pub(super) fn heard(requests: &mpsc::Receiver<String>) -> String {
    requests.try_iter().collect()
}

#[test]
fn status_prints_all_that_it_was_told() {
    for name in ["status-server", "status-laptop"] {
        let mut lan = Lan::default();
        let (host, answers) = (lan.add_host(1, 1500), recorded(&[name]));
        let requests = stand_in(&lan, "control.sock", answers.clone());
        assert_says_all(&status(&host), &values(&answers[0])[0], name);
        assert_eq!(heard(&requests), "1 status\n");
    }
}

#[test]
fn reload_tells_success_from_failure() {
    let mut lan = Lan::default();
    let (host, answers) = (lan.add_host(1, 1500), ["reload-failed", "reload", "status-server"]);
    let requests = stand_in(&lan, "control.sock", recorded(&answers));
    assert_has(&failure(&host, "reload --dir host1"), &["clld.toml", "unknown field `ciper`"]);
    reload(&host);
    assert_eq!(heard(&requests), "1 reload\n1 reload\n1 status\n");
}

#[test]
fn status_and_confirm_reach_the_watcher() {
    let mut lan = Lan::default();
    let host = lan.add_host(1, 1500);
    stand_in(&lan, "control.sock", recorded(&["status-laptop"; 2]));
    let requests = stand_in(&lan, "confirm.sock", ["119", "118", "117"].map(String::from).into());
    assert_has(&warnings(&host), &["undone in 119 s"]);
    host.sh(&format!("{CLLD} confirm --dir host1"));
    assert_eq!(heard(&requests), "1 time-left\n1 time-left\n1 confirm\n");
}

#[test]
fn down_asks_the_holder_of_the_lock_to_stop() {
    let mut lan = Lan::default();
    let host = lan.add_host(1, 1500);
    let requests = stand_in(&lan, "control.sock", vec![String::new()]);
    let lock = fs::File::create(lan.folder().join("host1/state/lock")).unwrap();
    lock.lock().unwrap();
    let command = host.spawn(CLLD, &["down", "--dir", "host1", "--interface", "eth0"]);
    assert_eq!(requests.recv_timeout(PATIENCE).unwrap(), "1 stop\n");
    lock.unlock().unwrap();
    assert!(command.wait().success());
}
