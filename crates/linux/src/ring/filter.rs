//! Which of an interface's frames a ring takes.

use super::RingOptions;
use crate::{
    Link,
    bpf::{self, ACCEPT, Field, Program, REJECT},
    datagram,
};

const END_OF_SOURCE: Field = Field::Word(8);

/// The filter of ring number `index` of `count`. The first ring takes all broadcasts. A sender's
/// other frames all go to one ring, and so do the datagrams of one source port. So each of these
/// stays in order.
///
/// Each ring filters for itself. `PACKET_FANOUT` would renumber them whenever the link goes down.
pub(super) fn of_ring(link: &Link, options: RingOptions, (index, count): (u8, u8)) -> Program {
    let is_ours = |field: Field| field.is(index).modulo(count.into());
    // Behind tc, the frames of other VLANs come as another host's or as another interface's.
    let mut program = Program::default()
        .rule(&[Field::Ancillary(libc::SKF_AD_IFINDEX).is_not(link.index)], REJECT)
        .rule(&bpf::is_of_another_vlan(), REJECT);
    if !options.is_promiscuous {
        let kind = Field::Ancillary(libc::SKF_AD_PKTTYPE);
        program = program.rule(&[kind.is(libc::PACKET_OTHERHOST)], REJECT);
    }
    if let Some(port) = options.udp_port {
        let conditions = [&datagram::conditions(port)[..], &[is_ours(datagram::SOURCE_PORT)]];
        program = program.rule(&conditions.concat(), ACCEPT);
    }
    program
        .rule(&[bpf::ETHERTYPE.is_not(options.ethertype)], REJECT)
        .rule(&[Field::Byte(0).is(1u8).in_bits(1)], if index == 0 { ACCEPT } else { REJECT })
        .rule(&[is_ours(END_OF_SOURCE)], ACCEPT)
        .otherwise(REJECT)
}
