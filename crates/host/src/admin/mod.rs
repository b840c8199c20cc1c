//! What an administrator runs beside the daemon. These modules may use all the others.

pub(crate) mod doctor;
pub(crate) mod down;
pub(crate) mod rollback;
pub mod setup;
