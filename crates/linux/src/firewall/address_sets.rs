//! Named sets of addresses in one nftables table of the `inet` family.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::IpAddr,
};

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, NLM_F_CREATE, NLM_F_DUMP};

use super::{
    nftables::{DATA_VALUE, ELEMENT_KEY, ELEMENTS, ELEMENTS_SET, Nftables, TABLE, find},
    rule::c_text,
};
use crate::{Error, error::Doing};

const FAMILY: u8 = libc::NFPROTO_INET as u8;
const SET_NAME: u16 = 2;
const SET_KEY_TYPE: u16 = 4;
const SET_KEY_LEN: u16 = 5;
const SET_ID: u16 = 10;
const LIST_ITEM: u16 = 1;
/// The name's ending, the number by which `nft` knows the type, and the key's length.
const KINDS: [(&str, u32, u32); 2] = [("_v4", 7, 4), ("_v6", 8, 16)];
/// An attribute holds at most 64 KiB.
const ELEMENTS_PER_MESSAGE: usize = 1000;

/// An address, and the name of the pair of sets that it belongs in.
type Member = (String, IpAddr);

/// Keeps the sets `NAME_v4` and `NAME_v6` of one table. It touches nothing else in that table.
#[derive(Debug)]
pub struct AddressSets {
    /// `None` on a kernel without nfnetlink.
    nftables: Option<Nftables>,
    table: Vec<u8>,
}

impl AddressSets {
    /// Connects to the network namespace of the calling thread. Its use needs `CAP_NET_ADMIN`.
    pub fn open(table: &str) -> Self {
        Self { nftables: Nftables::open(), table: c_string(table) }
    }

    /// A number that changes whenever the ruleset does. `None` on a kernel without nftables.
    pub fn generation(&mut self) -> Option<u32> {
        self.nftables.as_mut()?.generation()
    }

    /// Removes and then adds members. It fails unless their sets exist.
    pub fn change(&mut self, removed: &[Member], added: &[Member]) -> Result<(), Error> {
        for (kind, members) in
            [(libc::NFT_MSG_DELSETELEM, removed), (libc::NFT_MSG_NEWSETELEM, added)]
        {
            let mut sets = BTreeMap::<_, Vec<_>>::new();
            for (name, address) in members {
                let (ending, ..) = KINDS[usize::from(address.is_ipv6())];
                sets.entry(c_string(&format!("{name}{ending}"))).or_default().push(*address);
            }
            for (set, addresses) in sets {
                for some in addresses.chunks(ELEMENTS_PER_MESSAGE) {
                    let elements = nested(ELEMENTS, &some.iter().map(element).collect::<Vec<_>>());
                    self.commit(kind, &[DefaultNla::new(ELEMENTS_SET, set.clone()), elements])?;
                }
            }
        }
        Ok(())
    }

    /// Makes the sets hold `wanted` and nothing else. The table and the sets are made as needed.
    pub fn replace(&mut self, wanted: &BTreeSet<Member>) -> Result<(), Error> {
        let (sets, mut found) = (self.set_names()?, BTreeSet::new());
        for set in &sets {
            let Some(name) = KINDS.iter().find_map(|kind| set.strip_suffix(kind.0)) else {
                continue;
            };
            let table = self.table.clone();
            let keys = self.nftables()?.set_keys(FAMILY, &table, &c_string(set));
            found.extend(keys.iter().filter_map(|key| Some((name.to_owned(), address(key)?))));
        }
        // First, so that a set which cannot be made leaves no former member in another.
        self.change(&Vec::from_iter(found.difference(wanted).cloned()), &[])?;
        for name in wanted.iter().map(|(name, _)| name).collect::<BTreeSet<_>>() {
            for (ending, key_type, key_len) in KINDS {
                let set = format!("{name}{ending}");
                if !sets.contains(&set) {
                    self.create(&set, key_type, key_len)?;
                }
            }
        }
        self.change(&[], &Vec::from_iter(wanted.difference(&found).cloned()))
    }

    fn create(&mut self, set: &str, key_type: u32, key_len: u32) -> Result<(), Error> {
        let number = |kind, value: u32| DefaultNla::new(kind, value.to_be_bytes().to_vec());
        let name = DefaultNla::new(SET_NAME, c_string(set));
        let keys = [number(SET_KEY_TYPE, key_type), number(SET_KEY_LEN, key_len)];
        self.commit(libc::NFT_MSG_NEWTABLE, &[])?;
        self.commit(libc::NFT_MSG_NEWSET, &[&[name, number(SET_ID, 1)], &keys[..]].concat())
    }

    fn set_names(&mut self) -> Result<Vec<String>, Error> {
        let table = self.table.clone();
        let sets = self.nftables()?.request(libc::NFT_MSG_GETSET as u16, NLM_F_DUMP, FAMILY, &[]);
        let sets = sets.doing("list the nftables sets")?;
        let ours = sets.iter().filter(|(_, set)| find(set, TABLE) == Some(&table));
        Ok(ours.filter_map(|(_, set)| find(set, SET_NAME)).map(c_text).collect())
    }

    fn commit(&mut self, kind: i32, attributes: &[DefaultNla]) -> Result<(), Error> {
        let all = [&[DefaultNla::new(TABLE, self.table.clone())], attributes].concat();
        let flags = if kind == libc::NFT_MSG_DELSETELEM { 0 } else { NLM_F_CREATE };
        let action =
            format!("change the sets of the nftables table `inet {}`", c_text(&self.table));
        self.nftables()?.commit(kind as u16, flags, FAMILY, &all).doing(action)
    }

    fn nftables(&mut self) -> Result<&mut Nftables, Error> {
        let missing = io::Error::from(io::ErrorKind::Unsupported);
        self.nftables.as_mut().ok_or(missing).doing("reach nftables")
    }
}

fn c_string(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

fn nested(kind: u16, parts: &[DefaultNla]) -> DefaultNla {
    let mut value = vec![0; parts.buffer_len()];
    parts.emit(&mut value);
    DefaultNla::new(kind | NLA_F_NESTED, value)
}

fn element(address: &IpAddr) -> DefaultNla {
    let octets = match address {
        IpAddr::V4(v4) => v4.octets().to_vec(),
        IpAddr::V6(v6) => v6.octets().to_vec(),
    };
    nested(LIST_ITEM, &[nested(ELEMENT_KEY, &[DefaultNla::new(DATA_VALUE, octets)])])
}

fn address(key: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(key).map(IpAddr::from).or(<[u8; 16]>::try_from(key).map(IpAddr::from)).ok()
}
