//! Starting up: first every check, then the takeover, then the threads.

use std::{
    fs::File,
    iter,
    sync::{Arc, Mutex, mpsc},
};

use cll_linux::{Link, LinkChanges, Netlink, PacketRing, Waker, confine, offload::Offloads};
use cll_pki::RevocationList;
use cll_proto::{ETHERTYPE, Endpoint, Mode, OVERHEAD};
use sd_notify::NotifyState;
use tracing::{info, warn};

use super::{
    Daemon, Handle,
    keeper::Keeper,
    mailbox::Mailbox,
    privileges, read_clocks,
    reload::{self, Reloader},
    report::About,
};
use crate::{
    Error, Paths,
    admin::rollback,
    config::Config,
    control::server as control,
    datapath::{
        engine::Engine, event_log::EventLog, failures::Failures, job_runner::JobRunner,
        worker::DataPath, workers::Lanes,
    },
    error::fail,
    folder::Folder,
    folder::{
        saved_state,
        state::{State, Writer},
    },
    metrics,
    network::{LinkState, Plan, Upkeep, checks},
    paths::CONFIG,
    validity::Validity,
    warnings::{DAILY, Warnings},
};

const MAX_WAITING_RELOADS: usize = 8;

/// A daemon that has passed every check, and has not touched the host's network yet.
#[derive(Debug)]
pub struct Startup {
    paths: Paths,
    config: Config,
    validity: Validity,
    revocations: Vec<RevocationList>,
    exposed_key: Option<String>,
    endpoint: Endpoint,
    link: Link,
    plan: Plan,
    rings: Vec<PacketRing>,
    /// An error here is the disk's, and must not leave the interface open.
    lock: Result<File, Error>,
    confines: bool,
    notifies_systemd: bool,
}

impl Startup {
    /// Checks the files and the interface. Without `interface`, it is the one in the config.
    pub fn check(paths: &Paths, interface: Option<&str>) -> Result<Self, Error> {
        let Folder { mut config, credentials, validity, revocations, exposed_key } =
            Folder::load(paths)?;
        let Some(name) = interface.or(config.interface.as_deref()) else {
            fail!(
                "no interface is named; give --interface, or set it in {}",
                paths.config.join(CONFIG).display()
            );
        };
        let mut netlink = Netlink::open()?;
        let mut link = checks::find_link(&mut netlink, name)?;
        let Some(lock) = paths.lock().transpose() else {
            fail!("a clld is running for {} already; see `clld status`", paths.config.display());
        };
        checks::check_kind(&mut netlink, &link)?;
        checks::check_mac(paths, &link, credentials.mac())?;
        checks::check_ipv6(&config)?;
        checks::fit_mtu(&mut config, &link)?;
        link.mtu = config.protocol.link_mtu.into();
        Ok(Self {
            endpoint: checks::new_endpoint(paths, &config, credentials, &link)?,
            plan: Plan::new(paths, &link, &config)?,
            rings: PacketRing::open_many(&link, ETHERTYPE, config.workers())?,
            paths: paths.clone(),
            config,
            validity,
            revocations,
            exposed_key,
            link,
            lock,
            confines: false,
            notifies_systemd: false,
        })
    }

    /// The name of the interface that it will take.
    pub fn interface(&self) -> &str {
        &self.link.name
    }

    /// Has [`start`](Self::start) give up, for good, every capability and file that the daemon
    /// does not need. This is for a process that does nothing else and has only one thread so far.
    #[must_use]
    pub fn confine_process(self) -> Self {
        Self { confines: true, ..self }
    }

    /// Has the daemon tell systemd, if that started it, when it is ready and when it reloads.
    #[must_use]
    pub fn notify_systemd(self) -> Self {
        Self { notifies_systemd: true, ..self }
    }

