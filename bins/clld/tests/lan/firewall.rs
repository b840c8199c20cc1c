//! Rules that name the raw interface are named in their turn.

use crate::*;

fn stale_rules(host: &Host) -> Vec<String> {
    let findings = status(host)["findings"].as_array().unwrap().clone();
    let stale = findings.iter().filter(|finding| finding["kind"] == "stale_rule");
    stale
        .map(|finding| finding["message"].as_str().unwrap().split(" names").next().unwrap().into())
        .collect()
}

#[test]
fn run_status_and_doctor_name_each_rule_that_no_longer_applies() {
    let office = Office::new();
    let alice = &office.alice;
    alice.sh(r#"nft -f - <<END
        table inet filter {
            chain exact { iifname "eth0" tcp dport 5432 reject; }
            chain wildcard { oifname "eth*" counter; }
            chain by_index { iif eth0 counter; }
            chain in_set { iifname { "eth0", "wlan0" } counter; }
            chain in_pair { tcp dport . iifname { 22 . "eth0", 23 . "wlan0" } counter; }
            chain negated { iifname != "eth0" counter; iifname != "cll0" counter; }
            chain fine_both { iifname { "eth0", "cll0" } counter; }
            chain fine_copied { iifname "eth0" tcp dport { 1, 2 } drop; iifname "cll0" tcp dport { 1, 2 } drop; }
            chain fine_other { iifname "eth01" drop; iifname "eth" drop; }
        }
        table netdev early { chain hooked { type filter hook ingress device eth0 priority 0; }; }
END
        iptables-nft -A INPUT -i eth0 -p tcp --dport 25 -j DROP
        ip rule add priority 100 iif eth0 table 7; ip -6 rule add priority 101 oif eth0 table 7
        ip rule add priority 102 iif eth0 table 8; ip rule add priority 103 iif cll0 table 8"#);
    let mut expected = vec![
        "`inet filter exact`",
        "`inet filter wildcard`",
        "`inet filter by_index`",
        "`inet filter in_set`",
        "`inet filter in_pair`",
        "`inet filter negated`",
        "chain `netdev early hooked`",
        "`ip filter INPUT`",
        "rule 100 of `ip rule`",
        "rule 101 of `ip -6 rule`",
    ];
    // Newer kernels are built without the legacy tables.
    let legacy = "export XTABLES_LOCKFILE=lock
        iptables-legacy -A OUTPUT -o eth0 -j ACCEPT; iptables-legacy -A OUTPUT -o cll0 -j ACCEPT
        iptables-legacy -N own; iptables-legacy -A own -i lo; iptables-legacy -A own -i eth+ -j DROP
        ip6tables-legacy -A FORWARD -o eth0 -j DROP";
    if alice.run("sh", &["-ec", legacy]).status.success() {
        expected.push("rule 2 of `iptables-legacy -t filter -S own`");
        expected.push("rule 1 of `ip6tables-legacy -t filter -S FORWARD`");
    }

    let before_the_start = failure(alice, "doctor --dir host1 --interface eth0");
    let daemon = start(alice);
    for text in
        [before_the_start, daemon.log(), warnings(alice), failure(alice, "doctor --dir host1")]
    {
        assert_has(&text, &expected);
        assert_eq!(text.matches("write it for cll0 too").count(), expected.len(), "{text}");
    }
}

#[test]
fn a_rule_that_is_loaded_later_is_named_until_it_is_written_for_the_tap() {
    let office = Office::new();
    let (alice, _daemon) = (&office.alice, start(&office.alice));
    alice.sh("nft 'add table ip late; add chain ip late input; add rule ip late input iifname eth0 drop'");
    wait_until("it is named", || stale_rules(alice).len() == 1);
    assert_eq!(stale_rules(alice), ["the nftables rule with handle 2 in chain `ip late input`"]);
    alice.sh("nft add rule ip late input iifname cll0 drop");
    reload(alice);
    assert_eq!(warnings(alice), "[]");
}
