//! The issuer's end: it puts each request that has proved its key to the [`Registrar`].

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use cll_ca::{Grant, Refusal, Registrar};
use cll_pki::{Certificate, Mac, PublicKey, RevocationList, rfc3339};
use rustls::ServerConfig;
use tracing::{info, warn};

use crate::{
    Ask, Parcel,
    client::printable,
    frame::Frame,
    messages::{Answer, Request, to_line},
    sessions::Sessions,
    tls,
};

/// The issuer's own key is made anew after a third of this.
const KEY_LIFETIME: Duration = Duration::from_secs(86_400);
/// Anyone can cause a refusal, so only so many are logged in a minute.
const REFUSALS_LOGGED: u32 = 20;

/// Serves joining and renewal on one LAN. It does no I/O on the LAN itself.
#[derive(Debug)]
pub struct Issuer {
    desk: Desk,
    pub(crate) sessions: Sessions,
    pub(crate) tls: Arc<ServerConfig>,
    certificate: Certificate,
}

/// Answers requests.
#[derive(Debug)]
struct Desk {
    registrar: Registrar,
    lan: String,
    /// The start of the present minute, and the refusals in it.
    refusals: (Instant, u32),
}

impl Issuer {
    /// Newcomers get `lan` for their config.
    pub fn new(registrar: Registrar, lan: &str) -> io::Result<Self> {
        let ((tls, certificate), now) = (new_identity(&registrar)?, Instant::now());
        let desk = Desk { registrar, lan: lan.to_owned(), refusals: (now, 0) };
        Ok(Self { desk, sessions: Sessions::new(now).map_err(io::Error::other)?, tls, certificate })
    }

    /// The CA behind it.
    pub fn registrar(&mut self) -> &mut Registrar {
        &mut self.desk.registrar
    }

    /// Takes a frame that has come to the interface with the MAC `own`, and returns the answer.
    pub fn handle(&mut self, now: Instant, own: Mac, frame: &[u8]) -> Option<Vec<u8>> {
        let frame = Frame::parse(frame)?;
        self.sessions.handle(now, (own, &self.tls), frame, |request, challenge| {
            to_line(&self.desk.answer(now, frame.source, request, challenge))
        })
    }

    /// Follows the CA's folder, ends idle connections and renews its own key. Call this about
    /// every second.
    pub fn tick(&mut self, now: Instant) -> io::Result<()> {
        self.sessions.expire(now);
        self.desk.registrar.refresh().map_err(io::Error::other)?;
        let (wall, own) = (SystemTime::now(), &self.certificate);
        if wall < own.not_before() || wall >= own.not_before() + KEY_LIFETIME / 3 {
            (self.tls, self.certificate) = new_identity(&self.desk.registrar)?;
        }
        Ok(())
    }

    /// The parcel for the issuer's own host, which does not hear its frames: all revocation lists,
    /// the policy, and with `renews` a current certificate for `key`.
    pub fn own_parcel(
        &mut self,
        key: &PublicKey,
        policy: Option<u64>,
        renews: bool,
    ) -> Result<Parcel, Refusal> {
        let grant = renews.then(|| self.desk.registrar.renew(key, policy)).transpose()?;
        let parcel = grant.map(parcel_of).unwrap_or_default();
        Ok(Parcel { policy: self.desk.policy_for(None), revocations: self.desk.lists(), ..parcel })
    }
}

fn new_identity(registrar: &Registrar) -> io::Result<(Arc<ServerConfig>, Certificate)> {
    let (key, certificate) = registrar.certify_issuer(KEY_LIFETIME).map_err(io::Error::other)?;
    let config = tls::server_config(&key, [&certificate, registrar.authority()]);
    Ok((config.map_err(io::Error::other)?, certificate))
}

impl Desk {
    fn answer(&mut self, now: Instant, mac: Mac, request: &[u8], challenge: &[u8]) -> Answer {
        let outcome =
            authenticate(request, challenge).map(|(ask, key)| self.grant(&ask, &key, mac));
        let (answer, cause) = match outcome {
            Ok(Ok(parcel)) => return Answer::Granted(parcel),
            Ok(Err(busy @ Refusal::Busy)) => return Answer::Unavailable(busy.to_string()),
            Ok(Err(Refusal::Failed(error))) => {
                (Answer::Unavailable("it has a fault; see its log".to_owned()), error.to_string())
            }
            Ok(Err(refusal)) => (Answer::Refused(refusal.to_string()), refusal.to_string()),
            Err(reason) => (Answer::Refused(reason.clone()), reason),
        };
        if now >= self.refusals.0 + Duration::from_secs(60) {
            self.refusals = (now, 0);
        }
        self.refusals.1 += 1;
        if self.refusals.1 <= REFUSALS_LOGGED {
            warn!("refused {mac}: {}", printable(&cause));
        }
        answer
    }

    fn grant(&mut self, ask: &Ask, key: &PublicKey, mac: Mac) -> Result<Parcel, Refusal> {
        match *ask {
            Ask::Join { ref token } => {
                let token = token.parse().map_err(|_| Refusal::UnknownToken)?;
                let (grant, addresses) = self.registrar.join(&token, key, mac)?;
                info!("{:?} has joined from {mac}", grant.certificate.name());
                Ok(Parcel {
                    policy: self.policy_for(None),
                    revocations: self.lists(),
                    authorities: self.registrar.trust().bundle().to_pem(),
                    addresses: addresses.iter().map(ToString::to_string).collect(),
                    lan: self.lan.clone(),
                    ..parcel_of(grant)
                })
            }
            Ask::Renew { policy } => {
                let grant = self.registrar.renew(key, policy)?;
                let (name, end) =
                    (grant.certificate.name(), rfc3339(grant.certificate.not_after()));
                info!("renewed {name:?} until {end}");
                Ok(Parcel { policy: self.policy_for(policy), ..parcel_of(grant) })
            }
            Ask::CheckIn { policy } => {
                self.registrar.check_in(key, policy)?;
                Ok(Parcel { policy: self.policy_for(policy), ..Parcel::default() })
            }
        }
    }

    /// The host decides whether it is later: the number that the host has may be a thief's.
    fn policy_for(&self, held: Option<u64>) -> String {
        let policy = self.registrar.policy().filter(|policy| Some(policy.number()) != held);
        policy.map(|policy| policy.to_pem()).unwrap_or_default()
    }

    fn lists(&self) -> String {
        self.registrar.trust().lists().iter().map(RevocationList::to_pem).collect()
    }
}

fn authenticate(request: &[u8], challenge: &[u8]) -> Result<(Ask, PublicKey), String> {
    let request: Request = serde_json::from_slice(request)
        .map_err(|error| format!("the request is not one that a host may make: {error}"))?;
    let key = PublicKey::from_pem(&request.key).map_err(|error| error.to_string())?;
    match key.verifies(challenge, &request.proof) {
        true => Ok((request.ask, key)),
        false => Err("the request is not signed by the key that it names".to_owned()),
    }
}

fn parcel_of(grant: Grant) -> Parcel {
    let certificates = [&grant.certificate].into_iter().chain(&grant.lease_certificate);
    Parcel {
        certificates: certificates.map(Certificate::to_pem).collect(),
        dhcp_secret: grant.dhcp_secret.as_deref().cloned().unwrap_or_default(),
        ..Parcel::default()
    }
}
