//! Writing to the state folder. A crash leaves a file's old contents or its new ones, never a part.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    mem,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex},
    thread::JoinHandle,
    time::Duration,
};

use cll_linux::confine::Capability;

use crate::{
    Error,
    error::InFile,
    threads::{self, lock},
    warnings::{HOURLY, Warnings},
};

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// The state folder.
#[derive(Debug, Clone)]
pub(crate) struct State(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    queue: Mutex<Queue>,
    news: Condvar,
    /// Held while writing, so that older contents never land on newer ones.
    disk: Mutex<()>,
}

#[derive(Debug, Default)]
struct Queue {
    /// Only the latest contents of each file wait, and the names are fixed in the code.
    files: BTreeMap<&'static str, Vec<u8>>,
    has_news: bool,
    is_over: bool,
}

impl State {
    pub(crate) fn new(folder: &Path) -> Self {
        Self(Arc::new(Shared {
            folder: folder.to_owned(),
            queue: Mutex::default(),
            news: Condvar::new(),
            disk: Mutex::default(),
        }))
    }

    /// Has the [`Writer`] write a file, in place of any contents that still wait for it. This
    /// never waits for the disk. A failure becomes a warning, and is tried again.
    pub(crate) fn write(&self, name: &'static str, bytes: Vec<u8>) {
        let mut queue = lock(&self.0.queue);
        queue.files.insert(name, bytes);
        queue.has_news = true;
        self.0.news.notify_one();
    }

    /// Writes a file, and waits until it is on the disk.
    pub(crate) fn write_now(&self, name: &'static str, bytes: &[u8]) -> Result<(), Error> {
        let _disk = lock(&self.0.disk);
        self.replace(name, bytes)?;
        lock(&self.0.queue).files.remove(name);
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let folder = &self.0.folder;
        let (path, draft) = (folder.join(name), folder.join(format!("{name}.new")));
        let write = || -> io::Result<()> {
            // A new file, so that no link that was left here is followed.
            let _ = fs::remove_file(&draft);
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(folder)?.sync_all()
        };
        write().inspect_err(|_| _ = fs::remove_file(&draft)).in_file(&path)
    }

    /// Returns why each file that still waits could not be written.
    fn flush(&self) -> BTreeMap<&'static str, Error> {
        let _disk = lock(&self.0.disk);
        let files = mem::take(&mut lock(&self.0.queue).files);
        let mut failures = BTreeMap::new();
        for (name, bytes) in files {
            if let Err(error) = self.replace(name, &bytes) {
                lock(&self.0.queue).files.entry(name).or_insert(bytes);
                failures.insert(name, error);
            }
        }
        failures
    }

    /// Waits for news, or until it is time to try again. Returns whether this is the end.
    fn wait(&self) -> bool {
        let is_idle = |queue: &mut Queue| !queue.has_news && !queue.is_over;
        drop(self.0.news.wait_timeout_while(lock(&self.0.queue), RETRY_AFTER, is_idle));
        let mut queue = lock(&self.0.queue);
        queue.has_news = false;
        queue.is_over
    }
}

/// The thread behind [`State::write`]. Dropping it writes what still waits.
#[derive(Debug)]
pub(crate) struct Writer {
    state: State,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(crate) fn start(
        state: &State,
        needs: &[Capability],
        warnings: Warnings,
    ) -> Result<Self, Error> {
        let own = state.clone();
        let thread = threads::spawn("state", needs, move || {
            let mut failures = BTreeMap::new();
            loop {
                let is_over = own.wait();
                let earlier = mem::replace(&mut failures, own.flush());
                // Each file is a topic of its own, so that one's failure does not hide another's.
                for name in earlier.keys().chain(failures.keys()) {
                    let message = failures.get(name).map(|error| {
                        format!("{error}; the file keeps its old contents until it can be written")
                    });
                    warnings.set(name, message, HOURLY);
                }
                if is_over {
                    break;
                }
            }
        })?;
        Ok(Self { state: state.clone(), thread: Some(thread) })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&self.state.0.queue).is_over = true;
        self.state.0.news.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_is_named_and_the_latest_contents_outlast_it() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, warnings) = (scratch.path().join("state"), Warnings::default());
        let state = State::new(&folder);
        (0..=200).for_each(|n| state.write("memory", vec![n]));
        state.write("interface.json", Vec::new());
        let writer = Writer::start(&state, &[], warnings.clone()).unwrap();
        let complaint = (0..3000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            <[String; 2]>::try_from(warnings.list()).ok()
        });
        let [first, second] = complaint.unwrap();
        assert!(first.contains("state/interface.json: No such file"));
        assert!(second.contains("state/memory: No such file"));

        fs::create_dir(&folder).unwrap();
        drop(writer);
        assert_eq!(fs::read(folder.join("memory")).unwrap(), [200]);
        assert_eq!((warnings.list().len(), fs::read_dir(&folder).unwrap().count()), (0, 2));
    }
}
