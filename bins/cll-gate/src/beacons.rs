//! The flags that name a source of beacons.

use cll_beacon::{Client, ClientConfig, Source, TrustBundle};

use crate::{Result, cli::Beacons};

pub(crate) async fn follow(flags: Beacons) -> Result<Option<Client>> {
    let unicast = flags.beacon_unicast.map(Source::Unicast);
    let multicast = flags.beacon_multicast.map(|group| Source::Multicast { group, interface: 0 });
    let dns = flags.beacon_dns.zip(flags.beacon_zone);
    let source = unicast.or(multicast).or(dns.map(|(server, zone)| Source::Dns { server, zone }));
    let Some((trust, source)) = flags.beacon_trust.zip(source) else { return Ok(None) };

    let mut config = ClientConfig::new(TrustBundle::load(&trust)?, source);
    config.package = flags.beacon_package;
    Ok(Some(Client::start(config).await?))
}
