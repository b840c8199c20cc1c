use crate::{ALICE, Shell, clld_at};

#[test]
fn only_the_dates_change_and_no_private_key_is_needed() {
    let shell = Shell::office();
    let files = ["alice/host.crt", "laptop/host.crt", "server/host.crt", "server/dhcp.crt"];
    let before = files.map(|file| shell.inspect(file));
    shell.ok("rm */host.key server/dhcp.key
        clld cert renew --ca ca --valid-for 700d alice laptop server
        for file in laptop/dhcp.secret server/dhcp.secret; do clld cert verify --ca ca $file; done
        openssl verify -CAfile ca/ca.crt */host.crt server/dhcp.crt");
    for (file, mut old) in files.into_iter().zip(before) {
        assert_eq!(shell.inspect(&format!("{file}.old")), old);
        let new = shell.inspect(file);
        assert!(new["not_after"].as_str() > old["not_after"].as_str());
        for field in ["not_before", "not_after", "serial"] {
            old[field] = new[field].clone();
        }
        assert_eq!(new, old);
    }
    assert_eq!(shell.ok("stat -c %a */dhcp.secret* | uniq"), "600\n");
}

#[test]
fn a_ca_is_replaced_even_after_it_has_expired() {
    let (shell, earlier) = (Shell::new(), clld_at("-2y"));
    shell.ok(&format!(
        "{earlier} cert ca --dir old --name lab --valid-for 30d
         for host in alice bob lost; do {earlier} cert issue --ca old {ALICE} --out $host; done
         clld cert revoke --ca old lost
         clld cert ca --dir new --name lab"
    ));
    shell.refuses("clld cert verify alice/host.crt", "has expired");
    shell.refuses("clld cert renew --ca new alice", "--previous-ca");
    shell.refuses("clld cert renew --ca new --previous-ca old lost", "revoked");
    shell.ok("clld cert renew --ca new --previous-ca old alice; cat old/ca.crt >> new/ca.crt");
    shell.refuses("clld cert renew --ca new lost", "--previous-ca");
    shell.ok("clld cert renew --ca new --previous-ca old alice bob
        for host in alice bob; do clld cert verify $host/host.crt; done");
    for bundle in ["alice/ca.crt", "bob/ca.crt"] {
        assert_eq!(
            shell.inspect_all(bundle),
            [shell.inspect("old/ca.crt"), shell.inspect("new/ca.crt")]
        );
    }
}

#[test]
fn a_server_keeps_its_master_keys_under_a_new_ca() {
    let shell = Shell::office();
    shell.ok("rm server/*.key; clld cert ca --dir new --name next
        clld cert renew --ca new --previous-ca ca server laptop
        clld cert verify --ca new laptop/dhcp.secret");
    let both = [shell.inspect("new/dhcp.secret"), shell.inspect("ca/dhcp.secret")];
    assert_eq!(shell.inspect_all("server/dhcp.secret"), both);
}

#[test]
fn a_folder_gains_nothing_by_what_it_holds() {
    let shell = Shell::office();
    shell.ok(&format!(
        "clld cert ca --dir own --name lab; clld cert issue --ca own {ALICE} --out forged"
    ));
    shell
        .refuses("clld cert renew --ca ca forged", "forged/host.crt: the CA in ca did not sign it");

    shell.ok("cp server/dhcp.crt alice");
    shell.refuses("clld cert renew --ca ca alice", "not a lease key of \"alice\"");
    shell.ok("rm alice/dhcp.crt; cp laptop/dhcp.secret alice
        clld cert renew --ca ca alice; cmp laptop/dhcp.secret alice/dhcp.secret");

    shell.ok("mkdir copy; cp server/*.crt copy; cp alice/host.key copy/dhcp.key");
    shell.fails("clld cert renew --ca ca copy", 0, "got no DHCP master keys");
    shell.ok("test ! -e copy/dhcp.secret; ln -s ../ca/dhcp.secret copy");
    shell.refuses("clld cert renew --ca ca copy", "is a link");

    shell.ok("cp ca/ca.key saved; ln -sf ../ca/ca.key alice/host.crt.old; ln -s ../ca/ca.key alice/.host.crt.new
        clld cert renew --ca ca alice; cmp saved ca/ca.key");
}

#[test]
fn a_stolen_master_key_does_not_earn_its_successor() {
    let shell = Shell::office();
    shell
        .ok("mkdir thief; cp server/*.crt server/dhcp.secret thief; clld cert rotate-dhcp --ca ca");
    shell.fails("clld cert renew --ca ca thief", 0, "got no DHCP master keys");
    shell.ok("cmp thief/dhcp.secret server/dhcp.secret");
}

#[test]
fn a_server_is_not_renewed_without_its_lease_key() {
    let shell = Shell::office();
    shell.ok("mkdir copy; cp server/host.crt copy");
    shell.refuses("clld cert renew --ca ca copy", "lease key must be renewed too");
}

#[test]
fn a_full_disk_changes_nothing() {
    Shell::office().refuses("trap '' XFSZ; ulimit -f 1; clld cert renew --ca ca laptop", "laptop/");
}

#[test]
fn a_refused_folder_holds_up_no_other_and_the_new_files_are_named() {
    let shell = Shell::office();
    shell.ok("clld cert revoke --ca ca alice; mkdir empty");
    let output = shell.run("clld cert renew --ca ca alice empty laptop server");
    let [said, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(1));
    assert!(errors.contains("alice/host.crt: the key of") && errors.contains("empty/host.crt"));
    for files in ["files: host.crt, dhcp.secret\n", "files: dhcp.crt, dhcp.secret, host.crt\n"] {
        assert!(said.contains(files), "{said}");
    }
    assert_eq!(shell.ok("ls */host.crt.old"), "laptop/host.crt.old\nserver/host.crt.old\n");
}
