//! Solicitations and advertisements. Each is a list of addresses, and neither is signed.

use std::net::IpAddr;

use super::{Kind, Message};
use crate::{DropReason, drops::Result};

/// At 100 solicitations a second, this keeps them to a sixth of 1 Mbit/s.
pub(crate) const MAX_BODY_LEN: usize = 192;

pub(crate) fn encoded_len(address: IpAddr) -> usize {
    if address.is_ipv4() { 1 + 4 } else { 1 + 16 }
}

pub(crate) fn emit(kind: Kind, addresses: &[IpAddr]) -> Vec<u8> {
    let mut body = Vec::new();
    for address in addresses {
        match address {
            IpAddr::V4(v4) => body.extend([4].into_iter().chain(v4.octets())),
            IpAddr::V6(v6) => body.extend([16].into_iter().chain(v6.octets())),
        }
    }
    kind.message(&[&body])
}

pub(crate) fn parse(message: Message<'_>) -> Result<Vec<IpAddr>> {
    let (mut body, mut addresses) = (message.body(), Vec::new());
    if body.0.len() > MAX_BODY_LEN {
        return Err(DropReason::Malformed);
    }
    while let Ok(len) = body.u8() {
        addresses.push(match len {
            4 => body.array::<4>()?.into(),
            16 => body.array::<16>()?.into(),
            _ => return Err(DropReason::Malformed),
        });
    }
    Ok(addresses)
}
