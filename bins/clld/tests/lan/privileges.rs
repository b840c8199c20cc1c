//! What the daemon can still do once it is up.

use std::collections::BTreeMap;

use crate::*;

const READ_ANY_FILE: u64 = 1 << 2;
const NET_ADMIN: u64 = 1 << 12;
const NET_RAW: u64 = 1 << 13;

/// The permitted capabilities of each thread that has any.
fn capabilities(daemon: &Process) -> BTreeMap<String, u64> {
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.id())).unwrap();
    let all = threads.map(|thread| {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        assert_eq!(field("NoNewPrivs:"), "1");
        (field("Name:").to_owned(), u64::from_str_radix(field("CapPrm:"), 16).unwrap())
    });
    all.filter(|(_, permitted)| *permitted != 0).collect()
}

#[test]
fn each_thread_keeps_only_what_it_needs() {
    let office = Office::new();
    office.configure(&office.alice, "metrics = '127.0.0.1:9107'");
    let script = format!("umask 0; exec {CLLD} run --dir host1 --interface eth0");
    let daemon = office.alice.spawn("sh", &["-c", &script]);
    daemon.wait_for("is up");
    status(&office.alice); // by now every thread has started
    let expected = [
        ("clld", NET_ADMIN | NET_RAW),
        ("groups", NET_ADMIN),
        ("renewal", NET_RAW | READ_ANY_FILE),
        ("link", NET_ADMIN | NET_RAW),
        ("reload", NET_ADMIN | READ_ANY_FILE),
        ("state", READ_ANY_FILE),
    ];
    let expected = expected.map(|(name, permitted)| (name.to_owned(), permitted)).into();
    wait_until("the rest have none", || capabilities(&daemon) == expected);

    let limits = office.alice.sh(&format!("grep core /proc/{}/limits | tr -s ' '", daemon.id()));
    assert_has(&limits, &["size 0 0"]);
    assert_eq!(office.alice.sh("stat -c %a host1/state/* | sort -u"), "600\n");
    // Its own user, with its capabilities but not that of a debugger, cannot look inside.
    let peek = format!("! setpriv --bounding-set -sys_ptrace readlink /proc/{}/cwd", daemon.id());
    office.alice.sh(&peek);
}

#[test]
fn a_reload_reads_its_folder_and_what_that_linked_to_and_nothing_else() {
    let office = Office::new();
    let alice = &office.alice;
    // In a user namespace there is no other user to give the files to.
    alice.sh("mkdir vault elsewhere; mv host1/host.key vault; ln -s ../vault/host.key host1
              cp -p vault/host.key elsewhere; chmod 700 host1 vault
              chown -R 1234 host1 vault || true");
    let daemon = start(alice);
    alice.sh("cp -p vault/host.key vault/next.key; ln -sf ../vault/next.key host1/host.key");
    reload(alice);

    if !daemon.log().contains("no Landlock") {
        alice.sh("ln -sf ../elsewhere/host.key host1/host.key");
        assert_has(&failure(alice, "reload --dir host1"), &["host1/host.key", "restart clld"]);
    }
}

#[test]
fn it_works_in_a_user_namespace() {
    let office = Office::new();
    let script = format!(
        "ip link add eth0 address 02:00:00:00:00:01 up type veth peer name far; ip link set far up
         timeout 30 {CLLD} run --dir host1 --interface eth0 --confirm-within 20s 2> log &
         for try in $(seq 400); do grep -q 'is up' log && break; sleep 0.05; done
         for command in confirm reload doctor down; do {CLLD} $command --dir host1; done
         wait $!; ! grep -v 'clld confirm' log | grep WARN"
    );
    let output = office.alice.run("unshare", &["-Urn", "sh", "-ec", &script]);
    assert!(output.status.success(), "{output:?}");
}
