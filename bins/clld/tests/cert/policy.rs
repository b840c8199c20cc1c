//! `inspect` and `verify` on a site policy.

use cll_pki::{SitePolicy, pem};

use crate::Shell;

#[test]
fn a_policy_is_shown_and_is_trusted_only_unchanged_and_under_its_root() {
    let shell = Shell::office();
    shell.ok("echo \"mode = 'enforce'\" > site.toml; clld cert policy --ca ca site.toml");
    assert_eq!(shell.inspect("ca/policy.pem")["settings"], "mode = 'enforce'\n");
    assert!(shell.ok("clld cert inspect ca/policy.pem").contains("mode = 'enforce'"));
    assert!(shell.ok("clld cert verify ca/policy.pem").contains("is trusted"));

    shell.ok("clld cert ca --dir other --name other");
    shell.fails("clld cert verify --ca other ca/policy.pem", 1, "a root that the bundle lacks");

    let mut der = SitePolicy::from_pem(&shell.ok("cat ca/policy.pem")).unwrap().der().to_vec();
    let at = der.windows(7).position(|it| it == b"enforce").unwrap();
    der[at] = 0x1b;
    shell.ok(&format!("echo '{}' > ca/policy.pem", pem::encode("CLL SITE POLICY", &der)));
    assert!(shell.ok("clld cert inspect ca/policy.pem").contains("mode = ' nforce'"));
    shell.fails("clld cert verify ca/policy.pem", 1, "signature");
}

#[test]
fn a_revoked_intermediates_policy_is_not_trusted() {
    let shell = Shell::office();
    shell.ok("clld cert intermediate --ca ca --dir branch --name branch --policy
              touch site.toml; clld cert policy --ca branch site.toml
              clld cert verify --ca ca branch/policy.pem
              clld cert revoke --ca ca --name branch");
    shell.fails("clld cert verify --ca ca branch/policy.pem", 1, "has been revoked");
}
