//! Where the host's frames wait while the link or the CPU is the bottleneck: FQ-CoDel, as in RFC 8290.
//!
//! The TAP takes a frame off its sender's account at once, so TCP cannot see that queue and would
//! fill it. Here flows take turns, and a flow whose frames keep waiting loses one now and then.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

const BUCKETS: u64 = 1024;
const QUANTUM: isize = 4096;
const TARGET: Duration = Duration::from_millis(5);
const INTERVAL: Duration = Duration::from_millis(100);
/// A flow with no more than this waiting could not slow down by much, and loses nothing.
const SMALL_BACKLOG: usize = 8 * 1514;

#[derive(Debug)]
struct Entry<T> {
    item: T,
    bytes: usize,
    queued_at: Duration,
}

#[derive(Debug)]
struct Bucket<T> {
    entries: VecDeque<Entry<T>>,
    bytes: usize,
    deficit: isize,
    /// While the delay is above the target: the time of the next drop.
    drop_at: Option<Duration>,
    /// The drops since the delay rose above the target.
    drops: u32,
}

impl<T> Bucket<T> {
    fn pop(&mut self) -> Option<Entry<T>> {
        self.entries.pop_front().inspect(|entry| self.bytes -= entry.bytes)
    }

    /// CoDel's control law. A full queue counts as delay, since more frames wait in the TAP.
    fn should_drop(&mut self, now: Duration, entry: &Entry<T>, is_full: bool) -> bool {
        if self.bytes <= SMALL_BACKLOG || now < entry.queued_at + TARGET && !is_full {
            (self.drop_at, self.drops) = (None, 0);
            return false;
        }
        let is_due = now >= *self.drop_at.get_or_insert(now + INTERVAL);
        if is_due {
            self.drops += 1;
            self.drop_at = Some(now + INTERVAL.div_f64(f64::from(self.drops).sqrt()));
        }
        is_due
    }
}

#[derive(Debug)]
pub(super) struct FairQueue<T> {
    /// Those that are in one of the two lists.
    buckets: HashMap<u64, Bucket<T>>,
    /// Flows that have just begun go first.
    new: VecDeque<u64>,
    old: VecDeque<u64>,
    bytes: usize,
    max_bytes: usize,
    dropped: u64,
}

impl<T> FairQueue<T> {
    pub(super) fn new(max_bytes: usize) -> Self {
        let (buckets, new, old) = Default::default();
        Self { buckets, new, old, bytes: 0, max_bytes, dropped: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= self.max_bytes
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(super) fn clear(&mut self) {
        *self = Self { dropped: self.dropped, ..Self::new(self.max_bytes) };
    }

    /// Returns whether there is room for another frame. A flow that hogs a slow queue makes way.
    pub(super) fn make_room(&mut self, now: Duration) -> bool {
        while self.is_full() {
            let fattest = self.buckets.values_mut().max_by_key(|bucket| bucket.bytes);
            let hogs = |bucket: &&mut Bucket<T>| {
                bucket.bytes > self.max_bytes / 4 && now >= bucket.entries[0].queued_at + 4 * TARGET
            };
            let Some(entry) = fattest.filter(hogs).and_then(Bucket::pop) else { return false };
            (self.bytes, self.dropped) = (self.bytes - entry.bytes, self.dropped + 1);
        }
        true
    }

    /// `bytes` is the memory that `item` takes, and is not 0.
    pub(super) fn push(&mut self, now: Duration, flow: u64, item: T, bytes: usize) {
        let bucket = self.buckets.entry(flow % BUCKETS).or_insert_with(|| {
            self.new.push_back(flow % BUCKETS);
            Bucket { entries: VecDeque::new(), bytes: 0, deficit: QUANTUM, drop_at: None, drops: 0 }
        });
        bucket.entries.push_back(Entry { item, bytes, queued_at: now });
        (bucket.bytes, self.bytes) = (bucket.bytes + bytes, self.bytes + bytes);
    }

    pub(super) fn pop(&mut self, now: Duration) -> Option<T> {
        while !self.is_empty() {
            let (is_new, is_full) = (!self.new.is_empty(), self.bytes >= self.max_bytes * 3 / 4);
            let list = if is_new { &mut self.new } else { &mut self.old };
            let key = *list.front()?;
            let bucket = self.buckets.get_mut(&key)?;
            let entry = if bucket.deficit > 0 { bucket.pop() } else { None };
            let Some(entry) = entry else {
                list.pop_front();
                if bucket.deficit <= 0 {
                    bucket.deficit += QUANTUM;
                } else if !is_new {
                    self.buckets.remove(&key);
                    continue;
                }
                // An empty new flow passes through the old list too, or it could stay new for good.
                self.old.push_back(key);
                continue;
            };
            self.bytes -= entry.bytes;
            if !bucket.should_drop(now, &entry, is_full) {
                bucket.deficit -= entry.bytes as isize;
                return Some(entry.item);
            }
            self.dropped += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn flows_share_the_bytes_in_order_and_a_new_one_goes_first() {
        let mut queue = FairQueue::new(1 << 20);
        (0..20).for_each(|n| queue.push(MS, 1, (1, n), 8000));
        (0..200).for_each(|n| queue.push(MS, 2, (2, n), 800));
        let first: Vec<_> = (0..110).filter_map(|_| queue.pop(MS)).collect();
        let of = |flow| first.iter().filter(move |item| item.0 == flow).map(|item| item.1);
        assert!((9..=11).contains(&of(1).count()));
        assert!(of(1).eq(0..of(1).count()) && of(2).eq(0..of(2).count()));
        queue.push(MS, 3, (3, 0), 100);
        assert_eq!(queue.pop(MS), Some((3, 0)));
        assert_eq!((std::iter::from_fn(|| queue.pop(MS)).count(), queue.dropped()), (110, 0));
    }

    #[test]
    fn only_a_lasting_delay_costs_frames_and_ever_more_of_them() {
        let drops = |waiting: u32, milliseconds: u32| {
            let mut queue = FairQueue::new(1 << 20);
            (0..waiting).for_each(|_| queue.push(Duration::ZERO, 1, (), 5000));
            for now in (0..milliseconds).map(|step| MS * step) {
                let before = queue.dropped();
                queue.pop(now);
                (before..=queue.dropped()).for_each(|_| queue.push(now, 1, (), 5000));
            }
            queue.dropped()
        };
        assert_eq!([drops(4, 2000), drops(50, 100)], [0, 0]);
        assert!(drops(50, 1000) > 10 && drops(50, 2000) > 3 * drops(50, 1000));
    }

    #[test]
    fn a_full_queue_takes_more_only_at_the_cost_of_a_flow_that_hogs_it() {
        let filled = |flows: u64| {
            let mut queue = FairQueue::new(100_000);
            (0..100).for_each(|n| queue.push(Duration::ZERO, n % flows, (), 1000));
            queue
        };
        assert!(!filled(1).make_room(MS) && !filled(10).make_room(INTERVAL));
        let mut hogged = filled(1);
        assert!(hogged.make_room(INTERVAL) && hogged.dropped() == 1);
    }
}
