//! From the wire to the host.

use std::{fmt, sync::Arc, time::Duration};

use super::{Entry, FastPath, RemoteAddresses};
use crate::{
    DropReason, packet::PacketInfo, policy::addresses::check_source, session::Opener, wire::sealed,
};

/// The most frames that share one turn at the replay window.
const MAX_RUN: usize = 64;

/// A frame for [`Endpoint::handle_deferred`](crate::Endpoint::handle_deferred).
pub struct Deferred<'a, 'f> {
    pub(crate) frame: &'a mut [u8],
    pub(crate) stage: Stage<'f>,
}

/// How far the fast path has come with a frame.
pub(crate) enum Stage<'f> {
    Untouched(&'f mut FastPath),
    Refused(DropReason),
    /// The frame is authentic and fresh. Its content has not passed any check.
    Opened(&'f Arc<Opener>, &'f mut RemoteAddresses),
}

impl Deferred<'_, '_> {
    /// The frame, which begins with its two MACs whatever has been done to the rest.
    pub fn frame(&self) -> &[u8] {
        self.frame
    }
}

impl fmt::Debug for Deferred<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").finish_non_exhaustive()
    }
}

impl FastPath {
    /// Opens a frame from the wire in place, and gives `take` the plain frame or a [`Deferred`].
    pub fn open(
        &mut self,
        now: Duration,
        frame: &mut [u8],
        mut take: impl FnMut(Result<&[u8], Deferred<'_, '_>>),
    ) {
        match sealed::parse(frame) {
            Some((.., len)) => _ = self.open_run(now, &mut frame[..len], len, &mut take),
            None => take(Err(Deferred { frame, stage: Stage::Untouched(self) })),
        }
    }

    /// The same for the payload of a datagram, or of several that the kernel has joined. All but
    /// the last of those have one length. Anything but a sealed frame is refused.
    pub fn open_datagrams(
        &mut self,
        now: Duration,
        mut frames: &mut [u8],
        mut take: impl FnMut(Result<&[u8], Deferred<'_, '_>>),
    ) {
        let stride = sealed::claimed_len(frames).unwrap_or(frames.len());
        while !frames.is_empty() {
            let done = self.open_run(now, frames, stride, &mut take);
            frames = &mut frames[done..];
        }
    }

    /// Opens the first of `frames`, and those that follow under the same keys. Returns how many
    /// bytes they were.
    fn open_run(
        &mut self,
        now: Duration,
        frames: &mut [u8],
        stride: usize,
        take: &mut impl FnMut(Result<&[u8], Deferred<'_, '_>>),
    ) -> usize {
        let parse = |frame: &[u8]| sealed::parse(frame).filter(|(.., len)| *len == frame.len());
        let first_len = stride.min(frames.len());
        let first = &mut frames[..first_len];
        let Some((ethernet, sealed::Header { key_id, .. }, _)) = parse(first) else {
            // Piece by piece, one datagram of junk would take the endpoint's lock 80 times.
            let len = frames.len();
            take(Err(Deferred { frame: frames, stage: Stage::Refused(DropReason::Malformed) }));
            return len;
        };
        self.clear_if_stale();
        let opens = |entry: &&Entry| {
            entry.is_usable(now) && entry.shared.session.opener().key_id() == key_id
        };
        let Some(entry) = self.entries.get(&(ethernet.destination, ethernet.source)).filter(opens)
        else {
            take(Err(Deferred { frame: first, stage: Stage::Untouched(self) }));
            return first_len;
        };

        let opener = entry.shared.session.opener();
        let (mut verdicts, mut count) = ([Ok(0); MAX_RUN], 0);
        for frame in frames.chunks_mut(stride).take(MAX_RUN) {
            let header = parse(frame)
                .filter(|(other, header, _)| *other == ethernet && header.key_id == key_id);
            let Some((_, header, _)) = header else { break };
            verdicts[count] = opener.decrypt(header.counter, frame);
            count += 1;
        }
        opener.refuse_replays(now, &mut verdicts[..count]);

        let mut received = 0;
        for (frame, verdict) in frames.chunks_mut(stride).zip(&verdicts[..count]) {
            if let Err(reason) = *verdict {
                take(Err(Deferred { frame, stage: Stage::Refused(reason) }));
                continue;
            }
            let plain = sealed::unwrap(frame);
            let passes = PacketInfo::read(plain).is_ok_and(|packet| {
                packet.is_ordinary_ip()
                    && check_source(&packet, &**opener.identity(), &self.remote_addresses).is_ok()
            });
            if passes {
                received += plain.len();
                take(Ok(plain));
            } else {
                take(Err(Deferred {
                    frame,
                    stage: Stage::Opened(opener, &mut self.remote_addresses),
                }));
            }
        }
        if received > 0 {
            entry.shared.traffic.on_received(now, received);
        }
        frames.len().min(count * stride)
    }
}
