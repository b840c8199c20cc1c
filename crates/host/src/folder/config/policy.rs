//! The settings in a site policy, and how they join those of `clld.toml`.

use std::collections::BTreeMap;

use cll_pki::SitePolicy;
use cll_proto::{Cipher, Credentials, Legacy, Mode, PostQuantum};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    Config, normalise, read,
    values::{Fingerprint, LegacyKeys, Parsed, Subnet},
};
use crate::error::{Error, fail};

#[derive(Deserialize)]
struct Keys {
    #[serde(default)]
    lan: String,
    mode: Option<Parsed<Mode>>,
    min_cipher: Option<Parsed<Cipher>>,
    post_quantum: Option<Parsed<PostQuantum>>,
    min_protocol: Option<u8>,
    #[serde(default)]
    legacy: Vec<LegacyKeys>,
    #[serde(default)]
    legacy_subnets: Vec<Parsed<Subnet>>,
    #[serde(default)]
    retired_roots: Vec<Parsed<Fingerprint>>,
}

/// The keys of a site policy. A host passes over any others, which a later release may have added.
const NAMES: [&str; 8] = [
    "lan",
    "mode",
    "min_cipher",
    "post_quantum",
    "min_protocol",
    "legacy",
    "legacy_subnets",
    "retired_roots",
];

/// A setting that a site policy can carry, in a [`Status`](crate::Status).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setting {
    /// The value in force. For a list, the number of its entries.
    pub value: String,
    /// Where it came from: `clld.toml`, `policy`, `clld.toml and policy`, or `default`.
    pub source: String,
}

/// Checks the text of a site policy before it is signed, and returns the LAN that it names.
pub fn check_policy(text: &str) -> Result<String, Error> {
    let text = normalise(text);
    let (keys, mut config): (Keys, _) = (read(&text)?, Config::parse("addresses = []")?);
    if let Some(key) = names(&text)?.iter().find(|key| !NAMES.contains(&key.as_str())) {
        fail!("a site policy cannot carry `{key}`; its keys are {}", NAMES.join(", "));
    }
    config.protocol.lan.clone_from(&keys.lan);
    config.take(keys, None)?;
    config.protocol.check_for(None).map_err(Error::new)?;
    Ok(config.protocol.lan)
}

fn names(text: &str) -> Result<Vec<String>, Error> {
    Ok(read::<BTreeMap<String, IgnoredAny>>(text)?.into_keys().collect())
}

impl Config {
    /// Adds what `policy` sets and `clld.toml` does not. `own` is this host's certificate.
    pub(crate) fn follow(
        &mut self,
        policy: &SitePolicy,
        own: Option<&Credentials>,
    ) -> Result<(), Error> {
        let mut follow = || self.take(read(&normalise(policy.settings()))?, own);
        follow().map_err(|error| Error::new(format_args!("the site policy: {error}")))
    }

    fn take(&mut self, keys: Keys, own: Option<&Credentials>) -> Result<(), Error> {
        let written = names(&self.text)?;
        let is_free = |key: &str| written.iter().all(|name| name != key);
        let (protocol, taken) = (&mut self.protocol, &mut self.from_policy);
        let mut takes = |key| is_free(key) && taken.insert(key);

        protocol.mode = keys.mode.filter(|_| takes("mode")).map_or(protocol.mode, |mode| mode.0);
        // A `cipher` in clld.toml wins over a minimum that would rule it out.
        let least = keys.min_cipher.filter(|least| !protocol.cipher.is_below(least.0));
        protocol.min_cipher =
            least.filter(|_| takes("min_cipher")).map_or(protocol.min_cipher, |it| it.0);
        let post_quantum = keys.post_quantum.filter(|_| takes("post_quantum"));
        protocol.post_quantum = post_quantum.map_or(protocol.post_quantum, |value| value.0);
        protocol.min_protocol =
            keys.min_protocol.filter(|_| takes("min_protocol")).unwrap_or(protocol.min_protocol);

        // The lists are joined. The site's list may still have this host, from before it ran CLL.
        let mut legacy: Vec<Legacy> = keys.legacy.into_iter().map(Into::into).collect();
        legacy.retain(|host| {
            own.is_none_or(|own| own.mac() != host.mac && !own.covers(host.ip))
                && protocol.legacy.iter().all(|listed| listed.ip != host.ip)
        });
        taken.extend((!legacy.is_empty()).then_some("legacy"));
        protocol.legacy.append(&mut legacy);
        taken.extend((!keys.legacy_subnets.is_empty()).then_some("legacy_subnets"));
        protocol.legacy_subnets.extend(keys.legacy_subnets.iter().map(|subnet| subnet.0.0));
        self.retired_roots = keys.retired_roots.iter().map(|root| root.0.0).collect();
        Ok(())
    }

    /// Each setting that a policy can carry, with its source.
    pub(crate) fn settings(&self) -> BTreeMap<String, Setting> {
        let (written, protocol) = (names(&self.text).unwrap_or_default(), &self.protocol);
        let values = [
            ("mode", protocol.mode.to_string()),
            ("min_cipher", protocol.min_cipher.to_string()),
            ("post_quantum", protocol.post_quantum.to_string()),
            ("min_protocol", protocol.min_protocol.to_string()),
            ("legacy", protocol.legacy.len().to_string()),
            ("legacy_subnets", protocol.legacy_subnets.len().to_string()),
        ];
        let describe = |(key, value): (&str, String)| {
            let source =
                match (written.iter().any(|name| name == key), self.from_policy.contains(key)) {
                    (true, true) => "clld.toml and policy",
                    (true, false) => "clld.toml",
                    (false, true) => "policy",
                    (false, false) => "default",
                };
            (key.to_owned(), Setting { value, source: source.to_owned() })
        };
        values.into_iter().map(describe).collect()
    }
}
