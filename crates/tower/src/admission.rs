//! The checks between a request's arrival and its turn at the route, cheapest first.

use std::{sync::Arc, time::SystemTime};

use axum::{
    extract::OriginalUri,
    http::{HeaderValue, header::CONTENT_TYPE, request::Parts},
};
use cll_puzzles::{
    Binding, Difficulty, Scheme, Solution, Work,
    admission::{Issuer, IssuerConfig, Secret},
};
use cll_replay::SharedReplay;

use crate::{
    Challenge, Config, ConfigError, Puzzles, Refusal, SOLUTION_HEADER,
    body::{ReadAhead, solution_field},
    metrics::Metrics,
    pass::Passes,
    scheduler::{Permit, Scheduler},
};

/// Why a request may join the queue.
#[derive(Clone, Copy)]
enum Ground {
    Idle,
    Pass,
    Solution(Work),
}

/// A request whose turn has come.
pub(crate) struct Admitted {
    pub(crate) permit: Permit,
    /// The `Set-Cookie` header with a new pass.
    pub(crate) pass: Option<HeaderValue>,
}

/// The state that all clones of a layer share.
pub(crate) struct Admission {
    pub(crate) config: Config,
    pub(crate) metrics: Metrics,
    issuer: Issuer,
    passes: Option<Passes>,
    scheduler: Arc<Scheduler>,
}

impl Admission {
    pub(crate) fn new(mut config: Config) -> Result<Self, ConfigError> {
        config.check()?;
        if config.secrets.is_empty() {
            config.secrets.push(Secret::generate().map_err(ConfigError::new)?);
        }
        let mut issuing = IssuerConfig::default();
        issuing.lifetime = config.puzzle_lifetime;
        let issuer = Issuer::new(&config.secrets[0], issuing).map_err(ConfigError::new)?;
        issuer.set_secrets(&config.secrets[0], &config.secrets[1..]).map_err(ConfigError::new)?;
        let passes =
            config.pass.clone().map(|it| Passes::new(it, config.min_work, &config.secrets));
        Ok(Self {
            scheduler: Scheduler::new(&config)?,
            metrics: Metrics::new(),
            issuer,
            passes,
            config,
        })
    }

    pub(crate) fn demand(&self) -> Option<Work> {
        self.with_minimum(self.scheduler.load().work)
    }

    pub(crate) fn render_metrics(&self) -> String {
        let mut load = self.scheduler.load();
        load.work = self.with_minimum(load.work);
        self.metrics
            .render(load, self.config.replay_store.as_ref().map_or(0, SharedReplay::failures))
    }

    fn with_minimum(&self, for_load: Option<Work>) -> Option<Work> {
        for_load.or((self.config.puzzles == Puzzles::Always).then_some(self.config.min_work))
    }

    /// A partial preimage, because it never takes more than twice its mean time.
    pub(crate) fn challenge(&self, request: &Parts) -> Challenge {
        let work = self.demand().unwrap_or(self.config.min_work);
        let difficulty = Difficulty::for_work(Scheme::PartialPreimage, work);
        let (difficulty, binding) =
            (difficulty.expect("the range of work was checked"), self.binding(request));
        self.metrics.challenges.inc();
        Challenge { puzzle: self.issuer.issue(SystemTime::now(), difficulty, &binding), binding }
    }

    /// The challenge for a form that is about to be sent. A form cannot retry, so it gets one even
    /// while the layer is idle, unless it has a pass.
    pub(crate) fn challenge_in_advance(&self, request: &Parts) -> Option<Challenge> {
        let pass_suffices = self.scheduler.load().work.is_none() && self.has_pass(request);
        (!pass_suffices).then(|| self.challenge(request))
    }

    pub(crate) async fn admit(
        &self,
        request: &Parts,
        body: &mut ReadAhead,
    ) -> Result<Admitted, Refusal> {
        let ground = match self.demand() {
            None => Ground::Idle,
            Some(_) => match self.redeem(request, body).await {
                Ok(work) => Ground::Solution(work),
                Err(refusal) if refusal != Refusal::TimedOut && self.has_pass(request) => {
                    Ground::Pass
                }
                Err(refusal) => return Err(refusal),
            },
        };
        body.fill(self.config.read_ahead).await?;
        let (work, counter) = match ground {
            Ground::Idle => (None, &self.metrics.admitted_idle),
            Ground::Pass => (None, &self.metrics.admitted_pass),
            Ground::Solution(work) => (Some(work), &self.metrics.admitted_solved),
        };
        let permit = self.scheduler.acquire(work.unwrap_or_default()).await?;
        counter.inc();
        let pass = self.passes.as_ref().zip(work).map(|(passes, work)| {
            passes.issue(SystemTime::now(), work, &self.config.context(request))
        });
        Ok(Admitted { permit, pass })
    }

    /// Verifies the request's solution, and only then tells the replay store of it.
    async fn redeem(&self, request: &Parts, body: &mut ReadAhead) -> Result<Work, Refusal> {
        let text = find_solution(request, body).await?.ok_or(Refusal::Required)?;
        let solution: Solution = text.parse().map_err(|_| Refusal::Malformed)?;
        let binding = self.binding(request);
        let work = self
            .issuer
            .redeem(SystemTime::now(), &solution, &binding)
            .map_err(Refusal::for_solution)?;
        if let Some(store) = &self.config.replay_store {
            // An issuer accepts a puzzle that expires up to two lifetimes ahead, and the third is
            // for the difference between the replicas' clocks.
            let retention = 3 * self.config.puzzle_lifetime;
            store
                .redeem(solution.puzzle_id(&binding), retention)
                .await
                .map_err(Refusal::for_store)?;
        }
        Ok(work)
    }

    fn has_pass(&self, request: &Parts) -> bool {
        self.passes.as_ref().is_some_and(|passes| {
            passes.accepts(SystemTime::now(), &request.headers, &self.config.context(request))
        })
    }

    fn binding(&self, request: &Parts) -> Binding {
        let (method, context) = (request.method.as_str(), self.config.context(request));
        Binding::new(&[b"cll-tower 1", method.as_bytes(), full_path(request).as_bytes(), &context])
    }
}

/// The path as the client sent it. A nested router cuts its own prefix off the request's URI.
pub(crate) fn full_path(request: &Parts) -> &str {
    request.extensions.get::<OriginalUri>().map_or(&request.uri, |uri| &uri.0).path()
}

/// Looks in the header, then in the query, and only then in the body of a form.
async fn find_solution(request: &Parts, body: &mut ReadAhead) -> Result<Option<String>, Refusal> {
    if let Some(header) = request.headers.get(SOLUTION_HEADER) {
        return Ok(Some(header.to_str().map_err(|_| Refusal::Malformed)?.to_owned()));
    }
    let in_query = request.uri.query().and_then(|query| solution_field(query.as_bytes()));
    let content_type = request.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if in_query.is_none()
        && media_type.trim().eq_ignore_ascii_case("application/x-www-form-urlencoded")
    {
        return body.find_solution().await;
    }
    Ok(in_query)
}
