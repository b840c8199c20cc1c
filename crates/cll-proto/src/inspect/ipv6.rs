//! What an IPv6 packet says about its sender.

use std::net::IpAddr;

use super::claims::{Claims, Discovery, UDP, refuse_ports};
use crate::{
    DropReason::{self, Malformed, SpoofedMac, UnprotectedProtocol},
    wire::Reader,
};

const MAX_EXTENSION_HEADERS: usize = 8;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const ICMP: u8 = 58;
const DESTINATION_OPTIONS: u8 = 60;

const ROUTER_SOLICITATION: u8 = 133;
const ROUTER_ADVERTISEMENT: u8 = 134;
const NEIGHBOUR_SOLICITATION: u8 = 135;
const NEIGHBOUR_ADVERTISEMENT: u8 = 136;
const REDIRECT: u8 = 137;
const LINK_ADDRESS_OPTIONS: [u8; 2] = [1, 2];

pub(super) fn read(mut packet: Reader<'_>) -> Result<Claims, DropReason> {
    let [0x60..=0x6f, _, _, _, high, low, mut next, _] = packet.array()? else {
        return Err(Malformed);
    };
    let source = IpAddr::from(packet.array::<16>()?);
    let destination = Some(packet.array::<16>()?.into());
    // The kernel ignores what lies beyond the stated length, so we must too.
    let mut packet = Reader(packet.take(u16::from_be_bytes([high, low]).into())?);
    let claims = Claims { source: Some(source), destination, ..Claims::default() };
    let mut is_fragment = false;

    for _ in 0..=MAX_EXTENSION_HEADERS {
        match next {
            HOP_BY_HOP | ROUTING | DESTINATION_OPTIONS | AUTHENTICATION => {
                let unit = if next == AUTHENTICATION { 4 } else { 8 };
                let [following, len] = packet.array()?;
                packet.take(6 + usize::from(len) * unit)?;
                next = following;
            }
            FRAGMENT => {
                let [following, _, high, low, ..] = packet.array::<8>()?;
                if u16::from_be_bytes([high, low]) >> 3 != 0 {
                    return Ok(claims); // the first fragment holds the headers, and is judged
                }
                (next, is_fragment) = (following, true);
            }
            ICMP => return read_icmp(packet, claims, is_fragment),
            UDP => return refuse_ports(packet, [546, 547]).map(|()| claims),
            _ => return Ok(claims),
        }
    }
    Err(Malformed)
}

fn read_icmp(
    mut icmp: Reader<'_>,
    mut claims: Claims,
    is_fragment: bool,
) -> Result<Claims, DropReason> {
    let step = match icmp.u8()? {
        ROUTER_SOLICITATION | ROUTER_ADVERTISEMENT | REDIRECT => return Err(UnprotectedProtocol),
        NEIGHBOUR_SOLICITATION => Discovery::Question,
        NEIGHBOUR_ADVERTISEMENT => Discovery::Answer,
        _ => return Ok(claims),
    };
    if is_fragment {
        return Err(Malformed); // RFC 6980: options could hide in a later fragment
    }
    if claims.source.is_some_and(|source| source.is_unspecified()) {
        return Err(UnprotectedProtocol);
    }
    icmp.take(7)?;
    claims.discovery = Some(step(icmp.array::<16>()?.into()));
    while !icmp.0.is_empty() {
        let [kind, len] = icmp.array()?;
        let mut value = Reader(icmp.take((usize::from(len) * 8).checked_sub(2).ok_or(Malformed)?)?);
        if LINK_ADDRESS_OPTIONS.contains(&kind) {
            let mac = value.mac()?;
            if claims.mac.replace(mac).is_some_and(|earlier| earlier != mac) {
                return Err(SpoofedMac);
            }
        }
    }
    Ok(claims)
}
