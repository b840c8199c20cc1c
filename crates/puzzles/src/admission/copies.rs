//! Payment in bandwidth: a request counts only when it has arrived several times.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::timestamp::Timestamp;
use super::{check_capacity, check_duration};
use crate::clock::Instant;
use crate::error::within;
use crate::{Binding, Error};

/// Lets one in every few copies of a request through, which divides the rate at which a link can
/// make the server verify solutions.
///
/// ```
/// use std::time::{Duration, Instant};
/// use cll_puzzles::{Binding, admission::Copies};
///
/// let mut copies = Copies::new(3, 10_000, Duration::from_secs(5))?;
/// let packet = Binding::new(&[b"the whole packet"]);
/// let passed = [(); 4].map(|()| copies.observe(Instant::now(), &packet));
/// assert_eq!(passed, [false, false, true, false]);
/// # Ok::<(), cll_puzzles::Error>(())
/// ```
#[derive(Debug)]
pub struct Copies<Time = Instant> {
    required: u8,
    capacity: usize,
    window: Duration,
    counts: HashMap<Binding, u8>,
    first_seen: VecDeque<(Time, Binding)>,
}

impl Copies {
    /// Demands `required` copies (1 to 255) within `window` (1 ms to 30 days) of the first.
    ///
    /// It counts for at most `capacity` requests (1 to 2^26, in at most 256 bytes each), and
    /// forgets the oldest to make room. A client is thus served if fewer than `capacity` other
    /// requests arrive between its first copy and its last.
    pub fn new(required: u32, capacity: usize, window: Duration) -> Result<Self, Error> {
        Self::empty(required, capacity, window)
    }
}

#[doc(hidden)] // no part of the API
impl Copies<Duration> {
    /// As [`Copies::new`], for a caller without a clock that states each time as the duration since
    /// a start of its choice.
    pub fn with_elapsed_time(
        required: u32,
        capacity: usize,
        window: Duration,
    ) -> Result<Self, Error> {
        Self::empty(required, capacity, window)
    }
}

impl<Time: Timestamp> Copies<Time> {
    fn empty(required: u32, capacity: usize, window: Duration) -> Result<Self, Error> {
        Ok(Self {
            required: within("the number of copies", required, 1..=255)? as u8,
            capacity: check_capacity(capacity)?,
            window: check_duration("the window in ms", window)?,
            counts: HashMap::new(),
            first_seen: VecDeque::new(),
        })
    }

    /// Counts a copy, and says whether it completes a set.
    ///
    /// Bind `request` to the whole packet, solution included. With only an address in it, a forger
    /// could slip a false packet in as the last of a client's copies.
    #[must_use]
    pub fn observe(&mut self, now: Time, request: &Binding) -> bool {
        while self.oldest_is_stale(now) {
            self.forget_oldest();
        }
        if !self.counts.contains_key(request) {
            if self.counts.len() == self.capacity {
                self.forget_oldest();
            }
            self.first_seen.push_back((now, *request));
        }
        let count = self.counts.entry(*request).or_default();
        *count = (*count + 1) % self.required;
        *count == 0
    }

    fn oldest_is_stale(&self, now: Time) -> bool {
        let oldest = self.first_seen.front();
        oldest.and_then(|(seen, _)| seen.after(self.window)).is_some_and(|end| end <= now)
    }

    fn forget_oldest(&mut self) {
        if let Some((_, request)) = self.first_seen.pop_front() {
            self.counts.remove(&request);
        }
    }
}
