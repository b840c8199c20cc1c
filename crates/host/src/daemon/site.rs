//! Checking and storing what the site sends: the policy, revocation lists and renewals. They come
//! from peers, from an issuer on the LAN or on this host, and from `policy.pem` in the folder.

use std::time::SystemTime;

use cll_fleet::Parcel;
use cll_pki::{
    Certificate, PolicyError, RevocationList, Role, SitePolicy, TrustBundle,
    dhcp::{ClientKey, MasterKey},
    rfc3339,
};
use tracing::info;

use super::handle::Handle;
use crate::{
    error::{Error, InFile, fail},
    findings::{Kind, Source},
    fleet::local_parcel,
    folder::{
        Folder,
        paths::{POLICY, Paths, is_present},
        site::{RENEWAL, Renewal, Site},
        state::StateFolder,
    },
};

pub(super) struct SiteInbox {
    paths: Paths,
    daemon: Handle,
    state: StateFolder,
    /// The folder's `policy.pem`, as it was last read.
    policy_file: Option<SitePolicy>,
    /// Whether the endpoint has yet to be offered that.
    is_policy_file_new: bool,
    local_parcel: Option<Parcel>,
}

impl SiteInbox {
    /// A `policy.pem` that cannot be read is only a finding, so that it keeps no host off the LAN.
    pub(super) fn new(paths: Paths, daemon: Handle, state: StateFolder) -> Self {
        let policy_file = read_policy_file(&paths).unwrap_or_else(|error| {
            daemon.findings.set(Source::PolicyFile, [Kind::PolicyRefused.problem(error)]);
            None
        });
        Self { paths, daemon, state, policy_file, is_policy_file_new: true, local_parcel: None }
    }

    /// For a reload that is to bring `folder`: fails if `policy.pem` has changed to one that does
    /// not count. An unchanged file may well be older than the policy that peers have sent since.
    pub(super) fn check_policy_file(&mut self, folder: &Folder) -> Result<(), Error> {
        let found = read_policy_file(&self.paths)?;
        if let Some(policy) = found.as_ref().filter(|_| found != self.policy_file) {
            check_policy(policy, folder).in_file(&self.paths.config.join(POLICY))?;
        }
        self.daemon.findings.set(Source::PolicyFile, None);
        (self.policy_file, self.is_policy_file_new) = (found, true);
        Ok(())
    }

    /// What the issuer on this host has left, if that is new.
    pub(super) fn take_local_parcel(&mut self) -> Result<Option<Parcel>, Error> {
        let found = local_parcel::read(&self.paths)?;
        let is_new = found != self.local_parcel;
        self.local_parcel.clone_from(&found);
        Ok(found.filter(|_| is_new))
    }

    pub(super) fn retry_local_parcel(&mut self) {
        self.local_parcel = None;
    }

    /// Gives the endpoint the lists and policies at hand. It keeps those that are genuine and later.
    pub(super) fn offer(&mut self, parcel: &Parcel) -> Result<(), Error> {
        let lists = (!parcel.revocations.is_empty())
            .then(|| RevocationList::all_from_pem(&parcel.revocations));
        let lists = lists.transpose()?.unwrap_or_default();
        let sent = (!parcel.policy.is_empty())
            .then(|| SitePolicy::from_pem(&parcel.policy))
            .transpose()?;
        let file =
            self.policy_file.clone().filter(|_| std::mem::take(&mut self.is_policy_file_new));
        let verdicts = self.daemon.main_thread.with_endpoint(move |endpoint, now| {
            lists.into_iter().for_each(|list| _ = endpoint.add_revocations(now, list));
            [file, sent].map(|policy| policy.map(|policy| endpoint.add_policy(now, &policy)))
        })?;
        let sources =
            [self.paths.config.join(POLICY).display().to_string(), "the issuer".to_owned()];
        for (verdict, source) in verdicts.into_iter().zip(sources) {
            let refusal = match verdict {
                None => continue,
                Some(Ok(_) | Err(PolicyError::Outdated(..))) => None,
                Some(Err(error)) => {
                    Some(Kind::PolicyRefused.problem(format_args!("{source}: {error}")))
                }
            };
            self.daemon.findings.set(Source::PolicyFile, refusal);
        }
        Ok(())
    }

