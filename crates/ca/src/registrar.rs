//! The decisions of a running issuer: who may join and who may renew. What is certified comes from
//! the CA's records alone, and is on the disk before anyone gets it.

use std::{
    fmt,
    fs::{self, TryLockError},
    slice,
    time::{Duration, SystemTime},
};

use cll_pki::{
    Certificate, KeyType, Mac, PrivateKey, PublicKey, Role, SitePolicy, Template, rfc3339,
};
use zeroize::Zeroizing;

use crate::{
    Address, Ca, Error, Token, Trust,
    dhcp::{self, DhcpKeys},
    error::InFile,
    file_names::{CA_CERTIFICATE, POLICY, REVOKED},
    issue::Issued,
    policy::load_policy,
};

/// A host that asks again this soon gets the same certificate, which bounds the records' growth.
const REPEAT_WINDOW: Duration = Duration::from_secs(6 * 3600);

/// Why a host got nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum Refusal {
    #[error("the token is not known; check that it was copied right, or ask for a new one")]
    UnknownToken,
    #[error("the token has been used; if not by you, tell the administrator")]
    UsedToken,
    #[error("the token expired at {}; ask for a new one", rfc3339(*.0))]
    ExpiredToken(SystemTime),
    #[error("the token is for the MAC {0}; join on that interface, or ask for a new token")]
    OtherMac(Mac),
    #[error("the MAC {0} is certified for {1:?}; the administrator must revoke that host first")]
    MacTaken(Mac, String),
    #[error("the MAC {0} is held for the invited host {1:?}; join with that host's token")]
    MacInvited(Mac, String),
    #[error(
        "the key is certified for {0:?} already; move host.key away, so that a new one is made"
    )]
    KeyTaken(String),
    #[error("the CA has no record of this host; add it there with `clld cert import`")]
    UnknownKey,
    #[error("this host's key is revoked; join again with a new key and a new token")]
    Revoked,
    #[error(
        "the certificate ended at {}, which is too long ago to renew it; join again",
        rfc3339(*.0)
    )]
    Lapsed(SystemTime),
    #[error("another command is using the CA's folder; try again")]
    Busy,
    /// The message is for the issuer's log, and not for the host.
    #[error(transparent)]
    Failed(#[from] Error),
}

/// A host's current certificate, and what goes with it.
#[non_exhaustive]
pub struct Grant {
    /// The host's certificate.
    pub certificate: Certificate,
    /// The certificate of a DHCP server's lease key.
    pub lease_certificate: Option<Certificate>,
    /// The text of `dhcp.secret`, for a DHCP client or server.
    pub dhcp_secret: Option<Zeroizing<String>>,
}

impl fmt::Debug for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grant").field("name", &self.certificate.name()).finish_non_exhaustive()
    }
}

/// A CA that stays open. It holds the folder's lock only while it decides, so that other commands
/// can invite, revoke and sign meanwhile.
#[derive(Debug)]
pub struct Registrar {
    ca: Ca,
    valid_for: Duration,
    grace: Duration,
    policy: Option<SitePolicy>,
    /// The length and the time of each file that is read again when it changes.
    stamps: [Option<(u64, SystemTime)>; 3],
}

impl Registrar {
    /// Certificates will last `valid_for`, and can be renewed until `grace` after their end.
    pub fn new(ca: Ca, valid_for: Duration, grace: Duration) -> Result<Self, Error> {
        ca.lock.unlock().in_file(&ca.folder)?;
        let mut registrar = Self { ca, valid_for, grace, policy: None, stamps: [None; 3] };
        registrar.refresh().map(|_| registrar)
    }

    /// The CA's bundle and revocation lists.
    pub fn trust(&self) -> &Trust {
        &self.ca.trust
    }

    /// The CA's own certificate.
    pub fn authority(&self) -> &Certificate {
        self.ca.authority.certificate()
    }

