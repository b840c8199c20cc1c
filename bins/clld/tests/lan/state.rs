//! A full disk is a clear error, and never an open interface.

use crate::*;

/// A tiny disk as Alice's state folder, which only the commands of [`Disk::command`] see.
struct Disk(Process);

impl Disk {
    fn full(host: &Host, options: &str) -> Self {
        let script = format!(
            "mkdir host1/state; mount -t tmpfs -o {options} none host1/state; echo ready; exec sleep 100"
        );
        let disk = Self(host.spawn("unshare", &["--mount", "sh", "-ec", &script]));
        disk.0.wait_for("ready");
        disk.fill(host);
        disk
    }

    fn command(&self, command: &str) -> String {
        format!("exec nsenter --target {} --mount --wd {command}", self.0.id())
    }

    fn fill(&self, host: &Host) {
        host.sh(&self.command("sh -c '! head -c 1M /dev/zero > host1/state/filler'"));
    }

    fn clld(&self, host: &Host, arguments: &str) -> Process {
        host.spawn("sh", &["-c", &self.command(&format!("{CLLD} {arguments} --dir host1"))])
    }

    fn says(&self, host: &Host, arguments: &str, code: i32) -> String {
        let process = self.clld(host, arguments);
        assert_eq!(process.wait().code(), Some(code));
        process.log()
    }
}

#[test]
fn a_first_start_closes_the_interface_and_takes_nothing_off() {
    // Without room for the record, and without room even for the lock.
    for options in ["size=16k", "size=16k,nr_inodes=2"] {
        let office = Office::new();
        let (alice, before) = (&office.alice, network_state(&office.alice));
        let disk = Disk::full(alice, options);
        let error = disk.says(alice, "run --interface eth0", 1);
        assert_has(&error, &["host1/state/", "No space left", "eth0 is closed"]);
        assert_cannot_ping(&office.bob, ip(1));
        disk.says(alice, "down --interface eth0", 0);
        assert_eq!(network_state(alice), before);
    }
}

#[test]
fn a_disk_that_fills_later_stops_neither_a_restart_nor_down() {
    let office = Office::new();
    let (alice, _bob) = (&office.alice, start(&office.bob));
    let disk = Disk::full(alice, "size=16k");
    let free = || alice.sh(&disk.command("rm host1/state/filler"));
    disk.says(alice, "run --interface eth0", 1);
    free();
    for _ in 0..2 {
        let daemon = disk.clld(alice, "run --interface eth0");
        daemon.wait_for("is up");
        disk.fill(alice);
        kill(&daemon);
    }

    let daemon = disk.clld(alice, "run --interface eth0");
    daemon.wait_for("is up");
    alice.sh("ip link set eth0 down; ip link set eth0 name lan0 up");
    // The log has one such line a minute, which may be about another file.
    daemon.wait_for("No space left");
    let warning = "WARNING: host1/state/interface.json: No space left";
    wait_until(warning, || disk.says(alice, "status", 0).contains(warning));
    assert_pings(alice, ip(2));
    free();
    wait_until("it is written", || !disk.says(alice, "status", 0).contains("No space"));

    disk.fill(alice);
    disk.says(alice, "down", 0);
    assert!(!is_guarded(alice, "lan0"));
    assert_has(&alice.sh("ip address show lan0"), &["192.0.2.1/24"]);
}
