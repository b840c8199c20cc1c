//! The PROXY protocol, which tells the server who the client is.

use std::net::{IpAddr, SocketAddr};

const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_PROXY: u8 = 0x21;
const V2_TCP4: u8 = 0x11;
const V2_TCP6: u8 = 0x21;

/// A version of the PROXY protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProxyProtocol {
    /// The text form.
    V1,
    /// The binary form.
    V2,
}

impl ProxyProtocol {
    /// The two ends of one socket, and so of one family.
    pub(super) fn header(self, client: SocketAddr, gate: SocketAddr) -> Vec<u8> {
        let [from, to] = [client, gate].map(|end| end.ip().to_canonical());
        let (name, code) = if from.is_ipv4() { ("TCP4", V2_TCP4) } else { ("TCP6", V2_TCP6) };
        match self {
            Self::V1 => {
                format!("PROXY {name} {from} {to} {} {}\r\n", client.port(), gate.port()).into()
            }
            Self::V2 => {
                let ports = [client, gate].map(|end| end.port().to_be_bytes());
                let body = [octets(from), octets(to), ports.concat()].concat();
                [V2_SIGNATURE, &[V2_PROXY, code], &(body.len() as u16).to_be_bytes(), &body]
                    .concat()
            }
        }
    }
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_is_named_and_a_mapped_address_is_ipv4() {
        let header = |version: ProxyProtocol, from: &str, to: &str| {
            version.header(from.parse().unwrap(), to.parse().unwrap())
        };
        let mapped = header(ProxyProtocol::V1, "[::ffff:192.0.2.1]:5", "[::ffff:192.0.2.2]:443");
        assert_eq!(mapped, b"PROXY TCP4 192.0.2.1 192.0.2.2 5 443\r\n");
        let [text, binary] = [ProxyProtocol::V1, ProxyProtocol::V2]
            .map(|version| header(version, "[2001:db8::1]:5", "[2001:db8::2]:443"));
        assert_eq!(text, b"PROXY TCP6 2001:db8::1 2001:db8::2 5 443\r\n");
        assert_eq!(binary[12..18], [0x21, 0x21, 0, 36, 0x20, 0x01]);
        assert_eq!(binary[47..], [2, 0, 5, 1, 187]);
    }
}
