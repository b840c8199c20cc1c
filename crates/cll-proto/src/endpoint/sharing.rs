//! The endpoint's side of a [`FastPath`]: lending it sessions, and taking the frames that it defers.

use std::sync::Arc;

use super::Endpoint;
use crate::{
    DropReason, Now,
    fast_path::{Deferred, FastPath, Stage},
    packet::PacketInfo,
    wire::{Ethernet, sealed},
};

#[doc(hidden)] // no part of the API
impl Endpoint {
    /// Gives `fast_path` what it needs to seal `frame`, as far as the policy allows that.
    pub fn share(&mut self, now: Now, fast_path: &mut FastPath, frame: &[u8]) {
        self.cx.set_time(now);
        let Ok((Ethernet { destination, .. }, _)) = Ethernet::parse(frame) else { return };
        self.peers.on_send(&self.cx, destination);
        if let Some(shared) = self.peers.get(destination).and_then(|peer| peer.share(&self.cx)) {
            fast_path.insert(&self.lan, (self.cx.mac(), destination), shared, Some(now.monotonic));
            let address = PacketInfo::read(frame).ok().and_then(|packet| packet.destination);
            fast_path.remote_addresses().learn(&self.lan, address);
        }
    }

    /// Takes a frame that a fast path could not finish, as [`handle_inbound`](Self::handle_inbound)
    /// would have.
    pub fn handle_deferred<'a>(
        &mut self,
        now: Now,
        deferred: Deferred<'a, '_>,
    ) -> Option<&'a [u8]> {
        self.cx.set_time(now);
        let Deferred { frame, stage } = deferred;
        let result = match stage {
            Stage::Untouched(fast_path) => {
                let source = sealed::parse(frame).map(|(ethernet, ..)| ethernet.source);
                let plain = self.handle_inbound(now, frame);
                if let Some(source) = source.filter(|_| plain.is_some())
                    && let Some(shared) =
                        self.peers.get(source).and_then(|peer| peer.share(&self.cx))
                {
                    fast_path.insert(&self.lan, (self.cx.mac(), source), shared, None);
                }
                return plain;
            }
            Stage::Refused(reason) => {
                self.flood.on_dropped(&self.cx, reason, frame.len());
                Err(reason)
            }
            Stage::Opened(opener, remote_addresses) => {
                let (source, key_id) = (opener.identity().mac, opener.key_id());
                let plain = sealed::plain(frame);
                let address = PacketInfo::read(plain).ok().and_then(|packet| packet.source);
                remote_addresses.learn(&self.lan, address);
                // The session may have ended since the frame was opened.
                match self.peers.get(source).and_then(|peer| peer.opener(now.monotonic, key_id)) {
                    Some(held) if Arc::ptr_eq(held, opener) => {
                        self.receive_opened(source, key_id, plain)
                    }
                    _ => Err(DropReason::UnknownKeys),
                }
            }
        };
        self.cx.out.count(result)?
    }

    /// The next sealed frame that has to travel in a UDP datagram, to show whether those arrive.
    pub fn poll_udp_probe(&mut self) -> Option<Vec<u8>> {
        self.cx.out.next_udp_probe()
    }
}
