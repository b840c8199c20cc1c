//! The nftables ruleset, which also holds the rules of `iptables-nft`. The numbers are those of
//! `linux/netfilter/nf_tables.h`.

use std::io;

use netlink_packet_core::{DefaultNla, Emitable, NLM_F_ACK, NLM_F_DUMP, NlasIterator};
use netlink_sys::protocols::NETLINK_NETFILTER;

use super::rule::{Rule, Selector, c_text};
use crate::Netlink;

const SUBSYSTEM: u16 = 10 << 8;
const GET_CHAINS: u16 = 4;
const GET_RULES: u16 = 7;
const GET_SET_ELEMENTS: u16 = 13;
const GET_GENERATION: u16 = 16;
const ALL_FAMILIES: u8 = 0;
/// A netlink header, then `struct nfgenmsg`, which begins with the family.
const FAMILY_AT: usize = 16;
const ATTRIBUTES_AT: usize = 20;

pub(super) const TABLE: u16 = 1;
const GENERATION_ID: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const HOOK_DEVICE: u16 = 3;
const HOOK_DEVICES: u16 = 4;
const RULE_CHAIN: u16 = 2;
const RULE_HANDLE: u16 = 3;
const RULE_EXPRESSIONS: u16 = 4;
const EXPRESSION_NAME: u16 = 1;
const EXPRESSION_DATA: u16 = 2;
const META_REGISTER: u16 = 1;
const META_KEY: u16 = 2;
const CMP_REGISTER: u16 = 1;
const CMP_OPERATOR: u16 = 2;
const CMP_DATA: u16 = 3;
const LOOKUP_SET: u16 = 1;
const LOOKUP_REGISTER: u16 = 2;
const LOOKUP_FLAGS: u16 = 5;
pub(super) const ELEMENTS_SET: u16 = 2;
pub(super) const ELEMENTS: u16 = 3;
pub(super) const ELEMENT_KEY: u16 = 1;
pub(super) const DATA_VALUE: u16 = 1;

#[derive(Debug)]
pub(super) struct Nftables(Netlink);

/// A `meta` expression that has put an interface's name or index into the registers.
struct Load {
    /// In bytes, from the start of the first register.
    offset: usize,
    is_name: bool,
}

impl Nftables {
    pub(super) fn open() -> Option<Self> {
        Netlink::connect(NETLINK_NETFILTER).ok().map(Self)
    }

    /// `None` on a kernel without nftables.
    pub(super) fn generation(&mut self) -> Option<u32> {
        let (_, answer) = self.request(GET_GENERATION, NLM_F_ACK, ALL_FAMILIES, &[]).ok()?.pop()?;
        number(&answer, GENERATION_ID)
    }

    pub(super) fn rules(&mut self) -> io::Result<Vec<Rule>> {
        let chains = match self.request(GET_CHAINS, NLM_F_DUMP, ALL_FAMILIES, &[]) {
            // The kernel has nfnetlink, but not its nftables subsystem.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => return Ok(Vec::new()),
            chains => chains?,
        };
        let mut rules: Vec<Rule> =
            chains.iter().filter_map(|(family, chain)| device_chain(*family, chain)).collect();
        for (family, rule) in self.request(GET_RULES, NLM_F_DUMP, ALL_FAMILIES, &[])? {
            rules.extend(self.parse_rule(family, &rule).filter(|rule| !rule.selectors.is_empty()));
        }
        Ok(rules)
    }

    fn parse_rule(&mut self, family: u8, attributes: &[u8]) -> Option<Rule> {
        let (table, chain) = (find(attributes, TABLE)?, find(attributes, RULE_CHAIN)?);
        let handle = u64::from_be_bytes(find(attributes, RULE_HANDLE)?.try_into().ok()?);
        let mut rule = Rule::default();
        rule.description = format!(
            "the nftables rule with handle {handle} in chain `{}`",
            chain_path(family, table, chain)
        );
        rule.add_to_shape((family, table, chain));

        let mut loads = Vec::new();
        for expression in items(find(attributes, RULE_EXPRESSIONS)?) {
            let name = c_text(find(expression, EXPRESSION_NAME)?);
            let data = find(expression, EXPRESSION_DATA).unwrap_or_default();
            match name.as_str() {
                "counter" => continue,
                "meta" => loads.extend(interface_load(data)),
                "cmp" => {
                    let offset = register_offset(data, CMP_REGISTER)?;
                    if let Some(load) = loads.drain(..).find(|load: &Load| load.offset == offset) {
                        rule.is_negated |= number(data, CMP_OPERATOR) != Some(0);
                        let value = find(find(data, CMP_DATA)?, DATA_VALUE)?;
                        rule.selectors.push(load.selector(value));
                        continue;
                    }
                }
                "lookup" if !loads.is_empty() => {
                    let start = register_offset(data, LOOKUP_REGISTER)?;
                    rule.is_negated |= number(data, LOOKUP_FLAGS).is_some_and(|flags| flags != 0);
                    // A key can be a concatenation, of which the interface is one part.
                    for key in self.set_keys(family, table, find(data, LOOKUP_SET)?) {
                        rule.selectors.extend(loads.iter().filter_map(|load| {
                            let part = key.get(load.offset.checked_sub(start)?..)?;
                            Some(load.selector(part.get(..load.len())?))
                        }));
                    }
                    loads.clear();
                    continue;
                }
                // Two equal anonymous sets have different names.
                "lookup" => continue,
                _ => {}
            }
            rule.add_to_shape((name, data));
        }
        Some(rule)
    }

