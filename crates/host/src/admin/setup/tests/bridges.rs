//! The plans for a bridge's port, and for a box.

use super::{Layout, Step, WIRED_PROFILE, eth0, network, plan_for, profile, written};

#[test]
fn a_bridge_keeps_its_settings_and_a_box_gets_a_bridge() {
    let bridge = |address: [u8; 4]| Layout::Bridge {
        name: "br0".into(),
        addresses: vec![address.into()],
        dhcp_manager: None,
        port_manager: None,
    };
    let (_, steps) = plan_for("clld", &eth0(), &bridge([192, 0, 2, 1])).unwrap();
    assert_eq!(steps.iter().filter_map(Step::written_path).count(), 2);
    assert!(written(&steps, "50-setup.conf").ends_with("run --interface eth0 --bridge=br0\n"));
    assert!(
        plan_for("clld", &eth0(), &bridge([192, 0, 2, 9]))
            .unwrap_err()
            .to_string()
            .contains("192.0.2.9")
    );

    let as_box =
        |manager| plan_for("clld", &eth0(), &Layout::Box { manager, ports: vec!["eth1".into()] });
    let (record, steps) = as_box(network("[Network]\nAddress=192.0.2.1/24")).unwrap();
    assert!(written(&steps, "00-cll0-br.network").contains("Address=192.0.2.1/24"));
    assert!(written(&steps, "00-cll0-br-devices.network").contains("Bridge=cll0-br"));
    assert!(written(&steps, "50-setup.conf").ends_with(" --bridge=cll0-br\n"));
    assert!(
        steps
            .iter()
            .filter_map(Step::written_path)
            .all(|path| record.undo.contains(&Step::remove(path)))
    );
    assert!(
        as_box(profile(WIRED_PROFILE))
            .unwrap_err()
            .to_string()
            .contains("have NetworkManager put eth0 and eth1")
    );
}

#[test]
fn networkd_is_left_with_no_order_to_put_the_interface_into_a_bridge() {
    let bridge = Layout::Bridge {
        name: "br0".into(),
        addresses: Vec::new(),
        dhcp_manager: None,
        port_manager: Some(network(
            "[Network]\nBridge=br0\n[Bridge]\nCost=5\n[Link]\nMTUBytes=9000",
        )),
    };
    let manager = network("[Network]\nAddress=192.0.2.1/24\n[Link]\nMTUBytes=9000");
    let as_box = Layout::Box { manager, ports: vec!["eth1".into()] };
    for (layout, file) in [(bridge, "00-cll0-link.network"), (as_box, "00-cll0-br-link.network")] {
        let (record, steps) = plan_for("clld", &eth0(), &layout).unwrap();
        let mut written_paths = steps.iter().filter_map(Step::written_path);
        assert!(written_paths.all(|path| record.undo.contains(&Step::remove(path))));
        let link = written(&steps, file);
        assert!(link.contains("MTUBytes=9000") && !link.contains("Bridge"), "{link}");
    }
}

#[test]
fn network_managers_port_leaves_the_bridge_and_the_bridge_gets_a_new_lease() {
    let port = "[connection]\ntype=ethernet\nmaster=br0\nslave-type=bridge\ncontroller=br0\n\
                port-type=bridge\n[ethernet]\nmtu=9000\n[bridge-port]\npath-cost=5";
    let bridge = Layout::Bridge {
        name: "br0".into(),
        addresses: Vec::new(),
        dhcp_manager: Some(profile("[connection]\ntype=bridge")),
        port_manager: Some(profile(port)),
    };
    let plan = bridge.plan(&eth0(), "clld").unwrap();
    let link = written(&plan.release, "cll0-link.nmconnection");
    assert!(link.contains("mtu=9000") && link.contains("autoconnect-priority=999"), "{link}");
    assert!(!link.contains("=br") && !link.contains("path-cost"), "{link}");
    assert!(written(&plan.release, "50-cll0.conf").ends_with(":br0\nkeep-configuration=no\n"));
    let mut written_paths = plan.release.iter().filter_map(Step::written_path);
    assert!(written_paths.all(|path| plan.restore.contains(&Step::remove(path))));
    assert!(plan.uses_dhcp && plan.activate[0].to_string().contains("modify br0 ipv4.dhcp"));
}

#[test]
fn networkd_asks_for_a_new_lease_only_once_the_port_is_closed() {
    let bridge = Layout::Bridge {
        name: "br0".into(),
        addresses: Vec::new(),
        dhcp_manager: Some(network("[Network]\nDHCP=yes")),
        port_manager: None,
    };
    let steps = [["clld", "guard", "eth0"], ["networkctl", "reconfigure", "br0"]];
    assert_eq!(bridge.plan(&eth0(), "clld").unwrap().release, steps.map(|step| Step::run(&step)));
}
