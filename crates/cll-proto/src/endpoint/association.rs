//! How associations begin and end.

use std::{sync::Arc, time::Duration};

use cll_pki::Mac;

use super::Endpoint;
use crate::{
    CloseReason, DropReason, Event, Now, inspect,
    job::Agreement,
    keys::{Keys, Opener, Sealer},
    peer::Peer,
    schedule::Side,
    wire::{Kind, handshake::Target},
};

/// Keys last a quarter beyond their lifetime, and at least this, so that a renewal can be retried.
const MIN_GRACE: Duration = Duration::from_secs(10);

impl Endpoint {
    /// Tells every peer that this host is leaving, and forgets all keys.
    pub fn close(&mut self, now: Now) {
        for mac in self.peers.keys().copied().collect::<Vec<_>>() {
            self.send_control(now, mac, &Kind::Close.header(0));
        }
        self.peers.clear();
    }

    /// Makes sure that the peer has an entry, and sets the times of its new keys.
    pub(super) fn admit(&mut self, now: Now, agreement: Agreement) -> Result<Keys, DropReason> {
        let Agreement { mac, certificate, trusted_until, side, sealing, opening, lifetime } =
            agreement;
        let trusted_for =
            trusted_until.duration_since(now.wall).map_err(|_| DropReason::CertificateExpired)?;
        let certificate = match self.peers.get(&mac) {
            Some(peer) if *peer.certificate == certificate => Arc::clone(&peer.certificate),
            None if self.peers.len() >= self.config.max_peers => {
                return Err(DropReason::TooManyPeers);
            }
            _ => Arc::new(certificate),
        };
        let now = now.monotonic;
        self.peers.entry(mac).or_insert_with(|| Peer::new(now, Arc::clone(&certificate)));

        let expires = now + (lifetime + MIN_GRACE.max(lifetime / 4)).min(trusted_for);
        // The responder waits longer, so that the two seldom renew at once.
        let renew_at = now + if side == Side::Initiator { lifetime } else { lifetime * 9 / 8 };
        Ok(Keys {
            sealer: Sealer { key: sealing, sent: 0 },
            opener: Box::new(Opener::new(opening, certificate, expires)),
            made_at: now,
            renew_at,
            is_worn: false,
        })
    }

    /// Starts sending with `keys`, beginning with the frames that waited for this peer.
    pub(super) fn establish(&mut self, now: Now, mac: Mac, keys: Keys) {
        let Some(peer) = self.peers.get_mut(&mac) else { return };
        let is_new = peer.current.is_none();
        peer.install(now.monotonic, keys);
        let certificate = Arc::clone(&peer.certificate);

        self.insistence.forget(|target| inspect::is_target(&certificate, target));
        let targets = self.attempts.keys().copied();
        let reached: Vec<Target> =
            targets.filter(|&target| inspect::is_target(&certificate, target)).collect();
        for plain in
            reached.into_iter().flat_map(|target| self.end_attempt(target)).collect::<Vec<_>>()
        {
            self.send_traffic(now, mac, &plain);
        }
        if is_new {
            self.report(Event::Established { name: certificate.name().to_owned(), mac });
        }
        self.advance_peer(now, mac);
    }

    /// Forgets the keys in use. An offer stays, for it may be the peer coming back.
    pub(super) fn end_association(&mut self, mac: Mac, reason: CloseReason) {
        let Some(peer) = self.peers.get_mut(&mac) else { return };
        if peer.current.take().is_some() {
            peer.previous = [None, None];
            let name = peer.certificate.name().to_owned();
            self.report(Event::Closed { name, mac, reason });
        }
    }
}
