//! What the machine and its interfaces can do.

use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

use crate::Link;

const ETHTOOL_GSET: u32 = 1;

/// `struct ethtool_cmd`.
#[repr(C)]
#[derive(Default)]
struct LinkSettings {
    command: u32,
    modes: [u32; 2],
    speed: u16,
    details: [u16; 7],
    speed_high: u16,
    rest: [u16; 7],
}

/// The speed of `link` in Mbit/s, if its driver tells it.
pub fn link_speed(link: &Link) -> Option<u32> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None).ok()?;
    let mut settings = LinkSettings { command: ETHTOOL_GSET, ..LinkSettings::default() };
    // SAFETY: `ifreq` is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_ifru.ifru_data = (&raw mut settings).cast();
    // SAFETY: the name has the `IF_NAMESIZE` bytes that the first call may write. The second call
    // writes only `settings`, which is as long as the kernel's structure and outlives the call.
    let is_answered = unsafe {
        !libc::if_indextoname(link.index, request.ifr_name.as_mut_ptr()).is_null()
            && libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) == 0
    };
    let speed = u32::from(settings.speed_high) << 16 | u32::from(settings.speed);
    (is_answered && ![0, u16::MAX.into(), u32::MAX].contains(&speed)).then_some(speed)
}

/// Whether the CPU has the AES instructions that `ring` uses.
pub fn has_aes_instructions() -> bool {
    std::cfg_select! {
        any(target_arch = "x86_64", target_arch = "x86") => std::arch::is_x86_feature_detected!("aes"),
        target_arch = "aarch64" => std::arch::is_aarch64_feature_detected!("aes"),
        _ => false,
    }
}

/// The machine's memory, in bytes.
pub fn total_memory() -> Option<u64> {
    nix::sys::sysinfo::sysinfo().ok().map(|info| info.ram_total())
}
