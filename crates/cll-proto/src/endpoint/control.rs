//! Changes while traffic flows: settings, credentials, revocation lists and the saved state.

use std::{net::IpAddr, sync::Arc};

use cll_pki::{PolicyError, RevocationList, SitePolicy};

use super::Endpoint;
use crate::{
    CloseReason, Config, ConfigError, Credentials, ListError, Now, SavedStateError,
    identity::PeerIdentity, policy::check_protocol, saved_state,
};

impl Endpoint {
    /// Tells the LAN that this host is here. Call this at the start, and when the link comes back.
    pub fn announce(&mut self, now: Now) {
        self.cx.set_time(now);
        self.revocations.announce(&mut self.cx);
    }

    /// Asks whether another host uses one of `addresses`, and forgets earlier answers. Call this
    /// when the link comes up, with the addresses that are this host's alone.
    pub fn probe(&mut self, addresses: &[IpAddr]) {
        for probe in self.conflicts.watch(&self.cx, addresses) {
            self.cx.out.count(self.broadcasts.send(&probe));
        }
    }

    /// Tells every peer that this host is leaving, forgets all keys, and gives up the handshakes
    /// that it has begun. Store the [`saved_state`](Self::saved_state) afterwards: the next start
    /// then needs no handshakes to tell fresh broadcasts from recordings.
    pub fn close(&mut self, now: Now) {
        self.cx.set_time(now);
        self.handshakes.abandon_all(&mut self.flood);
        self.peers.close_all(&mut self.cx);
        self.groups.update_all(&self.lan, &self.peers);
        self.broadcasts.senders_mut().close();
    }

    /// Goes on with other settings and credentials, for the same MAC. Associations are rekeyed as
    /// needed, and carry frames meanwhile unless their cipher is now too weak. After an error
    /// nothing has changed.
    pub fn reconfigure(
        &mut self,
        now: Now,
        config: Config,
        credentials: Credentials,
    ) -> Result<(), ConfigError> {
        config.check(&credentials)?;
        if credentials.mac != self.cx.mac() {
            return Err(ConfigError::MacChanged(self.cx.mac(), credentials.mac));
        }
        self.cx.set_time(now);
        self.apply(config, &credentials);
        Ok(())
    }

    /// Follows a change of the link's MTU. After an error nothing has changed.
    pub fn set_link_mtu(&mut self, link_mtu: u16) -> Result<(), ConfigError> {
        let config = Config { link_mtu, ..self.cx.config().clone() };
        config.check(self.cx.credentials())?;
        self.set_features(config);
        Ok(())
    }

    /// Follows a change of the link's speed.
    #[doc(hidden)] // no part of the API
    pub fn set_offers_udp(&mut self, offers_udp: bool) {
        self.set_features(Config { offers_udp, ..self.cx.config().clone() });
    }

    /// Takes settings that differ only in what the handshake tells peers.
    fn set_features(&mut self, config: Config) {
        if config != *self.cx.config() {
            self.lan.configure(&config);
            self.cx.set_config(config);
            self.peers.reconfigure(&mut self.cx);
            self.peers.rekey_all(&mut self.cx);
        }
    }

    fn apply(&mut self, config: Config, credentials: &Credentials) {
        let new = Arc::new(credentials.with_trust(self.revocations.narrow(&credentials.trust)));
        let old = std::mem::replace(&mut self.cx.local_mut().credentials, Arc::clone(&new));
        let old_config = self.cx.set_config(config.clone());
        self.cx.clock.raise_lower_bound(self.cx.clocks(), new.certificate.not_before());
        self.lan.configure(&config);
        self.groups.update_all(&self.lan, &self.peers);
        self.revocations.follow_site(&self.cx);
        if (config.mode, &config.legacy) != (old_config.mode, &old_config.legacy) {
            self.lan.shorten_advertised_lifetimes(self.cx.now());
        }
        self.broadcasts.distrust(|_| true);
        self.flood.reconfigure(&self.cx, &old_config, new.trust != old.trust);

        let (local, has_new_key) =
            (self.cx.local_mut(), new.certificate.public_key() != old.certificate.public_key());
        local.lease.take_if(|lease| has_new_key && lease.certificate.is_some());
        let offered =
            |it: &Config| (it.cipher_offer(), it.rekey_after, it.compression, it.features(0));
        let trusted = new.trust.certificates();
        let has_lost_ca = old.trust.certificates().iter().any(|ca| !trusted.contains(ca));
        if has_lost_ca
            || new.certificate != old.certificate
            || offered(&config) != offered(&old_config)
        {
            self.peers.rekey_all(&mut self.cx);
        }
        if has_lost_ca {
            self.cx.local_mut().trusted_generation = self.cx.local().generation;
            let is_orphan = |peer: &PeerIdentity| {
                trusted.iter().all(|ca| ca.name() != peer.certificate.issuer())
            };
            self.peers.distrust(&mut self.cx, CloseReason::Distrusted, is_orphan);
            self.peers.require_reauthentication(self.cx.now());
        }
        self.peers.reconfigure(&mut self.cx);
        self.peers.distrust(&mut self.cx, CloseReason::Distrusted, |peer| {
            let unsigned = peer.lease.filter(|lease| lease.signed.is_none());
            unsigned.is_some_and(|lease| !self.lan.allows_unsigned_lease(&config, lease.address))
                || check_protocol(&config, peer).is_err()
        });
    }

