//! The CA's records: `list`, `import`, `revoke --name`, and the warnings that come from them.

use serde_json::Value;

use crate::{ALICE, LAPTOP, Shell, clld_at};

const FIRST_RELEASE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/host/tests/samples/v1");

#[test]
fn each_key_is_listed_once_with_its_state() {
    let (shell, earlier) = (Shell::new(), clld_at("-2y"));
    shell.ok(&format!(
        "{earlier} cert ca --dir ca --name lab
         {earlier} cert issue --ca ca --name old --mac 02:00:00:00:00:07 --slaac --out old
         clld cert issue --ca ca {ALICE} --valid-for 30d --out alice
         clld cert issue --ca ca {LAPTOP} --out laptop; clld cert revoke --ca ca laptop"
    ));
    assert_eq!(shell.states("ca"), ["alice expiring", "laptop revoked", "old expired"]);
    shell.ok("clld cert renew --ca ca alice old");
    assert_eq!(shell.states("ca"), ["alice valid", "laptop revoked", "old valid"]);

    let listed: Value = serde_json::from_str(&shell.ok("clld cert list --ca ca --json")).unwrap();
    let mut alice = shell.inspect("alice/host.crt");
    alice["state"] = "valid".into();
    for from_issuer in ["last_contact", "policy", "has_current_policy"] {
        alice[from_issuer] = Value::Null;
    }
    assert_eq!(listed[0], alice);
    let (table, field) = (shell.ok("clld cert list --ca ca"), |name| alice[name].as_str().unwrap());
    let (end, key) = (field("not_after"), &field("key_sha256")[..16]);
    assert_eq!(
        table.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>(),
        ["alice", "valid", end, key, "02:00:00:00:00:01", "host", "192.0.2.1", "-", "-"]
    );
    shell.refuses("clld cert list --ca alice", "give the CA's folder");
}

#[test]
fn a_name_revokes_every_key_of_one_machine_and_never_two_machines() {
    let shell = Shell::office();
    shell.ok(&format!(
        "clld cert issue --ca ca {ALICE} --out again
         clld cert issue --ca ca --name laptop --mac 02:00:00:00:00:09 --dhcp --out spare
         clld cert revoke --ca ca --name alice --name server"
    ));
    let states = |laptop| {
        [
            "alice revoked",
            "alice revoked",
            laptop,
            "laptop valid",
            "server revoked",
            "server revoked",
        ]
    };
    assert_eq!(shell.states("ca"), states("laptop valid"));
    shell.fails(
        "openssl verify -crl_check -CAfile ca/ca.crt -CRLfile ca/revoked.crl again/host.crt",
        2,
        "revoked",
    );

    let key = shell.inspect("laptop/host.crt")["key_sha256"].as_str().unwrap()[..16].to_owned();
    shell.refuses(
        "clld cert revoke --ca ca --name laptop",
        &format!("--key {key}  (02:00:00:00:00:03"),
    );
    shell.refuses("clld cert revoke --ca ca --name Lap", "but one has \"laptop\"");
    shell.refuses("clld cert revoke --ca ca --name \"' OR 1 --\"", "no certificate has the name");
    shell.refuses(&format!("clld cert revoke --ca ca --key {}", &key[..7]), "at least 8 digits");
    shell.ok(&format!("clld cert revoke --ca ca --key {}", key.to_uppercase()));
    assert_eq!(shell.states("ca"), states("laptop revoked"));
}

#[test]
fn a_ca_of_the_first_release_imports_its_hosts() {
    let shell = Shell::new();
    shell.ok(&format!(
        "cp -r '{FIRST_RELEASE}' v1; mv v1/ca ca; clld cert ca --dir other --name other
         clld cert issue --ca other {ALICE} --out stranger"
    ));
    assert!(shell.ok("clld cert list --ca ca").contains("clld cert import"));
    shell.refuses("clld cert revoke --ca ca --name alice", "clld cert import");
    shell.fails("clld cert import --ca ca stranger v1", 1, "stranger/host.crt: no CA in");
    let again = shell.ok("clld cert import --ca ca v1/server v1/alice/host.crt");
    assert_eq!(again, "New certificates: 0. Known already: 3.\n");
    shell.ok("clld cert revoke --ca ca --name server");
    assert_eq!(
        shell.states("ca").join(", "),
        "alice valid, archive valid, gateway valid, laptop valid, phone valid, server revoked, \
         server revoked, stolen revoked"
    );
}

#[test]
fn a_dock_and_wifi_under_one_name_are_revoked_together() {
    let shell = Shell::office();
    shell.ok("clld cert issue --ca ca --name laptop --mac 02:00:00:00:00:09 --dhcp --out wifi");
    shell.refuses("clld cert revoke --ca ca --name laptop", "--all");
    shell.ok("clld cert revoke --ca ca --name laptop --all");
    assert_eq!(shell.states("ca")[..3], ["alice valid", "laptop revoked", "laptop revoked"]);
}

