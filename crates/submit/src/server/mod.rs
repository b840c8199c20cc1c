//! The web service that takes submissions, for one assignment or for a term.

mod admin;
mod assignments;
mod downloads;
mod intake;
pub(crate) mod multipart;
mod pages;
mod sign_in;

use std::{fmt, net::SocketAddr, path::PathBuf, sync::Arc, thread};

use axum::{
    Router,
    extract::{Request, State},
    http::Method,
    middleware::{self, Next},
    response::{Redirect, Response},
    routing::{get, post},
};
use ipnet::IpNet;

use self::{
    assignments::{Assignments, Target},
    sign_in::Sessions,
};
use crate::{
    Course, Term,
    course::PUZZLE,
    error::{Kind, Result},
    store::HEARTBEAT,
    web::{self, Failure, Limits, Listener},
};

/// Where and within which limits a [`Server`] works.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The address to listen on.
    pub listen: SocketAddr,
    /// The PEM files of a certificate chain and of its key, which turn TLS on.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The bytes of the largest document: 100 MB unless changed.
    pub max_size: u64,
    /// The bytes of all documents of one assignment together: 20 GB unless changed.
    pub max_storage: u64,
    /// The requests that one address may make in a minute: 12,000 unless changed.
    pub requests_per_minute: u32,
    /// The reverse proxies whose `X-Forwarded-For` header is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// A folder whose files the upload page offers, such as `osrtlp` for each system.
    pub downloads: Option<PathBuf>,
}

impl ServerOptions {
    /// Plain HTTP with the default limits.
    pub fn new(listen: SocketAddr) -> Self {
        Self {
            listen,
            tls: None,
            max_size: 100_000_000,
            max_storage: 20_000_000_000,
            requests_per_minute: 12_000,
            trusted_proxies: Vec::new(),
            downloads: None,
        }
    }
}

/// Serves a [`Course`]. Whatever it has acknowledged is on the disk, so it may be killed.
pub struct Server {
    listener: Listener,
    service: Arc<Service>,
}

struct Service {
    options: ServerOptions,
    assignments: Assignments,
    sessions: Sessions,
}

type Shared = State<Arc<Service>>;

impl Server {
    /// Opens the course's store and the socket.
    pub fn bind(course: Course, options: ServerOptions) -> Result<Self> {
        let folder = course.folder.clone();
        Self::new(Assignments::one(course)?, Sessions::of(&folder)?, options)
    }

    /// Serves each assignment of a term under its folder's name, and takes up new ones as they are
    /// made. The instructor's token is in the term's `admin.token`, which is made if it is absent.
    #[doc(hidden)] // no part of the API
    pub fn bind_term(term: &Term, options: ServerOptions) -> Result<Self> {
        if term.is_one_assignment() {
            return Self::bind(Course::open(&term.folder)?, options);
        }
        let assignments = Assignments::of_term(term)?;
        sign_in::create_token_if_absent(&term.folder)?;
        Self::new(assignments, Sessions::of(&term.folder)?, options)
    }

    fn new(assignments: Assignments, sessions: Sessions, options: ServerOptions) -> Result<Self> {
        options.downloads.as_deref().map(downloads::list).transpose()?;
        let tls = options.tls.as_ref().map(|(chain, key)| (chain.as_path(), key.as_path()));
        let listener = Listener::bind(options.listen, tls)?;
        if tls.is_none() && !options.listen.ip().is_loopback() {
            tracing::warn!(
                "documents and tokens travel unencrypted; give --tls-cert and --tls-key"
            );
        }
        Ok(Self { listener, service: Arc::new(Service { options, assignments, sessions }) })
    }

    /// The address of the upload page, or of a term's list of assignments.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Serves on a runtime of its own, until the process ends.
    pub fn run(self) -> Result {
        let Self { listener, service } = self;
        service.assignments.heartbeat();
        let running = Arc::downgrade(&service);
        thread::spawn(move || {
            loop {
                thread::sleep(HEARTBEAT);
                let Some(service) = running.upgrade() else { return };
                service.assignments.heartbeat();
            }
        });
        let ServerOptions { requests_per_minute, trusted_proxies, .. } = service.options.clone();
        let limits = Limits { requests_per_minute, trusted_proxies };
        listener.run(routes(service), limits, std::future::pending())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.listener.address).finish_non_exhaustive()
    }
}

fn routes(service: Arc<Service>) -> Router {
    let prefix = if service.assignments.is_term() { "/{assignment}" } else { "" };
    let script = async || web::text("text/javascript", include_str!("upload.js"));
    let mut router = Router::new()
        .route(&format!("{prefix}/"), get(upload_page))
        .route(&format!("{prefix}/puzzle.pem"), get(puzzle))
        .route(&format!("{prefix}/submissions"), post(intake::submit))
        .route("/upload.js", get(script))
        .route("/downloads/{file}", get(downloads::send))
        .merge(admin::routes(&service, prefix));
    if service.assignments.is_term() {
        let add_slash = async |target: Target| Redirect::to(&target.base);
        router = (router.route("/", get(term_page)).route(prefix, get(add_slash)))
            .route("/submissions", post(intake::submit));
    }
    let not_found = async || Failure::from(Kind::NotFound.because("there is no such page"));
    router.fallback(not_found).layer(middleware::from_fn(errors_as_pages)).with_state(service)
}

/// Gives a browser that follows a link a page in place of an error in JSON.
async fn errors_as_pages(request: Request, next: Next) -> Response {
    let wants_page = request.method() == Method::GET && web::is_from_browser(request.headers());
    let root = web::link_to_root(request.uri().path());
    let response = next.run(request).await;
    match response.extensions().get::<Failure>() {
        Some(failure) if wants_page => failure.page(&root, &root),
        _ => response,
    }
}

async fn term_page(State(service): Shared) -> Result<Response, Failure> {
    let mut listed = Vec::new();
    for assignment in Assignments::refreshed(&service).await? {
        let rules = assignment.with_store(|store| Ok(store.policy()?.rules(None))).await?;
        listed.push((assignment, rules.deadline));
    }
    listed.sort_by_key(|(_, deadline)| *deadline);
    Ok(pages::student::term(&listed, &downloads::offered(&service)))
}

async fn upload_page(State(service): Shared, target: Target) -> Result<Response, Failure> {
    upload_form(&service, &target, &pages::student::Draft::default()).await
}

async fn upload_form(
    service: &Service,
    target: &Target,
    draft: &pages::student::Draft,
) -> Result<Response, Failure> {
    let (rules, needs_token) = (target.assignment)
        .with_store(|store| Ok((store.policy()?.rules(None), store.needs_tokens()?)))
        .await?;
    let (max_size, downloads) = (service.options.max_size, downloads::offered(service));
    let form = pages::student::Form { rules, needs_token, max_size, downloads };
    Ok(pages::student::upload(target, &form, draft))
}

/// From the disk, since `osrtlp publish` may have changed the file.
async fn puzzle(target: Target) -> Result<Response, Failure> {
    let file = web::stream_file(&target.assignment.course.folder.join(PUZZLE)).await?;
    Ok(web::attachment(PUZZLE, file))
}
