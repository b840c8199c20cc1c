//! The [`worker`]s that move frames, and the [`engine`] that they share: the protocol's endpoint
//! with what serves it.

mod batching;
mod budget;
pub(crate) mod engine;
mod event_log;
pub(crate) mod failures;
mod fair_queue;
mod flow;
pub(crate) mod group_sets;
mod inbound;
mod job_runner;
pub(crate) mod losses;
mod mover;
pub(crate) mod outbound;
pub(crate) mod pause;
mod plaintext;
mod send_thread;
pub(crate) mod sizes;
mod slow_path;
mod tap_reader;
pub(crate) mod worker;
pub(crate) mod worker_threads;
