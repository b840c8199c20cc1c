//! The plans for configurations as the managers and their users write them. `scripts/test-vm` runs
//! such plans against the managers themselves.

mod bridges;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    bridge::Layout,
    change::assemble,
    detect::{Source, read_with_includes},
    ifupdown,
    ini::Ini,
    plan::{Interface, Step},
    record::Record,
    service::Service,
    system::{carry_out, output_of},
};
use crate::{Error, Paths, folder::Folder};

/// Certified for 192.0.2.1, 192.0.2.100 and 2001:db8::1, without DHCP.
const FIXED: &str = "alice";
const DHCP: &str = "laptop";

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

fn eth0() -> Interface {
    Interface {
        name: "eth0".into(),
        mac: "02:00:00:00:00:01".parse().unwrap(),
        is_mac_permanent: true,
        is_stacked: false,
        mtu: 1500,
        tap: "cll0".into(),
    }
}

fn service() -> Service {
    Service { unit: "clld".into(), program: "/usr/bin/clld".into() }
}

fn plan(host: &str, interface: &Interface, manager: &Source) -> Result<(Record, Vec<Step>), Error> {
    let folder = Folder::load(&Paths::in_folder(&sample("v1").join(host))).unwrap();
    assemble(
        &Paths::system(),
        &service(),
        interface,
        &Layout::Plain(manager.clone()),
        &folder.credentials,
    )
}

fn plan_for(
    unit: &str,
    interface: &Interface,
    layout: &Layout,
) -> Result<(Record, Vec<Step>), Error> {
    let folder = Folder::load(&Paths::in_folder(&sample("v1").join(FIXED))).unwrap();
    let service = Service { unit: unit.into(), ..service() };
    assemble(&Paths::system(), &service, interface, layout, &folder.credentials)
}

fn steps(host: &str, manager: &Source) -> Vec<Step> {
    plan(host, &eth0(), manager).unwrap().1
}

fn refusal(host: &str, manager: &Source) -> String {
    plan(host, &eth0(), manager).unwrap_err().to_string()
}

/// The text that is written to the file whose path ends in `name`.
fn written<'a>(steps: &'a [Step], name: &str) -> &'a str {
    let text = steps.iter().find_map(|step| match step {
        Step::Write { path, text, .. } | Step::Edit { path, text } if path.ends_with(name) => {
            Some(text)
        }
        _ => None,
    });
    text.unwrap_or_else(|| panic!("{name} is not written: {steps:#?}"))
}

fn profile(text: &str) -> Source {
    let path = "/etc/NetworkManager/system-connections/Office.nmconnection".into();
    Source::NetworkManager { path, text: text.into() }
}

fn network(text: &str) -> Source {
    Source::Networkd { path: "/etc/systemd/network/20-wired.network".into(), text: text.into() }
}

fn interfaces(text: &str) -> Source {
    Source::Ifupdown { files: vec![("/etc/network/interfaces".into(), text.into())] }
}

const WIRED_PROFILE: &str = "\
[connection]
id=Office
uuid=6b1c3c0e-7d0c-4a53-9d5b-0c2f1f0a9a11
type=ethernet
interface-name=eth0
zone=work

[ethernet]
mtu=9000
wake-on-lan=64

[802-1x]
eap=peap;
identity=alice
password=hunter2 

[ipv4]
address1=192.0.2.1/24,192.0.2.254
dns=192.0.2.53;
method=manual
route1=10.0.0.0/8,192.0.2.253
routing-rule1=priority 5 iif eth0 table 7

[ipv6]
addr-gen-mode=stable-privacy
ip6-privacy=2
method=auto
";

const WIFI_PROFILE: &str = "\
[connection]
id=Office
type=wifi
[wifi]
ssid=Office
cloned-mac-address=stable
[wifi-security]
key-mgmt=wpa-psk
psk=hunter2
[ipv4]
method=auto
";

const FIXED_NETWORK: &str = "\
[Match]
Name=en* eth*

[Link]
MTUBytes=9000
RequiredForOnline=routable

[Network]
# The office.
Address=192.0.2.1/24
DNS=192.0.2.53 \\
    192.0.2.54
IPv6PrivacyExtensions=yes

[Address]
Address=2001:db8::1/64

