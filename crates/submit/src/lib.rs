#![doc = include_str!("../README.md")]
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
