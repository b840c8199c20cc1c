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

use crate::{error::Error, threads::Supervisor};

const PERIOD: Duration = Duration::from_secs(600);
const MAX_REFUSALS: usize = 10;
const MAX_CHANGES: usize = 200;

/// Writes on a thread of its own, since a slow reader of the log must not hold up frames.
#[derive(Debug)]
pub(super) struct EventLog {
    lines: SyncSender<(Option<Mac>, Event, Decision)>,
    quota: Quota,
}

impl EventLog {
    pub(super) fn start(supervisor: &Supervisor) -> Result<Self, Error> {
        let (lines, queue) = mpsc::sync_channel(MAX_REFUSALS + MAX_CHANGES);
        supervisor.spawn("log", &[], move || {
            while let Ok(first) = queue.recv() {
                // The first frames of a new association are on their way, and need the core.
                thread::sleep(Duration::from_millis(5));
                iter::once(first).chain(queue.try_iter()).for_each(write_line);
            }
        })?;
        Ok(Self { lines, quota: Quota::default() })
    }

    pub(super) fn write(&mut self, now: Duration, guest: Option<Mac>, event: &Event) {
        let refusal = match *event {
            Event::Refused { mac, reason, .. } => Some((mac, reason)),
            _ => None,
        };
        match self.quota.decide(now, refusal) {
            Decision::Skip => {}
            decision => _ = self.lines.try_send((guest, event.clone(), decision)),
        }
    }
}

fn write_line((guest, event, decision): (Option<Mac>, Event, Decision)) {
    let whose = guest.map(|mac| format!("guest {mac}: ")).unwrap_or_default();
    match event {
        Event::Refused { .. }
        | Event::Duplicate { .. }
        | Event::AttackBegan { .. }
        | Event::PortStolen { .. } => {
            warn!("{whose}{event}")
        }
        _ => info!("{whose}{event}"),
    }
    if decision == Decision::WriteLast {
        warn!("no more such lines for up to ten minutes; `clld status` keeps count");
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Decision {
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
    fn decide(&mut self, now: Duration, refusal: Option<(Mac, DropReason)>) -> Decision {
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
            _ => return Decision::Skip,
        };
        if left == 0 { Decision::WriteLast } else { Decision::Write }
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
                quota.decide(Duration::from_secs(*second), Some(refusal)) != Decision::Skip
            });
            written.count()
        };
        assert_eq!([lines(1), lines(200)], [6, 60]);
    }
}
