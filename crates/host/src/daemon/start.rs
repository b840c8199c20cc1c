//! Starting up: first every check, then the takeover, then the threads.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    sync::{Arc, Mutex, mpsc},
};

use cll_linux::{
    Firewall, Link, LinkChanges, Netlink, PacketRing, Waker, confine, offload::Offloads,
};
use cll_pki::RevocationList;
use cll_proto::{Endpoint, Guests, Mode};
use sd_notify::NotifyState;
use tracing::{info, warn};

use super::{
    guests::refusals,
    handle::Handle,
    link_monitor::LinkMonitor,
    main_loop::{Daemon, Services},
    messages::{MainThread, Request},
    privileges, renewal,
    report::HostState,
    requests::{self, RequestHandler},
    site::SiteInbox,
};
use crate::{
    control::{request::Change, server::Server, watcher},
    datapath::{
        engine::{Engine, Sinks, read_clocks},
        group_sets::GroupSets,
        sizes,
        worker::Worker,
    },
    error::{Error, fail},
    findings::{Finding, Findings, Kind, Source},
    folder::{
        self, Folder,
        config::Config,
        paths::{CONFIG, Paths},
        saved_state::{self, GuestStates},
        site::Site,
        state::{StateFolder, Writer},
        validity::Validity,
    },
    metrics,
    network::{
        interface,
        survey::{Hints, Survey},
        takeover::Plan,
        wanted::Wanted,
    },
    threads::Supervisor,
};

const MAX_WAITING_REQUESTS: usize = 8;
/// Assumed for an interface that has not appeared yet.
const USUAL_MTU: u32 = 1500;

/// A daemon that has passed every check, and has not touched the host's network yet.
#[derive(Debug)]
pub struct Startup {
    paths: Paths,
    config: Config,
    validity: Validity,
    revocations: Vec<RevocationList>,
    site: Site,
    exposed_key: Option<Finding>,
    guests: folder::guests::Guests,
    digests: BTreeMap<String, String>,
    wanted: Wanted,
    endpoint: Endpoint,
    interface: String,
    /// The interface, with the MTU that it is to have, and a ring for each worker. `None` if the
    /// daemon has to wait for it.
    link: Option<(Link, Vec<PacketRing>)>,
    plan: Plan,
    /// An error here is the disk's, and must not leave the interface open.
    lock: Result<File, Error>,
    confines: bool,
    notifies_systemd: bool,
}

impl Daemon {
    /// Checks the files and the interface, and only then closes the interface and moves its
    /// addresses and routes. [`Startup`] does the same in two steps, with more choices.
    pub fn start(paths: &Paths, interface: Option<&str>) -> Result<Self, Error> {
        Startup::check(paths, interface)?.start()
    }
}

impl Startup {
    /// Checks the files and the interface. Without `interface`, it is the one in the config.
    ///
    /// An interface that is absent is waited for, if the config names it, if it was protected
    /// before, or if systemd has started this process. Otherwise its name is taken for a mistake.
    pub fn check(paths: &Paths, interface: Option<&str>) -> Result<Self, Error> {
        Self::check_with_hints(paths, interface, Hints::default())
    }

