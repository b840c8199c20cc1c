//! Why this host cannot talk with one neighbour, or with any.

use std::{net::IpAddr, time::SystemTime};

use cll_linux::{Link, Netlink, datagram::link_local};
use cll_pki::{Certificate, Mac, Role, VerifyError};
use cll_proto::{Endpoint, OVERHEAD};

use super::{checkup::Checkup, files::endpoint_at_start, survey};
use crate::{
    control::{client, status::Status},
    error::{Error, fail},
    findings::{Finding, Kind, Verdict},
    folder::Folder,
};

/// How many hosts are asked for their certificates: enough to judge the LAN, or to find one host.
const SAMPLE: usize = 16;
const EVERYONE: usize = 1024;
/// A handshake is padded to this size, or to the sender's MTU if that is less.
const HANDSHAKE_LEN: u32 = 1500;

/// A running daemon whose link is up, and which is not paused.
struct Host<'a> {
    link: &'a Link,
    /// The TAP, or the bridge that has the host's addresses.
    tap: Link,
    status: Status,
    /// It holds the CAs and revocation lists in force, and never sends.
    endpoint: Endpoint,
}

/// Finds out whether the LAN's hosts are of this host's CA, if it has no peer to show that.
pub(super) fn check_lan(checkup: &mut Checkup<'_>, link: &Link) {
    // Other checks say why there is no such host.
    let Ok(host) = Host::find(checkup, Some(link)) else { return };
    if host.status.peers.iter().all(|peer| peer.key_age_seconds.is_none()) {
        let finding = checkup.require("lan", host.judge_lan());
        checkup.add(finding);
    }
}

pub(super) fn check_peer(checkup: &mut Checkup<'_>, link: Option<&Link>, address: IpAddr) {
    let diagnosis = match Host::find(checkup, link) {
        Ok(host) => host.diagnose(checkup, address),
        Err(error) => Err(Error::new(format_args!("{address} cannot be asked: {error}"))),
    };
    if let Some(working) = checkup.require("peer", diagnosis) {
        checkup.ok("peer", working);
    }
}

impl<'a> Host<'a> {
    fn find(checkup: &Checkup<'_>, link: Option<&'a Link>) -> Result<Self, Error> {
        let Some(status) = checkup.status.clone() else { fail!("no clld is running") };
        let Some(link) = link else { fail!("{} is absent or unusable", status.interface) };
        let tap = Netlink::open()?.link(&status.tap)?;
        if status.paused {
            fail!("protection is paused; run `clld resume`");
        }
        if !tap.has_carrier {
            fail!("{} carries no frames", link.name);
        }
        let tap = status.bridge.as_ref().map_or(Ok(tap), |bridge| Netlink::open()?.link(bridge))?;
        let endpoint = endpoint_at_start(checkup.paths, Folder::load(checkup.paths)?)?;
        Ok(Self { link, tap, status, endpoint })
    }

    fn judge_lan(&self) -> Result<Finding, Error> {
        let (name, shown) = (&self.link.name, survey::certificates(self.link, SAMPLE)?);
        let is_other_ca = |host| matches!(self.verify(host), Err(VerifyError::UnknownIssuer(_)));
        Ok(match shown.first() {
            None => Finding::new("lan", Verdict::Note, format!("no other host on {name} runs CLL")),
            Some(host) if shown.iter().all(is_other_ca) => Kind::OtherCa.problem(format_args!(
                "the hosts that answer on {name} are all of another CA, such as {:?} of {:?}; \
                 check that ca.crt and host.crt are this LAN's",
                host.name(),
                host.issuer()
            )),
            Some(_) => {
                Finding::new("lan", Verdict::Ok, format!("hosts of a trusted CA are on {name}"))
            }
        })
    }

    /// Says how `address` is reached, or fails with the reason why it is not.
    fn diagnose(&self, checkup: &Checkup<'_>, address: IpAddr) -> Result<String, Error> {
        let own: Vec<_> = Netlink::open()?.settings(&self.tap)?.addresses().collect();
        if own.iter().any(|own| own.addr() == address) {
            fail!("{address} is this host's own address; give another host's");
        }
        let is_link_local = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
        let source = match own.iter().find(|own| own.contains(&address)).map(|own| own.addr()) {
            Some(IpAddr::V4(source)) => Some(source),
            None if !is_link_local => fail!(
                "{address} is on no network of {}; give the address of the router that leads there",
                self.tap.name
            ),
            _ => None,
        };
        match survey::resolve(&self.tap, source, address)? {
            Some(mac) => self.describe_connection(&client::status(checkup.paths)?, address, mac),
            None => self.explain_silence(address),
        }
    }

