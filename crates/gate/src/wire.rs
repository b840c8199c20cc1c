//! The messages that a client and a gate exchange before TLS, and what solutions are bound to.

use cll_beacon::Beacon;
use cll_puzzles::{Binding, Difficulty, Puzzle, Scheme, Solution, Work, fvds::SignedSolution};

use crate::Refusal;

/// No TLS record starts with its first byte.
pub(crate) const MAGIC: [u8; 4] = *b"CLLG";
pub(crate) const HEADER_LEN: usize = 8;

const VERSION: u8 = 1;
const MAX_BODY_LEN: usize = Beacon::LEN + 1 + SignedSolution::MAX_LEN;
const SCHEMES: [(u8, Scheme); 3] =
    [(1, Scheme::HashReversal), (3, Scheme::Gpuz), (4, Scheme::SquareRoot)];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Message {
    /// The client can solve puzzles.
    Offer {
        has_key: bool,
    },
    Challenge {
        sign: bool,
        puzzle: Puzzle,
    },
    /// Answers a challenge from this connection or an earlier one.
    Answer(Proof),
    /// Answers the puzzle that the client derived from a beacon.
    BeaconAnswer {
        beacon: [u8; Beacon::LEN],
        proof: Proof,
    },
    /// The server's bytes follow. `demand` is what a beacon's puzzle must prove at present.
    Admitted {
        demand: Option<Demand>,
    },
    Refused {
        code: u8,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Proof {
    Unsigned(Solution),
    Signed(SignedSolution),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) scheme: Scheme,
    pub(crate) work: Work,
}

impl Demand {
    /// A demand that any answer meets. Its puzzle carries a signature while no work is asked for.
    pub(crate) const NOTHING: Self = Self { scheme: Scheme::Gpuz, work: Work::from_hashes(1) };

    pub(crate) fn difficulty(self) -> Result<Difficulty, cll_puzzles::Error> {
        Difficulty::for_work(self.scheme, self.work)
    }
}

/// `signed` is bound so that the free puzzle that carries a signature is worthless without one.
pub(crate) fn issued_binding(name: &str, signed: bool, hello: &[u8]) -> Binding {
    Binding::new(&[b"cll-gate 1 issued", name.as_bytes(), &[signed.into()], hello])
}

pub(crate) fn beacon_binding(name: &str, beacon: &[u8; Beacon::LEN], hello: &[u8]) -> Binding {
    Binding::new(&[b"cll-gate 1 beacon", name.as_bytes(), beacon, hello])
}

/// What a message says of itself before its body is read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    kind: u8,
    pub(crate) body_len: usize,
}

impl Header {
    pub(crate) fn parse(bytes: &[u8; HEADER_LEN]) -> Result<Self, Refusal> {
        let [magic @ .., version, kind, high, low] = *bytes;
        let body_len = u16::from_be_bytes([high, low]).into();
        if magic == MAGIC && version != VERSION {
            return Err(Refusal::Version);
        }
        let is_sound = magic == MAGIC && body_len <= MAX_BODY_LEN;
        is_sound.then_some(Self { kind, body_len }).ok_or(Refusal::Malformed)
    }
}

impl Message {
    #[cfg(any(test, feature = "fuzzing"))]
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (header, body) = bytes.split_first_chunk()?;
        let header = Header::parse(header).ok().filter(|header| header.body_len == body.len())?;
        Self::parse(header, body)
    }

    pub(crate) fn parse(header: Header, body: &[u8]) -> Option<Self> {
        Some(match (header.kind, body) {
            (1, &[has_key @ (0 | 1)]) => Self::Offer { has_key: has_key == 1 },
            (2, &[sign @ (0 | 1), ref puzzle @ ..]) => {
                Self::Challenge { sign: sign == 1, puzzle: Puzzle::from_bytes(puzzle).ok()? }
            }
            (3, proof) => Self::Answer(Proof::parse(proof)?),
            (4, body) => {
                let (beacon, proof) = body.split_first_chunk()?;
                Self::BeaconAnswer { beacon: *beacon, proof: Proof::parse(proof)? }
            }
            (5, []) => Self::Admitted { demand: None },
            (5, [code, work @ ..]) => {
                let &(_, scheme) = SCHEMES.iter().find(|(known, _)| known == code)?;
                let work = Work::from_hashes(u64::from_be_bytes(work.try_into().ok()?));
                Self::Admitted { demand: Some(Demand { scheme, work }) }
            }
            (6, &[code]) => Self::Refused { code },
            _ => return None,
        })
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let (kind, body) = match self {
            Self::Offer { has_key } => (1, vec![u8::from(*has_key)]),
            Self::Challenge { sign, puzzle } => (2, flagged(*sign, &puzzle.to_bytes())),
            Self::Answer(proof) => (3, proof.to_bytes()),
            Self::BeaconAnswer { beacon, proof } => (4, [beacon, &proof.to_bytes()[..]].concat()),
            Self::Admitted { demand } => (5, demand.and_then(encode_demand).unwrap_or_default()),
            Self::Refused { code } => (6, vec![*code]),
        };
        [&MAGIC[..], &[VERSION, kind], &(body.len() as u16).to_be_bytes(), &body].concat()
    }
}

fn encode_demand(Demand { scheme, work }: Demand) -> Option<Vec<u8>> {
    let &(code, _) = SCHEMES.iter().find(|(_, known)| *known == scheme)?;
    Some([&[code][..], &work.hashes().to_be_bytes()].concat())
}

fn flagged(flag: bool, bytes: &[u8]) -> Vec<u8> {
    [&[flag.into()], bytes].concat()
}

impl Proof {
    pub(crate) fn solution(&self) -> &Solution {
        match self {
            Self::Unsigned(solution) => solution,
            Self::Signed(signed) => signed.solution(),
        }
    }

    pub(crate) fn is_signed(&self) -> bool {
        matches!(self, Self::Signed(_))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0, solution @ ..] => Solution::from_bytes(solution).ok().map(Self::Unsigned),
            [1, signed @ ..] => SignedSolution::from_bytes(signed).ok().map(Self::Signed),
            _ => None,
        }
    }

    fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Unsigned(solution) => flagged(false, &solution.to_bytes()),
            Self::Signed(signed) => flagged(true, &signed.to_bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use cll_puzzles::Control;
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn samples() -> [Message; 7] {
        let puzzle = Puzzle::new(Demand::NOTHING.difficulty().unwrap()).unwrap();
        let proof = Proof::Unsigned(puzzle.solve(&Binding::new(&[]), &Control::new()).unwrap());
        [
            Message::Offer { has_key: true },
            Message::Challenge { sign: false, puzzle },
            Message::Answer(proof.clone()),
            Message::BeaconAnswer { beacon: [9; Beacon::LEN], proof },
            Message::Admitted { demand: None },
            Message::Admitted { demand: Some(Demand::NOTHING) },
            Message::Refused { code: 200 },
        ]
    }

    #[test]
    fn every_message_reads_back() {
        for message in samples() {
            assert_eq!(Message::from_bytes(&message.to_bytes()), Some(message));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_message_has_two_encodings(sample: Index, position: Index, byte: u8) {
            let mut bytes = sample.get(&samples()).to_bytes();
            *position.get_mut(&mut bytes) = byte;
            prop_assert!(Message::from_bytes(&bytes).is_none_or(|message| message.to_bytes() == bytes));
        }
    }
}
