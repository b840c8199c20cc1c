//! The formats, rebuilt from the manual with ring and num-bigint. They may never change.

use cll_puzzles::Error;
use cll_puzzles::fvds::SignedSolution;
use cll_puzzles::timelock::{Chain, Lock, OpenEndedPrivateKey, PrivateKey, Proving, Signing};
use num_bigint::{BigInt, BigUint};
use ring::{aead, hmac};

use crate::oracle::{number, ring_mgf1, ring_sha256, vectors};
use crate::*;

fn labelled(domain: u8, parts: &[&[u8]]) -> Vec<u8> {
    [b"cll-puzzles\x01", &[domain][..], &parts.concat()].concat()
}

fn hash(domain: u8, parts: &[&[u8]]) -> [u8; 32] {
    ring_sha256(&labelled(domain, parts))
}

fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &hash(13, &[bytes])[..8]].concat()
}

fn binding() -> [u8; 32] {
    hash(1, &[&9u64.to_be_bytes(), b"a request"])
}

fn int(bytes: &[u8]) -> BigUint {
    BigUint::from_bytes_be(bytes)
}

/// The private key of this kind with the known primes, its modulus and its fingerprint.
fn known_key(kind: u8, public_kind: u8) -> (Vec<u8>, BigUint, [u8; 32]) {
    let [p, q, n] =
        ["p", "q", "n"].map(|name| number(&vectors("time_lock")[1], name).to_bytes_be());
    let id = hash(6, &[&[1, public_kind, 8, 0], &n]);
    (with_checksum(&[&[1, kind, 8, 0], &p[..], &q].concat()), int(&n), id)
}

#[test]
fn hash_reversal() {
    let bytes = solve_own(Difficulty::hash_reversal(16).unwrap()).to_bytes();
    assert_eq!(hex::encode(&bytes[..13]), "01020100000000000001000000");
    let seed = hash(2, &[&bytes[2..12], &binding()]);
    assert_eq!(ring_sha256(&[&seed[..], &[0; 12], &bytes[13..]].concat())[..2], [0, 0]);
}

#[test]
fn a_cookie_and_its_hidden_number() {
    let puzzle = issuer().issue(at(0), Difficulty::partial_preimage(16).unwrap(), &request());
    let bytes = puzzle.to_bytes();
    let key = hmac::Key::new(hmac::HMAC_SHA256, &[1; 32]);
    let mac =
        |domain, parts: &[&[u8]]| hmac::sign(&key, &labelled(domain, parts)).as_ref().to_vec();
    let cookie = mac(5, &[&bytes[2..12], &bytes[17..33], &binding()]);
    assert_eq!(hex::encode(&bytes[..13]), "01010200000000000001000001");
    assert_eq!(bytes[13..17], mac(4, &[])[..4]);
    assert_eq!(bytes[17..25], 1_800_000_060_000u64.to_be_bytes());
    assert_eq!(bytes[33..49], cookie[..16]);

    let seed = hash(2, &[&bytes[2..12], &binding(), &cookie[..16]]);
    assert_eq!(bytes[49..], ring_sha256(&[&seed[..], &[0; 18], &cookie[30..]].concat())[24..]);
}

#[test]
fn chained_roots() {
    let (bytes, p) = (solve_own(roots(8)).to_bytes(), int(&Prime::BUILT_IN[0].to_be_bytes()));
    assert_eq!(hex::encode(&bytes[..13]), "0102040800000100000001b300");
    assert_eq!(bytes.len(), 13 + 8 * 33);
    let mut seed = hash(2, &[&bytes[2..12], &binding()]);
    for root in bytes[13..].chunks(33) {
        let d = ring_mgf1(&seed, 263);
        assert!([&d * 11u8 % &p, d].contains(&(int(root).pow(2) % &p)));
        seed = hash(3, &[&seed, root]);
    }
}

#[test]
fn all_hosts_agree_on_the_work_of_a_root() {
    for &prime in Prime::BUILT_IN {
        let level = f64::from(prime.level());
        let squaring = ((level / 64.0).powf(1.75) + 1e-6).floor() + 48.0;
        let work = Difficulty::square_root(prime, 1).unwrap().work();
        assert_eq!(work.hashes(), (level * squaring / 28.0) as u64 + 700);
    }
}

