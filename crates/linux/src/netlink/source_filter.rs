//! tc filters on a TAP that is a port of a bridge. They pass a frame only if its source MAC fits the
//! port that it came from, which the TAP's reader cannot see.
//!
//! The last filter drops everything. So a port that has just been added can send nothing, and no
//! reload of a firewall opens anything.

use netlink_packet_core::{DefaultNla, NLM_F_CREATE};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage, TcOption};

use super::{
    Link, Message, Netlink,
    decode::{TCA_BPF_OPS, TCA_U32_INDEV, TCA_U32_SEL},
    guard::{self, ALL_PROTOCOLS, DROP, HANDLE, NEXT_FILTER, option_value},
};
use crate::{
    Error,
    bpf::{self, Field, Program},
    error::Doing,
};

const OWN_FRAMES: u32 = 1;
const BINDINGS: u32 = 2;
const THE_REST: u32 = 3;
const PASS: u32 = 0;

const TCA_U32_CLASSID: u16 = 1;
const U32_TERMINAL: u8 = 1;
const SELECTOR_LEN: usize = 16;
const KEY_LEN: usize = 16;

/// A MAC, and the name of the one port from which it may come.
type Binding = ([u8; 6], String);

#[doc(hidden)] // no part of the API
impl Netlink {
    /// The bindings that are in force on `tap`, as far as their ports still exist.
    pub fn source_bindings(&mut self, tap: &Link) -> Result<Vec<Binding>, Error> {
        Ok(self.filters(tap, TcHandle::MIN_EGRESS)?.iter().filter_map(binding_of).collect())
    }

    /// Has `tap` take only these frames: this machine's own from the MAC `own`, other MACs' frames
    /// of `ethertype`, and those that `bindings` allow. What is right already is not touched.
    pub fn filter_sources(
        &mut self,
        tap: &Link,
        own: [u8; 6],
        ethertype: u16,
        bindings: &[Binding],
    ) -> Result<(), Error> {
        let action = format!("put a tc filter on {}", tap.name);
        if !self.guard(tap)?.has_qdisc {
            self.add_clsact(tap).doing(&action)?;
        }
        let found = self.filters(tap, TcHandle::MIN_EGRESS)?;
        let programs = [
            (THE_REST, Program::default().otherwise(DROP)),
            (OWN_FRAMES, own_frames(own, ethertype)),
        ];
        let mut is_kept = vec![false; found.len()];
        for (priority, program) in
            programs.map(|(priority, program)| (priority, program.to_bytes()))
        {
            let is_it = |filter: &TcMessage| {
                (priority_of(filter), filter.header.handle) == (priority, HANDLE)
            };
            let at = found.iter().position(is_it).inspect(|&at| is_kept[at] = true);
            if at.and_then(|at| option_value(&found[at], TCA_BPF_OPS)).as_ref() != Some(&program) {
                let mut filter = guard::filter(tap, TcHandle::MIN_EGRESS, HANDLE);
                filter.header.info = priority << 16 | u32::from(ALL_PROTOCOLS);
                filter.attributes.push(guard::options(program));
                self.change(Message::NewTrafficFilter(filter), NLM_F_CREATE).doing(&action)?;
            }
        }
        // Any other filter that runs before the last could pass a forged frame.
        for (filter, _) in found
            .iter()
            .zip(is_kept)
            .filter(|(it, is_kept)| !is_kept && priority_of(it) <= THE_REST)
        {
            let is_table =
                guard::is_kind(filter, "u32") && option_value(filter, TCA_U32_SEL).is_none();
            if !is_table && binding_of(filter).is_none_or(|binding| !bindings.contains(&binding)) {
                let kind = filter.attributes.iter().take(1).cloned().collect();
                self.change(
                    Message::DelTrafficFilter(TcMessage::from_parts(filter.header.clone(), kind)),
                    0,
                )
                .doing(&action)?;
            }
        }
        let in_force: Vec<Binding> = found.iter().filter_map(binding_of).collect();
        for binding in bindings.iter().filter(|binding| !in_force.contains(binding)) {
            self.change(Message::NewTrafficFilter(u32_filter(tap, binding)), NLM_F_CREATE)
                .doing(&action)?;
        }
        Ok(())
    }
}

/// A frame that this machine has made or routed counts as `PACKET_HOST`, and a bridged one does not.
fn own_frames(own: [u8; 6], ethertype: u16) -> Program {
    let [a, b, c, d, e, f] = own;
    let is_own = [
        Field::Word(6).is(u32::from_be_bytes([a, b, c, d])),
        Field::Half(10).is(u16::from_be_bytes([e, f])),
    ];
    let is_local = Field::Ancillary(libc::SKF_AD_PKTTYPE).is(libc::PACKET_HOST);
    // The kernel has taken any tag out of the frame, and the TAP puts it back.
    let is_untagged = Field::Ancillary(libc::SKF_AD_VLAN_TAG_PRESENT).is(0u32);
    Program::default()
        .rule(&[is_own[0], is_own[1], is_local], PASS)
        .rule(&is_own, DROP)
        .rule(&[bpf::ETHERTYPE.is(ethertype), is_untagged], PASS)
        .otherwise(NEXT_FILTER)
}

fn priority_of(filter: &TcMessage) -> u32 {
    filter.header.info >> 16
}

/// `struct tc_u32_sel` for a source MAC. Its offsets count from the end of the Ethernet header.
fn selector([a, b, c, d, e, f]: [u8; 6]) -> Vec<u8> {
    let key = |mask: [u8; 4], value: [u8; 4], offset: i32| {
        [mask, value, offset.to_ne_bytes(), [0; 4]].concat()
    };
    let mut selector = vec![0; SELECTOR_LEN];
    (selector[0], selector[2]) = (U32_TERMINAL, 2);
    [selector, key([0xff; 4], [a, b, c, d], -8), key([0xff, 0xff, 0, 0], [e, f, 0, 0], -4)].concat()
}

fn u32_filter(tap: &Link, (mac, port): &Binding) -> TcMessage {
    let mut filter = guard::filters_of(tap, TcHandle::MIN_EGRESS);
    filter.header.info = BINDINGS << 16 | u32::from(ALL_PROTOCOLS);
    let options = [
        (TCA_U32_CLASSID, 1u32.to_ne_bytes().to_vec()),
        (TCA_U32_SEL, selector(*mac)),
        (TCA_U32_INDEV, [port.as_bytes(), &[0]].concat()),
    ];
    let options = options.map(|(kind, value)| TcOption::Other(DefaultNla::new(kind, value)));
    filter.attributes = vec![TcAttribute::Kind("u32".into()), TcAttribute::Options(options.into())];
    filter
}

fn binding_of(filter: &TcMessage) -> Option<Binding> {
    (priority_of(filter) == BINDINGS && guard::is_kind(filter, "u32")).then_some(())?;
    let (found, port) = (option_value(filter, TCA_U32_SEL)?, option_value(filter, TCA_U32_INDEV)?);
    let value = |key: usize, len| found.get(SELECTOR_LEN + key * KEY_LEN + 4..)?.get(..len);
    let mac = [value(0, 4)?, value(1, 2)?].concat().try_into().ok()?;
    (found == selector(mac))
        .then(|| (mac, String::from_utf8_lossy(&port).trim_end_matches('\0').to_owned()))
}
