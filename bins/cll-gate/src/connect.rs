//! `cll-gate connect`.

use std::sync::Arc;

use cll_gate::{Connector, ConnectorConfig, Forwarder, keys};

use crate::{Result, WrongCall, beacons, cli::Connect, signals::Signals};

pub(crate) async fn run(flags: Connect) -> Result {
    let signals = Signals::catch()?;
    let mut config = ConnectorConfig::default();
    (config.budget, config.timeout) = (flags.budget, flags.timeout);
    config.name = flags.name.unwrap_or_default();
    config.key = flags.key.as_deref().map(keys::load_client_key).transpose()?.map(Arc::new);
    config.beacons = beacons::follow(flags.beacons).await?;

    let connector = Connector::new(config).map_err(WrongCall)?;
    let forwarder = Forwarder::bind(connector, flags.listen, &flags.server).await?;
    if !flags.listen.ip().is_loopback() {
        tracing::warn!("other hosts can reach this port, and so use this host's time and key");
    }
    tracing::info!("listening on {} for clients of {}", forwarder.local_addr(), flags.server);
    signals.supervise(|stop| forwarder.run(async { drop(stop.await) }), || {}).await
}