    /// The folder's site policy.
    pub fn policy(&self) -> Option<&SitePolicy> {
        self.policy.as_ref()
    }

    /// Reads the bundle, the revocation lists and the policy again, if any of them has changed.
    pub fn refresh(&mut self) -> Result<(), Error> {
        let stamps = [CA_CERTIFICATE, REVOKED, POLICY].map(|name| {
            let found = fs::metadata(self.ca.folder.join(name)).ok()?;
            Some((found.len(), found.modified().ok()?))
        });
        if stamps != self.stamps {
            self.ca.trust = Trust::load(&self.ca.folder.join(CA_CERTIFICATE))?;
            self.policy = load_policy(&self.ca.folder)?;
            self.stamps = stamps;
        }
        Ok(())
    }

    /// A new key with [`Role::Issuer`], which is neither recorded nor stored.
    pub fn certify_issuer(&self, valid_for: Duration) -> Result<(PrivateKey, Certificate), Error> {
        let (key, template) =
            (PrivateKey::generate(KeyType::Ed25519)?, Template::with_role("issuer", Role::Issuer));
        let certificate = self.ca.certify(&template, key.public_key(), valid_for)?;
        Ok((key, certificate))
    }

    /// The certificate that was last issued for `key`.
    pub fn certificate_of(&mut self, key: &PublicKey) -> Result<Option<Certificate>, Error> {
        self.ca.records.newest_of(key).in_file(self.ca.records.file())
    }

    /// Redeems `token` for the host that has proved `key` from `mac`, and returns the addresses for
    /// its `clld.toml` too. The same key may repeat this, in case it has missed the answer.
    pub fn join(
        &mut self,
        token: &Token,
        key: &PublicKey,
        mac: Mac,
    ) -> Result<(Grant, Vec<Address>), Refusal> {
        self.locked(|this| {
            let (id, records) = (token.id(), &mut this.ca.records);
            let invitation = records.invitation(&id).in_file(records.file())?;
            let invitation = invitation.ok_or(Refusal::UnknownToken)?;
            let terms = invitation.terms;
            match invitation.used_by {
                Some(user) if user == hex::encode(key.fingerprint()) => {
                    return Ok((this.renew_locked(key, None)?, terms.addresses));
                }
                Some(_) => return Err(Refusal::UsedToken),
                None if SystemTime::now() >= invitation.expires => {
                    return Err(Refusal::ExpiredToken(invitation.expires));
                }
                None => {}
            }
            if let Some(invited) = terms.mac.filter(|&invited| invited != mac) {
                return Err(Refusal::OtherMac(invited));
            }
            if terms.mac.is_none()
                && let Some(name) =
                    records.invited_with(mac, &terms.name).in_file(records.file())?
            {
                return Err(Refusal::MacInvited(mac, name));
            }
            this.check_newcomer(&terms.name, key, mac)?;
            let issued =
                this.ca.certify_host(&terms.for_mac(mac).template()?, key, this.valid_for)?;
            let issued = Issued { floating: Some(terms.floating), ..issued };
            Ok((this.record(issued, None, Some(&id))?, terms.addresses))
        })
    }

    fn check_newcomer(&mut self, name: &str, key: &PublicKey, mac: Mac) -> Result<(), Refusal> {
        if let Some(owner) = self.certificate_of(key)? {
            return Err(Refusal::KeyTaken(owner.name().to_owned()));
        }
        if self.ca.trust.lists_in_force().any(|list| list.revokes(&key.fingerprint())) {
            return Err(Refusal::Revoked);
        }
        let mut holders = self.ca.records.with_mac(mac).in_file(self.ca.records.file())?;
        holders.retain(|other| other.name() != name && self.check_renewable(other).is_ok());
        holders.first().map_or(Ok(()), |other| Err(Refusal::MacTaken(mac, other.name().to_owned())))
    }