    fn describe_connection(
        &self,
        now: &Status,
        address: IpAddr,
        mac: Mac,
    ) -> Result<String, Error> {
        let peer = now.peers.iter().find(|peer| peer.mac == mac.to_string());
        let Some(peer) = peer.filter(|peer| peer.key_age_seconds.is_some()) else {
            return Ok(format!("{address} answers from {mac}, in plaintext, as the config allows"));
        };
        let who = format!("{address} ({:?}, {mac})", peer.name);
        self.check_mtu(&who, mac, self.link.mtu.min(self.tap.mtu + OVERHEAD as u32))?;
        Ok(format!("{who} answers, and is protected"))
    }

    fn explain_silence(&self, address: IpAddr) -> Result<String, Error> {
        let shown = survey::certificates(self.link, EVERYONE)?;
        if let Some(certificate) = shown.iter().find(|host| self.is_owner(host, address)) {
            return self.explain_refusal(address, certificate);
        }
        if let Some(mac) = survey::resolve_in_plaintext(self.link, address)? {
            match self.status.legacy_hosts.iter().find(|host| host.ip == address) {
                Some(listed) => fail!(
                    "{address} answers from {mac}, but is listed as legacy with {}; find out \
                     which is right",
                    listed.mac
                ),
                None => fail!(
                    "{address} ({mac}) has no CLL, and is not listed as legacy; run clld on it, or \
                     add a [[legacy]] table with its ip and mac to clld.toml and reload"
                ),
            }
        }
        // The certificate of a DHCP client does not say which address it has.
        let clients = shown.iter().filter(|host| host.roles().contains(&Role::DhcpClient));
        let refused =
            clients.filter_map(|host| Some((host.name(), self.verify(host).err()?))).next();
        let hint = refused.map(|(name, why)| format!(". Or it is leased to {name:?}, but {why}"));
        fail!(
            "{address} is off: it answers neither with CLL nor in plaintext. Check its power and \
             its cable, and that clld runs on it{}",
            hint.unwrap_or_default()
        )
    }

    /// For a host that runs CLL and has shown `certificate`, and with which no handshake succeeds.
    fn explain_refusal(&self, address: IpAddr, certificate: &Certificate) -> Result<String, Error> {
        let mac = certificate.mac().unwrap_or(Mac::BROADCAST);
        let who = format!("{address} ({:?}, {mac})", certificate.name());
        match self.verify(certificate) {
            Err(error @ VerifyError::UnknownIssuer(_)) => fail!("{who} is of another CA: {error}"),
            Err(error) => fail!("{who} is refused: {error}"),
            Ok(()) => {}
        }
        if let Err(error) = self.verify(self.endpoint.credentials().certificate()) {
            fail!("{who} refuses this host: {error}");
        }
        let Link { name, mtu, .. } = self.link;
        self.check_mtu(&who, mac, HANDSHAKE_LEN.min(*mtu))?;
        if *mtu < HANDSHAKE_LEN {
            fail!(
                "{who} completes no handshake, and {name} has an MTU of only {mtu}; below \
                 {HANDSHAKE_LEN}, all hosts need the same MTU"
            );
        }
        fail!(
            "{who} runs CLL with a good certificate, but refuses this host. Its ca.crt may lack \
             this host's CA, it may know of a revocation, or its min_cipher or clock may differ; \
             `clld status` there names the reason"
        )
    }

    fn check_mtu(&self, who: &str, mac: Mac, mtu: u32) -> Result<(), Error> {
        if survey::loses_large_frames(self.link, mac, mtu)? {
            fail!(
                "{who} receives short frames, but none that fill an MTU of {mtu}; give both hosts \
                 and the switches between them the same MTU"
            );
        }
        Ok(())
    }

    fn is_owner(&self, certificate: &Certificate, address: IpAddr) -> bool {
        let Some(mac) = certificate.mac() else { return false };
        let interface_id = |address: std::net::Ipv6Addr| address.to_bits() as u64;
        let is_eui64 = matches!(address, IpAddr::V6(v6) if interface_id(v6) == interface_id(link_local(&mac.0)));
        let mut peers = self.status.peers.iter().filter(|peer| peer.mac == mac.to_string());
        certificate.addresses().contains(&address)
            || is_eui64
            || peers.any(|peer| peer.addresses.contains(&address))
    }

    fn verify(&self, certificate: &Certificate) -> Result<(), VerifyError> {
        let (lists, key) = (self.endpoint.revocations(), certificate.public_key().fingerprint());
        if lists.iter().any(|list| list.revokes(&key)) {
            return Err(VerifyError::Revoked(certificate.name().to_owned()));
        }
        let trust = self.endpoint.credentials().trust().without_revoked(lists);
        trust.verify(certificate, Role::Host, SystemTime::now()).map(drop)
    }
}
