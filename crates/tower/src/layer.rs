//! The tower layer and its service.

use std::{
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    BoxError,
    body::{Body, Bytes, HttpBody},
    http::{Method, Request, header::SET_COOKIE, request::Parts},
    response::{IntoResponse, Response},
};
use cll_puzzles::Work;
use tokio::{runtime::Handle, time::timeout};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    CHALLENGE_HEADER, Config, ConfigError, Refusal,
    admission::{Admission, Admitted, full_path},
    body::ReadAhead,
    pages,
    scheduler::Permit,
};

/// How long a route may go on after its client has hung up.
const ABANDONED_TIMEOUT: Duration = Duration::from_secs(10);

/// Protects the routes that it is applied to with client puzzles.
///
/// Clones share all state, so the routes of one layer share its places and its queue. A request
/// holds a place until its route has returned a response. If the client hangs up first, the route
/// still runs to its end, for up to ten seconds.
#[derive(Clone)]
pub struct PuzzleLayer(Arc<Admission>);

impl PuzzleLayer {
    /// A layer with no load.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        Admission::new(config).map(Arc::new).map(Self)
    }

    /// The work that is asked of a client now, if any.
    pub fn demand(&self) -> Option<Work> {
        self.0.demand()
    }

    /// The layer's counters and gauges in the OpenMetrics text format, without the closing `# EOF`,
    /// so that other metrics can follow.
    pub fn metrics(&self) -> String {
        self.0.render_metrics()
    }
}

impl fmt::Debug for PuzzleLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PuzzleLayer").field(&self.0.config).finish()
    }
}

impl<S> Layer<S> for PuzzleLayer {
    type Service = PuzzleService<S>;

    fn layer(&self, inner: S) -> PuzzleService<S> {
        PuzzleService { layer: self.clone(), inner }
    }
}

/// A service behind a [`PuzzleLayer`].
#[derive(Debug, Clone)]
pub struct PuzzleService<S> {
    layer: PuzzleLayer,
    inner: S,
}

impl<S, B> Service<Request<B>> for PuzzleService<S>
where
    S: Service<Request<Body>, Response: IntoResponse, Future: Send> + Clone + Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The service that was found ready must take the request, not its clone.
        let clone = self.inner.clone();
        let (mut inner, admission) =
            (mem::replace(&mut self.inner, clone), Arc::clone(&self.layer.0));
        let (request, body) = request.into_parts();
        let mut body = ReadAhead::new(Body::new(body), admission.config.body_timeout);
        Box::pin(async move {
            if request.method == Method::GET && full_path(&request) == admission.config.script_path
            {
                return Ok(pages::script().await);
            }
            if request.headers.contains_key(CHALLENGE_HEADER) {
                return Ok(pages::challenge_only(admission.challenge_in_advance(&request)));
            }
            let Admitted { permit, pass } = match admission.admit(&request, &mut body).await {
                Ok(admitted) => admitted,
                Err(refusal) => return Ok(refuse(&admission, &request, refusal)),
            };
            let route = Box::pin(inner.call(Request::from_parts(request, body.into_body())));
            let mut response = InProgress(Some((route, permit))).await?.into_response();
            if let Some(pass) = pass {
                response.headers_mut().append(SET_COOKIE, pass);
            }
            Ok(response)
        })
    }
}

fn refuse(admission: &Admission, request: &Parts, refusal: Refusal) -> Response {
    admission.metrics.count_refusal(refusal);
    let challenge = refusal.comes_with_challenge().then(|| admission.challenge(request));
    pages::refusal(request, refusal, challenge, &admission.config.script_path)
}

/// A route's future with its place.
///
/// Dropping a route's future does not stop what it has handed to a thread or a database. If the
/// place were freed then, clients that hang up could pile up any amount of work unseen. So the
/// future moves to a task of its own, and keeps the place until it ends.
struct InProgress<F: Future + Send + 'static>(Option<(Pin<Box<F>>, Permit)>);

impl<F: Future + Send + 'static> Future for InProgress<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        // It is put back only if it is pending, so a future that has panicked is not polled again.
        let (mut route, permit) = self.0.take().expect("polled after completion");
        let poll = route.as_mut().poll(cx);
        if poll.is_pending() {
            self.0 = Some((route, permit));
        }
        poll
    }
}

impl<F: Future + Send + 'static> Drop for InProgress<F> {
    fn drop(&mut self) {
        if let Some((route, permit)) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move {
                let _permit = permit;
                _ = timeout(ABANDONED_TIMEOUT, route).await;
            });
        }
    }
}