    /// Certifies again what the records say about the host that has proved `key`. `policy` is the
    /// number of the site policy that the host has.
    pub fn renew(&mut self, key: &PublicKey, policy: Option<u64>) -> Result<Grant, Refusal> {
        self.locked(|this| this.renew_locked(key, policy))
    }

    /// Notes which policy the host that has proved `key` has, and returns its certificate.
    pub fn check_in(
        &mut self,
        key: &PublicKey,
        policy: Option<u64>,
    ) -> Result<Certificate, Refusal> {
        self.locked(|this| {
            let (certificate, records) = (this.renewable(key)?, &mut this.ca.records);
            records.check_in(key, policy, &[], None).in_file(records.file())?;
            Ok(certificate)
        })
    }

    fn renew_locked(&mut self, key: &PublicKey, policy: Option<u64>) -> Result<Grant, Refusal> {
        let (last, now) = (self.renewable(key)?, SystemTime::now());
        let mut lease = None;
        if let Some(file) = self.ca.dhcp.lease_certificate_of(key)? {
            let found = Certificate::load(&file).map_err(Error::from)?;
            lease = Some(found).filter(|found| !self.ca.trust.is_revoked(found));
        }
        // The fraction allows for the rounding of a short life to seconds.
        let fresh_for = REPEAT_WINDOW.min(last.lifetime() / 4);
        if now < last.not_after() - last.lifetime() + fresh_for
            && last.is_signed_by(self.authority())
        {
            return Ok(self.record(
                Issued { lease_certificate: lease, ..Issued::new(last) },
                policy,
                None,
            )?);
        }
        let mut issued = self.ca.certify_host(last.template(), key, self.valid_for)?;
        let renew =
            |old: Certificate| self.ca.certify(old.template(), old.public_key(), self.valid_for);
        issued.lease_certificate = lease.map(renew).transpose()?;
        Ok(self.record(issued, policy, None)?)
    }

    fn renewable(&mut self, key: &PublicKey) -> Result<Certificate, Refusal> {
        let host = self.certificate_of(key)?.filter(|found| found.roles().contains(&Role::Host));
        let host = host.ok_or(Refusal::UnknownKey)?;
        self.check_renewable(&host).map(|()| host)
    }

    fn check_renewable(&self, host: &Certificate) -> Result<(), Refusal> {
        let expired_for = SystemTime::now().duration_since(host.not_after()).unwrap_or_default();
        if self.ca.trust.is_revoked(host) {
            Err(Refusal::Revoked)
        } else if expired_for > self.grace {
            Err(Refusal::Lapsed(host.not_after()))
        } else {
            Ok(())
        }
    }

    fn record(
        &mut self,
        issued: Issued,
        policy: Option<u64>,
        invitation: Option<&[u8; 32]>,
    ) -> Result<Grant, Error> {
        let Ca { dhcp, records, .. } = &mut self.ca;
        let dhcp_secret = match issued.lease_certificate {
            Some(_) => Some(dhcp::to_pem(dhcp.master_keys()?)),
            None => dhcp.client_key(&issued.certificate)?.map(|key| key.to_pem().clone().into()),
        };
        let (key, all) = (issued.certificate.public_key(), slice::from_ref(&issued));
        dhcp.save(all)?;
        records.check_in(key, policy, all, invitation).in_file(records.file())?;
        let Issued { certificate, lease_certificate, .. } = issued;
        Ok(Grant { certificate, lease_certificate, dhcp_secret })
    }

    /// Runs `decide` under the folder's lock, on the folder as it is now.
    fn locked<T>(
        &mut self,
        decide: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        match self.ca.lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Refusal::Busy),
            Err(TryLockError::Error(error)) => Err(error).in_file(&self.ca.folder)?,
        }
        let current = self.refresh().and_then(|()| DhcpKeys::load(&self.ca.folder));
        let result = current.map_err(Refusal::from).and_then(|dhcp| {
            self.ca.dhcp = dhcp;
            decide(self)
        });
        self.ca.lock.unlock().in_file(&self.ca.folder)?;
        result
    }
}
