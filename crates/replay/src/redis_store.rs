//! A store in Redis or Valkey.

use std::{
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use redis::{AsyncConnectionConfig, Client, RedisResult, aio::MultiplexedConnection};

use crate::{Insertion, PuzzleId, ReplayStore};

/// The key's first part. The 1 is the version of the layout.
const KEY_PREFIX: &str = "cll-replay:1:";

/// The URL of a [`RedisStore`] cannot be used. The text never quotes the URL, which may hold a
/// password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the replay store's URL is invalid: {0}; write it like redis://127.0.0.1, \
     redis://user:password@host:6379/0 or unix:///run/redis.sock"
)]
pub struct InvalidUrl(String);

/// Keeps each redeemed puzzle as a key that expires, with `SET NX PX` on one connection.
pub struct RedisStore {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    /// Held while connecting, so that concurrent requests open one connection between them.
    connecting: tokio::sync::Mutex<()>,
}

impl RedisStore {
    /// A store at `url`. It connects when it is first used, and again after a failure.
    pub fn new(url: &str) -> Result<Self, InvalidUrl> {
        let client = Client::open(url).map_err(|error| InvalidUrl(error.to_string()))?;
        Ok(Self { client, connection: Mutex::default(), connecting: Default::default() })
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let _connecting = self.connecting.lock().await;
        if let Some(connection) = self.cached().clone() {
            return Ok(connection);
        }
        // `SharedReplay` has the time-out.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(self.cached().insert(connection).clone())
    }

    async fn set_if_absent(&self, key: &str, retention: Duration) -> RedisResult<bool> {
        let mut connection = self.connect().await?;
        let millis = u64::try_from(retention.as_millis()).unwrap_or(u64::MAX).max(1);
        let mut command = redis::cmd("SET");
        command.arg(key).arg("").arg("NX").arg("PX").arg(millis);

        let disconnect = Disconnect(self);
        let reply: Option<String> = command.query_async(&mut connection).await?;
        std::mem::forget(disconnect);
        Ok(reply.is_some())
    }

    fn cached(&self) -> MutexGuard<'_, Option<MultiplexedConnection>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Drops the connection when a command fails or is abandoned. A server that has vanished, or has
/// become read-only in a failover, would otherwise keep it for good.
struct Disconnect<'a>(&'a RedisStore);

impl Drop for Disconnect<'_> {
    fn drop(&mut self) {
        *self.0.cached() = None;
    }
}

impl ReplayStore for RedisStore {
    fn insert(&self, id: PuzzleId, retention: Duration) -> Insertion<'_> {
        Box::pin(async move {
            let key = format!("{KEY_PREFIX}{:032x}", u128::from_be_bytes(id));
            match self.set_if_absent(&key, retention).await {
                // The server may have closed an idle connection. If it did set the key, the second
                // try reports a replay, which errs on the safe side.
                Err(error) if error.is_connection_dropped() => {
                    Ok(self.set_if_absent(&key, retention).await?)
                }
                outcome => Ok(outcome?),
            }
        })
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
