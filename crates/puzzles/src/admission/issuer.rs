//! Interactive puzzles, issued without state and redeemed once.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use crypto_bigint::CtEq;

use super::check_duration;
use super::replay::{Age, ReplayCache, WhenFull};
use super::secret::{Key, Secret};
use crate::difficulty::Parameters;
use crate::error::within;
use crate::fvds::{SignedSolution, VerifyingKey};
use crate::hash::{Digest, Domain, Goal, NONCE_LEN, Search};
use crate::puzzle::{Cookie, Terms};
use crate::{Binding, Difficulty, Error, KeyId, Puzzle, Solution, Work, random};

const MAX_OTHER_SECRETS: usize = 7;
/// An issuer takes the nonces this close after its first nonce for its own. Mistaking a replica's
/// nonce for one of them admits no replay.
const OWN_NONCES: u64 = 1 << 48;

/// The settings of an [`Issuer`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IssuerConfig {
    /// How long a puzzle can be redeemed, from 1 ms to 30 days. The default is a minute. Replicas'
    /// clocks must agree to well within this.
    pub lifetime: Duration,
    /// How many redeemed puzzles are remembered, from 1 to 2^26, in at most 128 bytes each. The
    /// default is 2^18. Beyond that the oldest puzzles expire early; none is accepted twice.
    pub replay_capacity: usize,
}

impl Default for IssuerConfig {
    fn default() -> Self {
        Self { lifetime: Duration::from_secs(60), replay_capacity: 1 << 18 }
    }
}

/// Poses puzzles of any scheme, and accepts one solution of each.
///
/// Issuing stores nothing, so a replica with the same [`Secret`] can redeem the puzzle. The memory
/// of redeemed puzzles is this value's own: each replica, and a restarted server, would accept the
/// same solution once within its lifetime. Share one `Issuer` among a server's threads, and give
/// replicas a shared store for each [`Solution::puzzle_id`], as the crate `cll-replay` does.
pub struct Issuer {
    /// The key that issues puzzles, then the other keys that are accepted.
    keys: RwLock<Vec<Key>>,
    lifetime_ms: u64,
    first_nonce: u64,
    next_nonce: AtomicU64,
    redeemed: ReplayCache<u64>,
}

impl Issuer {
    /// An issuer that has redeemed nothing yet.
    pub fn new(secret: &Secret, config: IssuerConfig) -> Result<Self, Error> {
        // A random start keeps the nonces of replicas apart.
        let first_nonce = u64::from_be_bytes(random::array()?);
        Ok(Self {
            keys: vec![Key::new(secret)].into(),
            lifetime_ms: check_duration("the lifetime in ms", config.lifetime)?.as_millis() as u64,
            first_nonce,
            next_nonce: first_nonce.into(),
            redeemed: ReplayCache::new(config.replay_capacity, WhenFull::ExpireEarly)?,
        })
    }

    /// Issues under `secret` from now on. The secret that issued until now is still accepted, and
    /// all others are dropped, so rotate no more often than once a lifetime.
    pub fn rotate(&self, secret: &Secret) {
        let mut keys = self.keys.write().unwrap_or_else(PoisonError::into_inner);
        keys.truncate(1);
        keys.insert(0, Key::new(secret));
    }

    /// Issues under `issuing`, and also accepts up to seven `others`.
    ///
    /// Replicas rotate without a gap if all accept the new secret before any issues under it.
    pub fn set_secrets(&self, issuing: &Secret, others: &[Secret]) -> Result<(), Error> {
        within("the number of other secrets", others.len(), 0..=MAX_OTHER_SECRETS)?;
        let keys = [issuing].into_iter().chain(others).map(Key::new).collect();
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        Ok(())
    }

