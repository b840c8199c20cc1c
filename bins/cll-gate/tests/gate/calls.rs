//! Wrong calls and bad files.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, path::Path, process::Command};

use super::GATE;

/// The exit code, and all that it printed.
fn call(folder: &Path, command: &str) -> (Option<i32>, String) {
    let mut shell = Command::new("timeout");
    shell.args(["20", "sh", "-c", command, GATE]).current_dir(folder);
    let output = shell.output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn each_mistake_is_named_with_its_exit_code() {
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (taken, free) = (taken.local_addr().unwrap(), cll_lab::gate::unused_address());
    let serve = format!("exec \"$0\" serve --listen 127.0.0.1:0 --backend {free}");
    for (command, code, words) in [
        (format!("{serve} --low 40"), 2, "low threshold is 40"),
        (format!("{serve} --share 101"), 2, "0 to 100"),
        (format!("{serve} --allow 10.0.0/8"), 2, "192.0.2.0/24"),
        (format!("{serve} --idle-timeout 0s"), 2, "idle connection"),
        (format!("{serve} --idle-timeout 18446744073709551615s1000ms"), 2, "like 500ms"),
        (format!("{serve} --scheme square-root --max-work 2^40"), 2, "square roots"),
        (format!("{serve} --authenticated-only"), 2, "--clients"),
        (format!("{serve} --beacon-unicast {free}"), 2, "--beacon-trust"),
        (format!("{serve} --replay-store 127.0.0.1:6379"), 2, "like redis://127.0.0.1"),
        (format!("CLL_GATE_REPLAY_STORE=oops {serve}"), 2, "like redis://127.0.0.1"),
        (format!("{serve} --replay-store-required"), 2, "needs --replay-store"),
        (format!("{serve} --clients missing.pub"), 1, "missing.pub: "),
        (format!("{serve} --metrics {taken}"), 1, "cannot listen on 127.0.0.1:"),
        (format!("ulimit -n 1024; {serve}"), 1, "only 1024 are allowed"),
        (format!("\"$0\" serve --listen {free} --backend {free}"), 1, "the gate itself"),
        (format!("\"$0\" connect --listen {free} --server 127.0.0.1"), 1, "example.org:443"),
        ("\"$0\" keygen --out key --bits 1024".to_owned(), 2, "2048"),
    ] {
        let (status, output) = call(folder.path(), &command);
        assert!(status == Some(code) && output.contains(words), "{command}: {status:?} {output}");
    }
}

#[test]
fn keys_are_private_and_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, field) in [("", "private_key"), ("--secret", "secret")] {
        let keygen = || call(folder.path(), &format!("\"$0\" keygen --out keys --json {flags}"));
        let report: serde_json::Value = serde_json::from_str(&keygen().1).unwrap();
        let path = folder.path().join(report[field].as_str().unwrap());
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let (before, (status, output)) = (fs::read(&path).unwrap(), keygen());
        assert!(status == Some(1) && output.contains("never overwritten"), "{output}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}
