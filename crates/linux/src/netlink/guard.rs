//! The guard: tc filters that close an interface in both directions. They pass one EtherType,
//! EAPOL, and the frames that our own marked packet sockets send. They belong to the interface, so
//! they outlive the process.

use netlink_packet_core::{DefaultNla, NLM_F_CREATE, NLM_F_EXCL, Nla};
use netlink_packet_route::tc::{TcAttribute, TcFilterBpfOption, TcHandle, TcMessage, TcOption};

use super::{
    Link, Message, Netlink,
    decode::{TCA_BPF_FLAGS, TCA_BPF_OPS},
};
use crate::{
    Error,
    bpf::{self, Field, Program},
    error::{Doing, unless_done},
};

/// The first priority. Within one priority, the filter that was added last runs first.
const PRIORITY: u32 = 1;
/// Tells our filters from an operator's: "cll" in ASCII.
pub(super) const HANDLE: TcHandle = TcHandle { major: 0x63, minor: 0x6c6c };
/// A second copy of the guard has this handle while the real one is moved to the front.
const SPARE_HANDLE: TcHandle = TcHandle { major: 0x63, minor: 0x6c6d };
const DIRECTIONS: [u16; 2] = [TcHandle::MIN_EGRESS, TcHandle::MIN_INGRESS];
/// The mark on the sockets whose frames may leave whatever their EtherType: "cll" in ASCII.
pub(crate) const MARK: u32 = 0x0063_6c6c;
/// Wi-Fi and wired 802.1X authenticate with these frames, before the link carries any others.
const EAPOL: u16 = 0x888e;
const LACP: u16 = 0x8809;
pub(super) const ALL_PROTOCOLS: u16 = (libc::ETH_P_ALL as u16).to_be();
const TCA_BPF_OPS_LEN: u16 = 4;
const DIRECT_ACTION: u32 = 1;
const INSTRUCTION_LEN: usize = 8;
/// What a program returns to tc.
pub(super) const NEXT_FILTER: u32 = u32::MAX;
pub(super) const DROP: u32 = 2;

/// The state of the tc hooks that the guard uses on one interface.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Guard {
    /// The guard is on, in one direction or both.
    pub is_on: bool,
    /// The guard is there, unchanged, in both directions.
    pub is_whole: bool,
    /// The guard is whole, and no other tc filter runs before it.
    #[doc(hidden)] // no part of the API
    pub is_first: bool,
    /// There is a `clsact` qdisc.
    pub has_qdisc: bool,
    /// There is an `ingress` qdisc, or another program's filter of priority 1.
    pub is_obstructed: bool,
}

/// A filter of priority 1 in the chain at which tc begins.
struct Filter {
    handle: TcHandle,
    /// Whether the guard can share the priority, which takes the same classifier and protocol.
    is_compatible: bool,
    /// Whether its program is the guard's.
    is_guard: bool,
}

/// What is being guarded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Interface,
    BondPort,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Qdisc {
    Clsact,
    /// It takes the place of `clsact`, and has no hook for outgoing frames.
    Ingress,
}

impl Netlink {
    /// Looks for the guard on `link`.
    pub fn guard(&mut self, link: &Link) -> Result<Guard, Error> {
        self.guard_as(link, Role::Interface)
    }

    /// Looks for the guard that [`install_port_guard`](Self::install_port_guard) makes.
    #[doc(hidden)] // no part of the API
    pub fn port_guard(&mut self, port: &Link) -> Result<Guard, Error> {
        self.guard_as(port, Role::BondPort)
    }

    fn guard_as(&mut self, link: &Link, role: Role) -> Result<Guard, Error> {
        let Some(qdisc) = self.ingress_qdisc(link)? else { return Ok(Guard::default()) };
        let has_qdisc = qdisc == Qdisc::Clsact;
        let mut guard = Guard {
            is_on: false,
            is_whole: has_qdisc,
            is_first: has_qdisc,
            has_qdisc,
            is_obstructed: !has_qdisc,
        };
        for direction in DIRECTIONS {
            let filters = self.first_filters(link, direction, role)?;
            let is_intact = |filter: &Filter| filter.handle == HANDLE && filter.is_guard;
            guard.is_on |= filters.iter().any(|filter| filter.handle == HANDLE);
            guard.is_whole &= filters.iter().any(is_intact);
            guard.is_first &= filters.first().is_some_and(is_intact);
            guard.is_obstructed |= filters.iter().any(|filter| filter.handle != HANDLE);
        }
        Ok(guard)
    }

    /// Closes `link` to everything but `ethertype` and EAPOL. An earlier guard is replaced without
    /// a gap.
    ///
    /// The guard ends up ahead of every other tc filter. Whatever rules that out is deleted: an
    /// `ingress` qdisc, and filters of priority 1 that are not `bpf` filters for all protocols.
    pub fn install_guard(&mut self, link: &Link, ethertype: u16) -> Result<(), Error> {
        self.install_as(link, ethertype, Role::Interface)
    }