    /// Empty if the set has been deleted since its rule was read.
    pub(super) fn set_keys(&mut self, family: u8, table: &[u8], set: &[u8]) -> Vec<Vec<u8>> {
        let which = [(TABLE, table), (ELEMENTS_SET, set)];
        let which = which.map(|(kind, name)| DefaultNla::new(kind, name.to_vec()));
        let parts = self.request(GET_SET_ELEMENTS, NLM_F_DUMP, family, &which).unwrap_or_default();
        let elements = parts.iter().filter_map(|(_, part)| find(part, ELEMENTS)).flat_map(items);
        let key = |element| Some(find(find(element, ELEMENT_KEY)?, DATA_VALUE)?.to_vec());
        elements.filter_map(key).collect()
    }

    /// Makes one change, as a transaction of its own.
    pub(super) fn commit(
        &mut self,
        kind: u16,
        flags: u16,
        family: u8,
        attributes: &[DefaultNla],
    ) -> io::Result<()> {
        let subsystem = [0, 0, 0, (SUBSYSTEM >> 8) as u8];
        self.0.change_in_batch(&[
            (libc::NFNL_MSG_BATCH_BEGIN as u16, 0, &subsystem),
            (SUBSYSTEM | kind, flags | NLM_F_ACK, &payload(family, attributes)),
            (libc::NFNL_MSG_BATCH_END as u16, 0, &subsystem),
        ])
    }

    /// Returns the family and the attributes of each message in the answer.
    pub(super) fn request(
        &mut self,
        kind: u16,
        flags: u16,
        family: u8,
        attributes: &[DefaultNla],
    ) -> io::Result<Vec<(u8, Vec<u8>)>> {
        self.0.exchange_bytes(SUBSYSTEM | kind, flags, &payload(family, attributes), |message| {
            Ok(message.get(ATTRIBUTES_AT..).map(|rest| (message[FAMILY_AT], rest.to_vec())))
        })
    }
}

fn payload(family: u8, attributes: &[DefaultNla]) -> Vec<u8> {
    let mut payload = vec![0; ATTRIBUTES_AT - FAMILY_AT + attributes.buffer_len()];
    payload[0] = family;
    attributes.emit(&mut payload[ATTRIBUTES_AT - FAMILY_AT..]);
    payload
}

impl Load {
    fn len(&self) -> usize {
        if self.is_name { libc::IFNAMSIZ } else { size_of::<u32>() }
    }

    fn selector(&self, value: &[u8]) -> Selector {
        if self.is_name { Selector::Name(value.into()) } else { Selector::Index(value.into()) }
    }
}

fn interface_load(meta: &[u8]) -> Option<Load> {
    let is_name = match number(meta, META_KEY)? as i32 {
        libc::NFT_META_IIF | libc::NFT_META_OIF => false,
        libc::NFT_META_IIFNAME | libc::NFT_META_OIFNAME => true,
        _ => return None,
    };
    Some(Load { offset: register_offset(meta, META_REGISTER)?, is_name })
}

/// Registers 1 to 4 have 16 bytes each. Those from 8 on are the same memory in steps of 4 bytes.
fn register_offset(expression: &[u8], kind: u16) -> Option<usize> {
    match number(expression, kind)? as usize {
        wide @ 1..=4 => Some((wide - 1) * 16),
        narrow => Some(narrow.checked_sub(8)? * 4),
    }
}

/// A chain that is hooked to interfaces counts as one rule that selects them.
fn device_chain(family: u8, chain: &[u8]) -> Option<Rule> {
    let hook = find(chain, CHAIN_HOOK)?;
    let devices = find(hook, HOOK_DEVICES).into_iter().flat_map(items);
    let devices = devices.chain(find(hook, HOOK_DEVICE));
    let path = chain_path(family, find(chain, TABLE)?, find(chain, CHAIN_NAME)?);
    let mut rule = Rule::default();
    rule.selectors = devices.map(|name| Selector::Name(name.into())).collect();
    rule.add_to_shape(&path);
    rule.description = format!("the nftables chain `{path}`");
    Some(rule)
}

/// What follows `nft list chain`.
fn chain_path(family: u8, table: &[u8], chain: &[u8]) -> String {
    let family = match i32::from(family) {
        libc::NFPROTO_IPV4 => "ip",
        libc::NFPROTO_IPV6 => "ip6",
        libc::NFPROTO_ARP => "arp",
        libc::NFPROTO_BRIDGE => "bridge",
        libc::NFPROTO_NETDEV => "netdev",
        _ => "inet",
    };
    format!("{family} {} {}", c_text(table), c_text(chain))
}

fn pairs(attributes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    NlasIterator::new(attributes).map_while(Result::ok).map(|attribute| {
        let (kind, len) = (attribute.kind(), attribute.length().into());
        (kind, &attribute.into_inner()[4..len])
    })
}

fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    pairs(list).map(|(_, value)| value)
}

pub(super) fn find(attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    pairs(attributes).find(|&(kind, _)| kind == wanted).map(|(_, value)| value)
}

fn number(attributes: &[u8], kind: u16) -> Option<u32> {
    Some(u32::from_be_bytes(find(attributes, kind)?.try_into().ok()?))
}
