use std::{
    fs::{File, OpenOptions},
    io::{self, IoSlice, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd},
        unix::fs::OpenOptionsExt,
    },
};

use nix::errno::Errno;

use crate::{
    Error,
    error::Doing,
    offload::{HEADER_LEN, Offloads},
};

/// A non-blocking queue of a TAP interface. Until [`persist`](Self::persist), the interface
/// disappears with its last queue or their process.
///
/// Frames are read and written behind a virtio header of [`HEADER_LEN`] bytes. A [`plain`]
/// TAP has no such header, so there it is all zero.
///
/// [`plain`]: Self::plain
#[derive(Debug)]
pub struct Tap {
    file: File,
    /// Set if this is one of several queues. The kernel moves a flow to the queue on which its
    /// answer was written, past the frames that still wait in the old one. So frames are written
    /// on a queue that is detached, which it does not follow.
    writer: Option<File>,
    offloads: Offloads,
    /// Whether the kernel reads and writes the virtio header.
    has_header: bool,
}

impl Tap {
    /// Creates or attaches to a TAP that leaves checksums and segmentation to us, and returns its
    /// queues. The kernel keeps each flow on one of them.
    ///
    /// A TAP that was created for one queue gives no more, whatever `queues` says.
    pub fn with_offloads(name: &str, queues: u8) -> Result<Vec<Self>, Error> {
        Self::open(name, queues, queues > 1, true)
    }

    /// Like [`with_offloads`](Self::with_offloads), but a new TAP has the same flags whatever the
    /// arguments are, so that a network manager's profile can match them: it is a multi-queue TAP
    /// with virtio headers.
    #[doc(hidden)] // no part of the API
    pub fn multi_queue(name: &str, queues: u8, offload: bool) -> Result<Vec<Self>, Error> {
        Self::open(name, queues, true, offload)
    }

    fn open(name: &str, queues: u8, is_multi: bool, offload: bool) -> Result<Vec<Self>, Error> {
        let action = format!("open {name} through /dev/net/tun");
        let (single, multiple) = (libc::IFF_VNET_HDR, libc::IFF_VNET_HDR | libc::IFF_MULTI_QUEUE);
        let [wanted, other] = if is_multi { [multiple, single] } else { [single, multiple] };
        let (file, flags) = match attach(name, wanted) {
            Err(error) if is_other_kind(&error) => (attach(name, other), other),
            file => (file, wanted),
        };
        let file = file.doing(&action)?;

        let tcp = libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6;
        let offloads = match offload {
            // UDP segmentation came with Linux 6.2.
            true => set_offloads(&file, tcp | libc::TUN_F_USO4 | libc::TUN_F_USO6)
                .map(|()| Offloads::TcpAndUdp)
                .or_else(|_| set_offloads(&file, tcp).map(|()| Offloads::Tcp)),
            false => set_offloads(&file, 0).map(|()| Offloads::None),
        };
        let offloads = offloads.doing(format_args!("enable offloads on {name}"))?;
        if queues <= 1 || flags == single {
            return Ok(vec![Self { file, writer: None, offloads, has_header: true }]);
        }
        // A writer keeps the number that it was attached with, which has to be a real queue's. So
        // it comes before its own queue, if it can.
        let mut first = Some(file);
        let queue = |_| -> io::Result<Self> {
            let writer = attach(name, flags)?;
            request(&writer, libc::TUNSETQUEUE, name, libc::IFF_DETACH_QUEUE)?;
            let file = first.take().map_or_else(|| attach(name, flags), Ok)?;
            Ok(Self { file, writer: Some(writer), offloads, has_header: true })
        };
        (0..queues).map(queue).collect::<io::Result<_>>().doing(&action)
    }

    /// Creates or attaches to a TAP that passes one finished frame at a time.
    pub fn plain(name: &str) -> Result<Self, Error> {
        let action = format!("open {name} through /dev/net/tun");
        let file = match tun_tap::Iface::without_packet_info(name, tun_tap::Mode::Tap) {
            Err(error) if is_other_kind(&error) => attach(name, libc::IFF_MULTI_QUEUE),
            tap => tap.and_then(|tap| {
                tap.set_non_blocking()?;
                // SAFETY: `into_raw_fd` gives up an open descriptor, so the file is its only owner.
                Ok(unsafe { File::from_raw_fd(tap.into_raw_fd()) })
            }),
        };
        let file = file.doing(&action)?;
        // A TAP keeps the offloads of whoever held it last.
        set_offloads(&file, 0).doing(&action)?;
        Ok(Self { file, writer: None, offloads: Offloads::None, has_header: false })
    }

    /// Makes the interface outlive this value and its process, until it is deleted.
    pub fn persist(&self) -> Result<(), Error> {
        // Any user may attach to a TAP that has no owner.
        let steps = [(libc::TUNSETOWNER, crate::process::user()), (libc::TUNSETPERSIST, 1)];
        for (request, value) in steps {
            let value = libc::c_ulong::from(value);
            // SAFETY: both requests take their argument by value and touch none of our memory.
            Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), request, value) })
                .doing("make the TAP persistent")?;
        }
        Ok(())
    }

    /// What the kernel agreed to.
    pub fn offloads(&self) -> Offloads {
        self.offloads
    }

    /// Reads a header and a frame, if one is waiting, and returns the length of both.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let skipped = if self.has_header { 0 } else { HEADER_LEN };
        let (header, rest) =
            buffer.split_at_mut_checked(skipped).ok_or(io::ErrorKind::InvalidInput)?;
        header.fill(0);
        match (&self.file).read(rest) {
            Ok(len) => Ok(Some(skipped + len.min(rest.len()))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Hands a frame to the kernel.
    pub fn write(&self, header: &[u8; HEADER_LEN], frame: &[u8]) -> io::Result<()> {
        let write = |mut file: &File| match self.has_header {
            false => file.write(frame),
            true => file.write_vectored(&[IoSlice::new(header), IoSlice::new(frame)]),
        };
        match self.writer.as_ref().map(write) {
            // Nothing promises that a detached queue can be written.
            None | Some(Err(_)) => write(&self.file),
            Some(written) => written,
        }
        .map(drop)
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn attach(name: &str, flags: libc::c_int) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
    let file = options.open("/dev/net/tun")?;
    request(&file, libc::TUNSETIFF, name, libc::IFF_TAP | libc::IFF_NO_PI | flags)?;
    Ok(file)
}

/// Whether a TAP can have several queues is fixed when it is created.
fn is_other_kind(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINVAL)
}

/// Makes `TUNSETIFF` or `TUNSETQUEUE`.
fn request(file: &File, kind: libc::Ioctl, name: &str, flags: libc::c_int) -> nix::Result<()> {
    if name.len() >= libc::IFNAMSIZ {
        return Err(Errno::ENAMETOOLONG);
    }
    // SAFETY: `ifreq` is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
        *slot = byte as libc::c_char;
    }
    request.ifr_ifru.ifru_flags = flags as libc::c_short;
    // SAFETY: both requests touch only the one `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), kind, &raw mut request) })?;
    Ok(())
}

fn set_offloads(file: &File, flags: libc::c_uint) -> nix::Result<()> {
    let flags = libc::c_ulong::from(flags);
    // SAFETY: TUNSETOFFLOAD takes its argument by value and touches none of our memory.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETOFFLOAD, flags) })?;
    Ok(())
}
