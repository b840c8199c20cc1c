//! The kernel's side of the host: the raw interface, its guard, and the TAP in front of it.
//!
//! A [`survey`] finds the raw interface, and a [`takeover`] closes it and moves its addresses and
//! routes to the TAP. From then on the [`reconciler`] compares the wanted state with the kernel's
//! after every change. [`link_drift`] and [`tap_drift`] name each difference, and the reconciler
//! repairs it or reports it as a finding. `doctor` runs the same comparisons and repairs nothing.
//! [`release`] is the way back, from what the [`record`] on disk holds.

mod bindings;
pub(crate) mod bridge_reconciler;
pub(crate) mod firewall;
pub(crate) mod guard;
pub(crate) mod interface;
pub(crate) mod link_drift;
mod link_reconciler;
pub(crate) mod reconciler;
pub(crate) mod record;
pub(crate) mod release;
mod repair_limit;
pub(crate) mod survey;
pub(crate) mod takeover;
mod tap;
pub(crate) mod tap_drift;
mod tap_reconciler;
pub(crate) mod wanted;
