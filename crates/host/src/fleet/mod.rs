//! The issuer's process, and joining by token.

pub(crate) mod join;
pub(crate) mod local_parcel;
pub(crate) mod serve;
pub(crate) mod wire;
