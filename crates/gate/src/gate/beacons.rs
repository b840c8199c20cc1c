//! The replay caches for solutions to beacons' puzzles.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use cll_beacon::Beacon;
use cll_puzzles::admission::Verifier;

const SOLUTIONS_PER_BEACON: usize = 1 << 18;
/// Far longer than any beacon is accepted. A verifier is dropped with its beacon instead.
const RETENTION: Duration = Duration::from_secs(30 * 86_400);

/// A verifier for each of the two newest beacons that clients have used, oldest first.
///
/// Tying the memory to the beacon rules out a replay whatever the period is and the clocks do.
#[derive(Debug, Default)]
pub(super) struct RecentBeacons(Mutex<Vec<(Beacon, Arc<Verifier>)>>);

impl RecentBeacons {
    /// There is no verifier for a beacon whose solutions may have been forgotten.
    pub(super) fn verifier(&self, beacon: Beacon) -> Option<Arc<Verifier>> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, verifier)) = recent.iter().find(|(known, _)| *known == beacon) {
            return Some(Arc::clone(verifier));
        }
        // Each server numbers its own beacons, so the value breaks ties.
        let age = |beacon: &Beacon| (beacon.time(), *beacon.value());
        if let [(oldest, _), _] = &recent[..] {
            if age(&beacon) <= age(oldest) {
                return None;
            }
            recent.remove(0);
        }
        let verifier = Arc::new(Verifier::new(SOLUTIONS_PER_BEACON, RETENTION).ok()?);
        recent.push((beacon, Arc::clone(&verifier)));
        recent.sort_by_key(|(beacon, _)| age(beacon));
        Some(verifier)
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use cll_beacon::{Folder, FolderConfig};

    use super::*;

    #[test]
    fn a_beacon_keeps_one_memory_and_never_gets_a_fresh_one() {
        let folder = tempfile::tempdir().unwrap();
        let server =
            Folder::create(folder.path(), &FolderConfig::default(), SystemTime::now()).unwrap();
        let recent = RecentBeacons::default();
        let verifier = |index| recent.verifier(server.generator().beacon(index));

        let [second, first] = [2, 1].map(|index| verifier(index).unwrap());
        assert!(Arc::ptr_eq(&first, &verifier(1).unwrap()));
        assert!(verifier(3).is_some() && verifier(1).is_none());
        assert!(Arc::ptr_eq(&second, &verifier(2).unwrap()));
    }
}
