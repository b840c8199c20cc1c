//! Floods of forged handshakes that pass every cheap check, for the simulator and the lab's LANs.

mod flooder;
mod forger;
mod siege;

pub use self::{
    flooder::Flooder,
    forger::{Aim, Forger, Style},
    siege::{Member, Siege},
};
