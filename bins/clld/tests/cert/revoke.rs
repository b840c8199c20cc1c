use crate::{ALICE, Shell};

#[test]
fn openssl_honours_the_list_of_every_key_type() {
    for key_type in ["ed25519", "p256", "rsa2048"] {
        let shell = Shell::new();
        shell.ok(&format!(
            "clld cert ca --dir ca --name lab --key-type {key_type}
             for host in lost kept; do clld cert issue --ca ca {ALICE} --out $host; done
             clld cert revoke --ca ca lost/host.crt
             clld cert verify ca/revoked.crl"
        ));
        let text = shell
            .ok("openssl crl -in ca/revoked.crl -CAfile ca/ca.crt -noout -text -crlnumber 2>&1");
        assert!(
            ["verify OK", "Version 2", "crlNumber=0x01"].iter().all(|part| text.contains(part)),
            "{text}"
        );
        let openssl =
            "openssl verify -x509_strict -crl_check -CAfile ca/ca.crt -CRLfile ca/revoked.crl";
        shell.ok(&format!("{openssl} kept/host.crt; clld cert verify --ca ca kept/host.crt"));
        shell.fails(&format!("{openssl} lost/host.crt"), 2, "certificate revoked");
        shell.refuses("clld cert verify --ca ca lost/host.crt", "has been revoked");
    }
}

#[test]
fn a_revocation_follows_the_key() {
    let shell = Shell::office();
    shell.ok("openssl pkey -in alice/host.key -pubout > key
        clld cert issue --ca ca --name alias --mac 02:00:00:00:00:09 --slaac --public-key key --out alias
        clld cert revoke --ca ca alice");
    shell.refuses("clld cert verify --ca ca/ca.crt alias/host.crt", "\"alias\" has been revoked");
    shell.refuses("clld cert renew --ca ca alias", "alias/host.crt: the key of");
    shell
        .refuses(&format!("clld cert issue --ca ca {ALICE} --public-key key --out new"), "revoked");
    shell.ok(&format!(
        "clld cert issue --ca ca {ALICE} --out new; cmp ca/revoked.crl new/revoked.crl"
    ));
}

#[test]
fn a_dhcp_server_loses_both_keys_and_twice_is_harmless() {
    let shell = Shell::office();
    assert!(
        shell
            .ok("cp server/host.crt copy.crt; clld cert revoke --ca ca copy.crt")
            .contains("rotate-dhcp")
    );
    shell.refuses("clld cert verify --ca ca server/dhcp.crt", "has been revoked");
    let before = shell.snapshot();
    assert!(shell.ok("clld cert revoke --ca ca server").contains("revoked already"));
    assert_eq!(shell.snapshot(), before);
}

#[test]
fn a_host_cannot_take_a_neighbour_with_it() {
    let shell = Shell::office();
    shell.ok("cat alice/host.crt >> laptop/host.crt");
    shell.refuses("clld cert revoke --ca ca laptop", "several hosts");
}

#[test]
fn a_new_ca_takes_over_the_revocations_of_the_old() {
    let shell = Shell::office();
    shell.ok("clld cert ca --dir new --name next; clld cert renew --ca new --previous-ca ca alice
        clld cert revoke --ca ca alice/host.crt.old; clld cert verify --ca new alice/host.crt
        for twice in 1 2; do clld cert revoke --ca new ca/revoked.crl; done");
    shell.refuses("clld cert verify --ca new alice/host.crt", "has been revoked");
    assert_eq!(shell.inspect("new/revoked.crl")["number"], 1);
}

#[test]
fn commands_at_once_lose_no_revocation() {
    let shell = Shell::new();
    shell.ok(&format!(
        "clld cert ca --dir ca --name lab
         for n in $(seq 12); do clld cert issue --ca ca {ALICE} --out $n; done
         for n in $(seq 12); do clld cert revoke --ca ca $n & done; wait"
    ));
    let list = shell.inspect("ca/revoked.crl");
    assert_eq!((&list["number"], list["keys_sha256"].as_array().unwrap().len()), (&12.into(), 12));
}

#[test]
fn a_list_is_never_lost() {
    let shell = Shell::office();
    shell.ok(&format!(
        "clld cert ca --dir other --name lab; clld cert issue --ca other {ALICE} --out stranger
         clld cert revoke --ca other stranger; clld cert revoke --ca ca alice; cp ca/revoked.crl good"
    ));
    shell.refuses("clld cert revoke --ca ca laptop stranger", "stranger/host.crt: no CA in");
    shell.refuses("clld cert revoke --ca ca ca/ca.crt", "is a CA");
    shell.refuses("trap '' XFSZ; ulimit -f 0; clld cert revoke --ca ca laptop", "ca/revoked.crl: ");
    for damage in
        ["head -c 300 good", "true", "cat other/revoked.crl", "sed '4y/ABCDEFG/BCDEFGA/' good"]
    {
        shell.ok(&format!("{damage} > ca/revoked.crl"));
        shell.refuses("clld cert revoke --ca ca laptop", "ca/revoked.crl: ");
        shell.refuses("clld cert renew --ca ca alice", "ca/revoked.crl: ");
    }

    shell.ok("cat other/ca.crt >> ca/ca.crt; cat other/revoked.crl good > ca/revoked.crl
        clld cert revoke --ca ca laptop");
    let lists = shell.inspect_all("ca/revoked.crl");
    assert_eq!(lists.iter().map(|list| &list["number"]).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn an_intermediate_revokes_only_below_a_trusted_root() {
    let shell = Shell::new();
    shell.ok(&format!(
        "mkdir ca; clld cert ca --dir namesake --name root
         openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout root.key -out root.crt
         openssl req -x509 -newkey ed25519 -nodes -subj /O=Lab/CN=branch -keyout ca/ca.key -out branch.crt \
             -CA root.crt -CAkey root.key -addext \
             extendedKeyUsage=2.25.288440138592348799498851287420011178222.1
         cat branch.crt root.crt > ca/ca.crt; cat branch.crt namesake/ca.crt > orphan.crt
         clld cert issue --ca ca {ALICE} --out alice
         clld cert revoke --ca ca alice
         clld cert verify --ca alice ca/revoked.crl"
    ));
    shell.refuses(
        "clld cert verify --ca orphan.crt ca/revoked.crl",
        "no trusted CA signed the revocation list",
    );
}
