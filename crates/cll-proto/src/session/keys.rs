//! A session, and what the control side knows about it.

use std::{sync::Arc, time::Duration};

use super::{
    cipher_state::{Opener, Session},
    key_schedule::KeyPair,
};
use crate::{Config, PostQuantum, identity::PeerIdentity, time::PeerClock};

/// Dropping it retires the session, so no other thread can use keys that the endpoint has let go.
pub(crate) struct Keys {
    pub(super) session: Arc<Session>,
    peer_clock: PeerClock,
    pub(super) created_at: Duration,
    pub(super) rekey_at: Duration,
    /// The session has sealed the configured number of frames, and a rekey has been asked for.
    pub(super) is_past_frame_limit: bool,
    /// The frame with our ML-KEM ciphertext, until the peer has used these keys.
    pub(super) kem_ciphertext: Option<Vec<u8>>,
}

impl Keys {
    pub(crate) fn new(now: Duration, session: Session, clock: u64, rekey_after: Duration) -> Self {
        Self {
            session: Arc::new(session),
            peer_clock: PeerClock::new(now, clock),
            created_at: now,
            rekey_at: now + rekey_after,
            is_past_frame_limit: false,
            kem_ciphertext: None,
        }
    }

    pub(crate) fn with_kem_ciphertext(mut self, frame: Vec<u8>) -> Self {
        self.kem_ciphertext = Some(frame);
        self
    }

    pub(super) fn replace_keys(&mut self, KeyPair { sealing, opening }: KeyPair) {
        let old = self.session.opener();
        let opener = Opener::new(opening, old.identity().clone(), old.expires_at(), old.options());
        self.session = Arc::new(Session::new(sealing, opener));
    }

    pub(crate) fn identity(&self) -> &Arc<PeerIdentity> {
        self.session.opener().identity()
    }

    /// The peer's clock as the handshake showed it, and when the handshake was.
    pub(crate) fn peer_clock(&self) -> (PeerClock, Duration) {
        (self.peer_clock, self.created_at)
    }

    pub(crate) fn created_at(&self) -> Duration {
        self.created_at
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.session.opener().heard_at().is_some()
    }

    pub(super) fn is_too_weak(&self, config: &Config) -> bool {
        self.session.ciphers().0.is_below(config.min_cipher)
            || is_too_weak(self.session.opener(), config)
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        self.session.retire();
    }
}

pub(super) fn is_too_weak(opener: &Opener, config: &Config) -> bool {
    opener.cipher().is_below(config.min_cipher)
        || config.post_quantum == PostQuantum::Require && !opener.options().is_post_quantum
}
