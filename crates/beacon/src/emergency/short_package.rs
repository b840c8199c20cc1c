use std::sync::Arc;

use super::{Header, PuzzleMessage, header::max_parts, part_name};
use crate::{
    Error, Generator, Schedule,
    metadata::{FINGERPRINTS_PER_PART, Metadata},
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
pub(crate) struct ShortPackage {
    pub(crate) header: PuzzleMessage,
    pub(crate) parts: Arc<[Vec<u8>]>,
}

impl ShortPackage {
    /// The short package that is broadcast while beacon `index` is current.
    pub(crate) fn new(generator: &Generator, index: u32) -> Result<Self, Error> {
        let package = generator.sign(Self::metadata(generator, index)?)?;
        let parts = package.fingerprints.chunks(FINGERPRINTS_PER_PART).enumerate();
        let parts = parts.map(|(number, fingerprints)| {
            Kind::Part.message(&[&part_name(&package.id, number), fingerprints.as_flattened()])
        });
        let header = PuzzleMessage::new(Kind::Header, &Header::content(&package));
        Ok(Self { header, parts: parts.collect() })
    }

    fn metadata(generator: &Generator, index: u32) -> Result<Metadata, Error> {
        let metadata = generator.metadata(index, STRIDE, STRIDE + overlap(generator.schedule()));
        let key = generator.certificate().public_key();
        if metadata.part_count() > max_parts(key.max_signature_len()) {
            return Err(Error::Setting(format!(
                "a header signed with {key} cannot list enough parts for so short a period; \
                 use ed25519 or a longer period"
            )));
        }
        Ok(metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MAX_MESSAGE_LEN, metadata::LOOK_BACK, schedule::MIN_PERIOD};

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
