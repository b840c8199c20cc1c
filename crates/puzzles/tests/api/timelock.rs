//! Time-lock proofs, chains, delayed RSA and locks.

use cll_puzzles::timelock::{
    Chain, Encryption, Lock, OpenEndedPrivateKey, OpenEndedPublicKey, PrivateKey, Proof, Proving,
    PublicKey, Signing,
};
use cll_puzzles::{CancelToken, Error};
use num_bigint::BigUint;

use crate::*;

static KEY: LazyLock<OpenEndedPrivateKey> =
    LazyLock::new(|| OpenEndedPrivateKey::generate(SIZE).unwrap());

fn proof(binding: &Binding, squarings: u64) -> Proof {
    let mut solver = KEY.public_key().solver(binding);
    solver.advance(squarings, &Control::new()).unwrap();
    solver.output().unwrap()
}

fn chain_of(keys: &[&PrivateKey<Proving>], binding: &Binding) -> Chain {
    keys.iter().fold(Chain::new(), |mut chain, key| {
        let link = chain.solver(key.public_key(), binding).solve(&Control::new());
        chain.push(link.unwrap()).unwrap();
        chain
    })
}

#[test]
fn a_proof_holds_for_its_count_and_binding_only() {
    for squarings in [0, 1, 2, 1000, 30_001] {
        let proof = proof(&request(), squarings);
        assert_eq!(KEY.verify(&request(), &proof), Ok(squarings));
        assert_eq!(KEY.verify(&other_request(), &proof), Err(Error::WrongSolution));
    }
    for changed in each_byte_changed(&proof(&request(), 1000).to_bytes()).take(24) {
        assert!(Proof::from_bytes(&changed).and_then(|p| KEY.verify(&request(), &p)).is_err());
    }
}

#[test]
fn a_cancelled_solver_has_a_proof_and_resumes_from_its_checkpoint() {
    let token = CancelToken::new();
    let control = Control::new().cancel_on(&token).on_progress(move |progress| {
        if progress.done >= 5000 {
            token.cancel();
        }
    });
    let mut solver = KEY.public_key().solver(&request());
    assert_eq!(KEY.verify(&request(), &solver.solve(&control).unwrap()), Ok(6144));

    let (checkpoint, mut resumed) = (solver.checkpoint(), KEY.public_key().solver(&request()));
    for damaged in each_byte_changed(&checkpoint).chain([vec![], checkpoint[..99].to_vec()]) {
        assert!(resumed.restore(&damaged).is_err() && resumed.done() == 0);
    }
    let foreign = KEY.public_key().solver(&other_request()).restore(&checkpoint);
    assert_eq!(foreign, Err(Error::ForeignCheckpoint));
    resumed.restore(&checkpoint).unwrap();
    resumed.advance(856, &Control::new()).unwrap();
    assert_eq!(resumed.output(), Ok(proof(&request(), 7000)));
}

#[test]
fn links_cannot_be_moved_repeated_or_borrowed() {
    let keys = [20_000, 300].map(|squarings| PrivateKey::generate(SIZE, squarings).unwrap());
    let [long, short] = &keys;
    let chain = chain_of(&[long, short, short], &request());
    assert_eq!(chain.verify(&keys, &request()), Ok(20_600));
    assert_eq!(chain.verify(&keys, &other_request()), Err(Error::WrongSolution));
    assert_eq!(chain.verify(&keys[..1], &request()), Err(Error::UnknownKey));

    // A link solved in parallel, at the right position but after another link.
    let parallel = chain_of(&[short, short], &request());
    let (links, borrowed) = (chain.links(), &parallel.links()[1]);
    for [first, second] in
        [[&links[1], &links[0]], [&links[0]; 2], [&links[0], &links[2]], [&links[0], borrowed]]
    {
        let mut forged = Chain::new();
        forged.push(first.clone()).and(forged.push(second.clone())).unwrap();
        assert_eq!(forged.verify(&keys, &request()), Err(Error::WrongSolution));
    }

    let mut longest = Chain::new();
    (0..Chain::MAX_LINKS).for_each(|_| longest.push(links[0].clone()).unwrap());
    assert!(matches!(longest.push(links[0].clone()), Err(Error::OutOfRange { .. })));
}

#[test]
fn a_link_plus_the_modulus_is_refused() {
    // Few values leave room for the sum if n is close to 2^2048.
    let mut keys = (0..64).map(|_| [PrivateKey::generate(SIZE, 1).unwrap()]);
    let keys = keys.find(|[key]| key.public_key().modulus()[0] < 0xd0).unwrap();
    let n = BigUint::from_bytes_be(&keys[0].public_key().modulus());
    let (binding, forged) = (0..=255)
        .find_map(|attempt| {
            let binding = Binding::new(&[&[attempt]]);
            let bytes = chain_of(&[&keys[0]], &binding).to_bytes();
            let (header, value) = bytes.split_at(bytes.len() - 256);
            let sum = (BigUint::from_bytes_be(value) + &n).to_bytes_be();
            (sum.len() == 256).then(|| (binding, [header, &sum].concat()))
        })
        .unwrap();
    let verdict = Chain::from_bytes(&forged).unwrap().verify(&keys, &binding);
    assert!(matches!(verdict, Err(Error::Malformed { .. })), "{verdict:?}");
}