    /// Closes the interface, and moves its addresses and routes to the TAP.
    pub fn start(self) -> Result<Daemon, Error> {
        let Self { paths, config, mut endpoint, link, mut plan, notifies_systemd, .. } = self;
        let files = self.lock.and_then(|lock| Ok((lock, control::Server::bind(&paths)?)));
        let (lock, control) = files.map_err(|error| plan.close_only(&paths, error))?;
        let now = read_clocks();
        saved_state::restore(&paths, &mut endpoint, now)
            .map_err(|error| plan.close_only(&paths, error))?;
        // The folder's may be older than what the LAN has sent since.
        self.revocations.iter().for_each(|list| _ = endpoint.add_revocations(now, list.clone()));
        let (waker, changes, state) =
            (Waker::new()?, LinkChanges::open()?, State::new(&paths.state));

        let mtu = link.mtu - OVERHEAD as u32;
        let (takeover, queues) = plan.carry_out(&paths, &state, &config, mtu)?;
        let workers = queues.len() as u8;
        let rings = match self.rings.len() == queues.len() {
            true => self.rings,
            false => PacketRing::open_many(&link, ETHERTYPE, workers)?,
        };
        rollback::warning(&paths).inspect(|pending| warn!("{pending}"));
        // A port that is taken must not keep a host off the network.
        let (metrics, warnings) = (config.metrics.map(metrics::Server::bind), Warnings::default());
        let unbound = metrics.as_ref().and_then(|bound| bound.as_ref().err());
        warnings.set("metrics", unbound.map(Error::to_string), DAILY);
        let metrics = metrics.and_then(Result::ok);
        if self.confines {
            privileges::confine(&paths)?;
        }

        warnings.set("key", self.exposed_key, DAILY);
        self.validity.review(&warnings);
        let credentials = endpoint.credentials();
        let about = About {
            config: config.clone(),
            certificate: credentials.certificate().clone(),
            mac: credentials.mac(),
            validity: self.validity,
            link: link.clone(),
            link_state: LinkState::Up,
            offload: queues.iter().all(|tap| tap.offloads() != Offloads::None),
            workers,
        };
        let (mailbox, inbox) = Mailbox::new(waker.clone());
        let (reloads, requests) = mpsc::sync_channel(MAX_WAITING_RELOADS);
        let handle = Handle { mailbox, reloads, about: Arc::new(Mutex::new(about)), warnings };

        let mut data_paths =
            iter::zip(queues, rings).map(DataPath::new).collect::<Result<Vec<_>, _>>()?;
        let mut data_path = data_paths.remove(0);
        data_path.lead(link.clone(), config.xdp);
        for path in data_paths.iter_mut().chain([&mut data_path]) {
            path.admit_plaintext(config.protocol.has_plaintext())?;
        }
        let writer =
            Writer::start(&state, &privileges::for_state(&paths), handle.warnings.clone())?;
        let upkeep = Upkeep::new(takeover, credentials.mac(), link.mtu);
        let keeper = Keeper::start(upkeep, changes, handle.clone())?;
        control.serve(handle.clone())?;
        metrics.iter().try_for_each(|server| server.serve(handle.clone()))?;
        let upkeep = Arc::clone(&keeper.upkeep);
        let reloader = Reloader {
            paths,
            daemon: handle.clone(),
            upkeep,
            metrics,
            notifies_systemd,
            revocations: self.revocations,
        };
        let name = credentials.certificate().name().to_owned();
        let engine = Engine {
            endpoint,
            jobs: JobRunner::start(handle.mailbox.clone(), config.cpu_percent)?,
            event_log: EventLog::start()?,
            failures: Failures::default(),
            state,
            has_bursting_lane: false,
            now,
        };
        let daemon = Daemon {
            inbox,
            lanes: Lanes::default(),
            engine: Arc::new(Mutex::new(engine)),
            addresses: config.addresses.iter().map(|address| address.ip()).collect(),
            data_path,
            other_paths: data_paths,
            waker,
            handle,
            _control: control,
            _reloader: reloader.start(requests)?,
            _keeper: keeper,
            _writer: writer,
            _lock: lock,
        };
        if self.confines {
            confine::keep_only(privileges::NETWORK)?;
        }

        let addresses: String = config.addresses.iter().map(|net| format!("{net}, ")).collect();
        info!("{} is up on {} as {name}: {addresses}MTU {mtu}", config.tap, link.name);
        if config.protocol.mode != Mode::Enforce {
            warn!("the mode is {}, so plaintext passes", config.protocol.mode);
        }
        if notifies_systemd {
            reload::notify(&[NotifyState::Ready]);
        }
        Ok(daemon)
    }
}
