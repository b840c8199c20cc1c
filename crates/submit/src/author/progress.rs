//! What the work so far is worth.

use std::fmt;

use serde::Serialize;

use super::engine::Snapshot;
use crate::{
    Time,
    terms::{Coverage, Rules},
    time::span,
};

/// The state of a solver. Times go by this machine's clock and the deadline in the puzzle.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The squarings that the proof holds.
    pub squarings: u64,
    /// The credit that those squarings earn.
    pub credit_seconds: f64,
    /// The proven time, if the proof arrived now.
    pub finished_by: Time,
    /// Whether a proof that arrived now would be on time.
    pub on_time: bool,
    /// This machine's recent speed.
    pub squarings_per_second: u64,
    /// That speed as a multiple of the reference rate.
    pub relative_speed: f64,
    /// The last moment for an upload at this speed, unless that has passed.
    pub covered_until: Option<Time>,
    /// How much of a chain's current link is done, from 0 to 1.
    pub link_done: Option<f64>,
    /// `covered_until` as a sentence.
    pub advice: String,
    #[serde(skip)]
    credit: String,
}

impl Progress {
    pub(super) fn new(snapshot: &Snapshot, speed: f64, rules: Rules, now: Time) -> Self {
        let credit = rules.credit(snapshot.proven);
        let relative_speed = speed / rules.rate as f64;
        let (covered_until, outlook) = match rules.coverage(now, snapshot.done(), speed) {
            Coverage::UntilClosing => {
                let end = rules.closes();
                (
                    Some(end),
                    format!("you are covered until submission closes, {}", end.spelled_out()),
                )
            }
            Coverage::Until(end) => {
                let (left, at) = (span(end.since(now)), end.spelled_out());
                (Some(end), format!("you are covered for {left} more, until {at}"))
            }
            Coverage::Late => (None, String::new()),
        };
        let outlook = match covered_until {
            Some(_) => format!("While it keeps running, {outlook}."),
            None => "An upload now would be late, unless you have an extension.".to_owned(),
        };
        let percent = relative_speed * 100.0;
        Self {
            squarings: snapshot.proven,
            credit_seconds: credit.as_secs_f64(),
            finished_by: now.minus(credit).in_zone_of(rules.deadline),
            on_time: rules.on_time(now, credit),
            squarings_per_second: speed as u64,
            relative_speed,
            covered_until,
            link_done: snapshot.link.map(|(done, target)| done as f64 / target as f64),
            advice: format!("This machine has {percent:.0}% of the reference speed. {outlook}"),
            credit: span(credit),
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "credit {}, speed {:.0}%", self.credit, self.relative_speed * 100.0)?;
        if let Some(done) = self.link_done {
            write!(f, ", link {:.0}% done", done * 100.0)?;
        }
        match self.covered_until {
            Some(end) => write!(f, ", covered until {}", end.whole_seconds()),
            None => write!(f, ", late"),
        }
    }
}
