//! What may pass. [`plaintext`] has the one table of what each mode allows in plaintext, and
//! [`addresses`] checks the addresses in a packet. Both decide by what [`Lan`] knows.

pub(crate) mod addresses;
mod authorise;
mod conflicts;
mod directory;
mod generation;
mod groups;
pub(crate) mod inbound;
mod lan;
mod legacy;
mod neighbours;
pub(crate) mod outbound;
pub(crate) mod plaintext;

pub use self::neighbours::PlaintextNeighbour;
pub(crate) use self::{
    authorise::{authorise, check_protocol},
    conflicts::AddressConflicts,
    directory::Entry,
    generation::Stamp,
    groups::Groups,
    lan::Lan,
};
