//! The terms that an assignment's puzzle fixes, and the formula for a verdict.

use std::time::Duration;

use cll_puzzles::{
    ModulusSize,
    timelock::{OpenEndedPublicKey, Proving, PublicKey},
};
use der::{Decode, Encode, Sequence, asn1::OctetString};

use crate::{
    Time,
    error::{Result, internal, invalid},
};

/// As many keys of 4096 bits as fit a certificate.
pub(crate) const MAX_KEYS: usize = 6;
pub(crate) const YEAR: Duration = Duration::from_secs(366 * 86_400);
const MAX_RATE: u64 = 1_000_000_000_000;
const VERSION: u8 = 1;

#[derive(Debug, Clone)]
pub(crate) struct Terms {
    pub(crate) issued: Time,
    pub(crate) rules: Rules,
    pub(crate) keys: Keys,
}

#[derive(Debug, Clone)]
pub(crate) enum Keys {
    OpenEnded(OpenEndedPublicKey),
    /// At least one, of one width, from the shortest to the longest.
    Fixed(Vec<PublicKey<Proving>>),
}

impl Keys {
    pub(crate) fn size(&self) -> ModulusSize {
        match self {
            Self::OpenEnded(key) => key.size(),
            Self::Fixed(keys) => keys[0].size(),
        }
    }
}

/// All that a verdict depends on, besides the facts of the submission.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) deadline: Time,
    pub(crate) max_late: Duration,
    /// The reference machine's squarings per second.
    pub(crate) rate: u64,
}

/// Until when an upload will be on time, if the solver keeps its speed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    UntilClosing,
    Until(Time),
    Late,
}

impl Rules {
    pub(crate) fn checked(self) -> Result<Self> {
        if !(1..=MAX_RATE).contains(&self.rate) {
            return Err(invalid(format!(
                "a rate of {} is not from 1 to {MAX_RATE}; take it from `osrtlp bench`",
                self.rate
            )));
        }
        if self.max_late > YEAR {
            return Err(invalid("the greatest lateness is over 366 days; choose a shorter one"));
        }
        Ok(self)
    }

    /// The last moment at which a proof counts.
    pub(crate) fn closes(self) -> Time {
        self.deadline.plus(self.max_late)
    }

    /// Rounded down to a millisecond.
    pub(crate) fn credit(self, squarings: u64) -> Duration {
        let millis = u128::from(squarings) * 1000 / u128::from(self.rate);
        Duration::from_millis(millis.try_into().unwrap_or(u64::MAX))
    }

    pub(crate) fn on_time(self, received: Time, credit: Duration) -> bool {
        received.minus(credit) <= self.deadline && received <= self.closes()
    }

    /// The coverage of a solver that has done `squarings` by `now`, and does `speed` a second.
    pub(crate) fn coverage(self, now: Time, squarings: u64, speed: f64) -> Coverage {
        let credit = self.credit(squarings);
        if !self.on_time(now, credit) {
            return Coverage::Late;
        }
        let slack = self.deadline.plus(credit).since(now).as_secs_f64();
        let lost_per_second = 1.0 - speed / self.rate as f64;
        match Duration::try_from_secs_f64(slack / lost_per_second) {
            Ok(lasts) if lost_per_second > 0.0 && now.plus(lasts) < self.closes() => {
                Coverage::Until(now.plus(lasts).in_zone_of(self.deadline))
            }
            _ => Coverage::UntilClosing,
        }
    }
}

#[derive(Sequence)]
struct EncodedTerms {
    version: u8,
    issued: String,
    deadline: String,
    max_late_seconds: u64,
    rate: u64,
    keys: Vec<EncodedKey>,
}

#[derive(Sequence)]
struct EncodedKey {
    modulus: OctetString,
    /// Absent from an open-ended key.
    exponent: Option<OctetString>,
}

impl Terms {
    pub(crate) fn to_der(&self) -> Result<Vec<u8>> {
        let encode = |modulus: Vec<u8>, exponent: Option<Vec<u8>>| {
            let exponent = exponent.map(OctetString::new).transpose()?;
            der::Result::Ok(EncodedKey { modulus: OctetString::new(modulus)?, exponent })
        };
        let keys: der::Result<_> = match &self.keys {
            Keys::OpenEnded(key) => encode(key.modulus(), None).map(|key| vec![key]),
            Keys::Fixed(keys) => {
                keys.iter().map(|key| encode(key.modulus(), Some(key.exponent()))).collect()
            }
        };
        let terms = EncodedTerms {
            version: VERSION,
            issued: self.issued.to_string(),
            deadline: self.rules.deadline.to_string(),
            max_late_seconds: self.rules.max_late.as_secs(),
            rate: self.rules.rate,
            keys: keys.map_err(internal)?,
        };
        terms.to_der().map_err(internal)
    }

    pub(crate) fn from_der(der: &[u8]) -> Result<Self> {
        let unreadable =
            || invalid("its terms cannot be read; download it again, or use a newer osrtlp");
        let terms = EncodedTerms::from_der(der).ok().filter(|terms| terms.version == VERSION);
        let terms = terms.ok_or_else(unreadable)?;
        let keys = match terms.keys.as_slice() {
            [EncodedKey { modulus, exponent: None }] => {
                Keys::OpenEnded(OpenEndedPublicKey::from_modulus(modulus.as_bytes())?)
            }
            encoded if (1..=MAX_KEYS).contains(&encoded.len()) => {
                let decode = |key: &EncodedKey| {
                    let exponent = key.exponent.as_ref().ok_or_else(unreadable)?;
                    Ok(PublicKey::from_parts(key.modulus.as_bytes(), exponent.as_bytes())?)
                };
                let mut keys = encoded.iter().map(decode).collect::<Result<Vec<_>>>()?;
                if keys.iter().any(|key| key.size() != keys[0].size()) {
                    return Err(unreadable());
                }
                keys.sort_by_key(PublicKey::squarings);
                Keys::Fixed(keys)
            }
            _ => return Err(unreadable()),
        };
        let max_late = Duration::from_secs(terms.max_late_seconds);
        let rules = Rules { deadline: terms.deadline.parse()?, max_late, rate: terms.rate };
        Ok(Self { issued: terms.issued.parse()?, rules: rules.checked()?, keys })
    }
}
