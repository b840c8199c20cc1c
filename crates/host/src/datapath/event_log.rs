//! Logs the endpoint's events, but never so many that a peer could fill a disk.

use std::{
    iter,
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

use cll_pki::Mac;
use cll_proto::{DropReason, Event};
use tracing::{info, warn};

use crate::{Error, threads};

const PERIOD: Duration = Duration::from_secs(600);
const MAX_REFUSALS: usize = 10;
const MAX_CHANGES: usize = 200;

/// Writes on a thread of its own, since a slow reader of the log must not hold up frames.
#[derive(Debug)]
pub(crate) struct EventLog {
    lines: SyncSender<(Event, Verdict)>,
    quota: Quota,
}

impl EventLog {
    pub(crate) fn start() -> Result<Self, Error> {
        let (lines, queue) = mpsc::sync_channel(MAX_REFUSALS + MAX_CHANGES);
        threads::spawn("log", &[], move || {
            while let Ok(first) = queue.recv() {
                // The first frames of a new association are on their way, and need the core.
                thread::sleep(Duration::from_millis(5));
                iter::once(first).chain(queue.try_iter()).for_each(write_line);
            }
        })?;
        Ok(Self { lines, quota: Quota::default() })
    }

    pub(crate) fn write(&mut self, now: Duration, event: &Event) {
        let refusal = match *event {
            Event::Refused { mac, reason, .. } => Some((mac, reason)),
            _ => None,
        };
        match self.quota.judge(now, refusal) {
            Verdict::Skip => {}
            verdict => _ = self.lines.try_send((event.clone(), verdict)),
        }
    }
}

fn write_line((event, verdict): (Event, Verdict)) {
    match event {
        Event::Refused { .. } | Event::Duplicate { .. } | Event::AttackBegan { .. } => {
            warn!("{event}")
        }
        _ => info!("{event}"),
    }
    if verdict == Verdict::WriteLast {
        warn!("no more such lines for up to ten minutes; `clld status` keeps count");
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Write,
    WriteLast,
    Skip,
}

/// What has been logged in this period.
#[derive(Debug, Default)]
struct Quota {
    ends_at: Duration,
    refusals: Vec<(Mac, DropReason)>,
    changes: usize,
}

impl Quota {
    fn judge(&mut self, now: Duration, refusal: Option<(Mac, DropReason)>) -> Verdict {
        if now >= self.ends_at {
            *self = Self { ends_at: now + PERIOD, ..Self::default() };
        }
        let left = match refusal {
            Some(refusal)
                if self.refusals.len() < MAX_REFUSALS && !self.refusals.contains(&refusal) =>
            {
                self.refusals.push(refusal);
                MAX_REFUSALS - self.refusals.len()
            }
            None if self.changes < MAX_CHANGES => {
                self.changes += 1;
                MAX_CHANGES - self.changes
            }
            _ => return Verdict::Skip,
        };
        if left == 0 { Verdict::WriteLast } else { Verdict::Write }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_refusals_is_a_few_lines() {
        let lines = |macs: u64| {
            let mut quota = Quota::default();
            let written = (0..3600).filter(|second| {
                let refusal =
                    (Mac([2, 0, 0, 0, 0, (second % macs) as u8]), DropReason::BadSignature);
                quota.judge(Duration::from_secs(*second), Some(refusal)) != Verdict::Skip
            });
            written.count()
        };
        assert_eq!([lines(1), lines(200)], [6, 60]);
    }
}
