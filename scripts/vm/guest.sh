# shellcheck shell=bash
# What runs inside the guest: an administrator's plain configurations, and the checks.

nic=ens8
internet=198.51.100.1

fail() {
    echo "$*"
    exit 1
}

# Runs a command until it succeeds, for up to 60 s.
wait_until() {
    local end=$((SECONDS + 60))
    until "$@" &>/run/lab-attempt; do
        ((SECONDS < end)) || fail "gave up waiting until: $*: $(</run/lab-attempt)"
        sleep 0.5
    done
}

refuses() { ! "$@"; }

# Whether the output of a command matches the regular expression $1.
shows() {
    local output
    output=$("${@:2}" 2>&1) || true
    [[ $output =~ $1 ]] || { echo "'${*:2}' does not show '$1': $output" && return 1; }
}

# Whether the Internet is reached through the interface $1 and a gateway that begins with $2.
reaches() { shows "via $2[0-9.]* dev $1 " ip route get $internet && ping -qnc1 -W1 $internet >/dev/null; }

# The same, with DNS and with packets of the full size.
is_online() {
    reaches "$1" "$2" && shows $internet timeout 10 getent ahostsv4 internet.test &&
        ping -qnc1 -W2 -Mdo -s $(($(<"/sys/class/net/$1/mtu") - 28)) $internet >/dev/null
}

address_of() { ip -4 -o address show dev "$1" | awk '{ sub("/.*", "", $4); print $4 }'; }

is_paused() { shows '"paused": true' clld status --json; }

has_no_address() { [[ -z $(ip -o address show dev "$1" scope global) ]]; }

# The office is reached through cll0, with nothing on the interface $1 or left from home.
check_protected() {
    wait_until is_online cll0 192.0.2.
    wait_until shows gateway clld status
    has_no_address "$1" || fail "$1 has an address"
    refuses shows 203.0.113 sh -c 'ip -4 address show cll0; ip route show dev cll0' >/dev/null ||
        fail "something is left from the home network"
    wait_until clld doctor
}

check_plain() {
    wait_until is_online "$1" 192.0.2.
    [[ ! -e /sys/class/net/cll0 ]] || fail "cll0 is still there"
    [[ -z $(tc filter show dev "$1" egress) ]] || fail "$1 is still closed"
    refuses systemctl --quiet is-enabled clld
}

# Home is reached with its own lease, and with none of the office's addresses, routes or resolvers.
check_at_home() {
    wait_until is_online cll0 203.0.113.
    is_paused
    refuses shows '192\.0\.2\.' sh -c 'ip -4 address; ip route show type unicast; cat /etc/resolv.conf' >/dev/null ||
        fail "something is left from the office"
}

# A digest of each file that setup may change.
configuration() {
    find /etc/{clld,netplan,network,NetworkManager,systemd,udev} -type f -exec md5sum {} + -o -type l -print | sort
}

# Makes the issued folder $1 this host's.
install_folder() {
    rm -rf /etc/clld /var/lib/clld
    cp -r "/lab/$1" /etc/clld
}

