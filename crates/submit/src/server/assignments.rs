//! The assignments that a server has open, and which of them a request is for.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use axum::{
    RequestPartsExt,
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use cll_pki::PrivateKey;

use super::{Service, sign_in};
use crate::{
    Course, Term, Time, disk,
    error::{InFile, Kind, Result, invalid},
    store::Store,
    sync::lock,
    term::{self, folder_name},
    web::{self, Failure},
};

/// The service's own routes, which an assignment's folder therefore cannot be named.
const RESERVED_NAMES: [&str; 7] =
    ["admin", "downloads", "login", "logout", "style.css", "submissions", "upload.js"];

pub(super) struct Assignment {
    pub(super) course: Course,
    /// The assignment's path below the service's root: empty, or a segment and a slash.
    pub(super) path: String,
    /// Where documents lie until they are whole.
    pub(super) incoming: PathBuf,
    pub(super) receipt_key: PrivateKey,
    /// The token in the assignment's own `admin.token`, which scripts may go on using in a term.
    pub(super) admin_token: String,
    store: Arc<tokio::sync::Mutex<Store>>,
    is_heartbeat_failing: AtomicBool,
    _lock: File,
}

impl Assignment {
    fn open(course: Course, path: String) -> Result<Self> {
        let (receipt_key, admin_token) =
            (course.receipt_key()?, sign_in::read_token(&course.folder)?);
        let store = Store::open(&course)?;
        let (_lock, incoming) = (disk::lock(&store.folder)?, store.folder.join("incoming"));
        if incoming.exists() {
            fs::remove_dir_all(&incoming).in_file(&incoming)?;
        }
        disk::private_folder(&incoming)?;
        // Serving goes on, since stopping would lock out everyone else as well.
        for report in store.reports()?.iter().filter(|it| it.size.is_some() && it.awaits_file()) {
            tracing::error!(
                "{} is missing or cut short: it is {} by {}; restore it, or have it sent again. \
                 Copy a folder that is being served with `osrtlp backup`",
                store.document_path(report.sha256.as_deref().unwrap_or_default()).display(),
                report.file,
                report.author.as_deref().unwrap_or_default()
            );
        }
        let (store, is_heartbeat_failing) = (Arc::new(store.into()), AtomicBool::default());
        Ok(Self {
            course,
            path,
            incoming,
            receipt_key,
            admin_token,
            store,
            is_heartbeat_failing,
            _lock,
        })
    }

    /// Waits for the store without holding a thread, and then runs `work` on one.
    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone().lock_owned().await;
        web::blocking(move || work(&store)).await
    }

    pub(super) fn name(&self) -> &str {
        self.course.puzzle().name.as_str()
    }
}

pub(super) struct Assignments {
    /// The term's folder, unless one assignment is served alone.
    term: Option<PathBuf>,
    /// By the name of the folder.
    open: Mutex<BTreeMap<String, Arc<Assignment>>>,
    /// The errors that the last search for new assignments logged. The lock also keeps two
    /// searches apart.
    logged: Mutex<HashSet<String>>,
}

impl Assignments {
    pub(super) fn one(course: Course) -> Result<Self> {
        let open = [(String::new(), Arc::new(Assignment::open(course, String::new())?))];
        Ok(Self { term: None, open: Mutex::new(open.into()), logged: Mutex::default() })
    }

    pub(super) fn of_term(term: &Term) -> Result<Self> {
        let all = Self {
            term: Some(term.folder.clone()),
            open: Mutex::default(),
            logged: Mutex::default(),
        };
        term.some_assignments()?.into_iter().try_for_each(|course| all.add(course).map(drop))?;
        Ok(all)
    }

    pub(super) fn is_term(&self) -> bool {
        self.term.is_some()
    }

