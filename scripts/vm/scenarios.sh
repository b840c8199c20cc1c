# shellcheck shell=bash
# The scenarios. Each starts from a plain host that has the package, and leaves one behind.
# shellcheck disable=SC2016 # what is in single quotes is for the guest's shell

: "${work:?}" "${builtin_mac:?}" "${dock_mac:?}" "${wifi_mac:?}"

run_scenario() {
    case $1 in
    *-fixed | *-dhcp) scenario_manager "${1%-*}" "${1#*-}" ;;
    port-*) scenario_port "${1#*-}" ;;
    *) "scenario_$1" ;;
    esac
}

# Gives the guest a working plain network under the manager $1, and a folder for `fixed` or `dhcp`.
prepare() {
    guest "use_manager $1 $2; install_folder $2; check_plain ens8; configuration >/lab/before"
}

check_undone() { guest "check_plain $1; configuration | diff /lab/before -"; }

# Takes the guest to the home network, where it has to be paused, and back to the office.
visit_home() {
    pull_cable
    guest 'wait_until shows "^0$" cat /sys/class/net/cll0/carrier'
    plug_into home
    guest 'wait_until shows "^1$" cat /sys/class/net/cll0/carrier; refuses ping -qnc2 -W1 203.0.113.254 &>/dev/null'
    check_capture
    guest 'clld pause >/dev/null; check_at_home'
    pull_cable
    guest 'wait_until refuses is_paused'
    start_capture tap0 "$builtin_mac"
    plug_into office
    guest 'check_protected ens8'
}

scenario_manager() {
    local address
    # The capture does see plaintext, when there is some.
    start_capture tap0 "$builtin_mac"
    prepare "$1" "$2"
    stop_capture
    [[ $(captured -c1 icmp) ]] || fail "the capture missed the plain traffic"

    guest 'clld setup --interface ens8 --dry-run >/lab/dry-run; configuration | diff /lab/before -'
    guest 'clld setup --interface ens8 | tail -2; check_protected ens8'
    start_capture tap0 "$builtin_mac"
    reboot_guest
    guest 'check_protected ens8'
    [[ $2 == dhcp ]] || guest 'shows "mtu 1970" ip link show cll0'
    [[ $1 != netplan ]] || guest 'netplan apply &>/dev/null; check_protected ens8'
    visit_home
    check_capture

    address=$(guest 'start_ssh; address_of cll0')
    # The session may not outlive its address.
    over_ssh "$address" clld setup --undo >"$work/undo.log" || say "the SSH session was cut off"
    guest 'wait_until refuses test -e /var/lib/clld-setup/clld.json'
    check_undone ens8
    reboot_guest
    check_undone ens8
    [[ $2 == dhcp ]] || guest 'shows "mtu 2000" ip link show ens8'
}

scenario_rollback() {
    prepare networkd fixed
    say "a daemon that cannot start"
    guest 'install -Dm644 <(printf "[Service]\nExecStartPre=false\n") /run/systemd/system/clld.service.d/broken.conf
        shows "the setup was undone" clld setup; rm -r /run/systemd/system/clld.service.d'
    check_undone ens8

    say "a setup whose SSH session is cut, and which nobody confirms"
    guest 'start_ssh'
    over_ssh 192.0.2.1 -tt clld setup --confirm-within 60s &>"$work/cut.log" </dev/null &
    guest 'wait_until test -e /var/lib/clld-setup/clld.json; kill -HUP $(pgrep -f "^sshd: root")
        wait_until is_online cll0 192.0.2.'
    guest 'sleep 30; wait_until refuses test -e /etc/systemd/system/clld-unconfirmed.timer'
    check_undone ens8

    say "a setup that is confirmed, and an undo that is not, with a reboot before its time is up"
    guest 'clld setup --confirm-within 1h >/dev/null; shows confirmed clld confirm
        refuses systemctl --quiet is-active clld-unconfirmed.timer
        shows "setup --undo" dpkg --remove cll; check_protected ens8
        clld setup --undo --confirm-within 1h >/dev/null; check_plain ens8
        sed -i s/=3600s/=5s/ /etc/systemd/system/clld-unconfirmed.timer'
    reboot_guest
    guest 'wait_until refuses test -e /etc/systemd/system/clld-unconfirmed.timer; check_protected ens8'
    guest 'clld down >/dev/null'
    check_undone ens8
}

