# shellcheck shell=bash
# Two LANs in network namespaces, and the guest's cables, power button and console.
#
#   office  192.0.2.0/24    a gateway with clld in `observe`, so that it serves plain hosts too
#   home    203.0.113.0/24  a plain router
#
# Each serves DHCP and DNS, and has "the Internet", 198.51.100.1, behind it. The guest's built-in
# NIC is on tap0. Its dock, or the uplink of its Wi-Fi access point, is on tap1.

: "${work:?}" "${image:?}"
builtin_mac=02:00:00:00:00:01
dock_mac=40:00:00:00:00:02 # QEMU's USB adapter always begins with 40
wifi_mac=02:00:00:00:00:00
sealed_datagram='ip6 and udp dst port 7209 and ether[74:4] = 0x07d00101'
# All but the first line save time under emulation.
kernel_options=(
    console=ttyS0 quiet panic=-1 clocksource=hpet # on a busy host, the guest misjudges the rate of the TSC
    audit=0 cryptomgr.notests i8042.noaux i8042.nokbd init_on_alloc=0 lsm=landlock mitigations=off
    no_timer_check norandmaps nowatchdog
    'initcall_blacklist=tracer_init_tracefs,trace_eval_init,init_kprobe_trace,slab_sysfs_init'
)

say() { printf '%(%T)T %s\n' -1 "$*" >&2; }

fail() {
    say "FAILED: $*"
    exit 1
}

# Runs a command until it succeeds, for up to two minutes.
wait_until() {
    local end=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < end)) || fail "gave up waiting until: $*"
        sleep 0.2
    done
}

