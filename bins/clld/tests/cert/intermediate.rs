//! Making intermediates, revoking them, and recovering from the theft of one's key.

use cll_lab::{
    ip,
    lan::{Host, Lan, wait_until},
    mac,
};

use crate::{ALICE, LAPTOP, SERVER, Shell};

/// The CAs `root` and `branch`, and below `branch` the hosts `alice` and `laptop`.
fn site() -> Shell {
    let shell = Shell::new();
    shell.ok(&format!(
        "clld cert ca --dir root --name root
         clld cert intermediate --ca root --dir branch --name branch
         clld cert issue --ca branch {ALICE} --out alice
         clld cert issue --ca branch {LAPTOP} --out laptop
         openssl x509 -in branch/ca.crt -out branch.crt"
    ));
    shell
}

#[test]
fn revoking_an_intermediate_cuts_off_its_hosts_for_openssl_too() {
    for which in ["branch.crt", "--name branch"] {
        let shell = site();
        shell.ok(&format!(
            "openssl verify -x509_strict -CAfile root/ca.crt -untrusted branch.crt alice/host.crt
             clld cert issue --ca root {SERVER} --out server
             clld cert revoke --ca branch laptop; clld cert revoke --ca root {which}
             cat root/revoked.crl branch/revoked.crl > alice/revoked.crl
             clld cert verify --ca alice server/host.crt"
        ));
        shell.refuses("clld cert verify alice/host.crt", "its CA \"branch\" has been revoked");
        let openssl = "openssl verify -crl_check_all -CAfile root/ca.crt -untrusted branch.crt \
                       -CRLfile alice/revoked.crl alice/host.crt";
        shell.fails(openssl, 2, "at 1 depth lookup: certificate revoked");
        assert_eq!(shell.states("root"), ["branch revoked", "server valid", "server valid"]);
        shell.ok("cp alice/revoked.crl branch");
        assert_eq!(shell.states("branch"), ["alice revoked", "laptop revoked"]);
        shell.refuses(&format!("clld cert issue --ca branch {SERVER} --out new"), "been revoked");
    }
}

#[test]
fn an_intermediate_is_revoked_only_from_above_and_only_on_purpose() {
    let shell = site();
    shell.ok(
        "clld cert intermediate --ca root --dir other --name other; cp branch.crt laptop/host.crt",
    );
    shell.refuses("clld cert revoke --ca other branch.crt", "\"branch\" is not below this CA");
    shell.refuses("clld cert revoke --ca branch branch.crt", "\"branch\" is not below this CA");
    shell.refuses("clld cert revoke --ca branch root/ca.crt", "only a CA above it");
    for slip in ["alice/ca.crt", "laptop"] {
        shell.refuses(&format!("clld cert revoke --ca root {slip}"), "is a CA, not a host");
    }
    shell.refuses(
        "clld cert intermediate --ca root --dir new --name root",
        "give the intermediate another",
    );
    shell.refuses("clld cert intermediate --ca branch --dir new --name new", "its path length");
    shell.ok("clld cert intermediate --ca root --dir new --name branch");
    shell.refuses("clld cert revoke --ca root --name branch", "choose one of these");
}

#[test]
fn after_the_theft_of_an_intermediates_key_hosts_keep_their_own() {
    let shell = site();
    shell.ok(&format!(
        "clld cert revoke --ca branch --name laptop
         cp -r branch thief; clld cert revoke --ca thief --name alice; cp thief/revoked.crl alice
         clld cert issue --ca thief {SERVER} --out forged; cp alice/host.key saved.key
         clld cert revoke --ca root --name branch
         clld cert intermediate --ca root --dir new --name 'branch 2'
         clld cert renew --ca new --previous-ca branch alice
         cat root/revoked.crl thief/revoked.crl > alice/revoked.crl
         clld cert verify alice/host.key; cmp saved.key alice/host.key"
    ));
    let renew = "clld cert renew --ca new --previous-ca branch";
    shell.refuses(&format!("{renew} laptop"), "\"laptop\" has been revoked");
    shell.refuses(&format!("{renew} forged"), "a thief may have made it");
    shell.ok("cat branch.crt >> new/ca.crt");
    shell.refuses("clld cert renew --ca new forged", "did not sign it");
}

#[test]
fn running_hosts_drop_a_revoked_intermediates_hosts_and_its_list() {
    const CLLD: &str = env!("CARGO_BIN_EXE_clld");
    let mut lan = Lan::default();
    let [one, two, thief] = [1, 2, 3].map(|n| lan.add_host(n, 1500));
    let clld = |host: &Host, arguments: &str| host.sh(&format!("{CLLD} {arguments}"));
    clld(&one, "cert ca --dir root --name root");
    clld(&one, "cert intermediate --ca root --dir branch --name branch");
    for (n, ca) in [(1, "root"), (2, "root"), (3, "branch")] {
        let (mac, ip) = (mac(n), ip(n));
        clld(&one, &format!("cert issue --ca {ca} --name {n} --mac {mac} --ip {ip}/24 --out {n}"));
        one.sh(&format!("cp branch/ca.crt {n}"));
    }
    let start = |host: &Host| {
        let daemon =
            host.spawn(CLLD, &["run", "--dir", &host.n.to_string(), "--interface", "eth0"]);
        daemon.wait_for("is up on eth0");
        daemon
    };
    let reaches = |from: &Host, to: &Host| {
        from.run("ping", &["-c", "1", "-W", "1", &ip(to.n).to_string()]).status.success()
    };
    let [daemon, _two, _thief] = [&one, &two, &thief].map(start);
    wait_until("all are connected", || reaches(&one, &two) && reaches(&thief, &one));

    clld(&thief, "cert revoke --ca branch 2; cp branch/revoked.crl 3");
    clld(&thief, "reload --dir 3");
    wait_until("the thief has cut a host off", || !reaches(&one, &two));

    clld(&one, "cert revoke --ca root --name branch; cp root/revoked.crl 1");
    clld(&one, "reload --dir 1");
    let is_recovered = || reaches(&one, &two) && !reaches(&thief, &one);
    wait_until("the thief's host and list are out", is_recovered);
    wait_until("the root's list has spread", || !reaches(&thief, &two));
    daemon.signal("SIGTERM");
    daemon.wait();
    let _daemon = start(&one);
    wait_until("that lasts over a restart", is_recovered);
}
