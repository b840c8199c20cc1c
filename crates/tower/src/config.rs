//! A layer's settings and their limits.

use std::{fmt, num::NonZero, sync::Arc, thread, time::Duration};

use axum::http::request::Parts;
use cll_puzzles::{
    Control, Work,
    admission::{GovernorConfig, Secret},
};
use cll_replay::SharedReplay;

use crate::PassConfig;

type Context = dyn Fn(&Parts) -> Vec<u8> + Send + Sync;

/// When a layer asks for puzzles.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Puzzles {
    /// For every request. Choose this where each attempt should cost something, as at a login.
    #[default]
    Always,
    /// Only under load. While the routes keep up, requests pass untouched.
    Auto,
}

/// Why a [`Config`] cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(error: cll_puzzles::Error) -> Self {
        Self(error.to_string())
    }
}

/// The settings of a [`PuzzleLayer`](crate::PuzzleLayer).
///
/// ```
/// use cll_tower::{Config, PassConfig, PuzzleLayer, Puzzles};
///
/// let mut config = Config::default().bind_to(|request| {
///     request.headers.get("user-agent").map_or(Vec::new(), |value| value.as_bytes().to_vec())
/// });
/// config.puzzles = Puzzles::Auto;
/// config.pass = Some(PassConfig::default());
/// let layer = PuzzleLayer::new(config)?;
/// # Ok::<(), cll_tower::ConfigError>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// When to ask for puzzles; always by default.
    pub puzzles: Puzzles,
    /// How many requests the routes are given at once. At that number puzzles start, and further
    /// requests queue. The default is four for each core, which suits routes that need CPU time;
    /// raise it for routes that mostly wait.
    pub concurrency: usize,
    /// The work first asked for. The default is 2^18 hashes, some tens of milliseconds in a browser.
    pub min_work: Work,
    /// The most work ever asked for, up to 2^30 hashes. The default is 2^24, a second or two in a
    /// browser.
    pub max_work: Work,
    /// How many requests may wait for their turn; 256 by default.
    pub max_queued: usize,
    /// How long a request may wait for its turn; 5 s by default.
    pub queue_timeout: Duration,
    /// How many bytes of a body are read before the request takes its turn, so that a slow upload
    /// holds no place. The default is 2 MiB, which is axum's own limit on a body. With 0, bodies
    /// stream.
    pub read_ahead: usize,
    /// The time for those bytes to arrive; a minute by default.
    pub body_timeout: Duration,
    /// How long a puzzle can be redeemed; a minute by default.
    pub puzzle_lifetime: Duration,
    /// Puzzles and passes are issued under the first secret and accepted under all, up to eight.
    /// With none, the layer makes its own.
    pub secrets: Vec<Secret>,
    /// Makes a solution good once among all replicas that share this store and the secrets. With
    /// none, each layer has only its own memory.
    pub replay_store: Option<SharedReplay>,
    /// Gives each client that has solved a cookie, which spares it further puzzles. Off by default.
    pub pass: Option<PassConfig>,
    /// Where browsers find [`script`](crate::script); `/cll-puzzle.js` by default. The layer answers
    /// a request for this path itself.
    pub script_path: String,
    context: Option<Arc<Context>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            puzzles: Puzzles::default(),
            concurrency: 4 * thread::available_parallelism().map_or(1, NonZero::get),
            min_work: Work::from_hashes(1 << 18),
            max_work: Work::from_hashes(1 << 24),
            max_queued: 256,
            queue_timeout: Duration::from_secs(5),
            read_ahead: 2 << 20,
            body_timeout: Duration::from_secs(60),
            puzzle_lifetime: Duration::from_secs(60),
            secrets: Vec::new(),
            replay_store: None,
            pass: None,
            script_path: "/cll-puzzle.js".to_owned(),
            context: None,
        }
    }
}

impl Config {
    /// Binds solutions and passes to what `context` returns, such as a session's id or the client's
    /// address. A solution is always bound to the request's method and path as well.
    ///
    /// The result must be the same when the client asks for a challenge and when it answers.
    #[must_use]
    pub fn bind_to(self, context: impl Fn(&Parts) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { context: Some(Arc::new(context)), ..self }
    }

    pub(crate) fn context(&self, request: &Parts) -> Vec<u8> {
        self.context.as_ref().map_or_else(Vec::new, |context| context(request))
    }

    pub(crate) fn governor(&self) -> GovernorConfig {
        let mut governor = GovernorConfig::default();
        (governor.high, governor.low) = (self.concurrency, self.concurrency / 4);
        (governor.min_work, governor.max_work) = (self.min_work, self.max_work);
        governor
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let is_timeout =
            |time| (Duration::from_millis(1)..=Duration::from_secs(30 * 86_400)).contains(&time);
        let is_plain = |text: &str, extra: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let (path, pass) = (&self.script_path, self.pass.as_ref());
        let rules = [
            ((1..=1 << 20).contains(&self.concurrency), "concurrency must be from 1 to 2^20"),
            ((1..=1 << 20).contains(&self.max_queued), "max_queued must be from 1 to 2^20"),
            (self.max_work <= Control::DEFAULT_MAX_WORK, "max_work must be at most 2^30 hashes"),
            (
                (1..=self.max_work.hashes()).contains(&self.min_work.hashes()),
                "min_work must be from 1 hash to max_work",
            ),
            (is_timeout(self.queue_timeout), "queue_timeout must be from 1 ms to 30 days"),
            (is_timeout(self.body_timeout), "body_timeout must be from 1 ms to 30 days"),
            (is_timeout(self.puzzle_lifetime), "puzzle_lifetime must be from 1 ms to 30 days"),
            (self.secrets.len() <= 8, "secrets must have at most eight entries"),
            (
                self.replay_store.is_none() || !self.secrets.is_empty(),
                "replay_store needs secrets, the same on every replica",
            ),
            (
                path.starts_with('/') && !path.starts_with("//") && is_plain(path, "/._~-"),
                "script_path must be a path of letters, digits and /._~-, like /cll-puzzle.js",
            ),
            (
                pass.is_none_or(|pass| is_timeout(pass.lifetime) && pass.lifetime.as_secs() > 0),
                "pass.lifetime must be from 1 s to 30 days",
            ),
            (
                pass.is_none_or(|pass| is_plain(&pass.cookie, "._-")),
                "pass.cookie must be a name of letters, digits and ._-",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(ConfigError(rule.to_owned())),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("puzzles", &self.puzzles)
            .field("concurrency", &self.concurrency)
            .field("min_work", &self.min_work)
            .field("max_work", &self.max_work)
            .field("replay_store", &self.replay_store)
            .field("pass", &self.pass)
            .finish_non_exhaustive()
    }
}
