/// Bytes a second on a link of 1 Gbit/s.
pub(super) const LINK_RATE: f64 = 125e6;

/// The bytes of a link's time that a message takes, with Ethernet's header, padding, checksum,
/// preamble and gap.
pub(super) fn wire_len(message: &[u8]) -> usize {
    message.len().max(46) + 38
}

/// How many forgeries of each kind make one round of a flood.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mix {
    /// Beacons that claim to be the next one.
    pub beacons: usize,
    /// Certificates with another serial number.
    pub certificates: usize,
    /// Headers with another digest.
    pub headers: usize,
    /// Parts with another fingerprint.
    pub parts: usize,
    /// How often each forgery is sent again, to outnumber the genuine message.
    pub repeats: usize,
}

/// Alters genuine messages so that they pass every check but the last.
#[derive(Debug)]
pub struct Forger {
    /// Each message of a round, and where it is altered.
    round: Vec<(Vec<u8>, usize)>,
    copies: usize,
    sent: usize,
    random: fastrand::Rng,
}

impl Forger {
    /// `genuine` holds a message of each kind in `mix`.
    pub fn new(seed: u64, genuine: &[Vec<u8>], mix: Mix) -> Self {
        let mut round = Vec::new();
        for (kind, count) in (0x20..).zip([mix.beacons, mix.certificates, mix.headers, mix.parts]) {
            let mut message = genuine.iter().find(|message| message[1] == kind).unwrap().clone();
            let end = 4 + usize::from(u16::from_be_bytes([message[2], message[3]]));
            if kind == 0x20 {
                let index = u32::from_be_bytes(message[8..12].try_into().unwrap());
                message[8..12].copy_from_slice(&(index + 1).to_be_bytes());
            }
            // After the nonce come 15 bytes of DER and then a serial number of 16.
            let at = if kind == 0x21 { 12 + 15 + 4 } else { end - 8 };
            round.extend(std::iter::repeat_n((message, at), count));
        }
        Self { round, copies: mix.repeats + 1, sent: 0, random: fastrand::Rng::with_seed(seed) }
    }

    /// The next message of the flood.
    pub fn forge(&mut self) -> &[u8] {
        let (rounds, place) = (self.sent / self.round.len(), self.sent % self.round.len());
        self.sent += 1;
        let (message, at) = &mut self.round[place];
        if rounds.is_multiple_of(self.copies) {
            message[*at..*at + 8].copy_from_slice(&self.random.u64(..).to_be_bytes());
        }
        message
    }
}