#[test]
fn wider_keys_work_but_do_not_mix_with_others() {
    let keys = [ModulusSize::Bits3072, SIZE].map(|size| PrivateKey::generate(size, 50).unwrap());
    let mut chain = chain_of(&[&keys[0]], &request());
    assert_eq!(chain.verify(&keys, &request()), Ok(50));
    let narrow = chain.solver(keys[1].public_key(), &request()).solve(&Control::new());
    assert!(matches!(chain.push(narrow.unwrap()), Err(Error::Malformed { .. })));
}

#[test]
fn no_small_exponent_stands_in_for_the_work() {
    let key = PrivateKey::<Signing>::generate(SIZE, 100).unwrap();
    let n = BigUint::from_bytes_be(&key.public_key().modulus());
    let z = BigUint::from_bytes_be(&key.public_key().exponent()) >> 65u8;
    let signature = BigUint::from_bytes_be(&key.sign(b""));
    let answer = signature.modpow(&((BigUint::from(1u8) << 100u8) + z), &n);
    assert!(answer.bits() > 2000, "the hash fills the modulus");
    for e in [3u32, 17, 65_537] {
        assert_ne!(signature.modpow(&e.into(), &n), answer);
    }
}

#[test]
fn delayed_encryption() {
    let key = PrivateKey::<Encryption>::generate(SIZE, 3000).unwrap();
    let encrypt = |message: &[u8]| key.public_key().encryptor(message)?.solve(&Control::new());
    for message in [&[][..], &[0, 1, 0], &[0xff; 190]] {
        assert_eq!(*key.decrypt(&encrypt(message).unwrap()).unwrap(), message);
    }
    assert_ne!(encrypt(b"twice"), encrypt(b"twice"));
    assert!(matches!(encrypt(&[0; 191]), Err(Error::OutOfRange { .. })));
    for garbage in [[0; 256], [1; 256]] {
        assert_eq!(key.decrypt(&garbage), Err(Error::Undecryptable));
    }
    assert!(matches!(key.decrypt(&[0xff; 256]), Err(Error::Malformed { .. })));
    assert!(matches!(key.decrypt(&[1; 255]), Err(Error::Malformed { .. })));
}

#[test]
fn delayed_verification_has_no_verdict_until_the_end() {
    let key = PrivateKey::<Signing>::generate(SIZE, 3000).unwrap();
    let (public, signature) = (key.public_key(), key.sign(b"contract"));
    let mut solver = public.verifier(b"contract", &signature).unwrap();
    solver.advance(2999, &Control::new()).unwrap();
    assert_eq!(solver.output(), Err(Error::Unfinished { remaining: 1 }));
    assert_eq!(solver.solve(&Control::new()), Ok(()));
    for (message, signature) in [(b"contrast", &signature[..]), (b"contract", &[0; 256])] {
        let verdict =
            public.verifier(message, signature).and_then(|mut s| s.solve(&Control::new()));
        assert_eq!(verdict, Err(Error::BadSignature));
    }
}

#[test]
fn a_key_serves_one_purpose_and_a_certificate_form_is_checked() {
    let key = PrivateKey::<Proving>::generate(SIZE, u64::MAX).unwrap();
    assert!(PrivateKey::<Signing>::from_bytes(&key.to_bytes()).is_err());
    assert!(PublicKey::<Encryption>::from_bytes(&key.public_key().to_bytes()).is_err());

    let (n, exponent) = (key.public_key().modulus(), key.public_key().exponent());
    let in_der = [&[0], &n[..]].concat();
    assert_eq!(PublicKey::from_parts(&in_der, &exponent).as_ref(), Ok(key.public_key()));
    let no_squarings = [2, 0, 0, 0, 0, 0, 0, 0, 1];
    for exponent in [&[1, 0, 1][..], &[2; 20], &[0xff; 266], &[1; 9999], &no_squarings] {
        assert!(PublicKey::<Proving>::from_parts(&n, exponent).is_err());
    }
    for modulus in [&[][..], &n[1..], &[0xfe; 256], &[0xff; 9999]] {
        assert!(OpenEndedPublicKey::from_modulus(modulus).is_err());
    }
}

#[test]
fn a_lock_keeps_its_secret_until_the_last_squaring() {
    let secret = vec![7; Lock::MAX_SECRET_LEN];
    let mut solver = Lock::seal(SIZE, 100, &secret).unwrap().solver();
    assert_eq!(solver.output(), Err(Error::Unfinished { remaining: 100 }));
    assert_eq!(solver.solve(&Control::new()).as_ref(), Ok(&secret));
    assert!(Lock::seal(SIZE, 100, &[&secret[..], &[0]].concat()).is_err());
    assert!(Lock::seal(SIZE, 0, b"").is_err());
}

#[test]
fn a_lock_for_a_duration_opens_and_its_squarings_follow_the_duration() {
    let seal = |duration| Lock::seal_for(SIZE, duration, b"a bid");
    let brief = seal(Duration::from_millis(1)).unwrap();
    assert_eq!(brief.solver().solve(&Control::new()).unwrap(), b"a bid");
    // A day is 86,400,000 times as long, which leaves room for any change in the measured rate.
    let day = seal(Duration::from_secs(86_400)).unwrap();
    assert!(day.squarings() > 10_000 * brief.squarings());
    for absurd in [Duration::ZERO, Duration::MAX] {
        assert!(matches!(seal(absurd), Err(Error::OutOfRange { .. })));
    }
}
