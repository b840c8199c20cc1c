//! A backend that is given by name.

use std::fs;

use cll_lab::gate::unused_address;

use super::*;

#[test]
fn the_gate_follows_the_name_and_keeps_the_last_good_address() {
    let (site, listen) = (Site::start(), unused_address());
    let write = |name, text: String| fs::write(site.folder().join(name), text).unwrap();
    // The gate has a mount namespace of its own, where this file is the only source of names.
    write("hosts", "127.0.0.1 web\n".to_owned());
    write("nsswitch.conf", "hosts: files\n".to_owned());
    let script = format!(
        "mount --bind hosts /etc/hosts && mount --bind nsswitch.conf /etc/nsswitch.conf && \
         exec '{GATE}' serve --listen {listen} --backend web:{}",
        site.address.port()
    );
    write("start", script);
    let gate = Proxy { address: listen, process: site.spawn("unshare", "--mount sh start") };
    gate.process.wait_for("listening on");
    curl(&site, &gate, "").unwrap_err();

    write("hosts", format!("{} web\n", site.address.ip()));
    gate.process.wait_for("is now at");
    curl(&site, &gate, "").unwrap();

    write("hosts", String::new());
    gate.process.wait_for("cannot resolve");
    curl(&site, &gate, "").unwrap();
}
