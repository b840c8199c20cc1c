//! What the site has sent to this host, which is kept in the state folder: the site policy, and the
//! latest renewal. The host's own folder is never written, and what is newer there wins.

use std::{fmt, path::PathBuf, sync::Arc};

use cll_pki::{Certificate, SitePolicy, TrustBundle, files};
use zeroize::Zeroizing;

use super::{
    config::Config,
    paths::{POLICY, Paths, is_present},
};
use crate::error::{Error, InFile};

pub(crate) const RENEWAL: &str = "renewed.pem";

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Site {
    pub(crate) policy: Option<SitePolicy>,
    pub(crate) renewal: Option<Renewal>,
}

/// One file, so that a crash never parts a certificate from its DHCP key. It holds the host's
/// certificate, any lease key's, the CAs above them that `ca.crt` lacked, and the DHCP keys.
#[derive(Clone, PartialEq)]
pub(crate) struct Renewal {
    pub(crate) text: Arc<Zeroizing<String>>,
    pub(crate) certificate: Certificate,
    pub(crate) lease_certificate: Option<Certificate>,
    authorities: Vec<Certificate>,
}

impl Renewal {
    pub(crate) fn parse(text: String) -> Result<Self, cll_pki::Error> {
        let text = Arc::new(Zeroizing::new(text));
        let mut all = Certificate::all_from_pem(&text)?;
        let certificate = all.remove(0);
        let lease_certificate = all.iter().find(|found| found.pool().is_some()).cloned();
        all.retain(Certificate::is_authority);
        Ok(Self { text, certificate, lease_certificate, authorities: all })
    }

    pub(crate) fn file(paths: &Paths) -> PathBuf {
        paths.state.join(RENEWAL)
    }
}

impl fmt::Debug for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewal").field("certificate", &self.certificate).finish_non_exhaustive()
    }
}

impl Site {
    /// Fails if a file is damaged: going on without the policy could weaken the host unnoticed.
    pub(crate) fn load(paths: &Paths) -> Result<Self, Error> {
        let (policy, renewal) = (paths.state.join(POLICY), Renewal::file(paths));
        let load = || {
            let mut site = Self::default();
            if is_present(&policy)? {
                let text = files::read_text(&policy)?;
                // An empty file says that the policy has ended with the key that signed it.
                let parsed = (!text.is_empty()).then(|| SitePolicy::from_pem(&text));
                site.policy = parsed.transpose().in_file(&policy)?;
            }
            if is_present(&renewal)? {
                site.renewal = Some(Renewal::parse(files::read_text(&renewal)?).in_file(&renewal)?);
            }
            Ok(site)
        };
        // A state folder that cannot be read is reported where it is locked.
        match paths.state.read_dir() {
            Ok(_) => load().map_err(|error: Error| {
                Error::new(format_args!("{error}; move the file away, and the site sends it again"))
            }),
            Err(_) => Ok(Self::default()),
        }
    }

    /// Drops what does not count for a folder with this `certificate`, `bundle` and `lan`, and
    /// returns the bundle with the CAs that the rest adds.
    pub(super) fn narrow(
        &mut self,
        certificate: &Certificate,
        bundle: &TrustBundle,
        lan: Option<&str>,
    ) -> Result<TrustBundle, cll_pki::Error> {
        self.renewal.take_if(|renewal| {
            renewal.certificate.public_key() != certificate.public_key()
                || renewal.certificate.not_before() < certificate.not_before()
        });
        let mut all = bundle.certificates().to_vec();
        add(&mut all, self.renewal.iter().flat_map(|renewal| &renewal.authorities));
        self.policy.take_if(|policy| {
            lan.is_some_and(|lan| lan != policy.lan())
                || all.iter().all(|root| policy.verify(root).is_err())
        });
        add(&mut all, self.policy.iter().flat_map(SitePolicy::authorities));
        TrustBundle::new(all)
    }
}

fn add<'a>(all: &mut Vec<Certificate>, more: impl Iterator<Item = &'a Certificate>) {
    for ca in more {
        if !all.contains(ca) {
            all.push(ca.clone());
        }
    }
}

/// `trust` without the roots that the policy retires. A host keeps the root of its own certificate.
pub(super) fn without_retired(
    trust: &TrustBundle,
    config: &Config,
    own: &Certificate,
) -> Result<TrustBundle, cll_pki::Error> {
    let is_retired = |ca: &Certificate| {
        config.retired_roots.contains(&ca.public_key().fingerprint())
            && trust.root_of(own) != Some(ca)
    };
    let retired: Vec<_> =
        trust.certificates().iter().filter(|ca| ca.is_root() && is_retired(ca)).collect();
    let is_kept =
        |ca: &&Certificate| retired.iter().all(|root| ca != root && !trust.is_above(root, ca));
    TrustBundle::new(trust.certificates().iter().filter(is_kept).cloned())
}