    /// The same for a port of a guarded bond. LACP passes too, and so do the incoming frames that
    /// go on to the bond and its guard.
    #[doc(hidden)] // no part of the API
    pub fn install_port_guard(&mut self, port: &Link, ethertype: u16) -> Result<(), Error> {
        self.install_as(port, ethertype, Role::BondPort)
    }

    pub(super) fn add_clsact(&mut self, link: &Link) -> std::io::Result<()> {
        self.change(Message::NewQueueDiscipline(qdisc(link, "clsact")), NLM_F_CREATE | NLM_F_EXCL)
    }

    fn install_as(&mut self, link: &Link, ethertype: u16, role: Role) -> Result<(), Error> {
        let action = format!("guard {} with a tc filter", link.name);
        if self.ingress_qdisc(link)? == Some(Qdisc::Ingress) {
            self.change(Message::DelQueueDiscipline(qdisc(link, "ingress")), 0).doing(&action)?;
        }
        unless_done(self.add_clsact(link).doing(&action), &[libc::EEXIST])?;

        for direction in DIRECTIONS {
            let add = |handle| {
                let mut filter = filter(link, direction, handle);
                filter.attributes.push(options(program(&[ethertype, EAPOL], direction, role)));
                Message::NewTrafficFilter(filter)
            };
            let filters = self.first_filters(link, direction, role)?;
            if filters.iter().any(|filter| !filter.is_compatible) {
                let mut whole_priority = filters_of(link, direction);
                whole_priority.header.info = PRIORITY << 16;
                self.change(Message::DelTrafficFilter(whole_priority), 0).doing(&action)?;
            }
            // A filter that is replaced keeps its position, so the guard is deleted and added anew.
            let is_behind = filters.iter().skip(1).any(|filter| filter.handle == HANDLE);
            if is_behind {
                self.change(add(SPARE_HANDLE), NLM_F_CREATE).doing(&action)?;
                self.delete_filter(link, direction, HANDLE)?;
            }
            self.change(add(HANDLE), NLM_F_CREATE).doing(&action)?;
            self.delete_filter(link, direction, SPARE_HANDLE)?;
        }
        Ok(())
    }

    /// Opens `link` again. With `and_qdisc` the `clsact` qdisc goes too, unless others now use it.
    pub fn remove_guard(&mut self, link: &Link, and_qdisc: bool) -> Result<(), Error> {
        let Some(found) = self.ingress_qdisc(link)? else { return Ok(()) };
        let mut is_in_use = found == Qdisc::Ingress;
        for direction in DIRECTIONS {
            self.delete_filter(link, direction, SPARE_HANDLE)?;
            self.delete_filter(link, direction, HANDLE)?;
            is_in_use |= !self.filters(link, direction)?.is_empty();
        }
        if and_qdisc && !is_in_use {
            self.change(Message::DelQueueDiscipline(qdisc(link, "clsact")), 0)
                .doing(format_args!("remove the guard from {}", link.name))?;
        }
        Ok(())
    }

    fn delete_filter(
        &mut self,
        link: &Link,
        direction: u16,
        handle: TcHandle,
    ) -> Result<(), Error> {
        let deleted = self.change(Message::DelTrafficFilter(filter(link, direction, handle)), 0);
        let deleted = deleted.doing(format_args!("remove the guard from {}", link.name));
        // Without a filter of this priority and kind, the kernel calls the request invalid. It
        // refuses any request for a block that interfaces share, where the guard cannot be.
        unless_done(deleted, &[libc::ENOENT, libc::EINVAL, libc::EOPNOTSUPP])
    }

    fn ingress_qdisc(&mut self, link: &Link) -> Result<Option<Qdisc>, Error> {
        let request = Message::GetQueueDiscipline(qdisc(link, "clsact"));
        let found = self.dump(request, |message| match message {
            Message::NewQueueDiscipline(found)
                if found.header.index == link.index as i32
                    && found.header.parent == TcHandle::CLSACT =>
            {
                Some(if is_kind(&found, "clsact") { Qdisc::Clsact } else { Qdisc::Ingress })
            }
            _ => None,
        });
        Ok(found.doing(format_args!("list the qdiscs of {}", link.name))?.pop())
    }

    /// The filters of one direction, in the order in which they run.
    pub(super) fn filters(&mut self, link: &Link, direction: u16) -> Result<Vec<TcMessage>, Error> {
        self.dump(Message::GetTrafficFilter(filters_of(link, direction)), |message| match message {
            // Each priority is announced by an entry without a handle.
            Message::NewTrafficFilter(found) if found.header.handle != TcHandle::UNSPEC => {
                Some(found)
            }
            _ => None,
        })
        .doing(format_args!("list the tc filters of {}", link.name))
    }