    /// A fresh puzzle that is good for `binding` only.
    pub fn issue(&self, now: SystemTime, difficulty: Difficulty, binding: &Binding) -> Puzzle {
        let key = &self.keys.read().unwrap_or_else(PoisonError::into_inner)[0];
        let expires = millis(now).saturating_add(self.lifetime_ms);
        derive(key, difficulty, expires, self.next_nonce.fetch_add(1, Relaxed), binding)
    }

    /// Checks the cookie, that the puzzle is unused, and the answer, in that order, and returns
    /// the work proven. A wrong answer does not use the puzzle up.
    ///
    /// The work is what was asked when the puzzle was issued, which may be less than is asked now.
    pub fn redeem(
        &self,
        now: SystemTime,
        solution: &Solution,
        binding: &Binding,
    ) -> Result<Work, Error> {
        self.redeem_if(now, solution, binding, |_| Ok(()))
    }

    /// Gradual authentication: as [`Self::redeem`], and only then looks up the client's key and
    /// checks its signature. A bad signature does not use the puzzle up.
    pub fn redeem_signed<'k>(
        &self,
        now: SystemTime,
        signed: &SignedSolution,
        binding: &Binding,
        find_key: impl FnOnce(KeyId) -> Option<&'k VerifyingKey>,
    ) -> Result<Work, Error> {
        self.redeem_if(now, signed.solution(), binding, |digest| signed.check(digest, find_key))
    }

    /// How many redeemed puzzles are held in memory.
    pub fn remembered(&self) -> usize {
        self.redeemed.len()
    }

    fn redeem_if(
        &self,
        now: SystemTime,
        solution: &Solution,
        binding: &Binding,
        last_check: impl FnOnce(&Digest) -> Result<(), Error>,
    ) -> Result<Work, Error> {
        let (now, cookie) = (millis(now), solution.terms.cookie.ok_or(Error::NotIssued)?);
        if cookie.expires <= now {
            return Err(Error::Expired);
        }
        let puzzle = {
            let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
            let key = keys.iter().find(|key| key.id == cookie.secret_id);
            let key = key.ok_or(Error::UnknownSecret)?;
            derive(key, solution.difficulty(), cookie.expires, cookie.nonce, binding)
        };
        if !puzzle.terms.cookie.is_some_and(|genuine| genuine.tag.ct_eq(&cookie.tag).to_bool()) {
            return Err(Error::BadCookie);
        }
        if cookie.expires - now > 2 * self.lifetime_ms {
            return Err(Error::NotYetValid);
        }
        let seed = puzzle.terms.seed(binding);
        let verify = || last_check(&puzzle.check(&seed, &solution.answer)?);
        let place = cookie.nonce.wrapping_sub(self.first_nonce);
        let serial = if place < OWN_NONCES { place + 1 } else { 0 };
        self.redeemed.redeem(now, &seed, Age { expires: cookie.expires, serial }, verify)?;
        Ok(puzzle.difficulty().work())
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Issuer").field("remembered", &self.remembered()).finish_non_exhaustive()
    }
}

/// The puzzle that `key` makes of these facts, which is how it is recognised without being stored.
fn derive(key: &Key, difficulty: Difficulty, expires: u64, nonce: u64, to: &Binding) -> Puzzle {
    let fields = [&difficulty.encode()[..], &expires.to_be_bytes(), &nonce.to_be_bytes(), &to.0];
    let mac = key.mac(Domain::Cookie, &fields);
    // One half of the MAC is published, and the other is the hidden number.
    let [tag, hidden] = [0, 1].map(|half| mac.as_chunks().0[half]);
    let terms =
        Terms { difficulty, cookie: Some(Cookie { secret_id: key.id, expires, nonce, tag }) };
    let Parameters::PartialPreimage { range } = difficulty.0 else {
        return Puzzle { terms, target: 0 };
    };
    let hidden = (u128::from_be_bytes(hidden) % u128::from(range)) as u64;
    let digest = Search::new(&terms.seed(to), &[0; NONCE_LEN]).digest(hidden);
    Puzzle { terms, target: Goal::trailing(&digest) }
}

fn millis(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}
