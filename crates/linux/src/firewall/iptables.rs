//! The tables of `iptables-legacy` and `ip6tables-legacy`. The layouts are those of
//! `linux/netfilter_ipv4/ip_tables.h` and `linux/netfilter_ipv6/ip6_tables.h`.

use std::{
    fs::File,
    io::{self, Seek},
    os::fd::AsRawFd,
};

use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

use super::rule::{Rule, Selector, c_text};

const GET_INFO: libc::c_int = 64;
const GET_ENTRIES: libc::c_int = 65;
const NAME_LEN: usize = 32;
const INFO_LEN: usize = 84;
const VALID_HOOKS_AT: usize = 32;
const HOOK_OFFSETS_AT: usize = 36;
const SIZE_AT: usize = 80;
const ENTRIES_AT: usize = (NAME_LEN + 4).next_multiple_of(align_of::<u64>());
const HOOKS: [&str; 5] = ["PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"];

/// What differs between IPv4 and IPv6.
#[derive(Debug)]
struct Family {
    program: &'static str,
    names_file: &'static str,
    domain: Domain,
    level: libc::c_int,
    /// Where an entry has the names of the input and output interface, and then their masks.
    interfaces_at: usize,
    inversions_at: usize,
    /// Where an entry has the offset of its target, and then that of the next entry.
    offsets_at: usize,
}

static FAMILIES: [Family; 2] = [
    Family {
        program: "iptables-legacy",
        names_file: "/proc/thread-self/net/ip_tables_names",
        domain: Domain::IPV4,
        level: libc::SOL_IP,
        interfaces_at: 16,
        inversions_at: 83,
        offsets_at: 88,
    },
    Family {
        program: "ip6tables-legacy",
        names_file: "/proc/thread-self/net/ip6_tables_names",
        domain: Domain::IPV6,
        level: libc::SOL_IPV6,
        interfaces_at: 64,
        inversions_at: 132,
        offsets_at: 140,
    },
];

/// Each family whose module was loaded, with the open list of its tables. Asking for a table that
/// is not listed would create it.
#[derive(Debug)]
pub(super) struct LegacyTables(Vec<(&'static Family, File, Socket)>);

impl LegacyTables {
    pub(super) fn open() -> Self {
        let open = |family: &'static Family| {
            let names = File::open(family.names_file).ok()?;
            Some((family, names, Socket::new(family.domain, Type::DGRAM, None).ok()?))
        };
        Self(FAMILIES.iter().filter_map(open).collect())
    }

    pub(super) fn rules(&mut self) -> io::Result<Vec<Rule>> {
        let mut rules = Vec::new();
        for (family, names, socket) in &mut self.0 {
            names.rewind()?;
            for table in io::read_to_string(&*names)?.lines() {
                let info = family.get(socket, GET_INFO, table.as_bytes(), INFO_LEN)?;
                let request = [&info[..NAME_LEN], &info[SIZE_AT..]].concat();
                let len = ENTRIES_AT + word(&info, SIZE_AT);
                let entries = family.get(socket, GET_ENTRIES, &request, len)?;
                family.parse_table(table, &info, &entries[ENTRIES_AT..], &mut rules);
            }
        }
        Ok(rules)
    }
}

impl Family {
    /// Reads a socket option of `len` bytes, for which the kernel expects `request` in the buffer.
    fn get(
        &self,
        socket: &Socket,
        option: libc::c_int,
        request: &[u8],
        len: usize,
    ) -> io::Result<Vec<u8>> {
        let mut buffer = request.to_vec();
        buffer.resize(len, 0);
        let (value, mut len) = (buffer.as_mut_ptr().cast(), len as libc::socklen_t);
        // SAFETY: the kernel touches at most `len` bytes of `buffer`, which outlives the call.
        Errno::result(unsafe {
            libc::getsockopt(socket.as_raw_fd(), self.level, option, value, &mut len)
        })?;
        Ok(buffer)
    }

    /// Adds the rules that select an interface. Returns `None` at the end of the entries.
    fn parse_table(
        &self,
        table: &str,
        info: &[u8],
        entries: &[u8],
        rules: &mut Vec<Rule>,
    ) -> Option<()> {
        let matches_at = (self.offsets_at + 8).next_multiple_of(align_of::<u64>()) + 16;
        let (mut at, mut chain, mut number) = (0, String::new(), 0);
        loop {
            let offsets: &[u8; 4] = entries.get(at + self.offsets_at..)?.first_chunk()?;
            let [target_at, len] =
                [0, 2].map(|i| usize::from(u16::from_ne_bytes([offsets[i], offsets[i + 1]])));
            let entry = entries.get(at..at + len).filter(|_| len >= matches_at)?;
            let starts_here = |hook: &usize| {
                word(info, VALID_HOOKS_AT) >> hook & 1 == 1
                    && word(info, HOOK_OFFSETS_AT + 4 * hook) == at
            };
            if let Some(hook) = (0..HOOKS.len()).find(starts_here) {
                (chain, number) = (HOOKS[hook].to_owned(), 0);
            }
            (at, number) = (at + len, number + 1);
            // A user's chain begins with an entry whose target is ERROR and holds the name.
            let target = entry.get(target_at..)?;
            if c_text(target.get(2..)?) == "ERROR" {
                (chain, number) = (c_text(target.get(NAME_LEN..)?), 0);
                continue;
            }

            let mut rule = Rule::default();
            let (fields, _) = entry[self.interfaces_at..].as_chunks::<{ libc::IFNAMSIZ }>();
            for way in 0..2 {
                let len = fields[2 + way].iter().take_while(|&&mask| mask != 0).count();
                rule.add_to_shape(len > 0);
                if len > 0 {
                    rule.selectors.push(Selector::Name(fields[way][..len].to_vec()));
                    rule.is_negated |= entry[self.inversions_at] >> way & 1 == 1;
                }
            }
            if !rule.selectors.is_empty() {
                let protocol = &entry[self.interfaces_at + 4 * libc::IFNAMSIZ..=self.inversions_at];
                rule.add_to_shape((self.program, table, &chain, protocol));
                rule.add_to_shape((&entry[..self.interfaces_at], &entry[matches_at..]));
                rule.description = format!(
                    "the firewall rule {number} of `{} -t {table} -S {chain}`",
                    self.program
                );
                rules.push(rule);
            }
        }
    }
}

fn word(info: &[u8], at: usize) -> usize {
    info[at..].first_chunk().map_or(0, |&bytes| u32::from_ne_bytes(bytes) as usize)
}
