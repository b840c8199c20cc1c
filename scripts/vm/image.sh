# shellcheck shell=bash
# Builds the guest: Debian with its own kernel and all four network managers, none of them enabled.

guest_packages=(
    bridge-utils busybox curl dbus dnsmasq-base ethtool hostapd ifupdown iproute2 iputils-ping
    isc-dhcp-client iw kmod linux-image-amd64 netplan.io network-manager openssh-server openssl procps
    systemd-resolved systemd-sysv udev wpasupplicant
)

# Writes kernel, initrd and disk into the folder $1, unless this file has built them already.
build_image() {
    local image=$1 root=$1/root recipe
    recipe=$(sha256sum <"${BASH_SOURCE[0]}")
    [[ -f $image/recipe && $(<"$image/recipe") == "$recipe" ]] && return
    say "building the guest in $image"
    rm -rf "$image"
    mkdir -p "$image"
    # shellcheck disable=SC2016 # mmdebstrap gives the hook its $1
    mmdebstrap --quiet --variant=apt --include="${guest_packages[*]}" \
        --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' \
        --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
        --essential-hook='echo MODULES=list >"$1/etc/initramfs-tools/conf.d/lab"' \
        bookworm "$root" "${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
    pack_image "$root" "$image"
    rm -rf "$root"
    echo "$recipe" >"$image/recipe"
}

pack_image() {
    local root=$1 image=$2
    configure_root "$root"
    unpack_kernel "$root"/boot/vmlinuz-* >"$image/kernel"
    build_initrd "$root" "$image/initrd"
    mke2fs -qF -t ext4 -d "$root" "$image/disk" 2G >/dev/null
}

configure_root() {
    local root=$1
    echo guest >"$root/etc/hostname"
    echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
    echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
    # cdc_subset would take QEMU's USB adapter and give it a random MAC. The others only cost time.
    printf 'blacklist %s\n' cdc_subset ata_generic ata_piix i2c_piix4 >"$root/etc/modprobe.d/lab.conf"
    install -Dm644 /dev/stdin "$root/etc/systemd/system/systemd-udev-trigger.service.d/lab.conf" <<'END'
[Service]
ExecStart=
ExecStart=udevadm trigger --action=add -s pci -s virtio -s net -s block -s usb
END
    rm -rf "$root"/{etc/init.d/*,etc/NetworkManager/dispatcher.d/01-ifupdown,var/log/journal}
    # Only systemd-networkd's scenarios run systemd-resolved.
    printf '%s\n' '[main]' dns=default rc-manager=file systemd-resolved=false \
        >"$root/etc/NetworkManager/conf.d/lab.conf"
    find "$root/usr/lib/systemd/system-generators" ! -type d ! -name netplan -delete

    # Runs each line from the second serial port, and answers with its output and exit status.
    install -m755 /dev/stdin "$root/usr/local/sbin/lab-agent" <<'END'
#!/bin/bash
exec <>/dev/ttyS1 >&0
stty raw -echo
echo '@@ 0'
while read -r job; do
    (set -euo pipefail; [[ ! -e /lab/guest.sh ]] || source /lab/guest.sh; eval "eval $job") \
        </dev/null &>/run/lab-output
    status=$?
    printf '%s\n@@ %s\n' "$(</run/lab-output)" "$status"
done
END
    cat >"$root/etc/systemd/system/lab-agent.service" <<'END'
[Service]
ExecStart=/usr/local/sbin/lab-agent
KillSignal=SIGKILL

[Install]
WantedBy=multi-user.target
END
    systemctl --root "$root" --quiet enable lab-agent
    systemctl --root "$root" --quiet disable NetworkManager NetworkManager-wait-online networking \
        hostapd ssh systemd-resolved wpa_supplicant
    systemctl --root "$root" --quiet enable NetworkManager-dispatcher
    # None of these touches the network, and each costs seconds under emulation.
    systemctl --root "$root" --quiet mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,fstrim}.timer \
        e2scrub_{all.timer,reap.service} {getty,cryptsetup}.target ldconfig.service \
        modprobe@{configfs,dm_mod,drm,efi_pstore,fuse,loop}.service dev-{hugepages,mqueue}.mount \
        sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount \
        proc-sys-fs-binfmt_misc.automount \
        systemd-{binfmt,hostnamed,journal-flush,logind,pstore,random-seed,remount-fs,sysusers}.service \
        systemd-{timesyncd,update-utmp,update-utmp-runlevel}.service
}

# Unpacking itself would take the kernel several seconds of each emulated boot.
unpack_kernel() {
    local offset
    offset=$(LC_ALL=C grep -abom1 $'\xfd7zXZ' "$1" | cut -d: -f1 | sed -n 1p)
    xz -dc --single-stream <(tail -c "+$((offset + 1))" "$1")
}

# It has no NIC drivers, so udev loads them and renames the NICs while clld starts.
build_initrd() {
    local root=$1 tree version file modules
    tree=$(mktemp -d)
    version=$(ls "$root/lib/modules")
    modules=$(chroot "$root" modprobe -S "$version" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | xargs)
    for file in /bin/busybox $modules $(chroot "$root" ldd /bin/busybox | grep -o '/[^ ]*'); do
        chroot "$root" cat "$file" | install -D /dev/stdin "$tree$file"
    done
    mkdir "$tree"/{dev,root}
    install /dev/stdin "$tree/init" <<END
#!/bin/busybox sh
for module in $modules; do /bin/busybox insmod \$module; done
/bin/busybox mount -t devtmpfs dev /dev
/bin/busybox mount -t ext4 /dev/vda /root
exec /bin/busybox switch_root /root /sbin/init
END
    (cd "$tree" && find . | cpio --quiet -o -H newc) >"$2"
    rm -rf "$tree"
}
