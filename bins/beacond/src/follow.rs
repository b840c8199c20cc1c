//! `get` and `watch`.

use std::{ops::ControlFlow, time::Duration};

use cll_beacon::{Beacon, Client, ClientConfig, Source};
use cll_linux::Netlink;
use cll_pki::TrustBundle;
use cll_support::try_print;
use serde_json::json;
use tokio::time::timeout;

use crate::{Result, cli::Follow, start_log, timestamp};

/// How long `watch` waits for its first beacon before it says why there is none.
const FIRST_WARNING: Duration = Duration::from_secs(5);

pub(crate) fn get(follow: Follow, limit: Duration) -> Result {
    let json = follow.json;
    with_client(follow, async |client| match timeout(limit, client.beacon()).await {
        Ok(beacon) => show(beacon, json).map(drop),
        Err(_) => Err(explain_timeout(&client, limit).into()),
    })
}

pub(crate) fn watch(follow: Follow, count: Option<u64>) -> Result {
    let json = follow.json;
    start_log();
    with_client(follow, async |mut client| {
        if timeout(FIRST_WARNING, client.beacon()).await.is_err() {
            tracing::warn!("{}", explain_timeout(&client, FIRST_WARNING));
        }
        let (mut status, mut last, mut shown) = (client.status(), None, 0);
        loop {
            if let Some(beacon) = status.beacon().filter(|&beacon| Some(beacon) != last) {
                if show(beacon, json)?.is_break() {
                    return Ok(());
                }
                (last, shown) = (Some(beacon), shown + 1);
            }
            if Some(shown) == count {
                return Ok(());
            }
            status = client.changed().await;
        }
    })
}

fn with_client(follow: Follow, work: impl AsyncFnOnce(Client) -> Result) -> Result {
    let mut config = ClientConfig::new(TrustBundle::load(&follow.trust)?, source(&follow)?);
    config.package = follow.package;
    config.verifier.max_skew = follow.max_skew;
    config.verifier.min_puzzle_bits = follow.min_puzzle_bits;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { work(Client::start(config).await?).await })
}

fn source(follow: &Follow) -> Result<Source> {
    let interface = match &follow.via {
        Some(name) => Netlink::open()?.link(name)?.index,
        None => 0,
    };
    let dns = follow.dns.zip(follow.zone.clone());
    let sources = [
        follow.interface.clone().map(Source::Interface),
        follow.broadcast.map(Source::Broadcast),
        follow.multicast.map(|group| Source::Multicast { group, interface }),
        follow.unicast.map(Source::Unicast),
        dns.map(|(server, zone)| Source::Dns { server, zone }),
    ];
    Ok(sources.into_iter().flatten().next().expect("clap demands a source"))
}

fn explain_timeout(client: &Client, waited: Duration) -> String {
    let cause = client.last_problem().unwrap_or_else(|| {
        "check that the server runs on this transport and under this CA".to_owned()
    });
    format!("after {}, {}; {cause}", humantime::format_duration(waited), client.status())
}

fn show(beacon: Beacon, json: bool) -> Result<ControlFlow<()>> {
    let (index, time) = (beacon.index(), timestamp(beacon.time()));
    if !json {
        return try_print(format_args!("{index} {time} {beacon}"));
    }
    let period = beacon.schedule().period().as_secs_f64();
    try_print(json!({
        "index": index,
        "beacon": beacon.to_string(),
        "time": time,
        "period_seconds": period,
    }))
}