    /// The endpoint's policy. After a change of CA the endpoint has none, and that of the former
    /// root stays in force until the new root's comes.
    pub(super) fn wanted_policy(&self, running: &Site) -> Result<Option<SitePolicy>, Error> {
        let running = running.policy.clone();
        self.daemon.main_thread.with_endpoint(|endpoint, _| {
            let running = running.filter(|policy| !policy.is_revoked_by(endpoint.revocations()));
            endpoint.policy().cloned().or(running)
        })
    }

    /// The renewal in `parcel`, if it is later than the `current` certificate and trusted now.
    pub(super) fn check_renewal(
        &self,
        parcel: &Parcel,
        current: &Certificate,
    ) -> Result<Option<Renewal>, Error> {
        if parcel.certificates.is_empty() {
            return Ok(None);
        }
        let leaves = Certificate::all_from_pem(&parcel.certificates)?;
        let host = &leaves[0];
        if host == current || host.not_before() < current.not_before() {
            return Ok(None);
        }
        if host.public_key() != current.public_key() {
            fail!("the issuer has sent a certificate for another key");
        }
        let trust =
            self.daemon.main_thread.with_endpoint(|it, _| it.credentials().trust().clone())?;
        // Each is verified as a leaf, so an issuer cannot slip in a CA.
        for (index, leaf) in leaves.iter().enumerate() {
            let role = if index == 0 { Role::Host } else { Role::DhcpServer };
            trust.verify(leaf, role, SystemTime::now()).map_err(Error::new)?;
        }
        // A later policy may no longer carry the chain. What ca.crt holds stays for it to decide.
        let bundle = TrustBundle::load(&self.paths.trust())?;
        let chain = trust.chain_of(host).filter(|ca| !bundle.certificates().contains(ca));
        let certificates: String = leaves.iter().chain(chain).map(Certificate::to_pem).collect();
        Ok(Some(Renewal::parse(certificates + &dhcp_keys(&parcel.dhcp_secret))?))
    }

    pub(super) fn store(&self, before: &Site, now: &Site) {
        if now.policy != before.policy {
            let text = now.policy.as_ref().map(SitePolicy::to_pem).unwrap_or_default();
            self.state.write(POLICY, text.into_bytes());
        }
        if let Some(renewal) = now.renewal.as_ref().filter(|_| now.renewal != before.renewal) {
            self.state.write(RENEWAL, renewal.text.as_bytes().to_vec());
            info!("renewed the certificate, until {}", rfc3339(renewal.certificate.not_after()));
        }
    }
}

/// The DHCP keys of `text`, and nothing else that it may hold.
fn dhcp_keys(text: &str) -> String {
    let masters = MasterKey::all_from_pem(text).unwrap_or_default();
    let client = ClientKey::from_pem(text).map(|key| key.to_pem().clone());
    masters.iter().map(|key| key.to_pem().clone()).chain(client).collect()
}

fn read_policy_file(paths: &Paths) -> Result<Option<SitePolicy>, Error> {
    let file = paths.config.join(POLICY);
    Ok(if is_present(&file)? { Some(SitePolicy::load(&file)?) } else { None })
}

fn check_policy(policy: &SitePolicy, folder: &Folder) -> Result<(), PolicyError> {
    let (credentials, lan) = (&folder.credentials, &folder.config.protocol.lan);
    let root = credentials.trust().root_of(credentials.certificate()).ok_or(PolicyError::NoRole)?;
    policy.verify(root)?;
    match &folder.site.policy {
        _ if policy.lan() != lan => {
            Err(PolicyError::OtherLan(policy.lan().to_owned(), lan.clone()))
        }
        Some(held) if held.names_as_root(root) && held.number() > policy.number() => {
            Err(PolicyError::Outdated(policy.number(), held.number()))
        }
        _ => Ok(()),
    }
}