    fn add(&self, course: Course) -> Result<Arc<Assignment>> {
        let name = folder_name(&course.folder);
        if RESERVED_NAMES.contains(&name.as_str()) {
            let cause = "the server has a page of that name; rename the folder";
            return Err(invalid(cause)).in_file(&course.folder);
        }
        if let Some(twin) =
            self.all().iter().find(|it| it.course.puzzle().id() == course.puzzle().id())
        {
            let twin = twin.course.folder.display();
            let cause = format!("it has the same puzzle as {twin}; move the copy out of the term");
            return Err(invalid(cause)).in_file(&course.folder);
        }
        let assignment = Arc::new(Assignment::open(course, term::url_segment(&name) + "/")?);
        lock(&self.open).insert(name, assignment.clone());
        Ok(assignment)
    }

    fn all(&self) -> Vec<Arc<Assignment>> {
        lock(&self.open).values().cloned().collect()
    }

    /// Opens the assignments that were made since the last call. One that is still being written
    /// fails now, and is opened by a later call.
    fn take_up_new(&self) {
        let Some(term) = &self.term else { return };
        let mut logged = lock(&self.logged);
        let add_if_new = |folder: &PathBuf| {
            if lock(&self.open).contains_key(&folder_name(folder)) {
                return Ok(());
            }
            self.add(Course::open(folder)?)?.store.blocking_lock().heartbeat(Time::now())
        };
        let errors: Vec<_> = match term::assignment_folders(term) {
            Ok(folders) => folders.iter().map(add_if_new).filter_map(Result::err).collect(),
            Err(error) => vec![error],
        };
        let errors: HashSet<_> = errors.iter().map(ToString::to_string).collect();
        errors.difference(&logged).for_each(|error| tracing::warn!("not served: {error}"));
        *logged = errors;
    }

    /// Every assignment, with those that are new.
    pub(super) async fn refreshed(service: &Arc<Service>) -> Result<Vec<Arc<Assignment>>> {
        let searching = service.clone();
        let search = move || {
            searching.assignments.take_up_new();
            Ok(searching.assignments.all())
        };
        web::blocking(search).await
    }

    /// Records in each store that the server is up.
    pub(super) fn heartbeat(&self) {
        self.take_up_new();
        for assignment in self.all() {
            let outcome = assignment.store.blocking_lock().heartbeat(Time::now());
            let was_failing = assignment.is_heartbeat_failing.swap(outcome.is_err(), Relaxed);
            if let (Err(error), false) = (outcome, was_failing) {
                tracing::warn!("{}: cannot record the uptime: {error}", assignment.name());
            }
        }
    }
}

/// The assignment that a request is for, and the relative links from the requested page.
pub(super) struct Target {
    pub(super) assignment: Arc<Assignment>,
    /// The link to the service's root.
    pub(super) root: String,
    /// The link to the assignment's upload page.
    pub(super) base: String,
}

impl FromRequestParts<Arc<Service>> for Target {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Failure> {
        let parameters = parts.extract::<RawPathParams>().await.map_err(invalid)?;
        let segment = parameters.iter().find(|(key, _)| *key == "assignment");
        let path = segment.map(|(_, name)| term::url_segment(name) + "/");
        let puzzle = web::header_text(&parts.headers, web::PUZZLE_HEADER);
        let is_meant = |it: &&Arc<Assignment>| match &path {
            Some(path) => it.path == *path,
            None => it.path.is_empty() || it.course.puzzle().id().to_string() == puzzle,
        };
        let mut all = service.assignments.all();
        if !all.iter().any(|it| is_meant(&it)) {
            all = Assignments::refreshed(service).await?;
        }
        let Some(assignment) = all.iter().find(is_meant).cloned() else {
            let paths = Vec::from_iter(all.iter().map(|it| it.path.as_str())).join(", ");
            let cause = format!("no assignment has this address; it must end in one of {paths}");
            return Err(Kind::NotFound.because(cause).into());
        };
        let root = web::link_to_root(parts.uri.path());
        Ok(Self { base: format!("{root}{}", assignment.path), root, assignment })
    }
}
