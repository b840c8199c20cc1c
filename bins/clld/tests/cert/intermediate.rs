//! Making intermediates, revoking them, and recovering from the theft of one's key.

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
