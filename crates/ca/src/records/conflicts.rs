//! What a new certificate shares with those of other keys that are still valid.

use std::{net::IpAddr, time::SystemTime};

use cll_pki::{Certificate, Pool};
use rusqlite::params;

use super::{Records, Result, key_id, unix_seconds};
use crate::{Trust, issue::Issued};

/// So many other certificates are named for one host. A site may share one address among hundreds.
const MAX_WARNINGS: usize = 8;

impl Records {
    /// A warning for each other host with the name, the MAC or an address of `new`.
    pub(crate) fn conflicts(&mut self, new: &Issued, trust: &Trust) -> Result<Vec<String>> {
        let (host, now) = (&new.certificate, SystemTime::now());
        let is_other = |other: &Certificate| {
            other.not_after() >= now
                && other.public_key() != host.public_key()
                && !trust.is_revoked(other)
        };
        let is_same_host =
            |other: &Certificate| (other.name(), other.mac()) == (host.name(), host.mac());
        let (name, mut warnings) = (host.name(), Vec::new());

        let mac = host.mac().map(|mac| mac.to_string());
        let namesakes =
            self.latest_where("name = ?1 AND mac IS NOT NULL OR mac = ?2", params![name, mac])?;
        for other in namesakes.iter().filter(|other| is_other(other)) {
            let shared = match other.mac() {
                _ if is_same_host(other) => format!("{name:?} is also certified with another key"),
                Some(mac) if other.mac() == host.mac() => {
                    format!("the MAC {mac} of {name:?} is also certified for {:?}", other.name())
                }
                _ => format!(
                    "the name {name:?} is also certified for another MAC, which is right for one machine's interfaces"
                ),
            };
            warnings.push(with_advice(&shared, other));
        }

        for address in host.addresses() {
            let is_floating = new.floating.as_ref().map(|floating| floating.contains(address));
            let others = self.select(
                "SELECT der, is_floating FROM addresses JOIN certificates ON id = certificate
                 WHERE address = ?1 AND not_after >= ?2 GROUP BY key",
                params![address.to_string(), unix_seconds(now)],
            )?;
            for (other, floats) in others {
                // Hosts share a floating address on purpose.
                let known = [is_floating, floats.map(|floats| floats != 0)];
                let is_shared = known.contains(&Some(true)) && !known.contains(&Some(false));
                if is_other(&other) && !is_same_host(&other) && !is_shared {
                    let shared = format!(
                        "the address {address} of {name:?} is also certified for {:?}",
                        other.name()
                    );
                    warnings.push(with_advice(&shared, &other));
                }
            }
        }

        // A DHCP server can lease any address of its pool, and take any for itself.
        let lease_keys = self.latest_where("mac IS NULL", [])?;
        for server in lease_keys.iter().filter(|other| is_other(other) && other.name() != name) {
            warnings.extend(in_pool(host, server));
        }
        if let Some(server) = &new.lease_certificate {
            let hosts = self.latest()?;
            let others = hosts.iter().filter(|other| is_other(other) && other.name() != name);
            warnings.extend(others.filter_map(|other| in_pool(other, server)));
        }
        warnings.truncate(MAX_WARNINGS);
        Ok(warnings)
    }
}

fn with_advice(shared: &str, other: &Certificate) -> String {
    format!("{shared}; if that one is out of use, run `clld cert revoke --key {}`", key_id(other))
}

fn in_pool(host: &Certificate, server: &Certificate) -> Option<String> {
    let pool: Pool = server.pool()?;
    let is_inside = |ip: &&IpAddr| matches!(**ip, IpAddr::V4(ip) if pool.contains(ip));
    Some(format!(
        "the address {} of {:?} is inside the pool {pool} of {:?}; keep fixed addresses out of it",
        host.addresses().iter().find(is_inside)?,
        host.name(),
        server.name()
    ))
}
