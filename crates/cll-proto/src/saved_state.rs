//! What a host must not forget in a restart. It holds no secret. `docs/protocol.md` has the format.

use std::{
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use ipnet::IpNet;

use crate::{
    DropReason, Now,
    broadcast::Senders,
    cipher::sha256,
    context::Context,
    dhcp::{LeaseRecord, Server},
    drops::Result,
    identity::LocalLease,
    policy::{Entry, Lan},
    time,
    wire::{Reader, emit_prefixed},
};

const MAGIC: &[u8] = b"CLLM";
const VERSION: u8 = 1;

/// Why a saved state was not restored.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // each message is its variant's documentation
pub enum SavedStateError {
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("its version {0} is not known; upgrade clld")]
    Version(u8),
}

pub(crate) fn emit(
    now: Now,
    cx: &Context,
    (server, senders, lan): (&Server, &Senders, &Lan),
) -> Vec<u8> {
    let mut out = [MAGIC, &[VERSION]].concat();
    out.extend(time::unix(cx.clock.passed(now)).to_be_bytes());
    out.extend(cx.credentials().certificate.public_key().fingerprint());
    emit_all(cx.local().lease.iter(), &mut out, |lease, out| {
        out.extend(lease.address.octets());
        emit_prefixed(lease.certificate.as_deref().unwrap_or_default(), out);
    });
    emit_all(server.leases(), &mut out, |(address, LeaseRecord { mac, key, not_after }), out| {
        out.extend([&address.octets()[..], &mac.0, &key, &not_after.to_be_bytes()].concat());
    });
    emit_all(senders.saved(), &mut out, |(mac, timestamp, offset), out| {
        out.extend([&mac.0[..], &timestamp.to_be_bytes(), &offset.to_be_bytes()].concat());
    });
    emit_all(lan.learned_networks().iter(), &mut out, |(network, end), out| {
        emit_address(network.addr(), out);
        out.push(network.prefix_len());
        out.extend(end.saturating_sub(now.monotonic).as_secs().to_be_bytes());
    });
    emit_all(lan.directory().entries(), &mut out, |(mac, entry), out| {
        out.extend(mac.0);
        out.push(entry.is_router.into());
        emit_all(entry.fixed.iter(), out, |&address, out| emit_address(address, out));
        emit_all(entry.lease.iter(), out, |(address, end), out| {
            out.extend([&address.octets()[..], &end.to_be_bytes()].concat());
        });
    });
    out.extend(senders.unsaved_until(now).to_be_bytes());
    emit_all(senders.stepped_back(), &mut out, |mac, out| out.extend(mac.0));
    let directory = lan.directory();
    let lans = directory.entries().filter_map(|(&mac, _)| Some((mac, directory.lan_of(mac)?)));
    emit_all(lans, &mut out, |(mac, lan), out| out.extend([&mac.0[..], &lan].concat()));
    out.extend(sha256(&out));
    out
}

/// Hands each component its part of `state`, and returns our own lease if there is one.
pub(crate) fn restore(
    state: &[u8],
    cx: &mut Context,
    components: (&mut Server, &mut Senders, &mut Lan),
) -> Result<Option<LocalLease>, SavedStateError> {
    use SavedStateError::{Damaged, Version};
    let (content, digest) = state.split_last_chunk().ok_or(Damaged)?;
    let content = content.strip_prefix(MAGIC).filter(|_| sha256(content) == *digest);
    match content.and_then(<[u8]>::split_first).ok_or(Damaged)? {
        (&VERSION, fields) => {
            restore_fields(&mut Reader(fields), cx, components).map_err(|_| Damaged)
        }
        (&version, _) => Err(Version(version)),
    }
}

/// Changes nothing until all fields are read.
fn restore_fields(
    reader: &mut Reader<'_>,
    cx: &mut Context,
    (server, senders, lan): (&mut Server, &mut Senders, &mut Lan),
) -> Result<Option<LocalLease>> {
    let (saved_at, key) = (time::from_unix(reader.u64()?), reader.array()?);
    let mut own_lease = read_all(reader, |reader| {
        let (address, certificate) = (reader.array()?.into(), reader.prefixed()?.to_vec());
        Ok(LocalLease { address, certificate: Some(certificate).filter(|der| !der.is_empty()) })
    })?;
    let leases = read_all(reader, |reader| {
        let (address, mac) = (reader.array()?.into(), reader.mac()?);
        Ok((address, LeaseRecord { mac, key: reader.array()?, not_after: reader.u64()? }))
    })?;
    let timestamps = read_all(reader, |it| Ok((it.mac()?, it.u64()?, it.u64()? as i64)))?;
    let networks = read_all(reader, |reader| {
        let network = IpNet::new(read_address(reader)?, reader.u8()?);
        let lifetime = Duration::from_secs(reader.u64()?.min(u32::MAX.into()));
        Ok((network.map_err(|_| DropReason::Malformed)?, cx.now() + lifetime))
    })?;
    let hosts = read_all(reader, |reader| {
        let (mac, is_router) = (reader.mac()?, reader.u8()? == 1);
        let fixed = read_all(reader, read_address)?.into();
        let lease = read_all(reader, |it| Ok((it.array()?.into(), it.u64()?)))?.pop();
        Ok((mac, Entry { fixed, lease, is_router }))
    })?;

    // The first release's state ends here.
    let (unsaved_until, stepped_back, lans) = match reader.0.is_empty() {
        true => Default::default(),
        false => (
            reader.u64()?,
            read_all(reader, |it| it.mac())?,
            read_all(reader, |it| Ok((it.mac()?, it.array()?)))?,
        ),
    };
    // A lower bound beyond our certificate's end would be wrong, or of no use.
    if saved_at <= cx.credentials().certificate.not_after() {
        cx.clock.raise_lower_bound(cx.clocks(), saved_at);
    }
    server.restore(leases);
    timestamps.into_iter().for_each(|(mac, last, offset)| senders.restore(mac, last, offset));
    senders.restore_doubts(unsaved_until, &stepped_back);
    lan.restore_networks(networks.into_iter());
    hosts.into_iter().for_each(|(mac, entry)| lan.restore_host(mac, entry));
    lans.into_iter().for_each(|(mac, id)| lan.restore_lan_of(mac, id));
    Ok(own_lease.pop().filter(|_| key == cx.credentials().certificate.public_key().fingerprint()))
}

fn emit_all<T>(items: impl Iterator<Item = T>, out: &mut Vec<u8>, emit: impl Fn(T, &mut Vec<u8>)) {
    let count_at = out.len();
    out.extend([0; 4]);
    let count = items.map(|item| emit(item, out)).count() as u32;
    out[count_at..][..4].copy_from_slice(&count.to_be_bytes());
}

fn read_all<T>(
    reader: &mut Reader<'_>,
    read: impl Fn(&mut Reader<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    (0..reader.u32()?).map(|_| read(reader)).collect()
}

fn emit_address(address: IpAddr, out: &mut Vec<u8>) {
    out.extend(match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    });
}

fn read_address(reader: &mut Reader<'_>) -> Result<IpAddr> {
    Ok(Ipv6Addr::from(reader.array()?).to_canonical())
}