#[test]
fn signatures_on_gpuz_and_on_a_message() {
    let (key, n, id) = known_key(6, 5);
    let key = SigningKey::from_bytes(&key).unwrap();
    let check = |body: &[u8], seed| {
        assert_eq!((body.len(), &body[1..3]), (515, &[8, 0][..]));
        let [s, t, h, n] =
            [int(&body[3..259]), int(&body[259..]), ring_mgf1(&seed, 2047), n.clone()]
                .map(BigInt::from);
        assert_eq!(s.pow(2), h * body[0] as i8 + t * n);
    };
    check(&key.sign(b"message").unwrap().to_bytes()[2..], hash(7, &[&id, b"message"]));

    let puzzle = Puzzle::new(Difficulty::gpuz(16, 3).unwrap()).unwrap();
    let bytes = SignedSolution::new(&puzzle, solve(puzzle), &request(), &key).unwrap().to_bytes();
    assert_eq!(hex::encode(&bytes[..13]), "01030310000000000000000300");
    let digest =
        ring_sha256(&[&hash(2, &[&bytes[2..12], &binding()])[..], &bytes[13..33]].concat());
    assert!(int(&digest[30..]) <= 3u8.into());
    assert_eq!(bytes[33..65], id);
    check(&bytes[65..], hash(8, &[&id, &digest]));
}

#[test]
fn an_open_ended_proof_starts_from_a_full_domain_hash() {
    let (key, n, id) = known_key(8, 7);
    let mut solver = OpenEndedPrivateKey::from_bytes(&key).unwrap().public_key().solver(&request());
    solver.advance(5, &Control::new()).unwrap();
    let (bytes, base) =
        (solver.output().unwrap().to_bytes(), ring_mgf1(&hash(9, &[&id, &binding()]), 2047));
    assert_eq!(hex::encode(&bytes[..12]), "010900000000000000050800");
    assert_eq!(int(&bytes[12..]), base.pow(32) % &n);

    let task = hash(12, &[&n.to_bytes_be(), &base.to_bytes_be()]);
    assert_eq!(solver.checkpoint(), with_checksum(&[&[1, 14], &task[..], &bytes[2..]].concat()));
}

/// Applies an encoded fixed-time key to `value`.
fn public_operation(key: &[u8], value: &BigUint) -> BigUint {
    let t = u64::from_be_bytes(key[261..269].try_into().unwrap());
    value.modpow(&((BigUint::from(1u8) << t) + int(&key[269..])), &int(&key[5..261]))
}

#[test]
fn each_link_starts_from_a_full_domain_hash_of_the_one_before() {
    let (key, mut chain) = (PrivateKey::<Proving>::generate(SIZE, 7).unwrap(), Chain::new());
    let (public, mut previous) = (key.public_key().to_bytes(), Vec::new());
    assert_eq!(public[..5], [1, 10, 1, 8, 0]);
    for position in 0u64..2 {
        let link = chain.solver(key.public_key(), &request()).solve(&Control::new());
        chain.push(link.unwrap()).unwrap();
        let seed =
            hash(10, &[&hash(6, &[&public]), &binding(), &position.to_be_bytes(), &previous]);
        previous = chain.to_bytes().last_chunk::<256>().unwrap().to_vec();
        assert_eq!(int(&previous), public_operation(&public, &ring_mgf1(&seed, 2047)));
    }
    assert_eq!(
        chain.to_bytes()[..38],
        [&[1, 12, 0, 2], &hash(6, &[&public])[..], &[8, 0]].concat()
    );
}

#[test]
fn a_delayed_signature() {
    let key = PrivateKey::<Signing>::generate(SIZE, 7).unwrap();
    let public = key.public_key().to_bytes();
    let expected = ring_mgf1(&hash(11, &[&hash(6, &[&public]), b"contract"]), 2047);
    assert_eq!(public_operation(&public, &int(&key.sign(b"contract"))), expected);
}

#[test]
fn a_lock_opens_by_hand_and_not_once_it_is_altered() {
    let bytes = Lock::seal(SIZE, 3, b"a secret").unwrap().to_bytes();
    let (header, body) = (&bytes[..780], &bytes[..bytes.len() - 8]);
    let [n, base, masked] = [4, 268, 524].map(|start| int(&header[start..start + 256]));
    let key = ((masked + &n - base.pow(8) % &n) % n + (BigUint::from(1u8) << 256u16)).to_bytes_be();
    let key = aead::UnboundKey::new(&aead::CHACHA20_POLY1305, &key[1..]).unwrap();
    let (nonce, mut text) = (aead::Nonce::assume_unique_for_key([0; 12]), body[788..].to_vec());
    let opened =
        aead::LessSafeKey::new(key).open_in_place(nonce, aead::Aad::from(header), &mut text);
    assert_eq!(opened.unwrap(), b"a secret");

    // The count, the masked key and the ciphertext.
    for index in [267, 779, 790] {
        let mut altered = body.to_vec();
        altered[index] ^= 1;
        let mut solver = Lock::from_bytes(&with_checksum(&altered)).unwrap().solver();
        assert_eq!(solver.solve(&Control::new()), Err(Error::Undecryptable));
    }
}
