//! Requests and replies: the two signed messages of a handshake.

use std::{
    borrow::Cow,
    net::{IpAddr, Ipv6Addr},
};

use cll_pki::Mac;

use super::{HEADER_LEN, Kind, Message, OVERHEAD, Reader, emit_prefixed, extensions::Extensions};
use crate::{DropReason, cipher::CipherOffer, drops::Result};

/// The length of a reply, which is the longer message, less its certificate, lease and signature.
pub(crate) const MAX_FIELDS_LEN: usize = HEADER_LEN + 6 + 32 + 42 + 3 * 2 + Extensions::MAX_LEN;

/// A broadcast handshake is padded to this length, so that a link carries few forgeries a second.
pub(crate) const PADDED_LEN: usize = 1500;

const _: () = assert!(MAX_FIELDS_LEN + cll_pki::MAX_CREDENTIAL_LEN + OVERHEAD <= PADDED_LEN);

pub(crate) type Hash = [u8; 32];

/// Whom a request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    Mac(Mac),
    /// Whoever is certified for this address.
    Address(IpAddr),
}

/// The fields in which a request and a reply differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Header {
    Request { target: Target, timestamp: u64 },
    Reply { initiator: Mac, request: Hash },
}

/// One side's key share, and what that side offers for the session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Parameters {
    pub(crate) key_share: [u8; 32],
    /// The number that the sender wants on frames sealed for it.
    pub(crate) key_id: u32,
    pub(crate) ciphers: CipherOffer,
    pub(crate) lifetime_secs: u32,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Handshake<'a> {
    pub(crate) header: Header,
    pub(crate) parameters: Parameters,
    pub(crate) certificate: &'a [u8],
    pub(crate) extensions: &'a [u8],
}

/// A handshake from the wire. It is parsed in place, and copied only if it is to be verified.
#[derive(Debug)]
pub(crate) struct Received<'a> {
    pub(crate) source: Mac,
    pub(crate) header: Header,
    pub(crate) message: Cow<'a, [u8]>,
    parameters: Parameters,
    /// The lengths of the certificate, extensions and signature, which end the message.
    lengths: [usize; 3],
}

impl<'a> Received<'a> {
    pub(crate) fn parse(source: Mac, message: Message<'a>) -> Result<Self> {
        if message.bytes.len() > PADDED_LEN || !matches!(message.kind, Kind::Request | Kind::Reply)
        {
            return Err(DropReason::Malformed);
        }
        let mut body = message.body();
        let header = Header::parse(message.kind, &mut body)?;
        let parameters = Parameters {
            key_share: body.array()?,
            key_id: body.u32()?,
            ciphers: CipherOffer { preferred: body.u8()?, accepted: body.u8()? },
            lifetime_secs: body.u32()?,
        };
        let fields @ [_, extensions, _] = [body.prefixed()?, body.prefixed()?, body.prefixed()?];
        if !body.0.is_empty() {
            return Err(DropReason::Malformed);
        }
        Extensions::parse(extensions)?;
        let (message, lengths) = (message.bytes.into(), fields.map(<[u8]>::len));
        Ok(Self { source, header, message, parameters, lengths })
    }

    pub(crate) fn into_owned(self) -> Received<'static> {
        Received { message: self.message.into_owned().into(), ..self }
    }

    /// The signed fields, and the signature.
    pub(crate) fn fields(&self) -> (Handshake<'_>, &[u8]) {
        let mut end = self.message.len() - self.lengths.iter().map(|len| 2 + len).sum::<usize>();
        let [certificate, extensions, signature] = self.lengths.map(|len| {
            end += 2 + len;
            &self.message[end - len..end]
        });
        let Self { header, parameters, .. } = *self;
        (Handshake { header, parameters, certificate, extensions }, signature)
    }
}

impl Handshake<'_> {
    /// Every field has one encoding, so this gives back the bytes that were parsed.
    fn fields(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(PADDED_LEN);
        self.header.emit(&mut out);
        out.extend(self.parameters.key_share);
        out.extend(self.parameters.key_id.to_be_bytes());
        out.extend([self.parameters.ciphers.preferred, self.parameters.ciphers.accepted]);
        out.extend(self.parameters.lifetime_secs.to_be_bytes());
        emit_prefixed(self.certificate, &mut out);
        emit_prefixed(self.extensions, &mut out);
        out
    }

    /// What the host with the MAC `source` signs.
    pub(crate) fn signed_bytes(&self, source: Mac) -> Vec<u8> {
        let label: &[u8] = match self.header {
            Header::Request { .. } => b"CLL1 request\0",
            Header::Reply { .. } => b"CLL1 reply\0",
        };
        [label, &source.0, &self.fields()].concat()
    }

    /// The whole message, header and signature included.
    pub(crate) fn emit(&self, signature: &[u8]) -> Vec<u8> {
        let kind = match self.header {
            Header::Request { .. } => Kind::Request,
            Header::Reply { .. } => Kind::Reply,
        };
        let mut body = self.fields();
        emit_prefixed(signature, &mut body);
        kind.message(&[&body])
    }
}

impl Header {
    fn parse(kind: Kind, body: &mut Reader<'_>) -> Result<Self> {
        let addressee = body.mac()?;
        if kind == Kind::Reply {
            return Ok(Self::Reply { initiator: addressee, request: body.array()? });
        }
        let target = match (addressee, Ipv6Addr::from(body.array::<16>()?)) {
            (Mac::BROADCAST, address) => Target::Address(address.to_canonical()),
            (mac, Ipv6Addr::UNSPECIFIED) => Target::Mac(mac),
            _ => return Err(DropReason::Malformed),
        };
        Ok(Self::Request { target, timestamp: body.u64()? })
    }

    fn emit(self, out: &mut Vec<u8>) {
        match self {
            Self::Request { target, timestamp } => {
                let (addressee, address) = match target {
                    Target::Mac(mac) => (mac, Ipv6Addr::UNSPECIFIED),
                    Target::Address(IpAddr::V4(v4)) => (Mac::BROADCAST, v4.to_ipv6_mapped()),
                    Target::Address(IpAddr::V6(v6)) => (Mac::BROADCAST, v6),
                };
                out.extend(addressee.0);
                out.extend(address.octets());
                out.extend(timestamp.to_be_bytes());
            }
            Self::Reply { initiator, request } => {
                out.extend(initiator.0);
                out.extend(request);
            }
        }
    }
}
