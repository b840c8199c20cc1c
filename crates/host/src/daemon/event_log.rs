//! Logs the endpoint's events, but never so many that a peer could fill a disk.

use std::time::Duration;

use cll_pki::Mac;
use cll_proto::{DropReason, Event};
use tracing::{info, warn};

const PERIOD: Duration = Duration::from_secs(600);
const MAX_REFUSALS: usize = 10;
const MAX_CHANGES: usize = 200;

/// What has been logged in this period.
#[derive(Debug, Default)]
pub(super) struct EventLog {
    ends_at: Duration,
    refusals: Vec<(Mac, DropReason)>,
    changes: usize,
}

impl EventLog {
    pub(super) fn write(&mut self, now: Duration, event: &Event) {
        if now >= self.ends_at {
            *self = Self { ends_at: now + PERIOD, ..Self::default() };
        }
        let is_last = match *event {
            Event::Refused { mac, reason, .. } => {
                if self.refusals.len() == MAX_REFUSALS || self.refusals.contains(&(mac, reason)) {
                    return;
                }
                self.refusals.push((mac, reason));
                warn!("{event}");
                self.refusals.len() == MAX_REFUSALS
            }
            _ if self.changes == MAX_CHANGES => return,
            _ => {
                self.changes += 1;
                info!("{event}");
                self.changes == MAX_CHANGES
            }
        };
        if is_last {
            warn!("no more such lines for up to ten minutes; `clld status` keeps count");
        }
    }
}