    /// Verifies a list, ends the associations that it revokes, and passes it on. Returns whether
    /// the list is new.
    pub fn add_revocations(&mut self, now: Now, list: RevocationList) -> Result<bool, ListError> {
        self.cx.set_time(now);
        self.cx.credentials().trust.verify_list(&list).map_err(ListError::Untrusted)?;
        let is_new = self.revocations.insert(&mut self.cx, &self.peers, &list)?;
        if is_new {
            self.on_revoked(&list);
            self.announce(now); // nobody else may have the list, whatever their hints say
        }
        Ok(is_new)
    }

    /// Verifies a site policy for this host's root and [`lan`](Config::lan), and passes it on.
    /// Returns whether the policy is new. The endpoint does not read the settings in it.
    pub fn add_policy(&mut self, now: Now, policy: &SitePolicy) -> Result<bool, PolicyError> {
        self.cx.set_time(now);
        let is_new = self.revocations.add_policy(&mut self.cx, &self.peers, policy)?;
        if is_new {
            self.announce(now);
        }
        Ok(is_new)
    }

    pub(super) fn on_revoked(&mut self, list: &RevocationList) {
        let is_revoked = |peer: &PeerIdentity| {
            let signer = peer.lease.and_then(|lease| lease.signed);
            list.revokes(&peer.key) || signer.is_some_and(|(key, _)| list.revokes(&key))
        };
        self.broadcasts.distrust(is_revoked);
        self.peers.distrust(&mut self.cx, CloseReason::Revoked, is_revoked);
        self.dhcp.server_mut().on_revoked(|key| list.revokes(key));
        self.lan.shorten_advertised_lifetimes(self.cx.now());
        self.cx.out.save.request();
        // Revoking an intermediate CA is like removing it from the bundle. But its hosts get no time
        // to show another certificate, even if a CA of the same name remains.
        let credentials = Arc::clone(&self.cx.local().credentials);
        let trust = self.revocations.narrow(&credentials.trust);
        if trust != credentials.trust {
            let lost = credentials
                .trust
                .certificates()
                .iter()
                .filter(|ca| !trust.certificates().contains(ca));
            let is_below =
                |peer: &PeerIdentity| lost.clone().any(|ca| ca.name() == peer.certificate.issuer());
            self.peers.distrust(&mut self.cx, CloseReason::Revoked, is_below);
            self.apply(self.cx.config().clone(), &credentials);
        }
    }

    /// What to [`restore`](Self::restore) after a restart: the time, leases, the timestamps that
    /// refuse replayed broadcasts, the LAN's networks and the hosts that have shown a certificate.
    pub fn saved_state(&self, now: Now) -> Vec<u8> {
        saved_state::emit(now, &self.cx, (self.dhcp.server(), self.broadcasts.senders(), &self.lan))
    }

    /// The [`saved_state`](Self::saved_state), if it is time to store it again.
    pub fn poll_saved_state(&mut self, now: Now) -> Option<Vec<u8>> {
        let state = self.cx.out.save.take_due(now.monotonic).then(|| self.saved_state(now))?;
        self.cx.out.save.on_saved(now.monotonic, state.len());
        Some(state)
    }

    /// Takes the state that an earlier endpoint of this host saved. Call this before anything else.
    pub fn restore(&mut self, now: Now, state: &[u8]) -> Result<(), SavedStateError> {
        self.cx.set_time(now);
        let components = (self.dhcp.server_mut(), self.broadcasts.senders_mut(), &mut self.lan);
        if let Some(lease) = saved_state::restore(state, &mut self.cx, components)? {
            self.cx.local_mut().lease = Some(lease);
            self.peers.rekey_all(&mut self.cx);
        }
        Ok(())
    }
}
