//! From the host to the wire.

use std::{fmt, ops::Range, time::Duration};

use cll_pki::Mac;

use super::FastPath;
use crate::{
    OVERHEAD, packet::PacketInfo, policy::addresses::check_destination, session::SharedSession,
    wire::Ethernet,
};

impl FastPath {
    /// A sealer for `frame`, or for the segments that are cut from it. `None` if the frame is one
    /// for [`Endpoint::handle_outbound`](crate::Endpoint::handle_outbound).
    ///
    /// If the cache cannot decide, `refill` gets one chance to call
    /// [`Endpoint::share`](crate::Endpoint::share).
    pub fn sealer(
        &mut self,
        now: Duration,
        frame: &[u8],
        refill: impl FnOnce(&mut Self),
    ) -> Option<Sealer<'_>> {
        let (Ethernet { destination, source, .. }, _) = Ethernet::parse(frame).ok()?;
        let packet = PacketInfo::read(frame).ok()?;
        if !destination.is_unicast() || !packet.is_ordinary_ip() {
            return None;
        }
        let macs = (source, destination);
        self.clear_if_stale();
        if self.session_for(now, macs, &packet).is_none() {
            refill(self);
        }
        Some(Sealer {
            shared: self.session_for(now, macs, &packet)?,
            now,
            counters: 0..0,
            bytes: 0,
        })
    }

    fn session_for(
        &self,
        now: Duration,
        macs: (Mac, Mac),
        packet: &PacketInfo,
    ) -> Option<&SharedSession> {
        let entry = self.entries.get(&macs)?;
        let SharedSession { session, rekey_after_frames, .. } = &entry.shared;
        let may_send = entry.is_usable(now)
            && now < entry.may_send_until
            && session.can_seal(now)
            && session.frames_sent() < *rekey_after_frames
            && check_destination(packet, &**session.opener().identity(), &self.remote_addresses)
                .is_ok();
        may_send.then_some(&entry.shared)
    }
}

/// Seals frames whose addresses have been checked.
pub struct Sealer<'a> {
    shared: &'a SharedSession,
    now: Duration,
    counters: Range<u32>,
    bytes: usize,
}

impl Sealer<'_> {
    /// Whether UDP datagrams are known to reach the peer.
    pub fn uses_udp(&self) -> bool {
        self.shared.traffic.uses_udp()
    }

    /// The longest plain frame that reaches the peer once it is sealed.
    pub fn max_len(&self) -> usize {
        self.shared.max_frame_len.saturating_sub(OVERHEAD)
    }

    /// Takes the counters for `frames` at once, so that threads do not contend for each.
    pub fn reserve(&mut self, frames: usize) {
        self.counters = self.shared.session.reserve(frames as u32).unwrap_or_default();
    }

    /// Seals the frame of `len` bytes that starts at `buffer[HEADROOM]`, and returns its new length.
    /// `None` if the reserved counters are used up, or the buffer is too short.
    pub fn seal(&mut self, buffer: &mut [u8], len: usize) -> Option<usize> {
        let frame = buffer.get_mut(..len + OVERHEAD)?;
        self.shared.session.seal_with(self.counters.next()?, frame);
        self.bytes += len;
        Some(frame.len())
    }
}

impl Drop for Sealer<'_> {
    fn drop(&mut self) {
        self.shared.traffic.on_sent(self.now, self.bytes);
    }
}

impl fmt::Debug for Sealer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sealer").finish_non_exhaustive()
    }
}