stop_managers() {
    ifdown --all --exclude lo &>/dev/null || true
    systemctl --quiet --no-reload disable --now NetworkManager networking systemd-networkd{.socket,} systemd-resolved 2>/dev/null
    rm -rf /etc/{netplan,network/interfaces.d,NetworkManager/system-connections,systemd/network}/* \
        /run/{NetworkManager,systemd/network,systemd/netif/{links,leases}}/* /etc/resolv.conf \
        /var/lib/{dhcp,NetworkManager}/*
    if rm /run/udev/rules.d/*netplan* 2>/dev/null; then # they keep NetworkManager off the interface
        udevadm control --reload
        udevadm trigger --settle --action=add "/sys/class/net/$nic"
    fi
    ip address flush dev $nic
    ip link set $nic down mtu 1500
}

# Has the manager $1 give the built-in NIC a `fixed` address and an MTU of 2000, or use `dhcp`.
use_manager() {
    stop_managers
    "use_$1" "$2"
}

# Writes NetworkManager's profile $1, with the settings that follow.
add_profile() {
    nmcli --offline connection add con-name "$@" | sed '/^Warning/d' |
        install -m600 /dev/stdin "/etc/NetworkManager/system-connections/$1.nmconnection"
}

use_networkmanager() {
    local settings=()
    [[ $1 == dhcp ]] || settings=(ip4 192.0.2.1/24 gw4 192.0.2.254 ipv4.dns 192.0.2.254 ethernet.mtu 2000)
    add_profile Office type ethernet ifname $nic "${settings[@]}"
    systemctl --quiet --no-reload enable --now NetworkManager
}

start_networkd() {
    ln -s /run/systemd/resolve/resolv.conf /etc/resolv.conf
    systemctl --quiet --no-reload enable --now systemd-networkd systemd-resolved
}

use_networkd() {
    local settings=(DHCP=ipv4)
    [[ $1 == dhcp ]] || settings=(Address=192.0.2.1/24 Gateway=192.0.2.254 DNS=192.0.2.254 '[Link]' MTUBytes=2000)
    printf '%s\n' '[Match]' Name=$nic '[Network]' "${settings[@]}" >/etc/systemd/network/20-wired.network
    start_networkd
}

use_netplan() {
    local yaml='dhcp4: true'
    [[ $1 == dhcp ]] || yaml='addresses: [192.0.2.1/24], routes: [{to: default, via: 192.0.2.254}],
        nameservers: {addresses: [192.0.2.254]}, mtu: 2000'
    install -m600 /dev/stdin /etc/netplan/50-wired.yaml <<<"network: {version: 2, ethernets: {$nic: {$yaml}}}"
    netplan generate
    start_networkd
}

use_ifupdown() {
    if [[ $1 == dhcp ]]; then
        printf '%s\n' "allow-hotplug $nic" "iface $nic inet dhcp" >/etc/network/interfaces.d/wired
    else
        printf '%s\n' "auto $nic" "iface $nic inet static" '    address 192.0.2.1/24' \
            '    gateway 192.0.2.254' '    mtu 2000' >/etc/network/interfaces.d/wired
        echo 'nameserver 192.0.2.254' >/etc/resolv.conf
    fi
    systemctl --quiet --no-reload enable --now networking
    [[ $1 == fixed ]] || systemctl restart ifup@$nic
}

start_ssh() {
    install -Dm600 /lab/ssh-key.pub /root/.ssh/authorized_keys
    systemctl start ssh
}

# Starts the WPA2 network $1 on a simulated radio in the namespace `ap`, and leaves wlan0 to join it.
start_access_point() {
    modprobe mac80211_hwsim radios=2
    udevadm settle
    ip netns add ap
    iw phy "$(</sys/class/net/wlan1/phy80211/name)" set netns name ap
    ip -n ap link set lo up
    ip -n ap link add lan up type bridge
    printf '%s\n' interface=wlan1 bridge=lan "ssid=$1" hw_mode=g channel=1 wpa=2 wpa_key_mgmt=WPA-PSK \
        rsn_pairwise=CCMP wpa_passphrase=lab-passphrase >/run/hostapd.conf
    systemd-run --quiet --collect --unit lab-ap ip netns exec ap hostapd /run/hostapd.conf
}

# Gives the access point a network of its own, 10.9.0.0/24, with the Internet behind it.
route_access_point() {
    ip -n ap address add 10.9.0.254/24 dev lan
    ip -n ap address add $internet/32 dev lo
    systemd-run --quiet --collect --unit lab-ap-dhcp ip netns exec ap dnsmasq --keep-in-foreground \
        --no-resolv --no-ping --leasefile-ro --interface=lan --dhcp-range=10.9.0.100,10.9.0.199 \
        --address=/internet.test/$internet --local=/test/
}

join_wifi() {
    nmcli connection add type wifi con-name "$1" ifname wlan0 ssid "$1" \
        wifi-sec.key-mgmt wpa-psk wifi-sec.psk lab-passphrase >/dev/null
    wait_until shows '\(connected\)' nmcli -g GENERAL.STATE device show wlan0
}

stop_access_point() {
    systemctl stop 'lab-ap*'
    rmmod mac80211_hwsim
    ip netns delete ap
}

# Waits for the dock to have a link, and prints how many milliseconds pass until the office answers.
time_from_link() {
    local start end=$((SECONDS + 90))
    until [[ $(cat "/sys/class/net/$1/carrier" 2>/dev/null) == 1 ]]; do
        ((SECONDS < end)) || fail "$1 has no link"
        sleep 0.2
    done
    start=${EPOCHREALTIME/./}
    wait_until ping -qnc1 -W0.5 -I cll0 192.0.2.254
    echo $(((${EPOCHREALTIME/./} - start) / 1000))
}

# For the log of a failed scenario.
describe() {
    set +e
    ip address
    ip route
    cat /etc/resolv.conf
    clld status
    clld doctor
    journalctl --boot --no-pager --no-hostname --lines 300
}
