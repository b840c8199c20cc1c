//! The DHCP message in a plain frame: RFC 2131, and the options of RFC 2132.

use std::{net::Ipv4Addr, ops::Range, time::Duration};

use cll_pki::Mac;
use ipnet::Ipv4Net;

use crate::{
    DropReason::{self, Malformed},
    drops::Result,
    wire::{ETHERNET_LEN, Ethernet, Reader},
};

const SERVER_PORT: u16 = 67;
const CLIENT_PORT: u16 = 68;
const COOKIE: [u8; 4] = [99, 130, 83, 99];

const PAD: u8 = 0;
const SUBNET_MASK: u8 = 1;
const REQUESTED_ADDRESS: u8 = 50;
const LEASE_TIME: u8 = 51;
const OVERLOAD: u8 = 52;
const MESSAGE_TYPE: u8 = 53;
const MAX_MESSAGE_SIZE: u8 = 57;
const END: u8 = 255;
/// Every client must take an IP packet of this length.
const MIN_MESSAGE_SIZE: usize = 576;
/// With these options one client could pose as many, or choose its pool: the client identifier,
/// relay agent information, subnet selection, and option overload, which could hide the others.
const IDENTITY_OPTIONS: [u8; 4] = [61, 82, 118, OVERLOAD];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MessageType {
    Discover,
    Offer,
    Request,
    Ack,
    Nak,
    Inform,
}

#[derive(Debug, Clone)]
pub(crate) struct Packet {
    pub(crate) message_type: MessageType,
    pub(crate) source: Ipv4Addr,
    pub(crate) destination: Ipv4Addr,
    pub(crate) client: Mac,
    /// `ciaddr`: the address that the client says it has.
    pub(crate) client_address: Option<Ipv4Addr>,
    pub(crate) requested: Option<Ipv4Addr>,
    /// `yiaddr`: the address that the server gives.
    pub(crate) your_address: Option<Ipv4Addr>,
    pub(crate) lease_time: Option<Duration>,
    mask: Option<Ipv4Addr>,
    udp_at: usize,
    identity_options: Vec<Range<usize>>,
    /// Where the value of each option "maximum message size" is.
    size_options: Vec<usize>,
}

