//! `clld run`, and the watcher behind `--confirm-within`.

use std::{
    env,
    fs::File,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use cll_host::{Hints, Rollback, Startup};
use cll_linux::{Order, ServiceSignals, confine};
use tracing::{info, warn};

use crate::{Result, cli::Folder, log_to_stderr, print, report_down};

/// What the watcher prints once only SIGKILL can keep it from rolling back.
const ARMED: &str = "armed";

pub(crate) fn run(
    folder: &Folder,
    interface: Option<&str>,
    hints: Hints,
    confirm: Option<Duration>,
) -> Result {
    log_to_stderr();
    let signals = ServiceSignals::block()?;
    let checked = Startup::check_with_hints(&folder.paths(), interface, hints);
    let startup = checked.map_err(|error| match confirm {
        Some(_) => error, // no watcher would open it again
        None => cll_host::keep_closed(&folder.paths(), error),
    })?;
    let watcher =
        confirm.map(|time| start_watcher(folder, startup.interface(), time)).transpose()?;
    let started = startup.confine_process().notify_systemd().start();
    if started.is_err() && watcher.is_some() {
        warn!("the rollback stays armed; `clld down` does it now");
    }
    let daemon = started?;

    if let Some(mut watcher) = watcher {
        spawn("reaper", move || drop(watcher.wait()))?;
    }
    let handle = daemon.handle();
    spawn("signals", move || {
        while let Ok(Order::Reload) = signals.wait() {
            handle.request_reload();
        }
        handle.stop();
    })?;
    Ok(daemon.run()?)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result {
    thread::Builder::new().name(name.into()).spawn(|| {
        confine::keep_only(&[]).unwrap_or_else(|error| warn!("{error}"));
        work();
    })?;
    Ok(())
}

fn start_watcher(folder: &Folder, interface: &str, within: Duration) -> Result<Child> {
    let failed = |cause: &dyn ToString| {
        format!("cannot arm the rollback, so nothing was changed: {}", cause.to_string())
    };
    // The watcher gets none of our terminal's descriptors, or an SSH session would wait for it.
    let log = File::options().create(true).append(true).open(folder.paths().rollback_log());
    let mut watcher = Command::new(env::current_exe().map_err(|error| failed(&error))?)
        .arg("watch")
        .args(folder.as_argument())
        .arg(format!("--interface={interface}"))
        .arg(format!("--within={}", humantime::format_duration(within)))
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.map_or_else(|_| Stdio::null(), Stdio::from))
        .spawn()
        .map_err(|error| failed(&error))?;
    let answer = watcher.stdout.take().and_then(|out| BufReader::new(out).lines().next()?.ok());
    if answer.as_deref() != Some(ARMED) {
        let _ = watcher.wait();
        return Err(failed(&answer.unwrap_or_else(|| "the watcher ended".to_owned())).into());
    }
    Ok(watcher)
}

pub(crate) fn watch(folder: &Folder, interface: &str, within: Duration) -> Result {
    log_to_stderr();
    let signals = ServiceSignals::block()?;
    cll_linux::process::detach()?;
    let armed = Rollback::arm(&folder.paths(), interface, within);
    let rollback = armed.inspect_err(|error| _ = print(error.to_string()))?;
    // If the watcher is told to stop, as when its service stops, it rolls back at once.
    let stop = thread::spawn(move || while let Ok(Order::Reload) = signals.wait() {});
    print(ARMED)?;
    match rollback.watch(|| stop.is_finished())? {
        Some(down) => warn!("nobody confirmed, so {}", report_down(down)?),
        None => info!("the rollback was called off"),
    }
    Ok(())
}
