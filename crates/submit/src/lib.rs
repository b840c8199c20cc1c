//! Offline proof that a document was finished before its deadline.
//!
//! An institution makes a [`Course`] and publishes its [`Puzzle`]. An author who cannot reach the
//! [`Server`] runs [`solve`], which squares a hash of the document for as long as the outage
//! lasts. Squarings cannot be spread over machines, so their number shows how long ago the
//! document existed.
//!
//! ```
//! use cll_submit::{Check, Controls, Course, Job, Setup, Time, solve};
//! use std::time::Duration;
//!
//! let folder = tempfile::tempdir()?;
//! let deadline = Time::now().plus(Duration::from_secs(3600));
//! let setup = Setup::new("Essay 1".parse()?, deadline, 1_000_000);
//! let course = Course::create(&folder.path().join("course"), &setup)?;
//!
//! let essay = folder.path().join("essay.txt");
//! std::fs::write(&essay, "Finished.")?;
//! let mut job = Job::new(&essay, "Ada".parse()?);
//! (job.duration, job.keep_awake) = (Duration::from_millis(300), false);
//! let outcome = solve(course.puzzle(), &job, &Controls::new(), |_| {})?;
//!
//! let reports = course.verify(&essay, &Check::default())?;
//! assert!(reports[0].on_time);
//! assert_eq!(reports[0].squarings, outcome.progress.squarings);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod archive;
mod author;
mod course;
mod database;
mod disk;
mod envelope;
mod error;
mod export;
mod extension;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod groups;
mod gui;
mod inspect;
mod name;
mod overview;
mod proof;
mod puzzle;
mod receipt;
mod report;
mod roster;
mod server;
mod setup;
mod sheet;
mod store;
mod sync;
mod term;
mod terms;
#[cfg(test)]
mod tests;
mod time;
mod token;
mod verify;
mod web;
mod wrong_file;

pub use author::{Controls, Destination, Event, Job, Outcome, Progress, solve};
pub use cll_puzzles::ModulusSize;
pub use course::Course;
pub use error::Error;
pub use gui::{Gui, GuiOptions};
pub use inspect::{Description, inspect};
pub use name::Name;
pub use puzzle::Puzzle;
pub use receipt::{Anchor, Receipt};
pub use report::{Report, to_csv};
pub use server::{Server, ServerOptions};
pub use setup::{Setup, measure_rate};
pub use time::Time;
pub use verify::{Arrival, Check};

// For the commands of `osrtlp`. No part of the API.
#[doc(hidden)]
pub use self::{
    archive::pack,
    extension::Extension,
    overview::Overview,
    roster::Import,
    sheet::Sheet,
    term::{Term, TokenHolder},
};