[Route]
Gateway=192.0.2.254

[Route]
Destination=10.0.0.0/8
MultiPathRoute=192.0.2.253@eth0 10

[CAKE]
Bandwidth=900M
";

const FIXED_INTERFACES: &str = "\
source /etc/network/interfaces.d/*
auto lo eth0 eth01
iface lo inet loopback

iface eth0 inet static
\taddress 192.0.2.1
\tnetmask 255.255.255.0
\t# The router by the door.
\tgateway 192.0.2.254
\tmtu 9000
\tdns-nameservers 192.0.2.53
\twpa-psk hunter2
\tup ip route add 10.0.0.0/8 \\
\t\tvia 192.0.2.253 dev eth0
\tpost-up ethtool -K eth0 lro off

iface eth01 inet dhcp
iface eth0 inet6 static
\taddress 2001:db8::1
\tnetmask 64";

#[test]
fn network_manager_keeps_the_link_and_gives_the_tap_its_ip_settings() {
    let steps = steps(FIXED, &profile(WIRED_PROFILE));
    let link_text = written(&steps, "cll0-link.nmconnection");
    assert!(link_text.contains("password=hunter2 \n") && !link_text.contains("192.0.2."));
    let link = Ini::parse(link_text);
    assert_eq!(link.get("ethernet", "mtu"), Some("9000"));
    assert_eq!(link.get("ethernet", "wake-on-lan"), Some("64"));
    assert_eq!(link.get("ethernet", "mac-address"), Some("02:00:00:00:00:01"));
    assert_eq!(link.get("connection", "interface-name"), None);
    assert_eq!(["ipv4", "ipv6"].map(|family| link.get(family, "method")), [Some("disabled"); 2]);

    let tap = Ini::parse(written(&steps, "cll0-protected.nmconnection"));
    for (section, key, value) in [
        ("connection", "zone", "work"),
        ("connection", "autoconnect", "false"),
        ("ipv4", "address1", "192.0.2.1/24,192.0.2.254"),
        ("ipv4", "dns", "192.0.2.53;"),
        ("ipv4", "route1", "10.0.0.0/8,192.0.2.253"),
        ("ipv4", "routing-rule1", "priority 5 iif cll0 table 7"),
        ("ipv4", "route-metric", "100"),
        ("ipv6", "addr-gen-mode", "eui64"),
        ("ipv6", "ip6-privacy", "0"),
    ] {
        assert_eq!(tap.get(section, key), Some(value), "{section}.{key}");
    }
    assert_eq!(tap.get("802-1x", "identity"), None);
    assert!(written(&steps, "pre-up.d/50-cll0").contains(tap.get("connection", "uuid").unwrap()));
}

