//! The record of when the server was running.

use std::time::Duration;

use super::Store;
use crate::{Report, Time, error::Result};

/// How often a server extends its record. After a crash, at most this much uptime is lost.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(5);

/// A longer silence means that the machine was suspended or stuck, and counts as downtime.
const MAX_SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Uptime {
    known_since: Time,
    /// In the order of their starts.
    periods: Vec<(Time, Time)>,
}

impl Store {
    /// Records that the server is running at `now`.
    pub(crate) fn heartbeat(&self, now: Time) -> Result {
        let row = match self.uptime.get() {
            Some((row, until)) if now >= until && now.since(until) <= MAX_SILENCE => {
                let sql = "UPDATE uptime SET until = ? WHERE id = ?";
                self.database.execute(sql, (now.millis(), row)).map(|()| row)?
            }
            _ => {
                let sql = "INSERT INTO uptime (since, until) VALUES (?1, ?1)";
                self.database.insert(sql, [now.millis()])?
            }
        };
        self.uptime.set(Some((row, now)));
        Ok(())
    }

    /// Extends the running period to an upload's arrival, inside that upload's transaction.
    pub(super) fn note_arrival(&self, arrival: Time) -> Result {
        match self.uptime.get() {
            Some((_, until)) if arrival > until && arrival.since(until) <= MAX_SILENCE => {
                self.heartbeat(arrival)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn uptime(&self) -> Result<Uptime> {
        let known_since = self.database.value("SELECT uptime_since FROM course", [])?;
        let periods =
            self.database.rows("SELECT since, until FROM uptime ORDER BY 1", [], |row| {
                Ok((Time::from_millis(row.get(0)?), Time::from_millis(row.get(1)?)))
            })?;
        Ok(Uptime { known_since: Time::from_millis(known_since.unwrap_or(0)), periods })
    }
}

impl Uptime {
    /// Adds to the report of an arrival after the deadline whether the server was up.
    pub(super) fn annotate(&self, report: &mut Report) {
        let (deadline, arrival) = (report.deadline, report.received);
        if arrival <= deadline || deadline < self.known_since {
            return;
        }
        let (mut down, mut covered) = (Duration::ZERO, deadline);
        for &(since, until) in &self.periods {
            down += since.min(arrival).since(covered);
            covered = covered.max(until);
        }
        let was_up = self.periods.iter().any(|&(since, until)| (since..=until).contains(&deadline));
        report.server_reachable = Some(was_up);
        report.server_down_seconds = Some((down + arrival.since(covered)).as_secs());
    }
}