#[test]
fn what_two_hosts_share_is_warned_of_unless_it_floats_or_one_is_revoked() {
    let shell = Shell::office();
    let warnings = |n: u8, options: &str| {
        let issue =
            format!("clld cert issue --ca ca --name h{n} --mac 02:00:00:00:01:{n:02} --out h{n}");
        shell.ok(&format!("{issue} {options} 2>&1 > /dev/null"))
    };
    let warns = |n, options, expected| {
        let said = warnings(n, options);
        assert!(said.contains(expected), "{said}");
    };
    warns(1, "--ip 2001:DB8:0::1/64", "2001:db8::1 of \"h1\" is also certified for \"alice\"");
    warns(2, "--ip 192.0.2.200/24", "inside the pool 192.0.2.128/25 of \"server\"");
    warns(3, "--ip 192.0.2.33/24 --dhcp-server 192.0.2.0/30", "192.0.2.1 of \"alice\" is inside");
    assert_eq!(warnings(4, "--floating 192.0.2.99"), "");
    assert_eq!(warnings(5, "--floating 192.0.2.99"), "");
    warns(6, "--ip 192.0.2.99/24", "also certified for \"h4\"");
    shell.ok("clld cert revoke --ca ca alice h1");
    assert_eq!(warnings(7, "--ip 2001:db8::1/64"), "");
    shell.fails(&format!("clld cert issue --ca ca {LAPTOP} --out again"), 0, "with another key");
    let roster = "echo x,020000000003,slaac > x.csv; clld cert issue --ca ca --from x.csv";
    shell.fails(roster, 0, "the MAC 02:00:00:00:00:03 of \"x\" is also certified for \"laptop\"");
}

#[test]
fn damaged_or_newer_records_stop_issuing_but_not_revoking() {
    let shell = Shell::office();
    // SQLite keeps the version at offset 60.
    shell.ok("printf '\\003' | dd of=ca/records.db bs=1 seek=63 conv=notrunc");
    shell.refuses("clld cert list --ca ca", "ca/records.db: it has format version 3");
    shell.ok("cp ca/ca.crt ca/records.db");
    shell.refuses(
        &format!("clld cert issue --ca ca {ALICE} --out new"),
        "records.db: it is damaged",
    );
    shell.refuses("clld cert renew --ca ca alice", "records.db: it is damaged");
    shell.ok("clld cert revoke --ca ca alice; rm ca/records.db; clld cert import --ca ca .");
    assert_eq!(
        shell.states("ca"),
        ["alice revoked", "laptop valid", "server valid", "server valid"]
    );
}

#[test]
fn a_ca_on_read_only_media_still_issues_and_says_that_it_recorded_nothing() {
    let shell = Shell::office();
    let command = format!(
        "unshare -rm sh -ec 'mount --bind -o ro ca ca; $0 cert list --ca ca
             $0 cert renew --ca ca alice' '{}'",
        env!("CARGO_BIN_EXE_clld")
    );
    shell.fails(&command, 0, "nothing was recorded");
    shell.fails(&format!("rm ca/records.db; {command}"), 0, "nothing was recorded");
}

#[test]
fn commands_at_once_lose_no_record() {
    let shell = Shell::office();
    shell.ok("rm ca/records.db
        for n in $(seq 10 19); do
            clld cert issue --ca ca --name $n --mac 02:00:00:00:00:$n --slaac --out $n & jobs=\"$jobs $!\"
            clld cert import --ca ca alice laptop server & jobs=\"$jobs $!\"
        done
        for job in $jobs; do wait $job; done");
    assert_eq!(shell.states("ca").len(), 14);
}

#[test]
fn version_1_of_the_records_is_read_and_continued() {
    let (shell, samples) =
        (Shell::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/ca/tests/samples"));
    shell.ok(&format!("cp -r '{samples}/records-v1' ca"));
    let [listed, expected] = ["clld cert list --ca ca --json", "cat ca/list.json"]
        .map(|command| serde_json::from_str::<Vec<Value>>(&shell.ok(command)).unwrap());
    assert_eq!(listed.len(), expected.len());
    for (listed, expected) in listed.iter().zip(&expected) {
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(&listed[key], value));
    }
    // Only alice's renewal is still valid, and it knows from her first certificate what floats.
    let issue = "clld cert issue --ca ca --name bob --mac 02:00:00:00:00:09 --out bob";
    let said = shell.ok(&format!("{issue} --floating 192.0.2.100,192.0.2.1 2>&1"));
    assert!(said.contains("192.0.2.1 of") && !said.contains("192.0.2.100 of"), "{said}");
}

#[test]
fn version_2_of_the_records_and_a_policy_key_are_read_and_continued() {
    let (shell, samples) =
        (Shell::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/ca/tests/samples"));
    shell.ok(&format!("cp -r '{samples}'/v2/* ."));
    let json = |command: &str| serde_json::from_str::<Value>(&shell.ok(command)).unwrap();
    for ca in ["root", "ca"] {
        let listed = json(&format!("clld cert list --ca {ca} --json"));
        let expected = json(&format!("cat list-{ca}.json"));
        assert_eq!(listed.as_array().unwrap().len(), expected.as_array().unwrap().len());
        for (listed, expected) in
            listed.as_array().unwrap().iter().zip(expected.as_array().unwrap())
        {
            for (key, value) in expected.as_object().unwrap() {
                assert_eq!(listed.get(key), Some(value), "{key}");
            }
        }
    }
    let invited = json("clld cert invite --ca ca --name desk --slaac --json");
    let printed = json("cat invite-phone.json");
    assert!(printed.as_object().unwrap().keys().all(|key| invited[key].is_string()), "{invited}");
    shell.ok(&format!("clld cert policy --ca ca '{FIRST_RELEASE}/../v2/site.toml'"));
    assert_eq!(json("clld cert list --ca ca --json")[0]["has_current_policy"], false);
}
