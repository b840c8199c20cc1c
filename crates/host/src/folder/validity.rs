//! When the host's certificates and its CA begin and end, and what to say about that.

use std::{
    cmp::Reverse,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use cll_pki::{Certificate, Role, TrustBundle, rfc3339};

use super::{
    paths::{LEASE_CERTIFICATE, Paths},
    site::Renewal,
};
use crate::{
    error::{Error, InFile},
    findings::{Finding, Kind, Verdict},
};

/// How long before the end of a certificate the warnings begin.
const NOTICE: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, Clone)]
pub(crate) struct Validity {
    pub(crate) host: Window,
    /// The window of the CA on the host's chain that ends first.
    pub(crate) ca: Window,
    /// The window of a DHCP server's `dhcp.crt`.
    pub(crate) lease_key: Option<Window>,
}

/// The time in which one certificate is valid.
#[derive(Debug, Clone)]
pub(crate) struct Window {
    file: PathBuf,
    name: String,
    is_ca: bool,
    start: SystemTime,
    pub(crate) end: SystemTime,
    /// Set if an issuer renews it. The warnings then begin only at this time.
    overdue_at: Option<SystemTime>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    NotYetValid,
    Valid,
    Ending,
    Expired,
}

impl Validity {
    /// Fails unless `trust` makes `certificate` a host's at some time. The clock may be wrong, so
    /// that need not be now.
    pub(crate) fn find(
        paths: &Paths,
        certificate: &Certificate,
        trust: &TrustBundle,
        renewal: Option<&Renewal>,
        renews: bool,
    ) -> Result<Self, Error> {
        let file = renewal.map_or_else(|| paths.certificate(), |_| Renewal::file(paths));
        let mut authorities = trust.certificates().to_vec();
        let (start, end) = (certificate.not_before(), certificate.not_after());
        let now = SystemTime::now().max(start).min(end);
        let times = [now, start].into_iter().chain(authorities.iter().map(Certificate::not_before));
        let mut times = times.filter(|&time| trust.verify(certificate, Role::Host, time).is_ok());
        let time = times.next().unwrap_or(now);
        trust.verify(certificate, Role::Host, time).in_file(&file)?;

        // Names may repeat in a bundle. So CAs are added, the longest lasting first, until they
        // are enough.
        authorities.sort_by_key(|ca| Reverse(ca.not_after()));
        let completes_chain = |last: &usize| {
            TrustBundle::new(authorities[..=*last].iter().cloned())
                .is_ok_and(|some| some.verify(certificate, Role::Host, time).is_ok())
        };
        let all = authorities.len() - 1; // a bundle is never empty
        let last = (0..all).find(completes_chain).unwrap_or(all);
        let lease_key = match renewal.and_then(|renewal| renewal.lease_certificate.as_ref()) {
            Some(renewed) => Some(Window::new(file.clone(), renewed, renews)),
            None => {
                // A damaged one is reported where its key is read.
                let file = paths.config.join(LEASE_CERTIFICATE);
                Certificate::load(&file).ok().map(|found| Window::new(file, &found, false))
            }
        };
        Ok(Self {
            lease_key,
            host: Window::new(file, certificate, renews),
            ca: Window::new(paths.trust(), &authorities[last], false),
        })
    }

    /// Why peers with this clock would refuse the host.
    pub(crate) fn fault(&self, now: SystemTime) -> Option<String> {
        let is_invalid =
            |window: &&Window| matches!(window.phase(now), Phase::NotYetValid | Phase::Expired);
        Some([&self.host, &self.ca].into_iter().find(is_invalid)?.finding(now).message)
    }

    /// One finding for each certificate, also for those with which all is well.
    pub(crate) fn findings(&self, now: SystemTime) -> impl Iterator<Item = Finding> {
        [&self.host, &self.ca]
            .into_iter()
            .chain(&self.lease_key)
            .map(move |window| window.finding(now))
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = Finding> {
        self.findings(SystemTime::now()).filter(|finding| finding.verdict == Verdict::Problem)
    }
}

impl Window {
    fn new(file: PathBuf, certificate: &Certificate, renews: bool) -> Self {
        let (start, end) = (certificate.not_before(), certificate.not_after());
        let (name, is_ca) = (certificate.name().to_owned(), certificate.is_authority());
        Self {
            file,
            name,
            is_ca,
            start,
            end,
            overdue_at: renews.then(|| certificate.overdue_time()),
        }
    }

    pub(crate) fn phase(&self, now: SystemTime) -> Phase {
        match self.end.duration_since(now) {
            _ if now < self.start => Phase::NotYetValid,
            Ok(left) if self.overdue_at.map_or(left > NOTICE, |overdue| now < overdue) => {
                Phase::Valid
            }
            Ok(_) => Phase::Ending,
            Err(_) => Phase::Expired,
        }
    }

    fn finding(&self, now: SystemTime) -> Finding {
        let (check, remedy, [early, ending, expired]) = match self.is_ca {
            true => {
                ("ca", "change to a new CA", [Kind::CaNotYetValid, Kind::CaEnding, Kind::CaExpired])
            }
            false => (
                "certificate",
                "renew it",
                [Kind::CertificateNotYetValid, Kind::CertificateEnding, Kind::CertificateExpired],
            ),
        };
        let subject = format!("{}: the certificate of {:?}", self.file.display(), self.name);
        let [start, end, here] = [self.start, self.end, now].map(rfc3339);
        let window = format!("from {start} to {end}, and the time here is {here}");
        match self.phase(now) {
            Phase::Valid => {
                Finding::new(check, Verdict::Ok, format!("{subject} is valid until {end}"))
            }
            Phase::NotYetValid => early.problem(format!(
                "{subject} is not yet valid: it runs {window}; correct the clock"
            )),
            Phase::Ending if self.overdue_at.is_some() => ending.problem(format!(
                "{subject} ends at {end}, and its renewal is overdue; check that `clld cert serve` \
                 runs on this LAN"
            )),
            Phase::Ending => ending.problem(format!(
                "{subject} ends within 30 days, at {end}; {remedy}, and run `clld reload`"
            )),
            Phase::Expired => expired.problem(format!(
                "{subject} has expired: it was valid {window}; correct the clock, or {remedy} and \
                 run `clld reload`"
            )),
        }
    }
}