issue_certificates() {
    local name mac
    clld cert ca --dir "$work/ca" --name Office
    clld cert issue --ca "$work/ca" --name gateway --mac 02:00:00:00:00:fe --ip 192.0.2.254/24 \
        --router --dhcp-server 192.0.2.100-192.0.2.199 --out "$work/gateway"
    sed -i 's/^#mode = .*/mode = "observe"/' "$work/gateway/clld.toml"
    clld cert issue --ca "$work/ca" --name fixed --mac $builtin_mac --ip 192.0.2.1/24 --out "$work/share/fixed"
    for name in dhcp:$builtin_mac dock:$dock_mac wifi:$wifi_mac; do
        mac=${name#*:} name=${name%%:*}
        clld cert issue --ca "$work/ca" --name "$name" --mac "$mac" --dhcp --out "$work/share/$name"
    done
}

# Makes the bridge and the namespace $1, whose eth0 has the MAC $2.
add_lan() {
    ip link add "$1" up type bridge
    ip netns add "$1"
    ip link add "$1-port" up mtu 2000 master "$1" type veth peer name eth0 mtu 2000 address "$2" netns "$1"
    ip -n "$1" link set lo up
    ip -n "$1" link set eth0 up
    ip -n "$1" address add 198.51.100.1/32 dev lo
    # So that only a packet through the gateway reaches that address.
    ip netns exec "$1" sysctl -qw net.ipv4.conf.all.arp_ignore=1
    ip netns exec "$1" ethtool -K eth0 tx off >/dev/null
}

# Serves the pool $3.100 to $3.199 on the interface $2 of the namespace $1.
serve_dhcp() {
    ip netns exec "$1" dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --no-ping --user=root \
        --interface="$2" --dhcp-authoritative --dhcp-range="$3.100,$3.199,12h" \
        --address=/internet.test/198.51.100.1 --local=/test/ --pid-file="$work/$1.pid" \
        --dhcp-leasefile="$work/$1.leases" --log-facility="$work/$1-dnsmasq.log"
}

gateway_runs() { clld status --dir "$work/gateway" &>/dev/null; }

start_gateway() {
    ip netns exec office clld run --dir "$work/gateway" --interface eth0 &>>"$work/gateway.log" &
    echo $! >"$work/gateway.pid"
    wait_until gateway_runs
}

# Ends its associations. It would go on encrypting to a guest that left without a word.
restart_gateway() {
    kill "$(<"$work/gateway.pid")"
    flock -w 60 "$work/gateway/state/lock" true
    start_gateway
}

build_lans() {
    local tap
    sysctl -qw net.ipv6.conf.default.disable_ipv6=1
    add_lan office 02:00:00:00:00:fe
    start_gateway
    serve_dhcp office cll0 192.0.2
    add_lan home 02:00:00:00:01:fe
    ip -n home address add 203.0.113.254/24 dev eth0
    serve_dhcp home eth0 203.0.113
    for tap in tap0 tap1; do
        ip tuntap add $tap mode tap
        ip link set $tap up mtu 2000 master office
    done
    ssh-keygen -q -t ed25519 -N '' -f "$work/share/ssh-key"
}

# Records the guest's frames on the TAP $1 until check_capture: all, or those from the MAC $2.
start_capture() {
    # A scenario that failed may have left its own running.
    rm -f "$work/capture.pcap"
    tcpdump -Z root -Ui "$1" -w "$work/capture.pcap" -Q in ${2:+ether src "$2"} 2>"$work/capture.log" &
    capture=$!
    wait_until grep -qs listening "$work/capture.log"
}

# Prints the captured frames that match a filter.
captured() { tcpdump -Z root -enr "$work/capture.pcap" "$@" 2>/dev/null; }

stop_capture() {
    sleep 1.5 # tcpdump takes frames from the kernel once a second
    kill "$capture"
    wait "$capture" || true
    grep -q '^0 packets dropped by kernel' "$work/capture.log" || fail "the capture lost frames"
}

# Fails if the capture has any plaintext. The arguments add to the filter that finds it.
check_capture() {
    local plain count
    stop_capture
    plain=$(captured -c 20 not ether proto 0x07d0 and not "($sealed_datagram)" "$@")
    [[ -z $plain ]] || fail "plaintext left the protected NIC:"$'\n'"$plain"
    count=$(captured --count)
    [[ $count != 0\ * ]] || fail "the capture saw nothing"
    say "captured $count, all of them CLL"
}

# /dev/kvm may be there and still run no guest.
choose_accelerator() {
    timeout 5 qemu-system-x86_64 -accel kvm -cpu host -m 256 -nodefaults -display none -no-reboot \
        -serial "file:$work/kvm.log" -kernel "$image/kernel" -append 'console=ttyS0 panic=-1' \
        &>/dev/null || true
    if grep -qs 'Kernel panic.*root fs' "$work/kvm.log"; then
        accelerator=(-accel kvm -cpu host)
    else
        accelerator=(-accel tcg -cpu 'Westmere,+rdrand')
        # Virtual cores that have no real ones spend their time waiting for each other's locks.
        (($(nproc) > 4)) || accelerator[1]=tcg,thread=single
    fi
    say "using ${accelerator[1]}"
}

power_on() {
    local start=$SECONDS
    rm -f "$work"/{agent,monitor}.{in,out}
    mkfifo "$work"/{agent,monitor}.in "$work/agent.out"
    touch "$work/monitor.out"
    qemu-system-x86_64 "${accelerator[@]}" -smp 4 -m 768 -nodefaults -display none -no-reboot \
        -kernel "$image/kernel" -initrd "$image/initrd" \
        -append "${kernel_options[*]}" \
        -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
        -virtfs "local,path=$work/share,mount_tag=share,security_model=none,readonly=on" \
        -chardev "file,id=console,path=$work/console.log,append=on" -serial chardev:console \
        -serial "pipe:$work/agent" -monitor "pipe:$work/monitor" -pidfile "$work/qemu.pid" \
        -netdev tap,id=n0,ifname=tap0,script=no,downscript=no \
        -netdev tap,id=n1,ifname=tap1,script=no,downscript=no \
        -device virtio-net-pci,netdev=n0,mac=$builtin_mac,addr=8,romfile= \
        -device qemu-xhci 2>>"$work/qemu.log" &
    read_answer
    guest 'systemctl is-system-running --wait >/dev/null || systemctl --failed --no-legend'
    say "booted in $((SECONDS - start)) s"
}

is_off() { [[ ! -e $work/qemu.pid ]]; }

# Shuts the guest down in good order, and boots it.
reboot_guest() {
    guest 'systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl start poweroff.target'
    wait_until is_off
    power_on
}

cut_power() {
    is_off || kill "$(<"$work/qemu.pid")"
    wait_until is_off
}

monitor() { echo "$*" >"$work/monitor.in"; }

read_answer() {
    local line
    while IFS= read -rt 400 line; do
        [[ $line == '@@ '* ]] && return "${line#@@ }"
        [[ -z $line ]] || echo "$line"
    done <>"$work/agent.out"
    fail "the guest does not answer; see $work/console.log"
}

# Runs a command line as root in the guest, with the functions of guest.sh.
guest() {
    printf '%q\n' "$*" 1<>"$work/agent.in"
    read_answer || fail "in the guest: $*"
}

# Copies the shared folder to /lab. The driver is unloaded again, since it does not survive a suspend.
copy_share() {
    guest 'modprobe 9pnet_virtio; mount -t 9p -o msize=512000 share /mnt; cp -rT /mnt /lab; umount /mnt; rmmod 9pnet_virtio'
}

pull_cable() { monitor set_link n0 off; }

# Plugs the built-in NIC into the LAN $1.
plug_into() {
    ip link set tap0 master "$1"
    monitor set_link n0 on
}

dock() { monitor "device_add usb-net,id=dock,netdev=n1,mac=$dock_mac"; }
undock() { monitor device_del dock; }

# Runs a command in the guest over SSH, from the office's gateway.
over_ssh() {
    ip netns exec office timeout 120 ssh -F none -i "$work/share/ssh-key" -o BatchMode=yes -o LogLevel=error \
        -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "root@$1" "${@:2}"
}
