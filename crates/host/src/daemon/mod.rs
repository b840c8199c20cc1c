//! The daemon's threads, and how they are wired together.
//!
//! The main thread runs the first worker, in the [`main_loop`]. Whatever may wait for a disk, a
//! client or the kernel's configuration runs on another thread, and reaches the main thread through
//! [`messages`]: the [`link_monitor`] runs the reconciler, and [`requests`] does reloads and pauses.

mod contact;
mod guests;
pub(crate) mod handle;
mod link_monitor;
pub(crate) mod main_loop;
mod messages;
mod privileges;
mod renewal;
mod report;
mod requests;
mod site;
pub(crate) mod start;
