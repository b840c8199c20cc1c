//! The source MACs on the wire whose frames are passed on to guests that run CLL themselves.
//!
//! Those frames are not authenticated here, and the bridge keeps an entry for each source. So only so
//! many new sources are let through.

use std::{collections::HashSet, mem, time::Duration};

use cll_pki::Mac;

use crate::timer::RateLimit;

const BURST: u32 = 4096;
const INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct WireSources {
    recent: HashSet<Mac>,
    older: HashSet<Mac>,
    newcomers: RateLimit,
}

impl Default for WireSources {
    fn default() -> Self {
        Self {
            recent: HashSet::new(),
            older: HashSet::new(),
            newcomers: RateLimit::new(INTERVAL, BURST),
        }
    }
}

impl WireSources {
    pub(super) fn admits(&mut self, now: Duration, source: Mac) -> bool {
        if self.recent.contains(&source) {
            return true;
        }
        let admits = self.older.contains(&source) || self.newcomers.allows(now);
        if admits && self.recent.insert(source) && self.recent.len() > 2 * BURST as usize {
            self.older = mem::take(&mut self.recent);
        }
        admits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_sources_is_limited_and_displaces_none_that_keeps_sending() {
        let (mut sources, peer, mut admitted) = (WireSources::default(), Mac([2; 6]), 0);
        for n in 0..300_000u32 {
            let ([a, b, c, d], now) = (n.to_be_bytes(), Duration::from_millis(n.into()));
            assert!(n % 1000 != 0 || sources.admits(now, peer));
            admitted += u32::from(sources.admits(now, Mac([6, 0, a, b, c, d])));
        }
        assert!((30_000..=30_000 + BURST).contains(&admitted), "{admitted}");
    }
}
