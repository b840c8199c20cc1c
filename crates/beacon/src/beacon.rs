use std::{fmt, time::SystemTime};

use crate::{
    Schedule,
    time::{self, Millis, Window},
    wire::{self, Kind, Reader},
};

/// Tells one server's beacons from another's, so that a verifier tries a single fingerprint.
pub(crate) type Series = [u8; 4];

/// A genuine beacon: only its server and a verifier make one. It displays as its value in hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Beacon {
    pub(crate) raw: RawBeacon,
    pub(crate) schedule: Schedule,
}

impl Beacon {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const LEN: usize = 40;

    /// The beacon's number in the schedule, from 1.
    pub fn index(&self) -> u32 {
        self.raw.index
    }

    /// The random value.
    pub fn value(&self) -> &[u8; 32] {
        &self.raw.value
    }

    /// The schedule that the beacon belongs to.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// When the beacon is due, by the server's clock.
    pub fn time(&self) -> SystemTime {
        time::system_time(self.begins())
    }

    /// The input of the puzzle for `request`: nobody knows it before this beacon is sent, and it
    /// serves no other request.
    pub fn puzzle_seed(&self, request: &[u8]) -> [u8; 32] {
        wire::sha256(&[b"cll-beacon 1 puzzle", &self.to_bytes(), request])
    }

    /// What a client sends with its solution, for [`Verifier::accept`](crate::Verifier::accept).
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        self.raw.to_bytes()
    }

    pub(crate) fn begins(&self) -> Millis {
        self.schedule.begins(self.index())
    }

    /// Whether this can be the current or the previous beacon.
    pub(crate) fn is_within(&self, window: Window) -> bool {
        window.meets(self.begins(), self.begins() + 2 * self.schedule.period)
    }
}

impl fmt::Display for Beacon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.value()))
    }
}

/// A beacon's fields as a message carries them, whether verified or not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RawBeacon {
    pub(crate) series: Series,
    pub(crate) index: u32,
    pub(crate) value: [u8; 32],
}

impl RawBeacon {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Reader(bytes);
        let raw = Self { series: fields.array()?, index: fields.u32()?, value: fields.array()? };
        fields.0.is_empty().then_some(raw)
    }

    pub(crate) fn to_bytes(self) -> [u8; Beacon::LEN] {
        let mut bytes = [0; Beacon::LEN];
        bytes[..4].copy_from_slice(&self.series);
        bytes[4..8].copy_from_slice(&self.index.to_be_bytes());
        bytes[8..].copy_from_slice(&self.value);
        bytes
    }

    pub(crate) fn message(self) -> Vec<u8> {
        Kind::Beacon.message(&[&self.to_bytes()])
    }
}