    fn first_filters(
        &mut self,
        link: &Link,
        direction: u16,
        role: Role,
    ) -> Result<Vec<Filter>, Error> {
        let is_later_chain = |part: &TcAttribute| matches!(part, TcAttribute::Chain(1..));
        let first = self.filters(link, direction)?.into_iter().filter(|found| {
            found.header.info >> 16 == PRIORITY && !found.attributes.iter().any(is_later_chain)
        });
        let describe = |found: TcMessage| Filter {
            handle: found.header.handle,
            is_compatible: is_kind(&found, "bpf") && found.header.info as u16 == ALL_PROTOCOLS,
            is_guard: runs_guard_program(&found, direction, role).unwrap_or(false),
        };
        Ok(first.map(describe).collect())
    }
}

pub(super) fn is_kind(message: &TcMessage, kind: &str) -> bool {
    message.attributes.contains(&TcAttribute::Kind(kind.into()))
}

pub(super) fn option_value(filter: &TcMessage, kind: u16) -> Option<Vec<u8>> {
    let options = filter.attributes.iter().find_map(|attribute| match attribute {
        TcAttribute::Options(options) => Some(options),
        _ => None,
    })?;
    let option = options.iter().find(|option| option.kind() == kind)?;
    let mut bytes = vec![0; option.value_len()];
    option.emit_value(&mut bytes);
    Some(bytes)
}

/// `None` if `filter` has no classic BPF program.
fn runs_guard_program(filter: &TcMessage, direction: u16, role: Role) -> Option<bool> {
    let (found, flags) = (option_value(filter, TCA_BPF_OPS)?, option_value(filter, TCA_BPF_FLAGS)?);
    // The second instruction ends with the EtherType that the guard was installed for.
    let ethertype = u32::from_ne_bytes(*found.get(..2 * INSTRUCTION_LEN)?.last_chunk()?) as u16;
    // The guard of the first release passed no EAPOL, and is no less closed.
    let versions =
        [&[ethertype, EAPOL][..], &[ethertype]].map(|passed| program(passed, direction, role));
    Some(versions.contains(&found) && flags == DIRECT_ACTION.to_ne_bytes())
}

fn parent(direction: u16) -> TcHandle {
    TcHandle { major: TcHandle::CLSACT.major, minor: direction }
}

fn qdisc(link: &Link, kind: &str) -> TcMessage {
    let mut message = TcMessage::with_index(link.index as i32);
    (message.header.parent, message.header.handle) = (TcHandle::CLSACT, parent(0));
    message.attributes.push(TcAttribute::Kind(kind.into()));
    message
}

pub(super) fn filters_of(link: &Link, direction: u16) -> TcMessage {
    let mut message = TcMessage::with_index(link.index as i32);
    message.header.parent = parent(direction);
    message
}

pub(super) fn filter(link: &Link, direction: u16, handle: TcHandle) -> TcMessage {
    let mut message = filters_of(link, direction);
    message.header.handle = handle;
    message.header.info = PRIORITY << 16 | u32::from(ALL_PROTOCOLS);
    message.attributes.push(TcAttribute::Kind("bpf".into()));
    message
}

pub(super) fn options(program: Vec<u8>) -> TcAttribute {
    let count = (program.len() / INSTRUCTION_LEN) as u16;
    let options = [
        (TCA_BPF_OPS_LEN, count.to_ne_bytes().to_vec()),
        (TCA_BPF_OPS, program),
        (TCA_BPF_FLAGS, DIRECT_ACTION.to_ne_bytes().to_vec()),
    ];
    let option = |(kind, value)| TcFilterBpfOption::Other(DefaultNla::new(kind, value));
    TcAttribute::Options(options.map(option).map(TcOption::Bpf).into())
}

fn program(ethertypes: &[u16], direction: u16, role: Role) -> Vec<u8> {
    let mut program = Program::default();
    for &ethertype in ethertypes.iter().chain((role == Role::BondPort).then_some(&LACP)) {
        program = program.rule(&[bpf::ETHERTYPE.is(ethertype)], NEXT_FILTER);
    }
    if direction == TcHandle::MIN_EGRESS {
        program = program.rule(&[Field::Ancillary(libc::SKF_AD_MARK).is(MARK)], NEXT_FILTER);
    } else if role == Role::BondPort {
        // A bond hands the frames for 01:80:c2:00:00:0x to the stack on the port, past its own guard.
        let is_link_local =
            [Field::Word(0).is(0x0180_c200u32), Field::Half(4).is(0u16).in_bits(0xfff0)];
        return program.rule(&is_link_local, DROP).otherwise(NEXT_FILTER).to_bytes();
    }
    program.otherwise(DROP).to_bytes()
}
