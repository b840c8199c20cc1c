use std::collections::HashMap;

/// Remembers at least the last `N` insertions, and at most twice as many.
#[derive(Debug)]
pub(super) struct RecentCache<V, const N: usize> {
    pub(super) generations: [HashMap<u64, V>; 2],
}

impl<V, const N: usize> RecentCache<V, N> {
    pub(super) fn new() -> Self {
        Self { generations: Default::default() }
    }

    pub(super) fn get(&self, key: u64) -> Option<&V> {
        self.generations.iter().find_map(|generation| generation.get(&key))
    }

    pub(super) fn insert(&mut self, key: u64, value: V) {
        if self.generations[0].len() == N {
            self.generations.swap(0, 1);
            self.generations[0].clear();
        }
        self.generations[0].insert(key, value);
    }
}
