use std::{
    fs,
    process::{Command, Stdio},
};

use cll_lab::lan::wait_until;
use serde_json::{Value, json};

use crate::Shell;

const CLEAN: &str = "\
name,mac,ip,router
gateway,02:ab:00:00:00:01,192.0.2.1/24 2001:db8::1/64,yes
Büro 2,02:ab:00:00:00:02,dhcp,no
";

fn shell_with(list: impl AsRef<[u8]>) -> Shell {
    let shell = Shell::new();
    shell.ok("clld cert ca --dir ca --name lab");
    fs::write(shell.0.path().join("hosts.csv"), list).unwrap();
    shell
}

fn issued(list: impl AsRef<[u8]>, options: &str) -> Value {
    let shell = shell_with(list);
    shell.ok(&format!("clld cert issue --ca ca --from hosts.csv --out hosts {options}"));
    let host = |name| {
        let certificate = shell.inspect(&format!("hosts/{name}/host.crt"));
        let config = shell.ok(&format!("grep ^addresses 'hosts/{name}/clld.toml'"));
        json!([certificate["name"], certificate["mac"], certificate["roles"], config.trim()])
    };
    shell.ok("LC_ALL=C ls -A hosts").lines().map(host).collect()
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let expected = json!([
        ["Büro 2", "02:ab:00:00:00:02", ["host", "dhcp-client"], "addresses = []"],
        [
            "gateway",
            "02:ab:00:00:00:01",
            ["host", "router"],
            r#"addresses = ["192.0.2.1/24", "2001:db8::1/64"]"#
        ],
    ]);
    let utf16 = format!("\u{feff}{}", CLEAN.replace(',', "\t").replace('\n', "\r\n"));
    assert_eq!(
        issued(utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), ""),
        expected
    );
    for list in [
        CLEAN,
        &format!("\u{feff}sep=;\r\n{}", CLEAN.replace(',', ";").replace('\n', "\r\n")),
        "Hosts, first floor;;;;\n;;;;\n\nNotes;IP Address;Router?;MAC-Adresse;Hostname\n\
         \"by the door;\nleft\"; 192.0.2.1/24,2001:db8::1/64 ;TRUE;02-AB-00-00-00-01;gateway\n\
         ;;;;\n;DHCP;;02ab.0000.0002; Büro\u{a0}2 \n",
        "Our hosts\r02AB00000001,gateway,\"192.0.2.1/24, 2001:db8::1/64\",router\r\
         # gone,02:ab:00:00:00:09,dhcp\rdhcp, \"Büro 2\",2:ab:0:0:0:2",
        "# Device,MAC,IPv4,Subnet mask,IPv6,DHCP,Router\n\
         gateway,'02ab00000001,192.0.2.1,255.255.255.0,2001:db8::1,,x\n\
         Büro 2,=\"02ab00000002\",,,,yes,\n",
    ] {
        assert_eq!(issued(list, ""), expected, "{list}");
    }
    assert_eq!(issued(CLEAN.replace("/24", "").replace("/64", ""), "--prefix 24"), expected);
}

#[test]
fn every_faulty_row_is_named_at_once_and_nothing_is_issued() {
    let rows = [
        ("good,02:00:00:00:00:01,192.0.2.1/24", ""),
        ("", ""),
        ("Good,02:00:00:00:00:02,dhcp", "the name \"good\" is also on line 2"),
        ("a,02-00-00-00-00-01,dhcp", "the MAC 02:00:00:00:00:01 is also on line 2"),
        ("b,02:00:00:00:00:03,192.0.2.1/25", "the address 192.0.2.1 is also on line 2"),
        ("c,2.00E+10,dhcp", "\"2.00E+10\" is not a MAC"),
        ("d,02:00:00:00:00:04,192.0.2.4", "192.0.2.4 lacks the length"),
        ("e,02:00:00:00:00:05,", "there is no address"),
        ("../f,02:00:00:00:00:06,dhcp", "\"../f\" cannot name a folder"),
        ("..,02:00:00:00:00:07,dhcp", "\"..\" cannot name a folder"),
        ("g/h,02:00:00:00:00:0e,dhcp", "\"g/h\" cannot name a folder"),
        ("ca,02:00:00:00:00:08,dhcp", "./ca exists already"),
        ("h,ff:ff:ff:ff:ff:ff,dhcp", "ff:ff:ff:ff:ff:ff is a group"),
        ("i,02:00:00:00:00:09,dhcp,192.0.2.254", "\"192.0.2.254\" under \"router\" is neither"),
        ("j,02:00:00:00:00:0a,dhcp,no,,more", "\"more\" is beyond the last heading"),
        ("k,02:00:00:00:00:0b,dhcp,no,\"19 inch\r\nl,02:00:00:00:00:0c,dhcp", "a quote opens here"),
    ];
    let shell =
        shell_with(format!("name,mac,ip,router,notes\r\n{}", rows.map(|row| row.0).join("\r\n")));
    let issue = "clld cert issue --ca ca --from hosts.csv";
    shell.refuses(issue, "or give --prefix 24");
    let message = String::from_utf8(shell.run(issue).stderr).unwrap();
    let faulty: Vec<_> = (2..).zip(rows).filter(|(_, row)| !row.1.is_empty()).collect();
    assert_eq!(message.lines().count(), 1 + faulty.len(), "{message}");
    for (line, (_, problem)) in faulty {
        assert!(message.contains(&format!("line {line}: {problem}")), "{problem} not in {message}");
    }
}