    #[doc(hidden)] // no part of the API
    pub fn check_with_hints(
        paths: &Paths,
        interface: Option<&str>,
        hints: Hints,
    ) -> Result<Self, Error> {
        let Folder {
            mut config,
            credentials,
            validity,
            revocations,
            site,
            exposed_key,
            guests,
            digests,
        } = Folder::load(paths)?;
        let Some(name) = interface.map(str::to_owned).or_else(|| config.interface.clone()) else {
            fail!(
                "no interface is named; give --interface, or set it in {}",
                paths.config.join(CONFIG).display()
            );
        };

        let is_expected =
            config.interface.as_ref() == Some(&name) || env::var_os("NOTIFY_SOCKET").is_some();
        let survey = Survey::new(&mut Netlink::open()?, paths, hints)?;
        let sought = survey.identify(&config, &name, credentials.mac());
        let link = survey.locate(sought, is_expected)?;
        config.bridge = survey.bridge(&config, link.as_ref());
        if config.bridge.is_some() && !config.offload {
            fail!(
                "`offload = false` would let a guest forge its MAC; take it out to serve a bridge"
            );
        }
        let wanted = Wanted::new(&config, &credentials, &guests.list);
        let Some(lock) = paths.lock().transpose() else {
            fail!("a clld is running for {} already; see `clld status`", paths.config.display());
        };
        link.iter().try_for_each(|link| survey.check_layout(paths, link, &wanted))?;
        interface::check_ipv6(&config)?;
        let mtu = config.link_mtu.or(link.as_ref().map(|link| link.mtu)).unwrap_or(USUAL_MTU);
        config.protocol.link_mtu = interface::usable_mtu(&name, mtu, &wanted.addresses)?;
        let endpoint = Endpoint::new(read_clocks(), config.protocol.clone(), credentials);
        let open_rings = |mut link: Link| {
            link.mtu = config.protocol.link_mtu.into();
            sizes::open_rings(&link, config.workers(), config.bridge.is_some())
                .map(|rings| (link, rings))
        };
        Ok(Self {
            endpoint: interface::explain(endpoint, paths, &name)?,
            plan: Plan::new(paths, &config, (sought, &wanted), link.as_ref())?,
            interface: link.as_ref().map_or(name, |link| link.name.clone()),
            link: link.map(open_rings).transpose()?,
            paths: paths.clone(),
            config,
            validity,
            revocations,
            site,
            exposed_key,
            guests,
            digests,
            wanted,
            lock,
            confines: false,
            notifies_systemd: false,
        })
    }

