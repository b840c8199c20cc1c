//! `clld cert verify`.

use std::{path::Path, time::SystemTime};

use cll_ca::Trust;
use cll_pki::{
    Certificate,
    dhcp::{ClientId, MasterKey},
    rfc3339,
};
use cll_support::print;

use super::inspect::Item;
use crate::Result;

pub(super) fn run(file: &Path, ca: Option<&Path>, json: bool) -> Result {
    let mut items = Item::load_all(file)?;
    if let Item::Certificate(_) = items[0] {
        // The rest are its chain.
        items.truncate(1);
    }
    let beside = file.with_file_name("ca.crt");
    let trust = Trust::load(ca.unwrap_or(&beside))?;
    let secret =
        ca.map(|ca| ca.join("dhcp.secret")).filter(|file| file.with_file_name("ca.key").exists());
    let masters =
        secret.filter(|file| file.exists()).map(|file| MasterKey::load_all(&file)).transpose()?;
    let checker = Checker { file, trust, masters };

    for item in &items {
        let verdict = checker.check(item, &items);
        if json {
            let mut report = item.as_json();
            report["valid"] = verdict.is_ok().into();
            report["valid_until"] =
                verdict.as_ref().ok().and_then(|it| it.until).map(rfc3339).into();
            report["error"] = verdict.as_ref().err().map(ToString::to_string).into();
            print(format!("{report:#}"))?;
        }
        let Verdict { finding, until } =
            verdict.map_err(|error| format!("{}: {error}", file.display()))?;
        if !json {
            let until = until.map(|end| format!(" until {}", rfc3339(end))).unwrap_or_default();
            print(format!("{}: {finding}{until}", file.display()))?;
        }
    }
    Ok(())
}

struct Verdict {
    finding: String,
    until: Option<SystemTime>,
}

struct Checker<'a> {
    file: &'a Path,
    trust: Trust,
    /// Known if `--ca` is the CA's own folder.
    masters: Option<Vec<MasterKey>>,
}

impl Checker<'_> {
    fn check(&self, item: &Item, all: &[Item]) -> Result<Verdict> {
        let without_end = |finding| Ok(Verdict { finding, until: None });
        match item {
            Item::Certificate(certificate) => self.trusted(certificate, ""),
            Item::List(list) => {
                self.trust.bundle().verify_list(list)?;
                without_end(format!(
                    "list number {} of {:?} is trusted",
                    list.number(),
                    list.issuer()
                ))
            }
            Item::Policy(policy) => {
                let authorities = self.trust.bundle().certificates();
                let root = authorities.iter().find(|ca| policy.names_as_root(ca));
                let root = root.ok_or("it is for the hosts of a root that the bundle lacks")?;
                policy.verify(root)?;
                if policy.is_revoked_by(self.trust.lists()) {
                    return Err("the key that signed it has been revoked".into());
                }
                without_end(format!(
                    "policy number {} of {:?} is trusted",
                    policy.number(),
                    root.name()
                ))
            }
            Item::Key(key) => {
                let file = self.file.with_extension("crt");
                let certificate = Certificate::load(&file)?;
                if certificate.public_key() != key {
                    return Err(cll_pki::Error::KeyMismatch(certificate.name().to_owned()).into());
                }
                self.trusted(&certificate, "the key of ")
            }
            Item::ClientKey(key) => {
                let certificate = Certificate::load(&self.file.with_file_name("host.crt"))?;
                if ClientId::of(&certificate).as_ref() != Some(key.client_id()) {
                    return Err("it belongs to another host.crt; run `clld cert renew`".into());
                }
                let derives = |master: &MasterKey| {
                    master.client_key(key.client_id()).secret() == key.secret()
                };
                if self.masters.as_ref().is_some_and(|masters| !masters.iter().any(derives)) {
                    return Err("no master key of the CA gives it; run `clld cert renew`".into());
                }
                self.trusted(&certificate, "it goes with host.crt, and ")
            }
            Item::MasterKey(key) => {
                let Some(masters) = &self.masters else {
                    return Err(
                        "only the CA can vouch for a master key; give its folder as --ca".into()
                    );
                };
                if !all
                    .iter()
                    .any(|item| matches!(item, Item::MasterKey(key) if *key == masters[0]))
                {
                    return Err("it lacks the CA's newest master key; run `clld cert renew`".into());
                }
                let whose =
                    if masters.contains(key) { "the CA's" } else { "not, or no longer, the CA's" };
                without_end(format!("the master key {} is {whose}", hex::encode(key.id())))
            }
        }
    }

    fn trusted(&self, certificate: &Certificate, preface: &str) -> Result<Verdict> {
        if certificate.is_authority() {
            let advice = "verify a certificate that it issued, or run `clld cert inspect`";
            return Err(format!("{:?} is a CA; {advice}", certificate.name()).into());
        }
        let until = Some(self.trust.verify(certificate, SystemTime::now())?);
        Ok(Verdict { finding: format!("{preface}{:?} is trusted", certificate.name()), until })
    }
}
