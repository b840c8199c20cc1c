# shellcheck shell=bash
# The scenarios with bonds, VLANs and bridges.
# shellcheck disable=SC2016 # what is in single quotes is for the guest's shell

: "${work:?}" "${builtin_mac:?}" "${sealed_datagram:?}"

issue_rack_certificates() {
    local id issue=(clld cert issue --ca "$work/ca" --name)
    for id in 10 20; do
        "${issue[@]}" "v$id" --mac "$builtin_mac" --ip "10.0.$id.1/24" --out "$work/share/v$id"
        "${issue[@]}" "far$id" --mac 02:00:00:00:00:09 --ip "10.0.$id.2/24" --out "$work/share/far$id"
    done
    for id in 40 41; do
        "${issue[@]}" "guest$id" --mac "02:00:00:00:00:$id" --ip "192.0.2.$id/24" --out "$work/share/guests/$id"
    done
}

add_second_nic() { monitor device_add virtio-net-pci,id=second,netdev=n1,addr=9,romfile=; }

scenario_bond() {
    local counter
    guest 'use_bond; install_folder fixed; check_plain bond0; configuration >/lab/before
        clld setup --interface bond0 | tail -2; check_protected bond0; is_closed ens8'
    start_capture tap0
    reboot_guest
    guest 'check_protected bond0; is_closed ens8; start_ssh'
    check_capture

    say "a port is added, and takes over in the middle of a TCP connection"
    start_capture tap1
    add_second_nic
    guest 'wait_until is_closed ens9; refuses ping -qnc1 -W1 -I ens9 192.0.2.254 &>/dev/null'
    over_ssh 192.0.2.1 'for i in $(seq 40); do echo $i; sleep 0.2; done' >"$work/count" </dev/null &
    counter=$!
    wait_until grep -q 3 "$work/count"
    pull_cable
    wait "$counter"
    seq 40 | cmp - "$work/count"
    guest 'shows ens9 cat /sys/class/net/bond0/bonding/active_slave; check_protected bond0'
    check_capture

    plug_into office
    guest 'clld setup --undo >/dev/null; [[ -z $(tc filter show dev ens8 egress) ]]'
    check_undone bond0
    monitor device_del second
    guest 'stop_managers; ip link delete bond0; wait_until refuses ip link show ens9'
}

scenario_vlans() {
    local id
    add_second_nic
    guest 'use_vlans; start_far_end; rm -rf /etc/clld/*; cp -r /lab/v{1,2}0 /etc/clld; configuration >/lab/before
        wait_until ping -qnc1 -W1 10.0.30.2
        for id in 10 20; do clld setup --interface vlan$id --dir /etc/clld/v$id | tail -2; done; check_vlans'
    start_capture tap0
    reboot_guest
    add_second_nic
    guest 'start_far_end; check_vlans'
    say "a VLAN is added to the trunk, and one on top of a TAP"
    guest 'ip link add vlan40 up link ens8 type vlan id 40; ip link add inner up link cll-v10 type vlan id 7
        wait_until shows "mtu 1466" ip link show inner; check_vlans; ip link delete inner; ip link delete vlan40'
    stop_capture
    for id in 10 20; do
        [[ $(captured -c1 vlan $id and ether proto 0x07d0) ]] || fail "the switch saw no tag $id"
        [[ -z $(captured -c9 vlan $id and not ether proto 0x07d0 and not '(ip6 and udp dst port 7209)' | tee -a /dev/stderr) ]] ||
            fail "plaintext left on VLAN $id"
    done
    [[ $(captured -c1 vlan 30 and icmp) ]] || fail "VLAN 30 is not plain"

    guest 'for id in 10 20; do clld setup --undo --dir /etc/clld/v$id >/dev/null; done; configuration | diff /lab/before -
        wait_until shows 10.0.10.1 ip address show vlan10
        systemctl stop "lab-far*"; stop_managers; for id in 10 20 30; do ip link delete vlan$id; done; ip netns delete far'
    monitor device_del second
}

scenario_bridge() {
    guest 'use_bridge_over_bond; install_folder fixed; cp -r /lab/guests /etc/clld
        add_container 40; ip link set guest40 master br0; wait_until container_reaches_gateway 40
        clld setup --interface bond0 | tail -2'
    start_capture tap0
    guest 'wait_until container_reaches_gateway 40; wait_until ping -qnc1 -W1 192.0.2.254; wait_until clld doctor'
    say "ports are added to the bridge and to the bond"
    guest 'for n in 41 42; do add_container $n; ip link set guest$n master br0; done
        wait_until container_reaches_gateway 41; refuses container_reaches_gateway 42
        wait_until shows "02:00:00:00:00:42 on guest42" clld status
        add_bond_port port2; wait_until is_closed port2; wait_until shows "Number of ports: 2" cat /proc/net/bonding/bond0
        ip link delete port1; sleep 4; wait_until container_reaches_gateway 40'
    check_capture
    ip netns exec office clld status --dir "$work/gateway" | grep -q 'peer guest41' || fail "the gateway has no such peer"

    guest 'clld setup --undo >/dev/null; shows "master br0" ip link show bond0; wait_until container_reaches_gateway 42
        ip -n switch link set ens8 netns 1; ip link set ens8 address 02:00:00:00:00:01
        ip link delete br0; ip link delete bond0; ip -all netns delete'
}

# The LAN's port on the bridge that `use_$1_bridge` has a manager make.
scenario_port() {
    local port=ens8 folder=dhcp
    [[ $1 != bond ]] || port=bond0 folder=fixed
    guest "stop_managers; use_$1_bridge; install_folder $folder; cp -r /lab/guests /etc/clld
        wait_until is_online br0 192.0.2.; configuration >/lab/before
        clld setup --interface $port | tail -2; check_bridged $port"
    start_capture tap0
    say "a reboot without the daemon's record"
    guest 'systemctl stop clld; rm /var/lib/clld/interface.json'
    reboot_guest
    guest "check_bridged $port"
    say "the cable is pulled"
    pull_cable
    guest 'wait_until shows "^0$" cat /sys/class/net/cll0/carrier; sleep 8'
    plug_into office
    guest "check_bridged $port"
    check_capture
    guest 'clld setup --undo >/dev/null'
    check_undone br0
    guest 'stop_managers; ip link delete br0 2>/dev/null || true; ip link delete bond0 2>/dev/null || true'
}

# The container stands for a printer, and its veth for the box's second port.
scenario_box() {
    prepare networkd fixed
    guest 'mkdir /etc/clld/guests; cp -r /lab/guests/40 /etc/clld/guests; add_container 40
        echo "interface = \"guest40\"" >>/etc/clld/guests/40/clld.toml; configuration >/lab/before
        clld setup --interface ens8 | tail -2; wait_until container_reaches_gateway 40'
    start_capture tap0
    reboot_guest
    guest 'add_container 40; wait_until container_reaches_gateway 40; wait_until is_online cll0-br 192.0.2.
        check_stays_off_bridge ens8; wait_until clld doctor'
    say "the daemon dies"
    guest 'kill -STOP $(systemctl show -P MainPID clld); systemctl stop --no-block clld; systemctl kill -s KILL clld
        wait_until refuses systemctl --quiet is-active clld; refuses container_reaches_gateway 40
        networkctl reconfigure ens8; sleep 2; ip -n guest40 neighbour flush all; refuses container_reaches_gateway 40
        systemctl start clld; wait_until container_reaches_gateway 40; wait_until is_online cll0-br 192.0.2.'
    check_capture
    guest 'clld setup --undo >/dev/null; ip netns delete guest40'
    check_undone ens8
}