# The guest's kernel takes no joined datagrams from a packet socket, and the gateway's does.
scenario_udp() {
    local offloads
    prepare networkd fixed
    guest 'clld setup >/dev/null; check_protected ens8; start_ssh'
    head -c 2M /dev/urandom >"$work/random"
    for offloads in on off; do
        guest "ethtool -K ens8 tx $offloads gso $offloads gro $offloads &>/dev/null
            wait_until shows 'encapsulation.: .udp' sh -c 'ping -qnc1 192.0.2.254; clld status --json'"
        start_capture tap0 "$builtin_mac"
        over_ssh 192.0.2.1 cat <"$work/random" >"$work/echoed"
        cmp "$work/random" "$work/echoed"
        check_capture
        [[ $(captured "${sealed_datagram:?}" and greater 1400 | wc -l) -gt 100 ]] || fail "the data did not travel in UDP"
    done
    guest 'ethtool -K ens8 tx on gso on gro on &>/dev/null; clld setup --undo >/dev/null'
    check_undone ens8
}

# Docks, and checks the time from the link to the first answer.
dock_and_time() {
    local time
    dock
    time=$(guest "time_from_link $1")
    say "traffic $time ms after the link"
    ((time <= 10000)) || fail "that is over 10 s"
    guest "check_protected $1"
}