#[test]
fn wifi_keeps_the_certified_mac() {
    let wlan0 = Interface { name: "wlan0".into(), is_mac_permanent: false, ..eth0() };
    let (_, steps) = plan(DHCP, &wlan0, &profile(WIFI_PROFILE)).unwrap();
    let link = Ini::parse(written(&steps, "cll0-link.nmconnection"));
    assert_eq!(link.get("wifi", "cloned-mac-address"), Some("02:00:00:00:00:01"));
    assert_eq!(link.get("connection", "interface-name"), Some("wlan0"));
    assert!(written(&steps, "50-cll0.conf").contains("wifi.scan-rand-mac-address=no"));
    assert!(written(&steps, "90-clld.rules").contains(r#"KERNEL=="wlan0""#));
}

#[test]
fn networkd_keeps_the_link_and_gives_the_tap_its_ip_settings() {
    for ending in ["\n", "\r\n"] {
        let steps = steps(FIXED, &network(&FIXED_NETWORK.replace('\n', ending)));
        let link = written(&steps, "00-cll0-link.network");
        for expected in
            ["MACAddress=02:00:00:00:00:01\nDriver=!tun", "MTUBytes=9000", "Bandwidth=900M"]
        {
            assert!(link.contains(expected), "{link}");
        }
        assert!(!link.contains("192.0.2.") && !link.contains("en*"), "{link}");
        let tap = written(&steps, "00-cll0.network");
        for expected in [
            "[Match]\nName=cll0\n",
            "RequiredForOnline=routable",
            "Address=192.0.2.1/24",
            "192.0.2.54\n",
            "[Address]\nAddress=2001:db8::1/64",
            "[Route]\nGateway=192.0.2.254\n\n[Route]\nDestination=10.0.0.0/8",
            "192.0.2.253@cll0 10",
        ] {
            assert!(tap.contains(expected), "{tap}");
        }
        assert!(!tap.contains("MTUBytes") && !tap.contains("Extensions=yes"), "{tap}");
    }
}

#[test]
fn an_mtu_from_dhcp_stays_on_the_link() {
    let netplan = Source::Networkd {
        path: "/run/systemd/network/10-netplan-eth0.network".into(),
        text: "[Match]\nName=eth0\n[Network]\nDHCP=yes\n[DHCP]\nRouteMetric=100\nUseMTU=true\n"
            .into(),
    };
    let jumbo = Interface { mtu: 9000, ..eth0() };
    let (record, steps) = plan(DHCP, &jumbo, &netplan).unwrap();
    assert_eq!(record.manager, "netplan with systemd-networkd");
    assert!(written(&steps, "00-cll0-link.network").contains("MTUBytes=9000"));
    let tap = Ini::parse(written(&steps, "00-cll0.network"));
    assert_eq!([tap.get("Network", "DHCP"), tap.get("DHCP", "UseMTU")], [Some("ipv4"), None]);

    let (_, steps) = plan(DHCP, &jumbo, &interfaces("iface eth0 inet dhcp\n")).unwrap();
    assert!(written(&steps, "interfaces").contains("iface eth0 inet manual\n    mtu 9000\n"));
}

#[test]
fn ifupdown_gets_stanzas_for_the_link_and_the_tap() {
    let fixed = steps(FIXED, &interfaces(FIXED_INTERFACES));
    let text = written(&fixed, "interfaces");
    for expected in [
        "iface eth0 inet manual\n    mtu 9000\n    wpa-psk hunter2\n    post-up ethtool -K eth0 lro off\n",
        "auto cll0\niface cll0 inet manual\n    up ip address replace 192.0.2.1/24 broadcast + dev cll0\n",
        "\n    up ip route replace default via 192.0.2.254 dev cll0 onlink\n    dns-nameservers 192.0.2.53\n",
        "\n    up ip route add 10.0.0.0/8 via 192.0.2.253 dev cll0\n",
        "iface cll0 inet6 manual\n    up ip address replace 2001:db8::1/64 dev cll0\n",
        "\niface eth01 inet dhcp\n",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(text.lines().all(|line| line.starts_with('#') || !line.contains("static")), "{text}");

    let dhcp = steps(DHCP, &interfaces("allow-hotplug eth0\niface eth0 inet dhcp\n  metric 50\n"));
    let expected = "allow-hotplug cll0\niface cll0 inet dhcp\n    metric 50\n";
    assert!(written(&dhcp, "interfaces").contains(expected));
}

#[test]
fn an_edit_is_taken_back_exactly_and_keeps_later_changes() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let (path, paths) = (folder.path().join("interfaces"), Paths::in_folder(folder.path()));
    for original in [FIXED_INTERFACES.to_owned(), FIXED_INTERFACES.replace('\n', "\r\n") + "\r\n"] {
        fs::write(&path, &original).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        let text = written(&steps(FIXED, &interfaces(&original)), "interfaces").to_owned();
        let later = "iface eth2 inet dhcp\n";
        carry_out(&Step::Edit { path: path.clone(), text: later.to_owned() + &text }, &paths)
            .unwrap();
        for _ in 0..2 {
            carry_out(&Step::RevertEdit(path.clone()), &paths).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), later.to_owned() + &original);
        }
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        // Without its last line, the added part would take the rest of the file with it.
        assert!(ifupdown::revert_edit(&text.replace("# End of", "# ")).is_err());
    }
}

