//! Poses puzzles, and checks the cookie, the solution and the signature, in that order.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
    time::{Duration, Instant, SystemTime},
};

use cll_puzzles::{
    Error as PuzzleError, KeyId, Scheme, Work,
    admission::{Issuer, IssuerConfig, Secret},
    fvds::VerifyingKey,
};
use cll_replay::{PuzzleId, Rejection};

use super::{GateConfig, beacons::RecentBeacons, config::PUZZLE_LIFETIME};
use crate::{
    Error, Refusal,
    wire::{self, Demand, Message, Proof},
};

/// How long a replay store keeps an issued puzzle. A gate accepts one that expires up to two
/// lifetimes ahead, and the third is for the difference between the replicas' clocks.
const ISSUED_RETENTION: Duration = PUZZLE_LIFETIME.saturating_mul(3);
/// A replay store keeps a beacon's puzzle for three periods and this long. One replica's clock may
/// be two minutes ahead of the beacon server's, and another's as far behind.
const BEACON_RETENTION_MARGIN: Duration = Duration::from_secs(300);

type Clients = HashMap<KeyId, VerifyingKey>;

/// A proof that has verified, and that this gate has not seen before.
#[derive(Debug, Clone, Copy)]
pub(super) struct Verified {
    pub(super) work: Work,
    pub(super) client: Option<KeyId>,
    puzzle: PuzzleId,
    /// How long any replica may go on accepting the proof.
    retention: Duration,
}

#[derive(Debug)]
pub(super) struct ProofVerifier {
    config: Arc<GateConfig>,
    issuer: Issuer,
    clients: RwLock<Clients>,
    recent_beacons: RecentBeacons,
}

impl ProofVerifier {
    /// A verifier that knows no client yet, and has a secret of its own.
    pub(super) fn new(config: Arc<GateConfig>) -> Result<Self, Error> {
        let mut issuing = IssuerConfig::default();
        issuing.lifetime = PUZZLE_LIFETIME;
        let issuer = Issuer::new(&Secret::generate()?, issuing)?;
        Ok(Self { config, issuer, clients: RwLock::default(), recent_beacons: Default::default() })
    }

    pub(super) fn set_secrets(&self, secrets: &[Secret]) -> Result<(), Error> {
        let none = || Error::Setting("a gate needs at least one secret".to_owned());
        let (issuing, others) = secrets.split_first().ok_or_else(none)?;
        Ok(self.issuer.set_secrets(issuing, others)?)
    }

    pub(super) fn set_clients(&self, keys: Vec<VerifyingKey>) {
        let clients = keys.into_iter().map(|key| (key.id(), key)).collect();
        *self.clients.write().unwrap_or_else(PoisonError::into_inner) = clients;
    }

    pub(super) fn checks_keys(&self) -> bool {
        self.config.authenticated_only || !self.clients().is_empty()
    }

    /// With no `work`, the puzzle only carries the signature.
    pub(super) fn challenge(
        &self,
        now: SystemTime,
        work: Option<Work>,
        sign: bool,
        hello: &[u8],
    ) -> Result<Message, Refusal> {
        let GateConfig { scheme, ref name, .. } = *self.config;
        let demand = work.map_or(Demand::NOTHING, |work| Demand { scheme, work });
        // The whole range of work was checked at the start.
        let difficulty = demand.difficulty().map_err(|_| Refusal::Busy)?;
        let binding = wire::issued_binding(name, sign, hello);
        let puzzle = self.issuer.issue(now, difficulty, &binding);
        Ok(Message::Challenge { sign, puzzle })
    }

    pub(super) fn redeem(
        &self,
        now: SystemTime,
        proof: &Proof,
        hello: &[u8],
    ) -> Result<Verified, Refusal> {
        let binding = wire::issued_binding(&self.config.name, proof.is_signed(), hello);
        let clients = self.clients();
        let (work, client) = match proof {
            Proof::Unsigned(_) if self.config.authenticated_only => {
                return Err(Refusal::KeyRequired);
            }
            Proof::Unsigned(solution) => (self.issuer.redeem(now, solution, &binding), None),
            Proof::Signed(signed) => {
                let work = self.issuer.redeem_signed(now, signed, &binding, |id| clients.get(&id));
                (work, Some(signed.key_id()))
            }
        };
        let work = work.map_err(|error| Refusal::for_solution(&error))?;
        let puzzle = proof.solution().puzzle_id(&binding);
        Ok(Verified { work, client, puzzle, retention: ISSUED_RETENTION })
    }

    /// Refuses a proof that another replica has accepted.
    pub(super) async fn check_replay_store(&self, verified: &Verified) -> Result<(), Refusal> {
        let Some(store) = &self.config.replay_store else { return Ok(()) };
        store.redeem(verified.puzzle, verified.retention).await.map_err(|why| match why {
            Rejection::Replayed => Refusal::Replayed,
            _ => Refusal::Busy,
        })
    }

    /// What a beacon's puzzle must be to prove `work`.
    pub(super) fn beacon_demand(&self, work: Work) -> Demand {
        match self.config.scheme {
            Scheme::PartialPreimage => Demand { scheme: Scheme::Gpuz, work },
            scheme => Demand { scheme, work },
        }
    }

    /// Returns `None` where an honest client may have guessed the beacon or the demand wrongly.
    /// Such a client is challenged, not refused.
    pub(super) fn redeem_for_beacon(
        &self,
        beacon: &[u8],
        proof: &Proof,
        hello: &[u8],
        asked: Option<Work>,
    ) -> Result<Option<Verified>, Refusal> {
        let signed = match proof {
            Proof::Signed(signed) if self.checks_keys() => Some(signed),
            _ if self.config.authenticated_only => return Err(Refusal::KeyRequired),
            _ => None,
        };
        // Clients without a key pay for an entry in the replay cache even while no work is asked for.
        let asked = asked.or(signed.is_none().then_some(self.config.load.min_work));
        let demand = asked.map_or(Demand::NOTHING, |work| self.beacon_demand(work));
        let beacon = self.config.beacons.as_ref().and_then(|source| source.accept(beacon).ok());
        let cache = beacon.and_then(|beacon| self.recent_beacons.verifier(beacon));
        let (Some(beacon), Some(cache), Ok(demand)) = (beacon, cache, demand.difficulty()) else {
            return Ok(None);
        };

        let binding = wire::beacon_binding(&self.config.name, &beacon.to_bytes(), hello);
        let (now, clients) = (Instant::now(), self.clients());
        let work = match signed {
            Some(it) => cache.redeem_signed(now, it, &binding, demand, |id| clients.get(&id)),
            None => cache.redeem(now, proof.solution(), &binding, demand),
        };
        match work {
            Ok(work) => Ok(Some(Verified {
                work,
                client: signed.map(|signed| signed.key_id()),
                puzzle: proof.solution().puzzle_id(&binding),
                retention: 3 * beacon.schedule().period() + BEACON_RETENTION_MARGIN,
            })),
            Err(
                PuzzleError::TooEasy { .. }
                | PuzzleError::WrongScheme { .. }
                | PuzzleError::ReplayCacheFull,
            ) => Ok(None),
            Err(error) => Err(Refusal::for_solution(&error)),
        }
    }

    fn clients(&self) -> RwLockReadGuard<'_, Clients> {
        self.clients.read().unwrap_or_else(PoisonError::into_inner)
    }
}
