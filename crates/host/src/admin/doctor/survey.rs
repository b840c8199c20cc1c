//! Asking the LAN over packet sockets of `doctor`'s own. A host that refuses our certificate answers
//! no handshake, so the daemon learns nothing of it; but any host shows its certificate when asked.
//!
//! None of the answers is authenticated. They only ever become advice.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr},
    time::{Duration, Instant},
};

use cll_linux::{Link, PacketSocket};
use cll_pki::{Certificate, Mac};
use cll_proto::{ETHERTYPE, probe};

use crate::{datapath::engine::read_clocks, error::Error, neighbour};

const ATTEMPTS: usize = 3;
const ANSWER_WAIT: Duration = Duration::from_secs(1);
const ETHERNET_HEADER_LEN: usize = 14;

/// A packet socket on one interface.
struct Port {
    socket: PacketSocket,
    mac: Mac,
}

impl Port {
    fn open(link: &Link, ethertype: Option<u16>) -> Result<Self, Error> {
        Ok(Self {
            socket: PacketSocket::open(link, ethertype)?,
            mac: Mac(link.mac.unwrap_or_default()),
        })
    }

    /// Shows `take` each frame of another host with its source, until it returns something.
    fn listen<T>(&self, mut take: impl FnMut(Mac, &[u8]) -> Option<T>) -> Result<Option<T>, Error> {
        let end = Instant::now() + ANSWER_WAIT;
        while let Some(left) = end.checked_duration_since(Instant::now())
            && let Some(frame) = self.socket.receive(left)?
        {
            let source = frame.get(6..).and_then(<[u8]>::first_chunk).copied().map(Mac);
            if let Some(taken) =
                source.filter(|&mac| mac != self.mac).and_then(|mac| take(mac, &frame))
            {
                return Ok(Some(taken));
            }
        }
        Ok(None)
    }

    /// Sends `request` until `take` has an answer, a few times at most.
    fn ask<T>(
        &self,
        request: &[u8],
        mut take: impl FnMut(Mac, &[u8]) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        for _ in 0..ATTEMPTS {
            self.socket.send(request)?;
            if let Some(answer) = self.listen(&mut take)? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    fn resolve(&self, source: Option<Ipv4Addr>, target: IpAddr) -> Result<Option<Mac>, Error> {
        let request = neighbour::solicitation(self.mac, source, target);
        self.ask(&request, |_, frame| neighbour::advertiser(frame, target))
    }
}

/// Who has `target`, as the host's own stack would find out through the daemon.
pub(super) fn resolve(
    tap: &Link,
    source: Option<Ipv4Addr>,
    target: IpAddr,
) -> Result<Option<Mac>, Error> {
    Port::open(tap, None)?.resolve(source, target)
}

/// Who has `target`, asked in plaintext past the guard.
pub(super) fn resolve_in_plaintext(link: &Link, target: IpAddr) -> Result<Option<Mac>, Error> {
    let port = Port::open(link, None)?;
    port.socket.pass_guard()?;
    port.resolve(None, target)
}

/// The certificates of up to `most` of the hosts on `link` that run CLL.
pub(super) fn certificates(link: &Link, most: usize) -> Result<Vec<Certificate>, Error> {
    let (port, mut hosts) = (Port::open(link, Some(ETHERTYPE))?, BTreeSet::new());
    port.socket.send(&probe::roll_call(port.mac, read_clocks()))?;
    port.listen(|source, _| {
        hosts.insert(source);
        (hosts.len() == most).then_some(())
    })?;

    let mut certificates = Vec::new();
    for _ in 0..ATTEMPTS {
        if hosts.is_empty() {
            break;
        }
        hosts
            .iter()
            .try_for_each(|&host| port.socket.send(&probe::certificate_request(port.mac, host)))?;
        port.listen(|source, frame| {
            let certificate = probe::claimed_certificate(frame)?;
            if certificate.mac() == Some(source) && hosts.remove(&source) {
                certificates.push(certificate);
            }
            hosts.is_empty().then_some(())
        })?;
    }
    Ok(certificates)
}

/// Whether `host` answers short frames, and not those that fill an MTU of `mtu`.
pub(super) fn loses_large_frames(link: &Link, host: Mac, mtu: u32) -> Result<bool, Error> {
    let port = Port::open(link, Some(ETHERTYPE))?;
    let is_answered = |request: &[u8]| {
        let answer =
            |source, frame: &[u8]| probe::claimed_certificate(frame).filter(|_| source == host);
        port.ask(request, answer).map(|answer| answer.is_some())
    };
    let short = probe::certificate_request(port.mac, host);
    let mut padded = short.clone();
    padded.resize(ETHERNET_HEADER_LEN + mtu as usize, 0);
    Ok(!is_answered(&padded)? && is_answered(&short)?)
}
