//! The thread that reads the folder again. Either all of it takes effect, or none.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, SyncSender},
    time::{Duration, SystemTime},
};

use cll_pki::RevocationList;
use ipnet::IpNet;
use sd_notify::NotifyState;
use tracing::{info, warn};

use super::{
    Handle,
    keeper::SharedUpkeep,
    mailbox::{Change, Letter, Objection},
    privileges,
    report::About,
};
use crate::{
    Error, Paths,
    config::Config,
    error::{InFile, fail},
    folder::Folder,
    metrics,
    network::checks,
    paths::{CONFIG, REVOKED},
    threads::{self, lock},
    warnings::DAILY,
};

pub(crate) const RELOAD_WITHIN: Duration = Duration::from_secs(20);

/// How often the certificates' dates are compared with the clock, if nobody asks for a status.
const REVIEW_EVERY: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) enum Request {
    Reload(Option<SyncSender<Result<(), Error>>>),
    End,
}

pub(super) struct Reloader {
    pub(super) paths: Paths,
    pub(super) daemon: Handle,
    pub(super) upkeep: SharedUpkeep,
    pub(super) metrics: Option<metrics::Server>,
    pub(super) notifies_systemd: bool,
    /// What the folder held last. Peers may have sent later ones, which is no fault of the folder.
    pub(super) revocations: Vec<RevocationList>,
}

/// Dropping it ends the thread. It is not waited for, since a file may never answer.
#[derive(Debug)]
pub(super) struct Running(SyncSender<Request>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.try_send(Request::End);
    }
}

impl Reloader {
    pub(super) fn start(mut self, requests: Receiver<Request>) -> Result<Running, Error> {
        let running = Running(self.daemon.reloads.clone());
        threads::spawn("reload", &privileges::for_reload(&self.paths), move || {
            while lock(&self.upkeep).is_some() {
                match requests.recv_timeout(REVIEW_EVERY) {
                    Ok(Request::Reload(reply)) => {
                        let verdict = self.reload_and_report();
                        let _ = reply.map(|reply| reply.send(verdict));
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Ok(Request::End) | Err(RecvTimeoutError::Disconnected) => break,
                }
                let validity = self.daemon.about().validity.clone();
                validity.review(&self.daemon.warnings);
            }
        })?;
        Ok(running)
    }

    fn reload_and_report(&mut self) -> Result<(), Error> {
        if self.notifies_systemd
            && let Ok(now) = NotifyState::monotonic_usec_now()
        {
            notify(&[NotifyState::Reloading, now]);
        }
        let verdict = self.reload();
        let failure = verdict.as_ref().err();
        let failure =
            failure.map(|error| format!("the reload failed and changed nothing: {error}"));
        self.daemon.warnings.set("reload", failure, Duration::ZERO);
        if verdict.is_ok() {
            info!("reloaded {}", self.paths.config.display());
        }
        if self.notifies_systemd {
            notify(&[NotifyState::Ready]);
        }
        verdict
    }

    fn reload(&mut self) -> Result<(), Error> {
        let running = self.daemon.about().clone();
        let mut folder = Folder::load(&self.paths).map_err(explain_refusal)?;
        self.check(&running, &mut folder)?;
        let Folder { config, credentials, validity, revocations, exposed_key } = folder;
        let mut unseen = revocations.clone();
        unseen.retain(|list| self.revocations.iter().all(|seen| seen.der() != list.der()));
        let certificate = credentials.certificate().clone();

        let (old, new) = (running.config.prefixed_addresses(), config.prefixed_addresses());
        let apply = || {
            // The old addresses stay until nothing can fail any more.
            self.set_addresses(&[old.as_slice(), &new].concat())?;
            // A port that was taken at the start already must not hold up a ban or a renewal.
            let served = self.serve_metrics(&config);
            if config.metrics != running.config.metrics {
                served?;
            }
            let change = Change { config: config.clone(), credentials, revocations: unseen };
            let letter = |reply| Letter::Reconfigure(change.into(), reply);
            let Some(verdict) = self.daemon.mailbox.ask(letter) else { fail!("clld has stopped") };
            verdict.or_else(|objection| match objection {
                Objection::Config(error) => checks::blame(Err(error), &self.paths, &running.link),
                Objection::List(error) => Err(error).in_file(&self.paths.config.join(REVOKED)),
                Objection::Link(error) => Err(error),
            })
        };
        if let Err(error) = apply() {
            let undone = self.set_addresses(&old).and(self.serve_metrics(&running.config));
            undone.unwrap_or_else(|error| warn!("{error}"));
            return Err(error);
        }
        self.set_addresses(&new).unwrap_or_else(|error| warn!("{error}"));
        if let Some(upkeep) = lock(&self.upkeep).as_mut() {
            upkeep.takeover.pin(&config.protocol.legacy);
        }
        self.revocations = revocations;

        self.daemon.warnings.set("key", exposed_key, DAILY);
        if self.metrics.is_some() == config.metrics.is_some() {
            self.daemon.warnings.set("metrics", None, DAILY);
        }
        let mut about = self.daemon.about();
        (about.config, about.certificate, about.validity) = (config, certificate, validity);
        Ok(())
    }

    fn check(&self, running: &About, folder: &mut Folder) -> Result<(), Error> {
        let (old, new) = (&running.config, &folder.config);
        let is_elsewhere = new.interface.as_ref().is_some_and(|name| *name != running.link.name);
        let fixed = [
            ("interface", new.interface != old.interface && is_elsewhere),
            ("tap", new.tap != old.tap),
            ("offload", new.offload != old.offload),
            ("xdp", new.xdp != old.xdp),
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
        checks::check_mac(&self.paths, &running.link, folder.credentials.mac())?;
        // The clock may be wrong, but not if the certificate in use agrees with it.
        let now = SystemTime::now();
        if let (None, Some(fault)) = (running.validity.fault(now), folder.validity.fault(now)) {
            fail!("{fault}");
        }
        checks::fit_mtu(&mut folder.config, &running.link)
    }

    fn set_addresses(&self, addresses: &[IpNet]) -> Result<(), Error> {
        match lock(&self.upkeep).as_mut() {
            Some(upkeep) => upkeep.takeover.set_addresses(addresses),
            None => fail!("clld has stopped"),
        }
    }

    fn serve_metrics(&mut self, config: &Config) -> Result<(), Error> {
        if self.metrics.as_ref().map(metrics::Server::address) != config.metrics {
            self.metrics = None; // first, since the new address may overlap it
            self.metrics = config.metrics.map(metrics::Server::bind).transpose()?;
            self.metrics.iter().try_for_each(|server| server.serve(self.daemon.clone()))?;
        }
        Ok(())
    }
}

/// Root is not used to being refused a file.
fn explain_refusal(error: Error) -> Error {
    if !error.to_string().ends_with("(os error 13)") {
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
