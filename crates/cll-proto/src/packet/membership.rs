//! Recognises the queries of IGMP and MLD, in the one form that switches and routers send.

use crate::wire::Ethernet;

/// Whether the frame is a query without sources, with no option but a router alert. It then holds
/// nothing that its sender could choose but a source address, a group and some times.
pub(crate) fn is_membership_query(frame: &[u8]) -> bool {
    match Ethernet::parse(frame) {
        Ok((header, _)) if header.destination.is_unicast() => false,
        Ok((Ethernet { ethertype: 0x0800, .. }, packet)) => is_igmp_query(packet).is_some(),
        Ok((Ethernet { ethertype: 0x86dd, .. }, packet)) => is_mld_query(packet).is_some(),
        _ => false,
    }
}

fn is_igmp_query(packet: &[u8]) -> Option<()> {
    // No fragment, a TTL of 1, the protocol IGMP, and a multicast destination.
    let &[first, _, 0, len, _, _, 0 | 0x40, 0, 1, 2, _, _, _, _, _, _, 224..=239, ..] = packet
    else {
        return None;
    };
    let query = match (first, packet.get(20..usize::from(len))?) {
        (0x45, query) | (0x46, [0x94, 4, 0, 0, query @ ..]) => query,
        _ => return None,
    };
    (matches!(query.len(), 8 | 12) && query[0] == 0x11).then_some(())
}

fn is_mld_query(packet: &[u8]) -> Option<()> {
    // A hop-by-hop header, a hop limit of 1, and a link-local source.
    let &[0x60..=0x6f, _, _, _, 0, len, 0, 1, 0xfe, 0x80, ..] = packet else { return None };
    let [58, 0, 5, 2, 0, 0, 0 | 1, 0, query @ ..] = packet.get(40..40 + usize::from(len))? else {
        return None;
    };
    (packet[24] == 0xff && matches!(query.len(), 24 | 28) && query[0] == 130).then_some(())
}
