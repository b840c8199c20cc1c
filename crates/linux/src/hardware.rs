//! What the machine and its interfaces can do.

use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

use crate::Link;

const ETHTOOL_GSET: u32 = 1;
const ETHTOOL_GTXCSUM: u32 = 0x16;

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

/// Asks the driver of `link` a question.
///
/// # Safety
///
/// `T` is plain data, laid out as the kernel's structure for the command that `query` begins with.
unsafe fn ask_driver<T>(link: &Link, mut query: T) -> Option<T> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None).ok()?;
    // SAFETY: `ifreq` is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_ifru.ifru_data = (&raw mut query).cast();
    // SAFETY: the name has the `IF_NAMESIZE` bytes that the first call may write. The second call
    // writes only `query`, which is as long as the kernel's structure and outlives the call.
    let is_answered = unsafe {
        !libc::if_indextoname(link.index, request.ifr_name.as_mut_ptr()).is_null()
            && libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) == 0
    };
    is_answered.then_some(query)
}

/// The speed of `link` in Mbit/s, if its driver tells it.
pub fn link_speed(link: &Link) -> Option<u32> {
    let query = LinkSettings { command: ETHTOOL_GSET, ..LinkSettings::default() };
    // SAFETY: that command takes a `struct ethtool_cmd`.
    let settings = unsafe { ask_driver(link, query) }?;
    let speed = u32::from(settings.speed_high) << 16 | u32::from(settings.speed);
    (![0, u16::MAX.into(), u32::MAX].contains(&speed)).then_some(speed)
}

/// Whether the kernel leaves the checksums of outgoing packets to `link`.
pub fn has_checksum_offload(link: &Link) -> bool {
    // SAFETY: that command takes a `struct ethtool_value`, which is the command and a `u32`.
    unsafe { ask_driver(link, [ETHTOOL_GTXCSUM, 0]) }.is_some_and(|[_, is_on]| is_on != 0)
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
