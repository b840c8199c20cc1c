use std::sync::Arc;

use super::{Header, Stamped, header::max_parts, part_name};
use crate::{
    Error, Generator, Schedule,
    terms::{FINGERPRINTS_PER_PART, Terms},
    time::Millis,
    wire::Kind,
};

/// A new short package begins after this many beacons.
pub(crate) const STRIDE: u32 = 360;
/// How long hosts have to pick up a short package before the one that they hold runs out.
const HANDOVER: Millis = 120_000;

/// How many beacons a short package reaches into the next one.
pub(crate) fn overlap(schedule: Schedule) -> u32 {
    (HANDOVER.div_ceil(schedule.period) as u32).max(2)
}

/// A short package, as messages.
#[derive(Debug, Clone)]
pub(crate) struct Deployment {
    pub(crate) header: Stamped,
    pub(crate) parts: Arc<[Vec<u8>]>,
}

impl Deployment {
    /// The one that is on the air while beacon `index` is current.
    pub(crate) fn new(generator: &Generator, index: u32) -> Result<Self, Error> {
        let package = generator.sign(Self::terms(generator, index)?)?;
        let parts = package.fingerprints.chunks(FINGERPRINTS_PER_PART).enumerate();
        let parts = parts.map(|(number, fingerprints)| {
            Kind::Part.message(&[&part_name(&package.id, number), fingerprints.as_flattened()])
        });
        let header = Stamped::new(Kind::Header, &Header::content(&package));
        Ok(Self { header, parts: parts.collect() })
    }

    fn terms(generator: &Generator, index: u32) -> Result<Terms, Error> {
        let terms = generator.terms(index, STRIDE, STRIDE + overlap(generator.schedule()));
        let key = generator.certificate().public_key();
        if terms.part_count() > max_parts(key.max_signature_len()) {
            return Err(Error::Setting(format!(
                "a header signed with {key} cannot list enough parts for so short a period; \
                 use ed25519 or a longer period"
            )));
        }
        Ok(terms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MAX_MESSAGE_LEN, schedule::MIN_PERIOD, terms::LOOK_BACK};

    #[test]
    fn the_shortest_period_fits_an_ed25519_header() {
        assert_eq!(max_parts(64), 41);
        let schedule = Schedule::from_millis(0, MIN_PERIOD).unwrap();
        let count = (LOOK_BACK + STRIDE + overlap(schedule)) as usize;
        assert!(count <= max_parts(64) * FINGERPRINTS_PER_PART);
        let part = Kind::Part.message(&[&part_name(&[0; 16], 0), &[0; FINGERPRINTS_PER_PART * 32]]);
        assert!((MAX_MESSAGE_LEN - 31..=MAX_MESSAGE_LEN).contains(&part.len()));
    }
}
