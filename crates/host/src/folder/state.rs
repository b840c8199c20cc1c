//! Writing to the state folder. A crash leaves a file's old contents or its new ones, never a part.

use std::{
    collections::BTreeMap,
    io::Write,
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex},
    thread::JoinHandle,
    time::Duration,
};

use cll_linux::confine::Capability;

use crate::{
    error::{Error, InFile},
    findings::{Findings, Kind, Source},
    threads::{Supervisor, lock},
};

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// The state folder.
#[derive(Debug, Clone)]
pub(crate) struct StateFolder(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// Held while writing, so that older contents never land on newer ones.
    disk: Mutex<()>,
}

#[derive(Debug, Default)]
struct Queue {
    /// Only the latest contents of each file wait, and the names are fixed in the code.
    files: BTreeMap<&'static str, Vec<u8>>,
    has_changed: bool,
    is_stopping: bool,
}

impl StateFolder {
    pub(crate) fn new(folder: &Path) -> Self {
        Self(Arc::new(Shared {
            folder: folder.to_owned(),
            queue: Mutex::default(),
            changed: Condvar::new(),
            disk: Mutex::default(),
        }))
    }

    /// Has the [`Writer`] write a file, in place of any contents that still wait for it. This
    /// never waits for the disk. A failure becomes a warning, and is tried again.
    pub(crate) fn write(&self, name: &'static str, bytes: Vec<u8>) {
        let mut queue = lock(&self.0.queue);
        queue.files.insert(name, bytes);
        queue.has_changed = true;
        self.0.changed.notify_one();
    }

    /// Writes a file, and waits until it is on the disk.
    pub(crate) fn write_now(&self, name: &'static str, bytes: &[u8]) -> Result<(), Error> {
        let _disk = lock(&self.0.disk);
        self.replace(name, bytes)?;
        lock(&self.0.queue).files.remove(name);
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let (path, draft) = (self.0.folder.join(name), self.0.folder.join(format!("{name}.new")));
        cll_pki::files::replace_via(&path, &draft, true, |file| file.write_all(bytes))
            .in_file(&path)
    }

    /// Returns why each file that still waits could not be written.
    fn flush(&self) -> Vec<Error> {
        let _disk = lock(&self.0.disk);
        let files = mem::take(&mut lock(&self.0.queue).files);
        let mut failures = Vec::new();
        for (name, bytes) in files {
            if let Err(error) = self.replace(name, &bytes) {
                lock(&self.0.queue).files.entry(name).or_insert(bytes);
                failures.push(error);
            }
        }
        failures
    }

    /// Waits for new contents, or until it is time to try again. Returns whether the writer is to stop.
    fn wait(&self) -> bool {
        let is_idle = |queue: &mut Queue| !queue.has_changed && !queue.is_stopping;
        drop(self.0.changed.wait_timeout_while(lock(&self.0.queue), RETRY_AFTER, is_idle));
        let mut queue = lock(&self.0.queue);
        queue.has_changed = false;
        queue.is_stopping
    }
}

/// The thread behind [`StateFolder::write`]. Dropping it writes what still waits.
#[derive(Debug)]
pub(crate) struct Writer {
    state: StateFolder,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(crate) fn start(
        state: &StateFolder,
        supervisor: &Supervisor,
        needs: &[Capability],
        findings: Findings,
    ) -> Result<Self, Error> {
        let folder = state.clone();
        let describe = |error: Error| {
            let message =
                format!("{error}; the file keeps its old contents until it can be written");
            Kind::StateNotSaved.problem(message)
        };
        let thread = supervisor.spawn("state", needs, move || {
            let mut is_stopping = false;
            while !is_stopping {
                is_stopping = folder.wait();
                findings.set(Source::StateFolder, folder.flush().into_iter().map(describe));
            }
        })?;
        Ok(Self { state: state.clone(), thread: Some(thread) })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&self.state.0.queue).is_stopping = true;
        self.state.0.changed.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_failure_is_named_and_the_latest_contents_outlast_it() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, findings) = (scratch.path().join("state"), Findings::default());
        let supervisor = Supervisor::new(cll_linux::Waker::new().unwrap());
        let state = StateFolder::new(&folder);
        (0..=200).for_each(|n| state.write("memory", vec![n]));
        state.write("interface.json", Vec::new());
        let writer = Writer::start(&state, &supervisor, &[], findings.clone()).unwrap();
        let complaint = (0..3000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            <[_; 2]>::try_from(findings.list()).ok()
        });
        let [first, second] = complaint.unwrap().map(|finding| finding.message);
        assert!(first.contains("state/interface.json: No such file"));
        assert!(second.contains("state/memory: No such file"));

        fs::create_dir(&folder).unwrap();
        drop(writer);
        assert_eq!(fs::read(folder.join("memory")).unwrap(), [200]);
        assert_eq!((findings.list().len(), fs::read_dir(&folder).unwrap().count()), (0, 2));
    }
}
