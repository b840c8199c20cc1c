//! The thread for the requests that change something: reloads, pauses and what the site sends. Of a reload, either all
//! takes effect or nothing does.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, SyncSender},
    time::{Duration, SystemTime},
};

use cll_fleet::Parcel;
use cll_pki::RevocationList;
use ipnet::IpNet;
use sd_notify::NotifyState;
use tracing::{info, warn};

use super::{
    guests,
    handle::Handle,
    link_monitor::Network,
    messages::{Message, Reconfiguration, Refusal, RefusedGuests, Request},
    privileges,
    report::HostState,
    site::SiteInbox,
};
use crate::{
    control::request::Change,
    error::{Error, ErrorKind, InFile, fail},
    findings::{Kind, Source},
    folder::{
        self, Folder,
        config::Config,
        paths::{CONFIG, Paths, REVOKED},
        site::Site,
    },
    metrics,
    network::{interface, wanted::Wanted},
    threads::Supervisor,
};

/// How often the certificates' dates are compared with the clock, if nobody asks for a status.
const CHECK_CERTIFICATES_EVERY: Duration = Duration::from_secs(60);

pub(super) struct RequestHandler {
    pub(super) paths: Paths,
    pub(super) daemon: Handle,
    pub(super) network: Network,
    pub(super) supervisor: Supervisor,
    pub(super) metrics: Option<metrics::Server>,
    pub(super) notifies_systemd: bool,
    /// The lists that the folder held last. Peers may have sent later ones, which is no fault of
    /// the folder.
    pub(super) revocations: Vec<RevocationList>,
    pub(super) inbox: SiteInbox,
}

/// Dropping it ends the thread. The thread is not joined, since reading a file may never return.
#[derive(Debug)]
pub(super) struct RequestThread(SyncSender<Request>);

impl Drop for RequestThread {
    fn drop(&mut self) {
        let _ = self.0.try_send(Request::End);
    }
}

impl RequestHandler {
    pub(super) fn start(mut self, requests: Receiver<Request>) -> Result<RequestThread, Error> {
        self.start_metrics()?;
        let thread = RequestThread(self.daemon.requests.clone());
        self.supervisor.clone().spawn(
            "reload",
            &privileges::for_reload(&self.paths),
            move || {
                let _ = self.refresh();
                while self.network.is_running() {
                    match requests.recv_timeout(CHECK_CERTIFICATES_EVERY) {
                        Ok(Request::Change(change, reply)) => {
                            let result = self.handle(change);
                            let _ = reply.map(|reply| reply.send(result));
                        }
                        Ok(Request::Deliver(parcel, reply)) => {
                            _ = reply.send(self.deliver(&parcel))
                        }
                        Err(RecvTimeoutError::Timeout) => _ = self.refresh(),
                        Ok(Request::End) | Err(RecvTimeoutError::Disconnected) => break,
                    }
                    self.daemon.check_certificates();
                }
            },
        )?;
        Ok(thread)
    }

    fn handle(&mut self, change: Change) -> Result<(), Error> {
        match change {
            Change::Reload => self.reload_and_report(),
            Change::Refresh => self.refresh(),
            Change::Pause => self.network.change(|network, workers| network.pause(workers)),
            Change::Resume => {
                self.network.change(|network, workers| network.resume(workers, "`clld resume`"))
            }
        }
    }

    fn reload_and_report(&mut self) -> Result<(), Error> {
        if self.notifies_systemd
            && let Ok(now) = NotifyState::monotonic_usec_now()
        {
            notify(&[NotifyState::Reloading, now]);
        }
        let result = self.reload();
        let failure = result.as_ref().err().map(|error| {
            Kind::ReloadFailed
                .problem(format_args!("the reload failed and changed nothing: {error}"))
        });
        // Withdrawn first, so that the same failure is logged again.
        self.daemon.findings.set(Source::Reload, None);
        self.daemon.findings.set(Source::Reload, failure);
        self.network.check_firewall();
        if result.is_ok() {
            info!("reloaded {}", self.paths.config.display());
        }
        if self.notifies_systemd {
            notify(&[NotifyState::Ready]);
        }
        result
    }

