//! Encrypts a DHCP message under its client's key, which needs no handshake and no address.

use cll_pki::{
    Mac,
    dhcp::{ClientId, ClientKey},
};
use ring::{aead, hkdf};

use crate::{
    DropReason, ETHERTYPE,
    drops::Result,
    wire::{ETHERNET_LEN, Ethernet, Kind, Message, Reader, TAG_LEN, dhcp::Salt},
};

fn message_key(key: &ClientKey, kind: Kind, salt: &Salt) -> (aead::LessSafeKey, aead::Nonce) {
    let label: &[u8] =
        if kind == Kind::FromClient { b"CLL1 dhcp client" } else { b"CLL1 dhcp server" };
    let (secret, info) = (hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(key.secret()), [label]);
    let key = secret.expand(&info, &aead::CHACHA20_POLY1305).expect("HKDF gives a key's length");
    (aead::LessSafeKey::new(key.into()), aead::Nonce::assume_unique_for_key([0; _]))
}

/// The frame for a client's message to `server`, which may be the broadcast address.
pub(crate) fn seal_from_client(
    content: Vec<u8>,
    key: &ClientKey,
    server: Mac,
    salt: &Salt,
) -> Vec<u8> {
    let id = key.client_id();
    let clear = [&key.master_id()[..], &id.key, &id.not_after.to_be_bytes()].concat();
    seal(key, (id.mac, server), Kind::FromClient, (&clear, salt), content)
}

pub(super) fn seal_from_server(
    content: Vec<u8>,
    key: &ClientKey,
    server: Mac,
    salt: &Salt,
) -> Vec<u8> {
    seal(key, (server, key.client_id().mac), Kind::FromServer, (&[], salt), content)
}

fn seal(
    key: &ClientKey,
    (source, destination): (Mac, Mac),
    kind: Kind,
    (clear, salt): (&[u8], &Salt),
    mut secret: Vec<u8>,
) -> Vec<u8> {
    let header = kind.header(clear.len() + salt.len() + secret.len() + TAG_LEN);
    let head = Ethernet { destination, source, ethertype: ETHERTYPE }
        .frame(&[&header[..], clear, salt].concat());
    let (key, nonce) = message_key(key, kind, salt);
    key.seal_in_place_append_tag(nonce, aead::Aad::from(&head), &mut secret)
        .expect("a frame is far below the cipher's limit");
    [head, secret].concat()
}

/// A message that has not been opened yet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Envelope<'a> {
    kind: Kind,
    head: &'a [u8],
    pub(super) salt: Salt,
    secret: &'a [u8],
}

impl<'a> Envelope<'a> {
    fn parse(frame: &'a [u8], message: Message<'a>, rest: Reader<'a>) -> Result<Self> {
        let (salt, secret) = rest.0.split_first_chunk().ok_or(DropReason::Malformed)?;
        let head = &frame[..ETHERNET_LEN + message.bytes.len() - secret.len()];
        Ok(Self { kind: message.kind, head, salt: *salt, secret })
    }

    /// Also returns the id of the master key, and the client that the sender claims to be.
    pub(crate) fn of_client(
        frame: &'a [u8],
        mac: Mac,
        message: Message<'a>,
    ) -> Result<([u8; 4], ClientId, Self)> {
        let mut body = message.body();
        let master = body.array()?;
        let client = ClientId { mac, key: body.array()?, not_after: body.u64()? };
        Ok((master, client, Self::parse(frame, message, body)?))
    }

    pub(super) fn of_server(frame: &'a [u8], message: Message<'a>) -> Result<Self> {
        Self::parse(frame, message, message.body())
    }

    pub(crate) fn open(&self, key: &ClientKey) -> Result<Vec<u8>> {
        let ((key, nonce), mut content) =
            (message_key(key, self.kind, &self.salt), self.secret.to_vec());
        let opened = key.open_in_place(nonce, aead::Aad::from(self.head), &mut content);
        let len = opened.map_err(|_| DropReason::BadTag)?.len();
        content.truncate(len);
        Ok(content)
    }
}