# The built-in NIC is on another network throughout, and has to keep it.
scenario_dock() {
    local nic=enx${dock_mac//:/}
    local check_other='wait_until is_online ens8 203.0.113.; [[ -z $(tc filter show dev ens8 egress) ]]'
    plug_into home
    guest 'use_manager networkmanager dhcp; install_folder dock
        nmcli connection modify Office ipv4.route-metric 200'
    dock
    guest "wait_until ping -qnc1 -W1 -I $nic 192.0.2.254; configuration >/lab/before"
    guest "clld setup --interface $nic | tail -2"
    start_capture tap1 "$dock_mac"

    say "a boot without the dock"
    reboot_guest
    guest "systemctl --quiet is-active clld; $check_other"
    dock_and_time "$nic"
    undock
    guest "$check_other"
    dock_and_time "$nic"

    say "a dock while the daemon is stopped"
    undock
    guest "$check_other; systemctl stop clld"
    dock
    guest "wait_until shows '\(connected\)' nmcli -g GENERAL.STATE device show $nic; shows bpf tc filter show dev $nic egress
        systemctl start clld; check_protected $nic"
    undock
    guest "$check_other"
    check_capture

    say "an undo without the dock"
    guest 'clld setup --undo | tail -1'
    restart_gateway
    dock
    guest "wait_until ping -qnc1 -W1 -I $nic 192.0.2.254; configuration | diff /lab/before -"
    undock
    plug_into office
}

scenario_laptop() {
    prepare networkmanager dhcp
    guest 'start_access_point Guests; route_access_point; join_wifi Guests; clld setup >/dev/null; check_protected ens8'
    start_capture tap0 "$builtin_mac"

    say "the cable is pulled, and Wi-Fi takes over"
    pull_cable
    guest 'wait_until is_online wlan0 10.9.0.'
    plug_into office
    guest 'check_protected ens8; stop_access_point'

    say "a night at home"
    visit_home
    check_capture

    say "a pause that a certified host ends"
    pull_cable
    guest 'wait_until has_no_address cll0'
    plug_into home
    guest 'wait_until shows "clld pause" clld status; clld pause >/dev/null; check_at_home'
    ip link set tap0 master office
    guest 'wait_until refuses is_paused; check_protected ens8'

    say "a suspend"
    start_capture tap0 "$builtin_mac"
    # This guest never wakes from QEMU's own sleep. So the kernel suspends every process, device and
    # core, waits five seconds in place of calling the firmware, and resumes them.
    guest 'echo core >/sys/power/pm_test; echo mem >/sys/power/state'
    guest 'wait_until shows "suspend exit" dmesg; check_protected ens8'
    check_capture
    guest 'clld setup --undo >/dev/null; check_plain ens8'
}

# The access point is bridged to the office, through the guest's second NIC.
scenario_wifi() {
    guest 'use_manager networkmanager dhcp; nmcli connection delete Office >/dev/null; nmcli device set ens8 managed no
        install_folder wifi; start_access_point Office'
    monitor device_add virtio-net-pci,id=uplink,netdev=n1,addr=9,romfile=
    guest 'wait_until ip link set ens9 netns ap; ip -n ap link set ens9 up master lan
        join_wifi Office; check_plain wlan0; configuration >/lab/before'
    guest 'refuses shows lab-passphrase clld setup --dry-run >/dev/null; clld setup | tail -2; check_protected wlan0'
    start_capture tap1 "$wifi_mac"
    say "it leaves the network, and joins again"
    guest 'nmcli device disconnect wlan0 >/dev/null; wait_until refuses ip route get $internet
        nmcli connection up cll0-link >/dev/null; check_protected wlan0'
    # The access point tells the switch of each client that joins, in that client's name.
    check_capture and not llc
    guest 'clld setup --undo >/dev/null'
    check_undone wlan0
    guest 'stop_access_point'
    monitor device_del uplink
}

# The first release had no setup. This follows its manual, with the files that its package brought.
scenario_upgrade() {
    local folders='cd /; md5sum etc/clld/* etc/NetworkManager/{conf.d,system-connections}/*'
    prepare networkmanager dhcp
    guest 'dpkg --purge cll >/dev/null; dpkg -i /lab/first.deb >/dev/null
        examples=/usr/share/doc/cll/examples/NetworkManager
        sed s/eth0/ens8/ $examples/cll.conf >/etc/NetworkManager/conf.d/cll.conf
        install -m600 $examples/cll0.nmconnection /etc/NetworkManager/system-connections
        # Its profile matches only the TAP of one worker.
        sed -i "s/^#interface.*/interface = \"ens8\"/; s/^#workers/workers/" /etc/clld/clld.toml
        systemctl stop NetworkManager; ip address flush dev ens8; rm -r /run/NetworkManager/devices
        systemctl --quiet enable --now clld; systemctl start NetworkManager; wait_until is_online cll0 192.0.2.
        beacond init --dir /var/lib/beacond --span 1h >/dev/null; systemctl start beacond; [[ -L /var/lib/beacond ]]'
    guest "($folders) >/lab/sums; address_of cll0 >/lab/address; cp /var/lib/beacond/beacons.key /lab"
    start_capture tap0 "$builtin_mac"

    # Whatever it sends meanwhile must be sealed or dropped.
    guest 'systemd-run --quiet --collect --unit lab-ping ping -qn -i0.2 -c1500 192.0.2.254
        dpkg -i /lab/cll.deb >/dev/null; systemctl restart clld beacond
        check_protected ens8; address_of cll0 | cmp - /lab/address; systemctl stop lab-ping
        [[ ! -L /var/lib/beacond ]]; cmp /var/lib/beacond/beacons.key /lab/beacons.key
        beacond get --trust /var/lib/beacond/ca.crt --unicast 127.0.0.1:7208 >/dev/null'
    reboot_guest
    guest "check_protected ens8; ($folders) | diff /lab/sums -; shows 'protected already' clld setup"
    check_capture
    guest 'systemctl --quiet disable --now clld; clld down >/dev/null; rm -r /etc/NetworkManager/conf.d/cll.conf /var/lib/beacond'
}

scenario_services() {
    prepare networkd dhcp
    guest 'cd /run; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.key -out site.crt \
            -subj /CN=localhost -addext subjectAltName=DNS:localhost 2>/dev/null; mv site.{key,crt} /lab
        beacond init --dir /var/lib/beacond --span 2h >/dev/null
        for name in essay other; do
            osrtlp init --dir /var/lib/osrtlp/$name --name $name --deadline 2100-01-01T00:00:00Z --rate 1000000 >/dev/null
        done
        cll-gate keygen --secret --out /etc/cll-gate >/dev/null; chown -R _cll-gate /etc/cll-gate
        echo "OPTIONS=\"--listen 127.0.0.1:443 --backend 127.0.0.1:4443 --puzzles always --min-work 1024 --secret /etc/cll-gate/gate.secret\"" >/etc/default/cll-gate
        systemctl --quiet enable beacond cll-gate osrtlp@essay'
    reboot_guest
    guest 'beacond get --trust /var/lib/beacond/ca.crt --unicast 127.0.0.1:7208 >/dev/null
        wait_until shows essay curl -sf http://127.0.0.1:8080/
        [[ ! -L /var/lib/beacond && ! -L /var/lib/osrtlp/essay ]]
        pid=$(systemctl show -P MainPID osrtlp@essay); [[ $(ls /proc/$pid/root/var/lib/osrtlp) == essay ]]'
    guest 'systemd-run --quiet --collect --unit lab-tls openssl s_server -accept 127.0.0.1:4443 -cert /lab/site.crt -key /lab/site.key -www -quiet
        systemd-run --quiet --collect --unit lab-solver cll-gate connect --listen 127.0.0.1:9443 --server 127.0.0.1:443
        fetch() { curl -sf --max-time 30 --cacert /lab/site.crt https://localhost:$1/ >/dev/null; }
        wait_until fetch 9443; refuses fetch 443
        # A reload reads the file as it is now: it refuses a damaged one, and takes the mended one.
        cp /etc/cll-gate/gate.secret /lab; echo damaged >/etc/cll-gate/gate.secret; systemctl reload cll-gate
        wait_until shows "gate.secret" journalctl -u cll-gate
        cat /lab/gate.secret >/etc/cll-gate/gate.secret; systemctl reload cll-gate
        wait_until shows "reloaded" journalctl -u cll-gate; fetch 9443'
    guest 'systemctl stop lab-tls lab-solver; systemctl --quiet disable --now beacond cll-gate osrtlp@essay
        refuses systemctl --quiet is-failed beacond cll-gate osrtlp@essay; rm -r /var/lib/{beacond,osrtlp}'
}

# First the guest joins at an issuer on the gateway. Then it runs the issuer's unit itself.
scenario_issuer() {
    local token issuer ca=$work/share/clld-ca
    guest 'use_manager networkd dhcp; check_plain ens8; rm -rf /etc/clld/* /var/lib/clld'
    # The lab's CA has certified the guest's MAC for the other scenarios.
    cp -rT "$work/ca" "$ca" && rm "$ca/records.db"
    token=$(clld cert invite --ca "$ca" --name newcomer --dhcp --group staff | grep -o 'cll1\w*')
    ip netns exec office clld cert serve --ca "$ca" --dir "$work/gateway" --valid-for 90s &>"$work/issuer.log" &
    issuer=$!
    guest "clld join --interface ens8 --token $token; clld setup >/dev/null; check_protected ens8
        wait_until test -s /var/lib/clld/renewed.pem"
    kill "$issuer"

    copy_share
    guest 'cp -r /lab/clld-ca /var/lib; systemctl --quiet enable --now clld-issuer
        wait_until shows "is serving on ens8" journalctl -u clld-issuer
        echo "post_quantum = \"require\"" >/lab/site.toml; clld cert policy --ca /var/lib/clld-ca /lab/site.toml >/dev/null
        wait_until shows "require, from policy" clld status
        wait_until shows current clld cert list --ca /var/lib/clld-ca'
    wait_until test -s "$work/gateway/state/policy.pem"
    guest 'systemctl --quiet disable --now clld-issuer; clld setup --undo >/dev/null; rm -r /var/lib/clld{,-ca}; check_plain ens8'
    rm "$work/gateway/state/policy.pem"
    restart_gateway
}
