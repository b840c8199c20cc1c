//! The author's wizard: a page on loopback that drives [`solve`](crate::solve).

mod api;
mod run;
mod saved;
mod state;
mod view;

use std::{
    fmt,
    fs::File,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use maud::{DOCTYPE, html};
use tokio::sync::Notify;

use self::{api::Wizard, state::State};
use crate::{
    disk,
    error::{InFile, Result},
    sync::lock,
    token,
    web::{Limits, Listener},
};

const LAUNCHER: &str = "open-the-wizard.html";

/// Where and how a [`Gui`] works.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GuiOptions {
    /// Documents, proofs, receipts and the author's choices are kept below it.
    pub folder: PathBuf,
    /// The port on 127.0.0.1: 0, for any free one, unless changed.
    pub port: u16,
    /// A file of CA certificates, one of which must vouch for the puzzle.
    pub trust: Option<PathBuf>,
    /// Asks the system not to sleep while it solves. On unless changed.
    pub keep_awake: bool,
}

impl GuiOptions {
    /// Takes any puzzle that is intact.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), port: 0, trust: None, keep_awake: true }
    }
}

/// The wizard. Only a page that was opened by [`Self::url`] can drive it.
pub struct Gui {
    listener: Listener,
    wizard: Arc<Wizard>,
    launcher: PathBuf,
    /// Held by the first wizard in a folder, which alone resumes the work that was running there.
    lock: Option<File>,
}

impl Gui {
    /// Opens the socket.
    pub fn bind(mut options: GuiOptions) -> Result<Self> {
        options.trust.as_deref().map(cll_pki::TrustBundle::load).transpose()?;
        options.folder = std::path::absolute(&options.folder).in_file(&options.folder)?;
        disk::private_folder(&options.folder)?;
        disk::protect_secrets_in(&options.folder)?;
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, options.port).into(), None)?;
        let (lock, launcher) = (disk::try_lock(&options.folder)?, options.folder.join(LAUNCHER));
        let (address, token) = (listener.address, token::generate()?);
        let wizard =
            Wizard { address, token, state: Mutex::new(State::new(options)), quit: Notify::new() };
        let gui = Self { listener, wizard: Arc::new(wizard), launcher, lock };
        if gui.is_first() {
            let page = html! {
                (DOCTYPE)
                meta http-equiv="refresh" content={ "0; url=" (gui.url()) };
                a href=(gui.url()) { "Open the wizard" }
            };
            // The printed link works without it.
            if let Err(error) = cll_pki::files::replace(&gui.launcher, page.into_string(), true) {
                tracing::warn!("{error}");
            }
        }
        Ok(gui)
    }

    /// The address to open. The secret is in its fragment, which browsers send to nobody.
    pub fn url(&self) -> String {
        format!("{}#{}", self.listener.url(), self.wizard.token)
    }

    /// Whether no other wizard was running in the same folder.
    #[doc(hidden)] // no part of the API
    pub fn is_first(&self) -> bool {
        self.lock.is_some()
    }

    /// A private file that leads a browser to the folder's first wizard. Hand this to a browser in
    /// place of [`Self::url`], since other users can read a program's arguments.
    pub fn launcher(&self) -> &Path {
        &self.launcher
    }

    /// Resumes the work that was running in the folder, and serves on a runtime of its own until
    /// the author quits.
    pub fn run(self) -> Result {
        if self.is_first()
            && let Err(error) = lock(&self.wizard.state).restore()
        {
            tracing::warn!("cannot go on where the wizard last was: {error}");
        }
        // No rate limit, since another site in the author's browser could use one up.
        let limits = Limits { requests_per_minute: u32::MAX, trusted_proxies: Vec::new() };
        self.listener.run(api::routes(self.wizard.clone()), limits, self.wizard.quit.notified())
    }
}

impl fmt::Debug for Gui {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gui").field("address", &self.listener.address).finish_non_exhaustive()
    }
}