#[test]
fn what_is_unclear_is_not_guessed() {
    for (list, expected) in [
        (&b"name,hostname,mac,ip\na,b,020000000001,dhcp"[..], "line 1: the header has 2 columns"),
        (b"a,020000000001,dhcp,yes", "line 1: it is not clear what \"yes\" is"),
        (b"router,gw,020000000001,dhcp", "line 1: it is not clear what \"gw\" is"),
        (b"a,02000000001,dhcp\nb,020000000002,dhcp", "line 1: \"02000000001\" is not a MAC"),
        (b"B\xfcro,020000000001,dhcp", "save the file as \"CSV UTF-8\""),
        (b"name;mac;ip\n", "lists no hosts"),
        (b"", "lists no hosts"),
    ] {
        shell_with(list).refuses("clld cert issue --ca ca --from hosts.csv", expected);
    }
}

#[test]
fn a_full_disk_leaves_no_folder() {
    let shell = shell_with("a,020000000001,192.0.2.1/24");
    shell.refuses(
        "trap '' XFSZ; ulimit -f 1; clld cert issue --ca ca --from hosts.csv",
        "too large",
    );
}

#[test]
fn a_roster_that_has_grown_gets_its_new_rows_and_the_rest_are_named() {
    let shell = shell_with("a,020000000001,192.0.2.1/24\nb,020000000002,dhcp\n");
    let issue = "clld cert issue --ca ca --from hosts.csv --out hosts";
    let said = shell.ok(&format!(
        "{issue} > /dev/null; cp -r hosts/a saved; echo c,020000000003,dhcp >> hosts.csv
         {issue}; diff -r saved hosts/a"
    ));
    assert!(said.contains("Skipped \"a\"") && said.contains("Certified \"c\""), "{said}");

    shell.ok("clld cert revoke --ca ca --name b; sed -i s/2.1/2.9/ hosts.csv
        echo d,020000000004,dhcp >> hosts.csv");
    shell.fails(issue, 1, "line 1: hosts/a exists already, and its certificate differs");
    shell.refuses(issue, "line 2: \"b\" has been revoked");

    // The folders have gone to their hosts.
    shell.ok("rm -r hosts; echo e,020000000005,dhcp >> hosts.csv");
    shell.fails(
        &format!("{issue} --only-new"),
        1,
        "line 1: \"a\" is certified already, with another",
    );
    assert_eq!(shell.ok("ls -A hosts"), "e\n");
    assert_eq!(shell.states("ca"), ["a valid", "b revoked", "c valid", "d valid", "e valid"]);
}

#[test]
fn an_interrupted_roster_leaves_no_hidden_key_and_no_unrecorded_host() {
    const HOSTS: usize = 300;
    for signal in ["INT", "KILL"] {
        let shell =
            shell_with((1..=HOSTS).map(|n| format!("h{n},02{n:010x},slaac\n")).collect::<String>());
        let issue = "cert issue --ca ca --from hosts.csv --out hosts";
        let count = |pattern| shell.ok(&format!("find . -path '{pattern}/host.key' 2>&- | wc -l"));
        let count = |pattern| count(pattern).trim().parse::<usize>().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_clld"));
        command.args(issue.split(' ')).current_dir(&shell.0);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("a host is written", || shell.0.path().join("hosts/h1").exists());
        shell.ok(&format!("kill -{signal} {}", child.id()));
        child.wait().unwrap();

        assert!(shell.states("ca").len() >= count("./hosts/h*"));
        assert!(signal == "KILL" || count("./hosts/.*") == 0);
        // The first release named its hidden folder after its process.
        shell.ok(&format!(
            "mkdir hosts/.issuing-77; cp -r hosts/h1 hosts/.issuing-77; clld {issue}"
        ));
        assert_eq!((count("./hosts/.*"), count("./hosts/h*")), (0, HOSTS));
    }
}
