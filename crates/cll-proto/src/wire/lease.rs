//! A lease certificate. It adds one address to a host that the CA has certified, and has no room
//! for a name, a role or a key of the DHCP server's choosing.

use std::net::Ipv4Addr;

use cll_pki::Mac;

use super::{Reader, emit_prefixed, extensions};
use crate::drops::Result;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Lease<'a> {
    pub(crate) address: Ipv4Addr,
    /// Seconds since 1970.
    pub(crate) not_after: u64,
    pub(crate) extensions: &'a [u8],
    pub(crate) signature: &'a [u8],
    /// The certificate of the key that signed, with its pool.
    pub(crate) signer: &'a [u8],
}

impl<'a> Lease<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self {
            address: reader.array()?.into(),
            not_after: reader.u64()?,
            extensions: extensions::read_unknown(&mut reader)?,
            signature: reader.prefixed()?,
            signer: reader.0,
        })
    }

    fn fields(&self) -> Vec<u8> {
        let mut out = [&self.address.octets()[..], &self.not_after.to_be_bytes()].concat();
        emit_prefixed(self.extensions, &mut out);
        out
    }

    /// What the server signs for the host with this MAC and key fingerprint.
    pub(crate) fn signed_bytes(&self, mac: Mac, key: &[u8; 32]) -> Vec<u8> {
        [&b"CLL1 lease\0"[..], &mac.0, key, &self.fields()].concat()
    }

    pub(crate) fn emit(&self) -> Vec<u8> {
        let mut out = self.fields();
        emit_prefixed(self.signature, &mut out);
        out.extend(self.signer);
        out
    }
}
