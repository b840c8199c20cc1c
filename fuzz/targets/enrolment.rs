//! An issuer under edited frames, and the parsers of tokens and site policies.

#![no_main]

use std::{
    io,
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use cll_ca::{Ca, Invitation, Registrar, Token};
use cll_fleet::{Anchor, Ask, Client, Issuer, Wire};
use cll_fuzz::Edits;
use cll_pki::{Certificate, KeyType, Mac, PrivateKey, SitePolicy};
use tempfile::TempDir;

const DAY: Duration = Duration::from_secs(86_400);
const SETTINGS: &str = "mode = 'mixed'\nlegacy_subnets = ['192.0.2.64/28']\n\
                        [[legacy]]\nip = '192.0.2.9'\nmac = '02:00:00:00:00:09'";

struct Site {
    issuer: Issuer,
    /// The issuer's clock, which runs ahead of its limit on handshakes.
    now: Instant,
    token: Token,
    policy: SitePolicy,
    key: PrivateKey,
    _folder: TempDir,
}

static SITE: LazyLock<Mutex<Site>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    cll_ca::create_ca(folder.path(), "lab", KeyType::Ed25519, 365 * DAY).unwrap();
    let (mut ca, mut invitation) = (Ca::open(folder.path()).unwrap(), Invitation::default());
    (invitation.name, invitation.groups) = ("laptop".to_owned(), vec!["staff".parse().unwrap()]);
    let token = ca.invite(&[invitation], DAY).unwrap().0.remove(0);
    let policy = ca.sign_policy("", SETTINGS).unwrap();
    let issuer = Issuer::new(Registrar::new(ca, DAY, DAY).unwrap(), "").unwrap();
    let key = PrivateKey::generate(KeyType::Ed25519).unwrap();
    Mutex::new(Site { issuer, now: Instant::now(), token, policy, key, _folder: folder })
});

/// Edits one frame, in either direction.
struct Meddler<'a> {
    issuer: &'a mut Issuer,
    now: Instant,
    edits: &'a Edits,
    countdown: u8,
    answer: Option<Vec<u8>>,
}

impl Meddler<'_> {
    fn pass(&mut self, frame: &[u8]) -> Vec<u8> {
        self.countdown = self.countdown.wrapping_sub(1);
        if self.countdown == 0 { self.edits.applied_to(frame) } else { frame.to_vec() }
    }
}

impl Wire for Meddler<'_> {
    fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        let frame = self.pass(frame);
        let answer = self.issuer.handle(self.now, Mac([2, 0, 0, 0, 0, 254]), &frame);
        self.answer = answer.map(|answer| self.pass(&answer));
        Ok(())
    }

    fn receive(&mut self, _: Duration) -> io::Result<Option<Vec<u8>>> {
        Ok(self.answer.take())
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Edits)| {
    let (Site { issuer, now, token, policy, key, .. }, edits) =
        (&mut *SITE.lock().unwrap(), &input.1);
    let edited =
        |text: &str| String::from_utf8_lossy(&edits.applied_to(text.as_bytes())).into_owned();
    match input.0 {
        ..64 => {
            _ = (
                edited(&token.to_string()).parse::<Token>(),
                cll_host::check_policy(&edited(SETTINGS)),
            )
        }
        64..192 => {
            if let Ok(changed) = SitePolicy::from_der(&edits.applied_to(policy.der())) {
                assert!(
                    changed.verify(issuer.registrar().authority()).is_err() || changed == *policy
                );
            }
        }
        number => {
            *now += Duration::from_secs(1);
            let wire = Meddler { issuer, now: *now, edits, countdown: number % 24, answer: None };
            let (anchor, mac) = (&Anchor::Token(token.clone()), Mac([2, 0, 0, 0, 0, 1]));
            let outcome =
                Client { wire, mac, key, anchor }.ask(&Ask::Join { token: token.to_string() });
            if let Ok(parcel) = outcome {
                let host = Certificate::all_from_pem(&parcel.certificates).unwrap().remove(0);
                assert_eq!((host.name(), host.public_key()), ("laptop", key.public_key()));
            }
        }
    }
});