#[test]
fn included_files_are_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    fs::create_dir(root.join("interfaces.d")).unwrap();
    fs::write(
        root.join("interfaces"),
        "auto eth0\nsource-directory interfaces.d\nsource missing\n",
    )
    .unwrap();
    fs::write(root.join("interfaces.d/wired"), "iface eth0 inet dhcp\nsource ../interfaces\n")
        .unwrap();
    fs::write(root.join("interfaces.d/.wired.swp"), [0xff]).unwrap();
    fs::write(root.join("interfaces.d/old.bak"), "iface eth0 inet dhcp\n").unwrap();
    let files = read_with_includes(&root.join("interfaces")).unwrap();
    assert_eq!(files.len(), 2);
    let steps = steps(DHCP, &Source::Ifupdown { files });
    assert!(written(&steps, "interfaces.d/wired").contains("auto cll0\n"));
    assert_eq!(steps.iter().filter(|step| matches!(step, Step::Edit { .. })).count(), 1);
}

#[test]
fn undo_takes_back_every_file_and_opens_only_once_the_daemon_is_disabled() {
    for (host, manager) in [
        (FIXED, profile(WIRED_PROFILE)),
        (DHCP, profile(WIFI_PROFILE)),
        (FIXED, network(FIXED_NETWORK)),
        (FIXED, interfaces(FIXED_INTERFACES)),
    ] {
        let (Record { undo, pause, .. }, steps) = plan(host, &eth0(), &manager).unwrap();
        for step in steps.iter().chain(&pause.before_pause) {
            match step {
                Step::Write { path, .. } => assert!(undo.contains(&Step::remove(path)), "{step}"),
                Step::Edit { path, .. } => assert!(undo.contains(&Step::RevertEdit(path.clone()))),
                _ => {}
            }
        }
        let position = |text| undo.iter().position(|step| step.to_string().contains(text)).unwrap();
        assert!(position("disable --now clld") < position("open eth0"));
        // A daemon that stops without a link cannot tell its peers, and they go on encrypting.
        let before_stop = &undo[..position("disable --now clld")];
        assert!(before_stop.iter().all(|step| !step.to_string().ends_with(" eth0")), "{undo:#?}");
    }
}

#[test]
fn a_dry_run_shows_no_password_and_only_root_reads_one() {
    for (host, manager) in [
        (FIXED, profile(WIRED_PROFILE)),
        (DHCP, profile(WIFI_PROFILE)),
        (FIXED, interfaces(FIXED_INTERFACES)),
    ] {
        let (record, steps) = plan(host, &eth0(), &manager).unwrap();
        let shown = steps.iter().flat_map(Step::shown_lines).collect::<Vec<_>>().join("\n");
        assert!(shown.contains("(hidden)") && !shown.contains("hunter2"), "{shown}");
        assert!(!format!("{record:?}").contains("hunter2"));
        for step in &steps {
            if let Step::Write { mode, text, .. } = step {
                assert!(*mode == 0o600 || !text.contains("hunter2"), "{step}");
            }
        }
    }
}

#[test]
fn what_would_cut_the_host_off_is_refused() {
    let early =
        Source::Networkd { path: "/etc/systemd/network/00-a.network".into(), text: String::new() };
    for (host, manager, expected) in [
        (DHCP, profile(WIRED_PROFILE), "192.0.2.1, which is not in /etc/clld/host.crt"),
        (DHCP, network(FIXED_NETWORK), "192.0.2.1, which is not in"),
        (
            FIXED,
            interfaces("iface eth0 inet static\naddress 192.0.2.2/24"),
            "192.0.2.2, which is not in",
        ),
        (FIXED, profile(WIFI_PROFILE), "without --dhcp"),
        (FIXED, network("[Network]\nDHCP=True"), "without --dhcp"),
        (FIXED, interfaces("iface eth0 inet dhcp"), "without --dhcp"),
        (DHCP, profile("[connection]\ntype=pppoe"), "is a pppoe profile"),
        (DHCP, profile("TYPE=Ethernet"), "not a keyfile"),
        (DHCP, network("[Network]\nVLAN=voice"), "VLAN=voice"),
        (DHCP, early, "rename it"),
        (
            DHCP,
            interfaces("iface eth0 inet dhcp\niface eth0.7 inet dhcp"),
            "line 2: eth0.7 is a VLAN",
        ),
        (DHCP, interfaces("iface eth0 inet dhcp\niface eth0:1 inet dhcp"), "is an alias"),
        (DHCP, interfaces("iface eth0 inet dhcp\niface cll0 inet dhcp"), "has a stanza already"),
        (DHCP, interfaces("iface eth0 inet dhcp inherits base"), "cannot be carried over"),
        (FIXED, interfaces("iface eth0 inet static\naddress 192.0.2.1"), "with its netmask"),
    ] {
        let message = refusal(host, &manager);
        assert!(message.contains(expected), "{message}");
    }
    let odd = Interface { name: "a$(b)".into(), ..eth0() };
    assert!(plan(DHCP, &odd, &profile(WIFI_PROFILE)).unwrap_err().to_string().contains("rename"));
}

