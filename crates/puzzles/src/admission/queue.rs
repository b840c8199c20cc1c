//! Requests that wait to be served.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::timestamp::Timestamp;
use super::{check_capacity, check_duration};
use crate::clock::Instant;
use crate::{Error, Work};

/// A bounded queue that serves the most work first, and equal work in order of arrival.
#[derive(Debug)]
pub struct Queue<T, Time = Instant> {
    capacity: usize,
    max_wait: Duration,
    /// Keyed by work and then by number of arrival, so that the last is served first.
    by_rank: BTreeMap<(Work, Reverse<u64>), (Time, T)>,
    by_age: BTreeMap<(Time, u64), Work>,
    arrivals: u64,
}

impl<T> Queue<T> {
    /// Holds at most `capacity` requests (1 to 2^26), each for less than `max_wait` (1 ms to 30
    /// days).
    pub fn new(capacity: usize, max_wait: Duration) -> Result<Self, Error> {
        Self::empty(capacity, max_wait)
    }
}

#[doc(hidden)] // no part of the API
impl<T> Queue<T, Duration> {
    /// As [`Queue::new`], for a caller without a clock that states each time as the duration since
    /// a start of its choice.
    pub fn with_elapsed_time(capacity: usize, max_wait: Duration) -> Result<Self, Error> {
        Self::empty(capacity, max_wait)
    }
}

impl<T, Time: Timestamp> Queue<T, Time> {
    fn empty(capacity: usize, max_wait: Duration) -> Result<Self, Error> {
        Ok(Self {
            capacity: check_capacity(capacity)?,
            max_wait: check_duration("the longest wait in ms", max_wait)?,
            by_rank: BTreeMap::new(),
            by_age: BTreeMap::new(),
            arrivals: 0,
        })
    }

    /// Adds a request. If the queue was full, returns the request that lost its place. That is one
    /// that has waited too long, or else the newest with the least work, which may be `request`.
    pub fn push(&mut self, now: Time, work: Work, request: T) -> Option<T> {
        self.arrivals += 1;
        self.by_rank.insert((work, Reverse(self.arrivals)), (now, request));
        self.by_age.insert((now, self.arrivals), work);
        if self.len() <= self.capacity {
            return None;
        }
        self.pop_expired(now).or_else(|| self.remove(*self.by_rank.first_key_value()?.0))
    }

    /// The request to serve next. Those that have waited too long are dropped first.
    pub fn pop(&mut self, now: Time) -> Option<T> {
        while self.pop_expired(now).is_some() {}
        self.remove(*self.by_rank.last_key_value()?.0)
    }

    /// A request that has waited too long, for a caller that wants to answer or count it.
    pub fn pop_expired(&mut self, now: Time) -> Option<T> {
        self.poll_timeout().filter(|&timeout| timeout <= now)?;
        let (&(_, arrival), &work) = self.by_age.first_key_value()?;
        self.remove((work, Reverse(arrival)))
    }

    /// When the oldest request will have waited too long.
    pub fn poll_timeout(&self) -> Option<Time> {
        let (&(arrived, _), _) = self.by_age.first_key_value()?;
        arrived.after(self.max_wait)
    }

    /// The most work that any held request has proven.
    #[doc(hidden)] // no part of the API
    pub fn most_work(&self) -> Option<Work> {
        self.by_rank.last_key_value().map(|(&(work, _), _)| work)
    }

    /// How many requests are held, including any that have waited too long.
    pub fn len(&self) -> usize {
        self.by_rank.len()
    }

    /// Whether no request is held.
    pub fn is_empty(&self) -> bool {
        self.by_rank.is_empty()
    }

    fn remove(&mut self, rank: (Work, Reverse<u64>)) -> Option<T> {
        let ((arrived, request), (_, Reverse(arrival))) = (self.by_rank.remove(&rank)?, rank);
        self.by_age.remove(&(arrived, arrival));
        Some(request)
    }
}
