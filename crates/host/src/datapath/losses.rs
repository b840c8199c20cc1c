//! Frames lost outside the protocol.

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Losses {
    pub(crate) ring_overrun: u64,
    pub(crate) plaintext_overrun: u64,
    pub(crate) link_refused: u64,
    pub(crate) tap_refused: u64,
    pub(crate) bad_offload: u64,
    pub(crate) congestion: u64,
}

impl Losses {
    pub(crate) fn add(&mut self, other: Self) {
        self.ring_overrun += other.ring_overrun;
        self.plaintext_overrun += other.plaintext_overrun;
        self.link_refused += other.link_refused;
        self.tap_refused += other.tap_refused;
        self.bad_offload += other.bad_offload;
        self.congestion += other.congestion;
    }

    pub(crate) fn by_reason(self) -> [(&'static str, u64); 6] {
        [
            ("ring_overrun", self.ring_overrun),
            ("plaintext_overrun", self.plaintext_overrun),
            ("link_refused", self.link_refused),
            ("tap_refused", self.tap_refused),
            ("bad_offload", self.bad_offload),
            ("congestion", self.congestion),
        ]
    }
}
