#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "redis")]
mod redis_store;
mod shared;

use std::{pin::Pin, time::Duration};

#[cfg(feature = "redis")]
pub use redis_store::{InvalidUrl, RedisStore};
pub use shared::{Rejection, SharedReplay};

/// Identifies a redeemed puzzle. `cll_puzzles::Solution::puzzle_id` makes it.
pub type PuzzleId = [u8; 16];

/// Why a store could not answer. Its text is logged, so it must hold no password.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// The future of [`ReplayStore::insert`].
pub type Insertion<'a> = Pin<Box<dyn Future<Output = Result<bool, StoreError>> + Send + 'a>>;

/// A set of redeemed puzzles that all replicas of a server can reach.
pub trait ReplayStore: Send + Sync + 'static {
    /// Adds `id` for at least `retention`, and returns whether it was new.
    ///
    /// Of all concurrent calls with one id, on any replica, at most one may return `true`. The
    /// future is dropped if it takes too long.
    fn insert(&self, id: PuzzleId, retention: Duration) -> Insertion<'_>;
}
