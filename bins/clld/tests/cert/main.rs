//! `clld cert`, with OpenSSL as the second opinion.

mod dhcp;
mod existing_ca;
mod intermediate;
mod issue;
mod policy;
mod records;
mod renew;
mod revoke;
mod roster;

use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const ALICE: &str = "--name alice --mac 02:00:00:00:00:01 --ip 192.0.2.1/24";
const SERVER: &str =
    "--name server --mac 02:00:00:00:00:02 --ip 192.0.2.2/24 --dhcp-server 192.0.2.128/25";
const LAPTOP: &str = "--name laptop --mac 02:00:00:00:00:03 --dhcp";

/// The command that runs the real binary with its clock `offset` off.
fn clld_at(offset: &str) -> String {
    format!("{} '{}'", cll_lab::faketime::at(offset), env!("CARGO_BIN_EXE_clld"))
}

struct Shell(TempDir);

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the folders `ca`, `alice`, `laptop` and `server`.
    fn office() -> Self {
        let shell = Self::new();
        shell.ok(&format!(
            "clld cert ca --dir ca --name lab
             clld cert issue --ca ca {ALICE} --ip 2001:db8::1/64 --router --out alice
             clld cert issue --ca ca {LAPTOP} --out laptop
             clld cert issue --ca ca {SERVER} --out server"
        ));
        shell
    }

    fn snapshot(&self) -> String {
        self.ok("find . | sort; find . -type f -exec sha256sum {} + | sort")
    }

    /// Every item in `file`.
    #[track_caller]
    fn inspect_all(&self, file: &str) -> Vec<Value> {
        let report = self.ok(&format!("clld cert inspect --json '{file}'"));
        serde_json::Deserializer::from_str(&report).into_iter().map(Result::unwrap).collect()
    }

    #[track_caller]
    fn inspect(&self, file: &str) -> Value {
        self.inspect_all(file).swap_remove(0)
    }

    /// The name and state of each key in the records of `ca`.
    #[track_caller]
    fn states(&self, ca: &str) -> Vec<String> {
        let list = self.ok(&format!("clld cert list --json --ca {ca}"));
        let state = |key: &Value| format!("{} {}", key["name"], key["state"]).replace('"', "");
        serde_json::from_str::<Vec<Value>>(&list).unwrap().iter().map(state).collect()
    }

    /// Like `fails`, and no file may change.
    #[track_caller]
    fn refuses(&self, script: &str, expected: &str) {
        let before = self.snapshot();
        self.fails(script, 1, expected);
        assert_eq!(self.snapshot(), before, "{script}");
    }

    fn run(&self, script: &str) -> Output {
        let script = format!("clld() {{ '{}' \"$@\"; }}\n{script}", env!("CARGO_BIN_EXE_clld"));
        Command::new("sh").args(["-ec", &script]).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        let output = self.run(script);
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails(&self, script: &str, code: i32, expected: &str) {
        let output = self.run(script);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && message.contains(expected),
            "{script}\n{message}"
        );
    }
}
