//! Signed cookies that spare a client further puzzles.

use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, HeaderValue, header::COOKIE};
use base64ct::{Base64UrlUnpadded, Encoding};
use cll_puzzles::{Work, admission::Secret};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::challenge::header_value;

const VERSION: u8 = 1;
/// The version, the expiry in Unix seconds and the work.
const CLAIMS_LEN: usize = 1 + 8 + 8;
const TAG_LEN: usize = 16;
/// Keeps these tags apart from the puzzles' tags under the same secret.
const LABEL: &[u8] = b"cll-tower pass\0";

/// The settings of the cookie that a client gets for a solution.
///
/// A pass can be copied, and is good for any number of requests to any route of the layer. Under
/// load, those requests wait behind every request with a solution. Do not use passes where each
/// attempt should cost a puzzle.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PassConfig {
    /// How long a pass is good; ten minutes by default.
    pub lifetime: Duration,
    /// The cookie's name; `cll-pass` by default.
    pub cookie: String,
    /// Whether the cookie is for HTTPS only; true by default.
    pub secure: bool,
}

impl Default for PassConfig {
    fn default() -> Self {
        Self { lifetime: Duration::from_secs(600), cookie: "cll-pass".to_owned(), secure: true }
    }
}

pub(crate) struct Passes {
    config: PassConfig,
    /// A pass from a layer that shares the secret and asks for less work is not accepted.
    min_work: Work,
    /// The key that signs, then the other keys that are accepted.
    keys: Vec<Hmac<Sha256>>,
}

impl Passes {
    pub(crate) fn new(config: PassConfig, min_work: Work, secrets: &[Secret]) -> Self {
        let key = |secret: &Secret| {
            let key = Hmac::<Sha256>::new_from_slice(secret.as_bytes());
            key.expect("HMAC takes any key").chain_update(LABEL)
        };
        Self { config, min_work, keys: secrets.iter().map(key).collect() }
    }

    /// The `Set-Cookie` header for a client that has proven `work`.
    pub(crate) fn issue(&self, now: SystemTime, work: Work, context: &[u8]) -> HeaderValue {
        let PassConfig { lifetime, ref cookie, secure } = self.config;
        let expires = unix_seconds(now).saturating_add(lifetime.as_secs());
        let claims =
            [&[VERSION][..], &expires.to_be_bytes(), &work.hashes().to_be_bytes()].concat();
        let tag = self.keys[0].clone().chain_update(&claims).chain_update(context).finalize();
        let pass =
            Base64UrlUnpadded::encode_string(&[&claims, &tag.into_bytes()[..TAG_LEN]].concat());
        let (max_age, secure) = (lifetime.as_secs(), if secure { "; Secure" } else { "" });
        header_value(format_args!(
            "{cookie}={pass}; Max-Age={max_age}; Path=/; HttpOnly; SameSite=Lax{secure}"
        ))
    }

    /// Whether the request has a good pass. Only the first cookie of that name counts.
    pub(crate) fn accepts(&self, now: SystemTime, headers: &HeaderMap, context: &[u8]) -> bool {
        // Other cookies need not be ASCII.
        let cookies = headers
            .get_all(COOKIE)
            .into_iter()
            .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        let name = self.config.cookie.as_bytes();
        let mut passes =
            cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(name)?.strip_prefix(b"="));
        passes.next().is_some_and(|pass| self.verify(now, pass, context).is_some())
    }

    fn verify(&self, now: SystemTime, text: &[u8], context: &[u8]) -> Option<()> {
        let mut pass = [0; CLAIMS_LEN + TAG_LEN];
        Base64UrlUnpadded::decode(text, &mut pass)
            .ok()
            .filter(|bytes| bytes.len() == CLAIMS_LEN + TAG_LEN)?;
        let (claims, tag) = pass.split_at(CLAIMS_LEN);
        let [expires, work] =
            [0, 1].map(|field| u64::from_be_bytes(claims[1..].as_chunks().0[field]));
        let is_signed = |key: &Hmac<Sha256>| {
            key.clone()
                .chain_update(claims)
                .chain_update(context)
                .verify_truncated_left(tag)
                .is_ok()
        };
        let is_good = claims[0] == VERSION
            && unix_seconds(now) < expires
            && work >= self.min_work.hashes()
            && self.keys.iter().any(is_signed);
        is_good.then_some(())
    }
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made with another HMAC implementation from the manual. Every later version must accept it.
    const SAMPLE: &str = include_str!("../tests/samples/v1/pass.txt");
    const WORK: Work = Work::from_hashes(1000);

    fn passes(min_work: Work, secrets: &[u8]) -> Passes {
        let secrets: Vec<_> = secrets.iter().map(|&fill| Secret::from_bytes([fill; 32])).collect();
        Passes::new(PassConfig::default(), min_work, &secrets)
    }

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
    }

    fn cookies(pass: &[u8]) -> HeaderMap {
        let line = [b"city=K\xf6ln; xcll-pass=1; cll-pass=", pass, b"; a=b"].concat();
        HeaderMap::from_iter([(COOKIE, HeaderValue::from_bytes(&line).unwrap())])
    }

    #[test]
    fn a_pass_is_good_for_its_time_context_secret_and_work_only() {
        let (sample, layer) = (SAMPLE.trim(), passes(WORK, &[1]));
        assert_eq!(
            layer.issue(at(0), WORK, b"alice"),
            format!("cll-pass={sample}; Max-Age=600; Path=/; HttpOnly; SameSite=Lax; Secure")
        );
        let headers = cookies(sample.as_bytes());
        assert!(layer.accepts(at(599), &headers, b"alice"));
        assert!(passes(WORK, &[2, 1]).accepts(at(0), &headers, b"alice"));
        assert!(!layer.accepts(at(600), &headers, b"alice"));
        assert!(!layer.accepts(at(0), &headers, b"bob"));
        assert!(!passes(WORK, &[2]).accepts(at(0), &headers, b"alice"));
        assert!(!passes(WORK.doubled(), &[1]).accepts(at(0), &headers, b"alice"));
    }

    #[test]
    fn no_changed_or_shortened_pass_is_accepted() {
        let (sample, layer) = (SAMPLE.trim().as_bytes(), passes(WORK, &[1]));
        for position in 0..sample.len() {
            let mut changed = sample.to_vec();
            changed[position] = if changed[position] == b'B' { b'C' } else { b'B' };
            for bad in [&changed, &sample[..position]] {
                assert!(!layer.accepts(at(0), &cookies(bad), b"alice"), "at {position}");
            }
        }
    }
}
