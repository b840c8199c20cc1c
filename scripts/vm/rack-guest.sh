# shellcheck shell=bash
# What runs inside the guest for the scenarios with bonds, VLANs and bridges. It follows guest.sh.

# Writes the lines after $1 to that file of systemd-networkd.
networkd_file() { printf '%s\n' "${@:2}" >"/etc/systemd/network/20-$1"; }

is_closed() { shows bpf tc filter show dev "$1" egress; }

# Makes a namespace whose interfaces send nothing by themselves.
add_quiet_namespace() {
    ip netns add "$1"
    ip netns exec "$1" sysctl -qw net.ipv6.conf.default.disable_ipv6=1
}

write_bond_files() {
    networkd_file bond.netdev '[NetDev]' Name=bond0 Kind=bond MACAddress=02:00:00:00:00:01 \
        '[Bond]' Mode=active-backup MIIMonitorSec=100ms
    networkd_file ports.network '[Match]' 'Name=ens8 ens9' '[Network]' Bond=bond0
}

use_bond() {
    stop_managers
    write_bond_files
    networkd_file bond.network '[Match]' Name=bond0 '[Network]' Address=192.0.2.1/24 Gateway=192.0.2.254 DNS=192.0.2.254
    start_networkd
}

use_vlans() {
    local id
    stop_managers
    networkd_file trunk.network '[Match]' Name=ens8 '[Network]' LinkLocalAddressing=no VLAN=vlan{10,20,30}
    for id in 10 20 30; do
        networkd_file "vlan$id.netdev" '[NetDev]' "Name=vlan$id" Kind=vlan '[VLAN]' "Id=$id"
        networkd_file "vlan$id.network" '[Match]' "Name=vlan$id" '[Network]' "Address=10.0.$id.1/24"
    done
    start_networkd
}

# Makes ens9 another machine on the trunk, with clld on the VLANs 10 and 20.
start_far_end() {
    local id
    add_quiet_namespace far
    wait_until ip link set ens9 netns far
    ip -n far link set ens9 up address 02:00:00:00:00:09
    for id in 10 20 30; do
        ip -n far link add "vlan$id" up link ens9 type vlan id $id
        ip -n far address add "10.0.$id.2/24" dev "vlan$id"
    done
    for id in 10 20; do
        rm -rf "/lab/far$id/state"
        sed -i "s/^#tap.*/tap = 'cll$id'/" "/lab/far$id/clld.toml"
        systemd-run --quiet --collect --unit "lab-far$id" ip netns exec far clld run --dir "/lab/far$id" --interface "vlan$id"
    done
}

check_vlans() {
    local id
    for id in 10 20; do
        wait_until ping -qnc1 -W1 -Mdo -s 1442 -I "cll-v$id" "10.0.$id.2"
        wait_until clld doctor --dir "/etc/clld/v$id"
    done
    wait_until ping -qnc1 -W1 10.0.30.2
}

# Puts a switch that speaks LACP between the NIC and bond0, which is a port of br0.
use_bridge_over_bond() {
    local lacp=(type bond mode 802.3ad lacp_rate fast miimon 100)
    stop_managers
    add_quiet_namespace switch
    ip link set ens8 netns switch
    ip -n switch link add lan up type bridge mcast_snooping 0
    ip -n switch link set ens8 up address 02:00:00:00:09:01 master lan
    ip -n switch link add trunk up master lan "${lacp[@]}"
    ip link add br0 up address 02:00:00:00:00:01 type bridge
    ip link add bond0 up master br0 "${lacp[@]}"
    add_bond_port port1
    ip address add 192.0.2.1/24 dev br0
}

# The bridge's port is $1, and its IP settings follow.
start_networkd_bridge() {
    networkd_file br0.netdev '[NetDev]' Name=br0 Kind=bridge MACAddress=02:00:00:00:00:01
    networkd_file port.network '[Match]' "Name=$1" '[Network]' Bridge=br0
    networkd_file br0.network '[Match]' Name=br0 '[Network]' "${@:2}"
    start_networkd
}

use_networkd_bridge() { start_networkd_bridge ens8 DHCP=ipv4; }

use_bond_bridge() {
    write_bond_files
    start_networkd_bridge bond0 Address=192.0.2.1/24 {Gateway,DNS}=192.0.2.254
}

# Its bridge has no MAC of its own, and takes the port's.
use_networkmanager_bridge() {
    networkd_file br0.link '[Match]' OriginalName=br0 '[Link]' MACAddressPolicy=none
    udevadm control --reload
    add_profile br0 type bridge ifname br0 bridge.stp no connection.autoconnect-slaves yes
    add_profile port type ethernet ifname ens8 master br0 slave-type bridge
    systemctl --quiet --no-reload enable --now NetworkManager
}

use_ifupdown_bridge() {
    printf '%s\n' 'iface ens8 inet manual' 'auto br0' 'iface br0 inet dhcp' '    bridge_ports ens8' \
        '    bridge_hw ens8' '    bridge_fd 0' >/etc/network/interfaces.d/bridge
    systemctl --quiet --no-reload enable --now networking
}

# The host and a new guest reach the office over br0, on which cll0 has the place of the port $1.
check_bridged() {
    wait_until reaches br0 192.0.2.
    shows gateway clld status
    add_container 40
    ip link set guest40 master br0
    wait_until container_reaches_gateway 40
    check_stays_off_bridge "$1"
    wait_until clld doctor
    ip link delete guest40
    ip netns delete guest40
}

# A manager that insists on the port $1 would put it back each time that the daemon takes it off.
check_stays_off_bridge() {
    sleep 5
    (($(journalctl -q -k | grep -c "($1) entered blocking state") < 9)) || fail "$1 keeps returning to the bridge"
    [[ ! -e /sys/class/net/$1/master ]] || fail "$1 is on the bridge"
}

add_bond_port() {
    ip link add "$1" type veth peer name "$1" netns switch
    ip -n switch link set "$1" master trunk
    ip link set "$1" master bond0
}

# Makes the namespace guest$1 at 192.0.2.$1, behind the interface of the same name.
add_container() {
    add_quiet_namespace "guest$1"
    ip link add "guest$1" up type veth peer name eth0 address "02:00:00:00:00:$1" netns "guest$1"
    ip -n "guest$1" address add "192.0.2.$1/24" dev eth0
    ip -n "guest$1" link set eth0 up
}

container_reaches_gateway() { ip netns exec "guest$1" ping -qnc1 -W1 -s 1472 192.0.2.254 >/dev/null; }
