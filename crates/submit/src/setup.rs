//! The choices that make an assignment, and the keys that follow from them.

use std::{path::PathBuf, time::Duration};

use cll_pki::{Authority, Certificate, KeyType, PrivateKey};
use cll_puzzles::{
    ModulusSize,
    timelock::{self, OpenEndedPrivateKey, squarings_per_second},
};
use zeroize::Zeroizing;

use crate::{
    Name, Time,
    envelope::Envelope,
    error::{InFile, Result, invalid},
    terms::{Keys, MAX_KEYS, YEAR},
};

/// This machine's squarings per second: the best of eight short runs, which ignores other load.
pub fn measure_rate(size: ModulusSize) -> u64 {
    let run = |_| squarings_per_second(size, Duration::from_millis(200)) as u64;
    (0..8).map(run).fold(1, u64::max)
}

/// What [`Course::create`](crate::Course::create) is to make.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Setup {
    /// The assignment's name.
    pub name: Name,
    /// When documents must be finished.
    pub deadline: Time,
    /// The reference machine's squarings per second.
    pub rate: u64,
    /// How long after the deadline a proof may arrive: three days unless changed.
    pub max_late: Duration,
    /// The width of the moduli: 2048 bits unless changed.
    pub size: ModulusSize,
    /// The times of up to six fixed-time keys. With none, the puzzle is open-ended.
    pub chain: Vec<Duration>,
    /// The folder with the institution's `ca.crt` and `ca.key`. Without it a CA is made.
    pub authority: Option<PathBuf>,
    /// The address of the upload page, which is then signed into the puzzle.
    pub server: Option<String>,
}

impl Setup {
    /// An open-ended puzzle under a new CA.
    pub fn new(name: Name, deadline: Time, rate: u64) -> Self {
        let (max_late, size) = (Duration::from_secs(3 * 86_400), ModulusSize::Bits2048);
        Self {
            name,
            deadline,
            rate,
            max_late,
            size,
            chain: Vec::new(),
            authority: None,
            server: None,
        }
    }

    pub(crate) fn generate_keys(&self) -> Result<(Keys, Zeroizing<String>)> {
        if self.chain.is_empty() {
            let key = OpenEndedPrivateKey::generate(self.size)?;
            let text = Envelope::KEY.seal(&key.to_bytes());
            return Ok((Keys::OpenEnded(key.public_key().clone()), text.into()));
        }
        let usable = Duration::from_secs(1)..=YEAR;
        if self.chain.len() > MAX_KEYS || !self.chain.iter().all(|time| usable.contains(time)) {
            return Err(invalid(format!(
                "give a chain up to {MAX_KEYS} times, from 1s to 366d each"
            )));
        }
        let (mut public, mut text) = (Vec::new(), Zeroizing::new(String::with_capacity(1 << 15)));
        for time in &self.chain {
            let squarings = (time.as_millis() * u128::from(self.rate) / 1000).try_into();
            let key = timelock::PrivateKey::generate(self.size, squarings.unwrap_or(u64::MAX))?;
            text.push_str(&Zeroizing::new(Envelope::KEY.seal(&key.to_bytes())));
            public.push(key.public_key().clone());
        }
        Ok((Keys::Fixed(public), text))
    }

    /// The CA, and the certificates that lead from it to a root.
    pub(crate) fn find_authority(&self, now: Time, life: Duration) -> Result<(Authority, String)> {
        let Some(folder) = &self.authority else {
            let key = PrivateKey::generate(KeyType::Ed25519)?;
            let name = format!("{:.61} CA", self.name);
            let authority = Authority::create(&name, key, now.system(), life + 10 * YEAR)?;
            let text = authority.certificate().to_pem();
            return Ok((authority, text));
        };
        let path = folder.join("ca.crt");
        let authority = Authority::load(&path, &folder.join("ca.key"))?;
        let end = Time::from(authority.certificate().not_after());
        if end < self.deadline.plus(self.max_late) {
            let cause = format!("the CA expires at {end}, before submission closes; renew it");
            return Err(invalid(cause)).in_file(&path);
        }
        Ok((authority, Certificate::load_all(&path)?.iter().map(Certificate::to_pem).collect()))
    }
}
