//! Every decoder takes back what its encoder wrote, and meets anything else with an error.

use cll_puzzles::Error;
use cll_puzzles::fvds::{Signature, SignedSolution, VerifyingKey};
use cll_puzzles::timelock::{
    Chain, Lock, OpenEndedPrivateKey, OpenEndedPublicKey, PrivateKey, Proof, Proving, PublicKey,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::oracle::seeded;
use crate::*;

struct Sample {
    bytes: Vec<u8>,
    recode: fn(&[u8]) -> Result<Vec<u8>, Error>,
}

macro_rules! sample {
    ($type:ty, $value:expr) => {
        Sample {
            bytes: $value.to_bytes().to_vec(),
            recode: |bytes| <$type>::from_bytes(bytes).map(|value| value.to_bytes().to_vec()),
        }
    };
}

/// The first four are the ones with a checksum.
static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let open = OpenEndedPrivateKey::generate(SIZE).unwrap();
    let fixed = PrivateKey::<Proving>::generate(SIZE, 20_000).unwrap();
    let mut chain = Chain::new();
    let link = chain.solver(fixed.public_key(), &request()).solve(&Control::new());
    chain.push(link.unwrap()).unwrap();
    let mut samples = vec![
        sample!(SigningKey, CLIENT),
        sample!(OpenEndedPrivateKey, open),
        sample!(PrivateKey<Proving>, fixed),
        sample!(Lock, Lock::seal(SIZE, 9, b"a secret").unwrap()),
        sample!(VerifyingKey, CLIENT.verifying_key()),
        sample!(Signature, CLIENT.sign(b"").unwrap()),
        sample!(OpenEndedPublicKey, open.public_key()),
        sample!(Proof, open.public_key().solver(&request()).output().unwrap()),
        sample!(PublicKey<Proving>, fixed.public_key()),
        sample!(Chain, chain),
    ];
    for difficulty in every_scheme() {
        let issued = issuer().issue(at(0), difficulty, &request());
        for puzzle in Puzzle::new(difficulty).into_iter().chain([issued]) {
            assert!(puzzle.to_bytes().len() <= Puzzle::MAX_LEN);
            let signed = SignedSolution::new(&puzzle, solve(puzzle), &request(), &CLIENT).unwrap();
            samples.push(sample!(Puzzle, puzzle));
            samples.push(sample!(Solution, signed.solution()));
            samples.push(sample!(SignedSolution, signed));
        }
    }
    samples
});

#[test]
fn encodings_round_trip_and_state_their_version_kind_and_length() {
    for Sample { bytes, recode } in SAMPLES.iter() {
        assert_eq!(recode(bytes).as_ref(), Ok(bytes));
        let is_malformed = |bytes: &[u8]| matches!(recode(bytes), Err(Error::Malformed { .. }));
        assert!((0..bytes.len()).all(|len| is_malformed(&bytes[..len])));
        assert!(is_malformed(&[bytes, &[0][..]].concat()));
        let mut other_kinds = SAMPLES.iter().filter(|other| other.bytes[1] != bytes[1]);
        assert!(other_kinds.all(|other| is_malformed(&other.bytes)));
        let newer = recode(&[&[2], &bytes[1..]].concat());
        assert!(matches!(newer, Err(Error::UnsupportedVersion { version: 2, .. })));
    }
}

#[test]
fn damage_to_a_private_key_or_a_lock_shows_at_once() {
    for Sample { bytes, recode } in &SAMPLES[..4] {
        assert!(each_byte_changed(bytes).all(|damaged| recode(&damaged).is_err()));
    }
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn whatever_decodes_has_one_encoding_and_is_safe_to_use(
        sample: Index,
        edits in vec((any::<Index>(), prop_oneof![Just(0), Just(1), Just(255), any::<u8>()]), 1..6),
        reach in prop_oneof![Just(14), Just(usize::MAX)],
    ) {
        let Sample { bytes, recode } = sample.get(&SAMPLES);
        let mut bytes = bytes.clone();
        let reach = reach.min(bytes.len());
        edits.iter().for_each(|(index, byte)| bytes[index.index(reach)] = *byte);
        prop_assert!(recode(&bytes).ok().is_none_or(|recoded| recoded == bytes));

        if let Ok(solution) = Solution::from_bytes(&bytes) {
            let verdict = solution.verify(&other_request(), roots(1));
            prop_assert!(verdict.and(issuer().redeem(at(0), &solution, &request())).is_err());
        }
        if let Ok(puzzle) = Puzzle::from_bytes(&bytes) {
            prop_assert!(puzzle.solve(&request(), &Control::new().budget(Duration::ZERO)).is_err());
        }
    }
}