    /// Applies the policy that the endpoint holds, after what the issuer on this host has left.
    fn refresh(&mut self) -> Result<(), Error> {
        let parcel = self.inbox.take_local_parcel();
        let delivered = parcel.and_then(|parcel| self.deliver(&parcel.unwrap_or_default()));
        delivered.inspect_err(|_| self.inbox.retry_local_parcel())
    }

    /// The policy comes first, since it may bring the CA that has signed the certificate.
    fn deliver(&mut self, parcel: &Parcel) -> Result<(), Error> {
        self.inbox.offer(parcel)?;
        let running = self.daemon.host().site.clone();
        let followed = self.follow(Site { policy: self.inbox.wanted_policy(&running)?, ..running });
        let refusal = followed.as_ref().err().map(|error| {
            Kind::PolicyRefused.problem(format_args!("the site policy is not in force: {error}"))
        });
        self.daemon.findings.set(Source::Policy, refusal);

        let running = self.daemon.host().clone();
        match self.inbox.check_renewal(parcel, &running.certificate)? {
            Some(renewal) => self.follow(Site { renewal: Some(renewal), ..running.site }),
            None => Ok(()),
        }
    }

    /// Stores `site` only once it is in force, so that nothing stored can prevent the next start.
    fn follow(&mut self, site: Site) -> Result<(), Error> {
        let running = self.daemon.host().clone();
        if site == running.site {
            return Ok(());
        }
        let folder = Folder::assemble(&self.paths, running.config.without_policy()?, site)?;
        self.switch_to(Folder { digests: running.digests, ..folder })?;
        let site = self.daemon.host().site.clone();
        self.inbox.store(&running.site, &site);
        Ok(())
    }

    fn reload(&mut self) -> Result<(), Error> {
        let (digests, site) = (folder::digests(&self.paths), self.daemon.host().site.clone());
        let config = Config::of_host(&self.paths);
        let folder = config.and_then(|config| Folder::assemble(&self.paths, config, site));
        let folder = folder.map_err(explain_denial)?;
        self.inbox.check_policy_file(&folder)?;
        self.switch_to(Folder { digests, ..folder })?;
        let _ = self.refresh(); // a policy that cannot be followed becomes a finding
        Ok(())
    }

    fn switch_to(&mut self, folder: Folder) -> Result<(), Error> {
        let running = self.daemon.host().clone();
        self.check(&running, &folder)?;
        let Folder {
            mut config,
            credentials,
            validity,
            revocations,
            site,
            exposed_key,
            guests,
            digests,
        } = folder;
        config.bridge.clone_from(&running.config.bridge);
        let mut guest_findings = guests.findings_for(&config);
        let mut unseen = revocations.clone();
        unseen.retain(|list| self.revocations.iter().all(|seen| seen.der() != list.der()));
        let (certificate, wanted) =
            (credentials.certificate().clone(), Wanted::new(&config, &credentials, &guests.list));

        let old = running.config.prefixed_addresses();
        let new = Reconfiguration {
            config: config.clone(),
            credentials,
            guests: guests.credentials,
            revocations: unseen,
        };
        match self.apply(&running, new) {
            Ok(refused) => guest_findings.extend(guests::refusals(refused)),
            Err(error) => {
                let undone = self.set_addresses(&old).and(self.serve_metrics(&running.config));
                undone.unwrap_or_else(|error| warn!("{error}"));
                return Err(error);
            }
        }
        self.daemon.findings.set(Source::Guests, guest_findings);
        let followed = self.network.change(|network, workers| network.set_wanted(wanted, workers));
        followed.unwrap_or_else(|error| warn!("{error}"));
        self.revocations = revocations;

        self.daemon.findings.set(Source::Keys, exposed_key);
        if self.metrics.is_some() == config.metrics.is_some() {
            self.daemon.findings.set(Source::Metrics, None);
        }
        let mut host = self.daemon.host();
        (host.config, host.certificate, host.guests) = (config, certificate, guests.list.into());
        (host.validity, host.site, host.digests) = (validity, site, digests);
        Ok(())
    }

