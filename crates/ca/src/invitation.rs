//! Inviting hosts to join.

use std::{
    net::IpAddr,
    time::{Duration, SystemTime},
};

use cll_pki::{Group, KeyType, Mac, PrivateKey};
use serde::{Deserialize, Serialize};

use crate::{
    Address, Ca, Error, Host, Roster, Token,
    error::{InFile, Kind},
    issue::Issued,
};

const MAX_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// Stands in for the MAC of a host that is not known yet.
const ANY_MAC: Mac = Mac([2, 0, 0, 0, 0, 0]);

/// All that a newcomer will be certified for. The newcomer itself decides none of it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Invitation {
    /// The name that its peers will see.
    pub name: String,
    /// The only MAC that may use the token. Default: any.
    pub mac: Option<Mac>,
    /// Its fixed addresses.
    pub addresses: Vec<Address>,
    /// Addresses that it may use, but that another program assigns.
    pub floating: Vec<IpAddr>,
    /// Whether it may forward packets from other networks.
    pub is_router: bool,
    /// Whether it gets its IPv4 address by DHCP.
    pub is_dhcp_client: bool,
    /// The groups that it will be in.
    pub groups: Vec<Group>,
}

/// An invitation as the records hold it.
#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    mac: Option<String>,
    addresses: Vec<String>,
    floating: Vec<IpAddr>,
    router: bool,
    dhcp: bool,
    groups: Vec<String>,
}

impl Invitation {
    pub(crate) fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&Stored {
            name: self.name.clone(),
            mac: self.mac.map(|mac| mac.to_string()),
            addresses: self.addresses.iter().map(Address::to_string).collect(),
            floating: self.floating.clone(),
            router: self.is_router,
            dhcp: self.is_dhcp_client,
            groups: self.groups.iter().map(Group::to_string).collect(),
        })
    }

    pub(crate) fn from_json(text: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(text).ok()?;
        Some(Self {
            name: stored.name,
            mac: stored.mac.map(|mac| mac.parse()).transpose().ok()?,
            addresses: stored.addresses.iter().map(|it| it.parse().ok()).collect::<Option<_>>()?,
            floating: stored.floating,
            is_router: stored.router,
            is_dhcp_client: stored.dhcp,
            groups: stored.groups.iter().map(|it| it.parse().ok()).collect::<Option<_>>()?,
        })
    }
    pub(crate) fn for_mac(&self, mac: Mac) -> Host {
        let mut host = Host::new(&self.name, mac, self.addresses.clone());
        (host.floating, host.groups) = (self.floating.clone(), self.groups.clone());
        (host.is_router, host.is_dhcp_client) = (self.is_router, self.is_dhcp_client);
        host
    }
}

#[doc(hidden)] // no part of the API
impl Roster {
    /// An invitation for each row. It fails if any row is faulty.
    pub fn into_invitations(self) -> Result<Vec<Invitation>, Error> {
        if !self.problems.is_empty() {
            return Err(Kind::Rows(self.problems)).in_file(&self.file);
        }
        let invite = |(_, host): (usize, Host)| Invitation {
            name: host.name,
            mac: Some(host.mac),
            addresses: host.addresses,
            floating: host.floating,
            is_router: host.is_router,
            is_dhcp_client: host.is_dhcp_client,
            groups: host.groups,
        };
        Ok(self.hosts.into_iter().map(invite).collect())
    }
}

#[doc(hidden)] // no part of the API
impl Ca {
    /// Records all of `invitations` or none, and returns their tokens and when those expire.
    pub fn invite(
        &mut self,
        invitations: &[Invitation],
        lifetime: Duration,
    ) -> Result<(Vec<Token>, SystemTime), Error> {
        if !(Duration::from_secs(1)..=MAX_LIFETIME).contains(&lifetime) {
            return Err(Kind::InvitationLifetime.into());
        }
        let (key, mut tokens) = (PrivateKey::generate(KeyType::Ed25519)?, Vec::new());
        for invitation in invitations {
            // A certificate that is thrown away shows now whatever would fail at the join.
            let host = invitation.for_mac(invitation.mac.unwrap_or(ANY_MAC));
            let trial = self.certify_host(&host.template()?, key.public_key(), lifetime)?;
            let conflicts = self.conflicts(&Issued { floating: Some(host.floating), ..trial })?;
            self.warnings.extend(conflicts);
            tokens.push(Token::generate(self.authority.certificate())?);
        }
        let expires = SystemTime::now() + lifetime;
        let rows: Vec<_> = tokens.iter().map(Token::id).zip(invitations).collect();
        self.records.add_invitations(&rows, expires).in_file(self.records.file())?;
        Ok((tokens, expires))
    }
}
