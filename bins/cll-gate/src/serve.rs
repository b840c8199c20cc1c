//! `cll-gate serve`.

use std::{env, path::PathBuf};

use cll_gate::{
    Error, Front, FrontConfig, Gate, GateConfig, ProxyProtocol, Puzzles, keys,
    replay::{RedisStore, SharedReplay},
};
use cll_puzzles::Work;

use crate::{
    Result, WrongCall, beacons,
    cli::{ProxyVersion, Scheme, Serve, When},
    signals::Signals,
};

pub(crate) async fn run(flags: Serve) -> Result {
    let signals = Signals::catch()?;
    let (mut config, front) = (gate_config(&flags), front_config(&flags));
    config.check().and_then(|()| front.check()).map_err(WrongCall)?;
    config.replay_store = replay_store(&flags).map_err(|why| WrongCall(Error::Setting(why)))?;
    config.beacons = beacons::follow(flags.beacons).await?;
    let gate = Gate::new(config)?;
    let load_keys = || load_keys(&gate, &flags.clients, flags.secret.as_ref());
    let clients = load_keys()?;
    if clients == 0 && flags.authenticated_only {
        tracing::warn!("--clients lists no key, so --authenticated-only admits no client");
    }

    let front = Front::bind(gate.clone(), front).await?;
    if let Some(address) = front.metrics_addr() {
        tracing::info!("metrics are at http://{address}/metrics");
    }
    tracing::info!("listening on {} in front of {}", front.local_addr(), flags.backend);
    let reload = || match load_keys() {
        Ok(clients) => tracing::info!("reloaded; listed clients: {clients}"),
        Err(error) => tracing::error!("{error}; the keys and secrets stay as they were"),
    };
    signals.supervise(|stop| front.run(async { drop(stop.await) }), reload).await
}

/// Changes nothing unless every file is good. Returns the number of clients' keys.
fn load_keys(gate: &Gate, lists: &[PathBuf], secret: Option<&PathBuf>) -> Result<usize> {
    let mut clients = Vec::new();
    for list in lists {
        clients.extend(keys::load_clients(list)?);
    }
    if let Some(path) = secret {
        gate.set_secrets(&keys::load_secrets(path)?)?;
    }
    let count = clients.len();
    gate.set_clients(clients);
    Ok(count)
}

fn replay_store(flags: &Serve) -> std::result::Result<Option<SharedReplay>, String> {
    let from_environment = || env::var("CLL_GATE_REPLAY_STORE").ok().filter(|url| !url.is_empty());
    let Some(url) = flags.replay_store.clone().or_else(from_environment) else {
        return match flags.replay_store_required {
            true => Err("--replay-store-required needs --replay-store".to_owned()),
            false => Ok(None),
        };
    };
    if flags.replay_store_timeout.is_zero() {
        return Err("--replay-store-timeout is 0, so the store could never answer".to_owned());
    }
    let store = SharedReplay::new(RedisStore::new(&url).map_err(|error| error.to_string())?);
    Ok(Some(
        store.timeout(flags.replay_store_timeout).refuse_when_down(flags.replay_store_required),
    ))
}

fn gate_config(flags: &Serve) -> GateConfig {
    let mut config = GateConfig::default();
    config.puzzles = match flags.puzzles {
        When::Auto => Puzzles::Auto,
        When::Always => Puzzles::Always,
        When::Never => Puzzles::Never,
    };
    config.scheme = match flags.scheme {
        Scheme::Gpuz => cll_puzzles::Scheme::Gpuz,
        Scheme::PartialPreimage => cll_puzzles::Scheme::PartialPreimage,
        Scheme::SquareRoot => cll_puzzles::Scheme::SquareRoot,
    };
    let load = &mut config.load;
    (load.high, load.low) = (flags.high, flags.low.unwrap_or(flags.high / 4));
    load.min_work = Work::from_hashes(flags.min_work);
    load.max_work = flags.max_work.map_or(load.max_work.max(load.min_work), Work::from_hashes);
    config.share = flags.share;
    config.allow = flags.allow.clone();
    config.name = flags.name.clone().unwrap_or_default();
    config.authenticated_only = flags.authenticated_only;
    config.max_waiting = flags.max_waiting;
    config.hello_timeout = flags.hello_timeout;
    config.solve_timeout = flags.solve_timeout;
    config.queue_timeout = flags.queue_timeout;
    config
}

fn front_config(flags: &Serve) -> FrontConfig {
    let mut config = FrontConfig::new(flags.listen, &flags.backend);
    config.proxy_protocol = flags.proxy_protocol.map(|version| match version {
        ProxyVersion::V1 => ProxyProtocol::V1,
        ProxyVersion::V2 => ProxyProtocol::V2,
    });
    config.metrics = flags.metrics;
    config.max_connections = flags.max_connections;
    config.handshake_timeout = flags.handshake_timeout;
    config.idle_timeout = flags.idle_timeout;
    config.drain_timeout = flags.drain_timeout;
    config
}
