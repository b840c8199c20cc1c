//! The thread that talks to an issuer: to renew the certificate, to say which site policy the host
//! has, and to get a later policy that no peer can pass on.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_fleet::{Anchor, Ask, Client};
use cll_linux::Link;
use cll_pki::{Certificate, PrivateKey};

use super::{handle::Handle, messages::Request, privileges, report::HostState};
use crate::{
    error::{Error, fail},
    findings::{Kind, Source},
    fleet::wire::LinkWire,
    folder::paths::{HOST_KEY, Paths},
    network::link_drift::LinkState,
    threads::Supervisor,
};

const TICK: Duration = Duration::from_secs(1);
/// The wait after a failure doubles up to this, or up to a tenth of the certificate's lifetime.
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// Peers get this long to pass on a policy that they announce, before the issuer is asked.
const HINT_PATIENCE: Duration = Duration::from_secs(2);
/// Anyone can forge a hint, so hints lead to the issuer no more often than this.
const HINT_INTERVAL: Duration = Duration::from_secs(30);

pub(super) fn start(supervisor: &Supervisor, paths: Paths, daemon: Handle) -> Result<(), Error> {
    let now = Instant::now();
    let mut renewer = Renewer {
        paths,
        daemon,
        reported_policy: None,
        hints: Hints { handled: 0, due: None, quiet_until: now },
        retry: (now, Duration::ZERO),
        link: None,
    };
    supervisor
        .spawn("renewal", privileges::RENEWAL, move || while renewer.tick().is_ok() {})
        .map(drop)
}

struct Renewer {
    paths: Paths,
    daemon: Handle,
    reported_policy: Option<u64>,
    hints: Hints,
    /// When the next attempt may be made, and the wait that led to that.
    retry: (Instant, Duration),
    /// The index of the link and its count of carrier changes. A new link ends any wait.
    link: Option<(u32, u32)>,
}

struct Hints {
    handled: u64,
    due: Option<Instant>,
    quiet_until: Instant,
}

impl Hints {
    /// Whether a later policy was announced a while ago, and has not come.
    fn take_due(&mut self, now: Instant, count: u64) -> bool {
        self.handled = self.handled.min(count);
        let first = (now + HINT_PATIENCE).max(self.quiet_until);
        self.due = (count > self.handled).then(|| self.due.unwrap_or(first));
        let is_due = self.due.take_if(|due| now >= *due).is_some();
        if is_due {
            (self.handled, self.quiet_until) = (count, now + HINT_INTERVAL);
        }
        is_due
    }
}

impl Renewer {
    /// Fails once the daemon has ended.
    fn tick(&mut self) -> Result<(), Error> {
        let pause = TICK.min(self.daemon.host().certificate.lifetime() / 40);
        thread::sleep(pause.max(TICK / 4));
        let (hints, has_lost_ca) = self.daemon.main_thread.with_endpoint(|endpoint, _| {
            let own = endpoint.credentials();
            let is_ours = |ca: &Certificate| ca.name() == own.certificate().issuer();
            (endpoint.policy_hints(), !own.trust().certificates().iter().any(is_ours))
        })?;
        let (guard, now) = (self.daemon.host(), Instant::now());
        let host = &*guard;
        let is_usable = host.network.state == LinkState::Up
            && !host.network.is_paused
            && host.config.auto_renew != Some(false);
        let link = host.network.link.as_ref().filter(|_| is_usable);
        let state = link.map(|link| (link.index, link.carrier_changes));
        if std::mem::replace(&mut self.link, state) != state {
            self.retry = (now, Duration::ZERO);
        }
        let Some(link) = link.cloned() else { return Ok(()) };

        let policy = host.site.policy.as_ref().map(|policy| policy.number());
        let needs_certificate = has_lost_ca || SystemTime::now() >= host.certificate.renewal_time();
        let is_due = (needs_certificate || policy != self.reported_policy) && now >= self.retry.0;
        if !self.hints.take_due(now, hints) && !is_due {
            return Ok(());
        }
        let host = host.clone();
        drop(guard);
        let ask = if needs_certificate { Ask::Renew { policy } } else { Ask::CheckIn { policy } };
        let outcome = self.ask(&host, &link, &ask);
        let is_done = matches!(outcome, Ok(true))
            && !(needs_certificate && self.daemon.host().certificate == host.certificate);
        if matches!(outcome, Ok(true)) {
            self.reported_policy = policy;
        }
        let longest = MAX_BACKOFF.min(host.certificate.lifetime() / 10).max(TICK / 4);
        let wait = if is_done { Duration::ZERO } else { (2 * self.retry.1).max(TICK).min(longest) };
        self.retry = (Instant::now() + wait, wait);

        // A host that has never counted on an issuer only notes that one has turned it down.
        let counts_on_issuer = host.config.auto_renew.unwrap_or(host.site.renewal.is_some());
        let finding = outcome.err().map(|error| match counts_on_issuer {
            true => Kind::RenewalFailed.problem(error),
            false => Kind::RenewalFailed.note(error),
        });
        self.daemon.findings.set(Source::Renewal, finding);
        Ok(())
    }

    /// Returns whether an issuer answered. Silence and a false issuer, which anyone can bring about,
    /// are no error: they show when the renewal is overdue.
    fn ask(&self, host: &HostState, link: &Link, ask: &Ask) -> Result<bool, Error> {
        let key = PrivateKey::load(&self.paths.config.join(HOST_KEY))?;
        let anchor = self.daemon.main_thread.with_endpoint(|endpoint, _| {
            Anchor::Bundle(endpoint.credentials().trust().clone(), endpoint.revocations().to_vec())
        })?;
        let Ok(wire) = LinkWire::open(link) else { return Ok(false) }; // the link has just gone
        let parcel = match (Client { wire, mac: host.mac, key: &key, anchor: &anchor }).ask(ask) {
            Ok(parcel) => parcel,
            Err(refusal @ cll_fleet::Error::Refused(_)) => return Err(Error::new(refusal)),
            Err(_) => return Ok(false),
        };
        let (reply, answer) = mpsc::sync_channel(1);
        let _ = self.daemon.requests.send(Request::Deliver(parcel.into(), reply));
        match answer.recv() {
            Ok(Ok(())) => Ok(true),
            Ok(Err(error)) => fail!("what the issuer sent is not in force: {error}"),
            Err(_) => Ok(false),
        }
    }
}