#[test]
fn systemd_accepts_the_timer() {
    let folder = tempfile::tempdir().unwrap();
    let service = Service { program: "/bin/true".into(), ..service() };
    let steps = service.arm_timer(Duration::from_secs(90), "--undo");
    let units = ["clld-unconfirmed.timer", "clld-unconfirmed.service"].map(|name| {
        fs::write(folder.path().join(name), written(&steps, name)).unwrap();
        folder.path().join(name).display().to_string()
    });
    let complaints = output_of(&["systemd-analyze", "verify", &units[0], &units[1]]).unwrap();
    assert!(!complaints.contains("clld-unconfirmed"), "{complaints}");
    assert!(written(&steps, "clld-unconfirmed.timer").contains("OnActiveSec=90s"));
}

#[test]
fn a_command_that_fails_is_named_with_its_output() {
    let (paths, command) = (Paths::system(), ["sh", "-c", "echo no such device >&2; exit 3"]);
    let message = carry_out(&Step::run(&command), &paths).unwrap_err().to_string();
    assert!(message.contains("3): no such device"), "{message}");
    carry_out(&Step::attempt(&command), &paths).unwrap();
}

#[test]
fn stored_records_are_read_and_others_are_named() {
    for name in ["networkd", "ifupdown"] {
        let record = Record::load(&sample(&format!("setup-v1/{name}.json"))).unwrap().unwrap();
        assert!(record.undo.contains(&Step::Open { interface: "eth0".into(), mac: eth0().mac.0 }));
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("clld.json");
    assert_eq!(Record::load(&path).unwrap(), None);
    for (text, expected) in [(r#"{"version": 2}"#, "upgrade clld"), ("{", "damaged")] {
        fs::write(&path, text).unwrap();
        assert!(Record::load(&path).unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn the_second_releases_records_lose_no_step() {
    for (name, interface, tap, step) in [
        ("bond", "bond0", "cll0", "open bond0 to plaintext"),
        ("vlan", "eth0.7", "cll-voice", "remove /etc/udev/rules.d/90-clld-voice.rules"),
        ("bridge", "eth0", "br0", "open eth0 to plaintext"),
        ("box", "eth0", "cll0-br", "run networkctl delete cll0-br"),
        ("network-manager", "eth0", "cll0", "open eth0 to plaintext"),
    ] {
        let path = sample(&format!("v2/setup/{name}.json"));
        let record = Record::load(&path).unwrap().unwrap();
        assert_eq!((&*record.interface, &*record.tap), (interface, tap));
        assert!(record.undo.iter().any(|found| found.to_string() == step), "{name}");
        let stored: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        assert_eq!(serde_json::json!(record.undo), stored["undo"], "{name}");
        assert_eq!(serde_json::json!(record.pause), stored["pause"], "{name}");
    }
}

#[test]
fn a_vlan_under_an_instance_is_closed_by_its_name_alone() {
    let vlan = Interface {
        name: "eth0.7".into(),
        is_stacked: true,
        is_mac_permanent: false,
        tap: "cll-voice".into(),
        ..eth0()
    };
    let layout = Layout::Plain(network("[Network]\nAddress=192.0.2.1/24"));
    let (_, steps) = plan_for("clld@voice", &vlan, &layout).unwrap();
    let rule = written(&steps, "90-clld-voice.rules");
    assert!(rule.contains("\"eth0.7\"") && !rule.contains("address"), "{rule}");
    let unit = written(&steps, "clld@voice.service.d/50-setup.conf");
    assert!(unit.ends_with("run --interface eth0.7 --stacked --dir=/etc/clld/voice\n"), "{unit}");
    let paths = Paths::for_folder(Path::new("/etc/clld/voice"));
    assert_eq!(Service::of(&paths).unwrap().unit, "clld@voice");
}