    /// The steps of a reload that can fail. The old addresses stay on the TAP throughout.
    fn apply(&mut self, running: &HostState, new: Reconfiguration) -> Result<RefusedGuests, Error> {
        let addresses = [&running.config, &new.config].map(Config::prefixed_addresses);
        self.set_addresses(&addresses.concat())?;
        // A port that was taken at the start already must not hold up a revocation or a renewal.
        let served = self.serve_metrics(&new.config);
        if new.config.metrics != running.config.metrics {
            served?;
        }
        let result =
            self.daemon.main_thread.call(|reply| Message::Reconfigure(new.into(), reply))?;
        result.or_else(|refusal| match refusal {
            Refusal::Config(error) => {
                interface::explain(Err(error), &self.paths, &running.network.interface)
            }
            Refusal::List(error) => Err(error).in_file(&self.paths.config.join(REVOKED)),
            Refusal::Link(error) => Err(error),
        })
    }

    fn check(&self, running: &HostState, folder: &Folder) -> Result<(), Error> {
        let (old, new, network) = (&running.config, &folder.config, &running.network);
        let is_in_use = |name: &String| {
            *name == network.interface
                || network.link.as_ref().is_some_and(|link| link.is_called(name))
        };
        let fixed = [
            ("interface", new.interface != old.interface && !new.interface.iter().all(is_in_use)),
            ("tap", new.tap != old.tap),
            ("bridge", new.bridge.is_some() && new.bridge != old.bridge),
            ("offload", new.offload != old.offload),
            ("workers", new.workers != old.workers),
        ];
        let changed: Vec<&str> = fixed.iter().filter(|key| key.1).map(|key| key.0).collect();
        if !changed.is_empty() {
            fail!(
                "{}: `{}` cannot change while clld runs; change it back, or restart clld",
                self.paths.config.join(CONFIG).display(),
                changed.join("` and `")
            );
        }
        if folder.credentials.mac() != running.mac {
            fail!(
                "{} is for the MAC {}, but this host runs as {}; that needs a restart",
                self.paths.certificate().display(),
                folder.credentials.mac(),
                running.mac
            );
        }
        // The clock may be wrong, but not if the certificate in use agrees with it.
        let now = SystemTime::now();
        if let (None, Some(fault)) = (running.validity.fault(now), folder.validity.fault(now)) {
            fail!("{fault}");
        }
        let Some(link) = &network.link else { return Ok(()) };
        let mtu = new.link_mtu.unwrap_or(link.mtu);
        interface::usable_mtu(&link.name, mtu, &new.prefixed_addresses()).map(drop)
    }

    fn set_addresses(&self, addresses: &[IpNet]) -> Result<(), Error> {
        self.network.change(|network, _| network.set_addresses(addresses))
    }

    fn serve_metrics(&mut self, config: &Config) -> Result<(), Error> {
        if self.metrics.as_ref().map(metrics::Server::address) != config.metrics {
            self.metrics = None; // first, since the new address may overlap the old one
            self.metrics = config.metrics.map(metrics::Server::bind).transpose()?;
            self.start_metrics()?;
        }
        Ok(())
    }

    fn start_metrics(&self) -> Result<(), Error> {
        let Some(server) = &self.metrics else { return Ok(()) };
        let daemon = self.daemon.clone();
        server.serve(&self.supervisor, move || daemon.report())
    }
}

/// Root does not expect to be denied a file, so the message names the daemon's confinement.
fn explain_denial(error: Error) -> Error {
    if error.kind() != ErrorKind::FileAccessDenied {
        return error;
    }
    Error::new(format_args!(
        "{error}; clld reads only the folders that held its files when it started, so copy the \
         file there, or restart clld"
    ))
}

pub(super) fn notify(state: &[NotifyState<'_>]) {
    sd_notify::notify(state).unwrap_or_else(|error| warn!("cannot notify systemd: {error}"));
}
