use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, SystemTime},
};

use cll_beacon::{Folder, FolderConfig, Server, ServerConfig};
use tempfile::TempDir;

/// A beacon server that answers requests on loopback until it is dropped.
#[derive(Debug)]
pub struct BeaconServer {
    /// Where it answers.
    pub address: SocketAddr,
    /// Its CA's certificate.
    pub trust: PathBuf,
    stop: Arc<AtomicBool>,
    _folder: TempDir,
}

impl BeaconServer {
    /// With a new beacon every `period`.
    pub fn start(period: Duration) -> Self {
        let (folder, stop) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
        let (mut schedule, mut transports) = (FolderConfig::default(), ServerConfig::default());
        (schedule.period, schedule.span) = (period, 1000 * period);
        transports.unicast.push(([127, 0, 0, 1], 0).into());
        let keys = Folder::create(folder.path(), &schedule, SystemTime::now()).unwrap();
        let server = Server::bind(keys, &transports).unwrap();
        let (address, stopped) = (server.unicast_addresses()[0], Arc::clone(&stop));
        thread::spawn(move || server.run(&stopped));
        Self { address, trust: Folder::trust_file(folder.path()), stop, _folder: folder }
    }
}

impl Drop for BeaconServer {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}