    /// The name of the interface that it will take.
    pub fn interface(&self) -> &str {
        &self.interface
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
        let Self { paths, config, mut endpoint, mut plan, notifies_systemd, .. } = self;
        let files = self.lock.and_then(|lock| Ok((lock, Server::bind(&paths)?)));
        let (lock, control) = files.map_err(|error| plan.close_only(error))?;
        let now = read_clocks();
        saved_state::restore(&paths, &mut endpoint, now).map_err(|error| plan.close_only(error))?;
        // The folder's lists may be older than those that the LAN has sent since.
        self.revocations.iter().for_each(|list| _ = endpoint.add_revocations(now, list.clone()));

        self.site.policy.iter().for_each(|policy| _ = endpoint.add_policy(now, policy));
        let mut saved = GuestStates::load(&paths).map_err(|error| plan.close_only(error))?;
        let (mut guests, mut guest_findings) =
            (Guests::new(config.bridge.is_some()), self.guests.findings_for(&config));
        guest_findings.extend(refusals(guests.set(
            &mut endpoint,
            now,
            self.guests.credentials,
            |mac| saved.take(mac),
        )));
        let (changes, firewall) = (LinkChanges::with_routes()?, Firewall::open()?);
        let (waker, state) = (Waker::new()?, StateFolder::new(&paths.state));
        let (reconciler, queues) = plan.carry_out(&state, &config, self.wanted)?;
        watcher::pending(&paths).inspect(|pending| warn!("{}", pending.message));
        let findings = Findings::default();
        let metrics = bind_metrics(&config, &findings);
        if self.confines {
            privileges::confine(&paths)?;
        }

        let host = HostState {
            config: config.clone(),
            certificate: endpoint.credentials().certificate().clone(),
            mac: endpoint.credentials().mac(),
            validity: self.validity,
            site: self.site,
            guests: self.guests.list.into(),
            digests: self.digests,
            network: reconciler.state(),
            offload: queues.iter().all(|tap| tap.offloads() != Offloads::None),
            workers: queues.len() as u8,
        };
        let (greeting, worker_count) = (greeting(&host), host.workers);
        let (main_thread, inbox) = MainThread::new(waker.clone());
        let (requests, request_queue) = mpsc::sync_channel(MAX_WAITING_REQUESTS);
        let (host, netlink) = (Arc::new(Mutex::new(host)), Arc::new(Mutex::new(Netlink::open()?)));
        let handle = Handle { main_thread, requests, host, findings: findings.clone(), netlink };
        findings.set(Source::Keys, self.exposed_key);
        findings.set(Source::Guests, guest_findings);
        handle.check_certificates();

        let supervisor = Supervisor::new(waker.clone());
        let workers = queues.into_iter().map(|tap| Worker::new(tap, &supervisor));
        let workers = workers.collect::<Result<_, _>>()?;
        let writer = Writer::start(&state, &supervisor, &privileges::for_state(&paths), findings)?;
        let groups = GroupSets::start(&supervisor, &config.tap, handle.findings.clone())?;
        let site_inbox = SiteInbox::new(paths.clone(), handle.clone(), state.clone());
        let requests = handle.requests.clone();
        // If the queue is full, the periodic refresh catches up.
        let on_site_news = move || _ = requests.try_send(Request::Change(Change::Refresh, None));
        let sinks = Sinks { state, groups, on_site_news: Box::new(on_site_news) };
        let engine = Engine::start(
            (endpoint, guests),
            sinks,
            config.cpu_percent,
            &supervisor,
            waker.clone(),
        )?;
        renewal::start(&supervisor, paths.clone(), handle.clone())?;
        control.serve(&supervisor, handle.clone())?;
        let network = (reconciler, changes, firewall);
        let link_monitor = LinkMonitor::start(&supervisor, network, handle.clone(), paths.clone())?;
        let request_handler = RequestHandler {
            paths: paths.clone(),
            daemon: handle.clone(),
            network: link_monitor.0.clone(),
            supervisor: supervisor.clone(),
            metrics,
            notifies_systemd,
            revocations: self.revocations,
            inbox: site_inbox,
        };
        let services = Services {
            _control: control,
            _requests: request_handler.start(request_queue)?,
            _writer: writer,
            _lock: lock,
        };
        let mut daemon = Daemon::new(
            engine,
            workers,
            (handle, inbox, waker),
            supervisor,
            link_monitor,
            services,
        );
        if let Some((link, mut rings)) = self.link {
            // The TAP may have fewer queues than were asked for.
            if rings.len() != usize::from(worker_count) {
                rings = sizes::open_rings(&link, worker_count, config.bridge.is_some())?;
            }
            interface::explain(daemon.attach(link, rings), &paths, &self.interface)?;
            daemon.follow_plaintext_setting()?;
        }
        if self.confines {
            confine::keep_only(privileges::NETWORK)?;
        }

        info!("{greeting}");
        if config.protocol.mode != Mode::Enforce {
            warn!("the mode is {}, so plaintext passes", config.protocol.mode);
        }
        if notifies_systemd {
            requests::notify(&[NotifyState::Ready]);
        }
        Ok(daemon)
    }
}

/// A port that is taken is only a finding: it must not keep a host off the network.
fn bind_metrics(config: &Config, findings: &Findings) -> Option<metrics::Server> {
    let bound = metrics::Server::bind(config.metrics?);
    bound
        .map_err(|error| findings.set(Source::Metrics, [Kind::MetricsNotServed.problem(error)]))
        .ok()
}

fn greeting(host: &HostState) -> String {
    let (tap, interface) = (&host.network.tap, &host.network.interface);
    let state = if host.network.link.is_some() { "is up on" } else { "is waiting for" };
    let addresses: String = host.config.addresses.iter().map(|net| format!("{net}, ")).collect();
    let name = host.certificate.name();
    let bridge = host.config.bridge.as_ref().map(|bridge| format!(", in its place on {bridge}"));
    format!(
        "{} {state} {interface} as {name}: {addresses}MTU {}{}",
        tap.name,
        tap.mtu,
        bridge.unwrap_or_default()
    )
}
