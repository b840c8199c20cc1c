//! The workers that move frames, and the endpoint that they share.

mod batching;
mod budget;
pub(crate) mod engine;
pub(crate) mod event_log;
pub(crate) mod failures;
pub(crate) mod job_runner;
pub(crate) mod losses;
mod plaintext;
mod send_thread;
pub(crate) mod worker;
pub(crate) mod workers;
