//! Finding the firewall and routing rules that select an interface, and keeping sets of addresses.
//!
//! The rules are read from the kernel, since the confined daemon can run neither `nft` nor
//! `iptables`.

mod address_sets;
mod iptables;
mod nftables;
mod rule;

use std::collections::HashSet;

use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage as Message,
    rule::{RuleAttribute, RuleFlags, RuleMessage},
};

pub use self::address_sets::AddressSets;
use self::{
    iptables::LegacyTables,
    nftables::Nftables,
    rule::{Rule, Selector},
};
use crate::{Error, Link, Netlink, error::Doing};

/// Read access to nftables, to iptables in both its variants, and to `ip rule`.
#[derive(Debug)]
pub struct Firewall {
    routing: Netlink,
    /// `None` on a kernel without nfnetlink.
    nftables: Option<Nftables>,
    legacy: LegacyTables,
}

impl Firewall {
    /// Connects to the network namespace of the calling thread. Reading needs `CAP_NET_ADMIN`.
    pub fn open() -> Result<Self, Error> {
        Ok(Self {
            routing: Netlink::open()?,
            nftables: Nftables::open(),
            legacy: LegacyTables::open(),
        })
    }

    /// A number that changes whenever the nftables ruleset does, and is cheap to read.
    pub fn generation(&mut self) -> Option<u32> {
        self.nftables.as_mut()?.generation()
    }

    /// Describes each rule that selects the interface `old`, and so misses the traffic that has
    /// moved to the interface `new`. A rule that selects both is left out, and so is one that has a
    /// copy for `new`.
    pub fn stale_rules(&mut self, old: &Link, new: &Link) -> Result<Vec<String>, Error> {
        let mut rules = self.routing_rules()?;
        if let Some(nftables) = &mut self.nftables {
            rules.extend(nftables.rules().doing("read the nftables ruleset")?);
        }
        rules.extend(self.legacy.rules().doing("read the iptables rules")?);

        let copies: HashSet<u64> =
            rules.iter().filter(|rule| rule.selects(new)).filter_map(Rule::shape).collect();
        rules.retain(|rule| {
            let has_copy = rule.shape().is_some_and(|shape| copies.contains(&shape));
            rule.selects(old) && !rule.selects(new) && !has_copy
        });
        Ok(rules.into_iter().map(|rule| rule.description).collect())
    }

    fn routing_rules(&mut self) -> Result<Vec<Rule>, Error> {
        let rules = self.routing.dump(Message::GetRule(RuleMessage::default()), |message| {
            let Message::NewRule(found) = message else { return None };
            let header = &found.header;
            let (mut rule, mut priority) = (Rule::default(), 0);
            rule.is_negated = header.flags.contains(RuleFlags::Invert);
            rule.add_to_shape(format!("{:?}", (header.family, header.action)));
            rule.add_to_shape([header.src_len, header.dst_len, header.tos]);
            for attribute in &found.attributes {
                match attribute {
                    RuleAttribute::Priority(value) => priority = *value,
                    RuleAttribute::Iifname(name) | RuleAttribute::Oifname(name) => {
                        rule.add_to_shape(std::mem::discriminant(attribute));
                        rule.selectors.push(Selector::exact_name(name.as_bytes()));
                    }
                    other => rule.add_to_shape(format!("{other:?}")),
                }
            }
            let option = if header.family == AddressFamily::Inet6 { " -6" } else { "" };
            rule.description = format!("the routing rule {priority} of `ip{option} rule`");
            Some(rule)
        });
        match rules {
            // The kernel has no policy routing.
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(Vec::new()),
            rules => rules.doing("list the routing rules"),
        }
    }
}
