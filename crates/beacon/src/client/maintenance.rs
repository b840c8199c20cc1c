//! The client's tasks that need no network.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::{task, time::sleep};

use super::Shared;
use crate::{Error, Now, Package};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const FILE_INTERVAL: Duration = Duration::from_secs(1);

/// Verifies what the verifier has observed, and notices when time alone changes the status.
pub(super) async fn run_checks(shared: Arc<Shared>) {
    loop {
        shared.publish();
        let check = shared.verifier().poll_check(Now::read());
        let Some(check) = check else {
            sleep(CHECK_INTERVAL).await;
            continue;
        };
        // One check takes a fraction of a millisecond: less than a trip to the blocking pool.
        let checked = check.run();
        let outcome = shared.verifier().handle_checked(checked);
        if let Err(error) = outcome {
            shared.report(error);
        }
        task::yield_now().await;
    }
}

/// A file's time and length, or `None` if it cannot be examined.
type Version = Option<(Option<SystemTime>, u64)>;

#[derive(Debug)]
pub(super) struct PackageFile {
    path: PathBuf,
    last_read: Option<Version>,
}

impl PackageFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, last_read: None }
    }

    /// Installs the file, unless it has not changed.
    pub(super) async fn refresh(&mut self, shared: &Shared) -> Result<(), Error> {
        let (path, last_read) = (self.path.clone(), self.last_read);
        let read = task::spawn_blocking(move || {
            let version = fs::metadata(&path).ok().map(|file| (file.modified().ok(), file.len()));
            (Some(version) != last_read).then(|| (version, Package::load(&path)))
        });
        let read = read.await.map_err(|cause| Error::io("read the package", cause.into()))?;
        let Some((version, package)) = read else { return Ok(()) };
        self.last_read = Some(version);
        shared.verifier().install(Now::read(), package?).map_err(|error| error.in_file(&self.path))
    }

    pub(super) async fn follow(mut self, shared: Arc<Shared>) {
        loop {
            sleep(FILE_INTERVAL).await;
            if let Err(error) = self.refresh(&shared).await {
                tracing::warn!("{error}");
            }
        }
    }
}