impl Packet {
    /// Refuses what no client or server may say: a relayed request, a DECLINE or a RELEASE.
    pub(crate) fn parse(frame: &[u8]) -> Result<Self> {
        let (Ethernet { ethertype: 0x0800, .. }, ip) = Ethernet::parse(frame)? else {
            return Err(Malformed);
        };
        // No IP options, and no fragment.
        let mut ip = Reader(ip);
        let [0x45, _, high, low, _, _, 0 | 0x40, 0, _, 17, _, _] = ip.array()? else {
            return Err(Malformed);
        };
        let (source, destination) = (ip.array()?.into(), ip.array()?.into());
        let len = u16::from_be_bytes([high, low]).checked_sub(20).ok_or(Malformed)?;
        let (udp_at, mut udp) = (ETHERNET_LEN + 20, Reader(ip.take(len.into())?));
        let (_, port, udp_len, _) = (udp.u16()?, udp.u16()?, udp.u16()?, udp.u16()?);
        // Another kind or length of hardware address would make one MAC many clients.
        let ([operation, 1, 6, ..], true) = (udp.array::<12>()?, udp_len == len) else {
            return Err(Malformed);
        };
        let mut address = || udp.array().map(|octets| some_address(Ipv4Addr::from(octets)));
        let (client_address, your_address, _, relay) =
            (address()?, address()?, address()?, address()?);
        let client = udp.mac()?;
        udp.take(10 + 64 + 128)?;
        if udp.array()? != COOKIE {
            return Err(Malformed);
        }
        if relay.is_some() && port != CLIENT_PORT {
            return Err(DropReason::DhcpRelayed);
        }

        let end = udp_at + usize::from(len);
        let (mut kind, mut requested, mut lease_time, mut mask) = (None, None, None, None);
        let (mut identity_options, mut size_options) = (Vec::new(), Vec::new());
        while let Ok(code) = udp.u8()
            && code != END
        {
            let start = end - udp.0.len() - 1;
            let len = if code == PAD { 0 } else { udp.u8()? };
            let mut value = Reader(udp.take(len.into())?);
            // Programs differ on what a repeated option means.
            let is_repeated = match code {
                MESSAGE_TYPE => kind.replace(value.u8()?).is_some(),
                REQUESTED_ADDRESS => requested.replace(Ipv4Addr::from(value.array()?)).is_some(),
                LEASE_TIME => {
                    lease_time.replace(Duration::from_secs(value.u32()?.into())).is_some()
                }
                SUBNET_MASK => mask.replace(Ipv4Addr::from(value.array()?)).is_some(),
                _ => false,
            };
            if is_repeated {
                return Err(Malformed);
            }
            if IDENTITY_OPTIONS.contains(&code) {
                identity_options.push(start..end - udp.0.len());
            } else if (code, len) == (MAX_MESSAGE_SIZE, 2) {
                size_options.push(start + 2);
            }
        }
        let message_type = match (operation, port, kind) {
            (1, SERVER_PORT, Some(1)) => MessageType::Discover,
            (2, CLIENT_PORT, Some(2)) => MessageType::Offer,
            (1, SERVER_PORT, Some(3)) => MessageType::Request,
            (1, SERVER_PORT, Some(4 | 7)) => return Err(DropReason::DhcpRelease),
            (2, CLIENT_PORT, Some(5)) => MessageType::Ack,
            (2, CLIENT_PORT, Some(6)) => MessageType::Nak,
            (1, SERVER_PORT, Some(8)) => MessageType::Inform,
            _ => return Err(DropReason::Unsupported),
        };
        Ok(Self {
            message_type,
            source,
            destination,
            client,
            client_address,
            requested: requested.and_then(some_address),
            your_address,
            lease_time,
            mask,
            udp_at,
            identity_options,
            size_options,
        })
    }

    pub(crate) fn is_from_client(&self) -> bool {
        matches!(
            self.message_type,
            MessageType::Discover | MessageType::Request | MessageType::Inform
        )
    }

    /// The address that an ACK leases.
    pub(crate) fn leased(&self) -> Option<Ipv4Addr> {
        self.your_address.filter(|_| self.message_type == MessageType::Ack)
    }

    pub(crate) fn network(&self) -> Option<Ipv4Net> {
        Ipv4Net::with_netmask(self.your_address?, self.mask?).ok()
    }

    /// Lowers the length of the reply that a client invites to `room`. Call this after
    /// [`bind_to`](Self::bind_to), which removes the checksum.
    pub(crate) fn limit_reply(&self, room: usize, frame: &mut [u8]) {
        for &at in &self.size_options {
            let invited = usize::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
            let size = invited.min(room.max(MIN_MESSAGE_SIZE)) as u16;
            frame[at..at + 2].copy_from_slice(&size.to_be_bytes());
        }
    }

    /// Checks that a client's message is about its sender. Then rewrites the message, so that the
    /// server can identify the client only by that MAC, and can answer only to the client port.
    pub(crate) fn bind_to(&self, sender: Mac, frame: &mut [u8]) -> Result {
        if !self.is_from_client() {
            return Err(DropReason::UnprotectedProtocol);
        }
        if self.client != sender {
            return Err(DropReason::SpoofedMac);
        }
        if some_address(self.source).is_some_and(|source| Some(source) != self.client_address) {
            return Err(DropReason::SpoofedAddress);
        }
        self.identity_options.iter().for_each(|option| frame[option.clone()].fill(PAD));
        frame[self.udp_at..][..2].copy_from_slice(&CLIENT_PORT.to_be_bytes());
        frame[self.udp_at + 6..][..2].fill(0); // "no checksum"
        Ok(())
    }
}

fn some_address(address: Ipv4Addr) -> Option<Ipv4Addr> {
    (!address.is_unspecified()).then_some(address)
}
