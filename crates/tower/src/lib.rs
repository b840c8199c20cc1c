#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod admission;
mod body;
mod challenge;
mod client;
mod config;
mod layer;
mod metrics;
mod pages;
mod pass;
mod refusal;
mod scheduler;

pub use challenge::Challenge;
pub use client::{SendError, Solver};
pub use cll_puzzles::{Work, admission::Secret};
pub use cll_replay as replay;
pub use config::{Config, ConfigError, Puzzles};
pub use layer::{PuzzleLayer, PuzzleService};
pub use pages::script;
pub use pass::PassConfig;
pub use refusal::Refusal;

use axum::http::HeaderName;

/// In a response, carries a [`Challenge`]. In a request, with any value, asks for a challenge and
/// for nothing else.
pub const CHALLENGE_HEADER: HeaderName = HeaderName::from_static("cll-challenge");
/// Carries a solution in its text form. A form field or a query parameter may have this name too.
pub const SOLUTION_HEADER: HeaderName = HeaderName::from_static(SOLUTION_FIELD);
/// In a response, carries the [`Refusal::label`].
pub const REFUSAL_HEADER: HeaderName = HeaderName::from_static("cll-refusal");

const SOLUTION_FIELD: &str = "cll-solution";
