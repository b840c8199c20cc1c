//! Which endpoint a frame from the bridge belongs to. The driver has made sure that its source
//! MAC is true.

use cll_pki::Mac;

use super::Guests;
use crate::{
    DropReason, ETHERTYPE, Endpoint, HEADROOM, Now, OVERHEAD,
    fast_path::FastPath,
    packet::{
        PacketInfo,
        oversize::{self, Remedy},
    },
    wire::{ETHERNET_LEN, Ethernet, sealed},
};

const MAX_PASSED_THROUGH: usize = 256;

impl Guests {
    /// As [`Endpoint::share`].
    pub fn share(&mut self, host: &mut Endpoint, now: Now, fast_path: &mut FastPath, frame: &[u8]) {
        match Ethernet::parse(frame) {
            Ok((Ethernet { source, .. }, _)) if source != host.cx.mac() => {
                self.call(host, now, source, |guest| guest.share(now, fast_path, frame));
            }
            _ => host.share(now, fast_path, frame),
        }
    }

    /// As [`Endpoint::handle_outbound`]. On a bridge, frames may fill the link's whole MTU.
    pub fn handle_outbound(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        buffer: &mut [u8],
        len: usize,
    ) -> Option<usize> {
        let frame = buffer.get(HEADROOM..HEADROOM.saturating_add(len)).filter(|_| self.is_bridged);
        let Some((frame, Ok((header, _)))) = frame.map(|frame| (frame, Ethernet::parse(frame)))
        else {
            return host.handle_outbound(now, buffer, len);
        };
        if !self.is_local(host, header.source) {
            if header.ethertype != ETHERTYPE || self.guests.contains_key(&header.source) {
                host.cx.out.drops.add(DropReason::ForeignSource, 1);
                return None;
            }
            self.note_passed_through(header.source);
            buffer.copy_within(HEADROOM..HEADROOM + len, 0);
            return Some(len);
        }
        if self.stays_on_the_bridge(host, header, frame) {
            return None;
        }
        if len + OVERHEAD > host.cx.max_frame_len() {
            self.send_oversized(host, now, header, frame);
            return None;
        }
        self.send(host, now, header.source, buffer, len)
    }

    fn is_local(&self, host: &Endpoint, mac: Mac) -> bool {
        mac == host.cx.mac() || self.is_present(mac)
    }

    /// The bridge floods some frames that it also delivers itself.
    fn stays_on_the_bridge(&self, host: &Endpoint, header: Ethernet, frame: &[u8]) -> bool {
        let is_neighbours = |address| {
            let mut owners = host.lan.directory().owners(address).peekable();
            owners.peek().is_some() && owners.all(|mac| self.is_local(host, mac))
        };
        self.is_local(host, header.destination)
            || PacketInfo::read(frame)
                .is_ok_and(|packet| packet.solicited().is_some_and(is_neighbours))
    }

    fn note_passed_through(&mut self, mac: Mac) {
        if !self.passed_through.contains(&mac) {
            self.passed_through.truncate(MAX_PASSED_THROUGH - 1);
            self.passed_through.push_front(mac);
        }
    }

    fn send(
        &mut self,
        host: &mut Endpoint,
        now: Now,
        source: Mac,
        buffer: &mut [u8],
        len: usize,
    ) -> Option<usize> {
        match source == host.cx.mac() {
            true => host.handle_outbound(now, buffer, len),
            false => {
                self.call(host, now, source, |guest| guest.handle_outbound(now, buffer, len))?
            }
        }
    }

    fn send_oversized(&mut self, host: &mut Endpoint, now: Now, header: Ethernet, frame: &[u8]) {
        let mtu = host.cx.max_frame_len() - ETHERNET_LEN - OVERHEAD;
        match oversize::remedy(frame, mtu, || host.cx.random()) {
            Some(Remedy::Fragments(fragments)) => {
                for fragment in fragments {
                    let mut buffer = sealed::with_room(&fragment);
                    if let Some(len) =
                        self.send(host, now, header.source, &mut buffer, fragment.len())
                    {
                        buffer.truncate(len);
                        host.cx.out.transmit(buffer);
                    }
                }
            }
            remedy => {
                if let Some(Remedy::Error(error)) = remedy {
                    let _ = host.cx.out.deliver(error);
                }
                host.cx.out.drops.add(DropReason::TooLarge, 1);
            }
        }
    }
}
