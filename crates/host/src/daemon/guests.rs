//! What the daemon reports about the guests on its bridge.

use cll_pki::{Mac, rfc3339};
use cll_proto::GuestStatus;

use super::messages::RefusedGuests;
use crate::{
    control::status::{self, Peer},
    findings::{Finding, Kind},
    folder::guests::Guest,
    network::bridge_reconciler::BridgeState,
};

const MAX_NAMED: usize = 8;

pub(super) fn refusals(refused: RefusedGuests) -> impl Iterator<Item = Finding> {
    refused.into_iter().map(|(mac, error)| {
        Kind::GuestRefused.problem(format_args!("the guest {mac} is left out: {error}"))
    })
}

pub(super) fn describe(
    guest: &Guest,
    bridge: &BridgeState,
    statuses: &[GuestStatus],
) -> status::Guest {
    let status = statuses.iter().find(|status| status.mac == guest.mac);
    let mut peers: Vec<Peer> =
        status.iter().flat_map(|it| &it.peers).map(|peer| Peer::new(peer, None)).collect();
    peers.sort_by(|a, b| (&a.name, &a.mac).cmp(&(&b.name, &b.mac)));
    let lease = status.and_then(|status| status.lease);
    status::Guest {
        name: guest.certificate.name().to_owned(),
        mac: guest.mac.to_string(),
        addresses: guest
            .certificate
            .addresses()
            .iter()
            .copied()
            .chain(lease.map(Into::into))
            .collect(),
        port: status.and(bridge.bindings.get(&guest.mac)).cloned(),
        certificate_expires: rfc3339(guest.validity.host.end),
        peers,
    }
}

/// The guests that have neither a certificate here nor a `clld` of their own, and their finding.
pub(super) fn uncertified(
    bridge: &BridgeState,
    passed_through: &[Mac],
) -> (Vec<Mac>, Option<Finding>) {
    let cut_off: Vec<_> =
        bridge.uncertified.iter().filter(|(mac, _)| !passed_through.contains(mac)).collect();
    let named: Vec<String> =
        cut_off.iter().take(MAX_NAMED).map(|(mac, port)| format!("{mac} on {port}")).collect();
    let finding = (!named.is_empty()).then(|| {
        Kind::GuestUncertified.note(format_args!(
            "cut off from the LAN for want of a certificate: {}{}; issue each a folder under guests/ \
             and reload, or run clld on it",
            named.join(", "),
            if cut_off.len() > MAX_NAMED { " and more" } else { "" }
        ))
    });
    (cut_off.into_iter().map(|&(mac, _)| mac).collect(), finding)
}
