//! Reading a CA's key, which OpenSSL or step may have encrypted.

use std::{io, path::Path};

use cbc::cipher::{BlockCipher, BlockDecryptMut, KeyInit, KeyIvInit, block_padding::Pkcs7};
use cll_pki::{PrivateKey, files, pem};
use der::{Decode, Sequence, asn1::OctetStringRef};
use md5::{Digest, Md5};
use zeroize::Zeroizing;

use crate::{Error, error::InFile};

/// The headers of a traditional encrypted key (RFC 1421). The second names the cipher and its IV.
const PROC_TYPE: &str = "Proc-Type: 4,ENCRYPTED";
const DEK_INFO: &str = "DEK-Info:";

#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("the key is encrypted, and its password cannot be read: {0}")]
    NoPassword(io::Error),
    #[error("the password is wrong, or the key is damaged")]
    WrongPassword,
    #[error("the key's encryption is not supported; convert it with `openssl pkey -aes256`")]
    UnsupportedCipher,
}

/// RFC 5958.
#[derive(Sequence)]
struct EncryptedPrivateKeyInfo<'a> {
    scheme: pkcs5::EncryptionScheme<'a>,
    ciphertext: OctetStringRef<'a>,
}

/// The label of a key's PEM block, and its contents.
type Decrypted = (&'static str, Zeroizing<Vec<u8>>);

pub(crate) fn load(
    file: &Path,
    password: impl FnOnce() -> io::Result<String>,
) -> Result<PrivateKey, Error> {
    let text = Zeroizing::new(files::read_text(file)?);
    let read = || -> Result<_, Error> {
        match PrivateKey::from_pem(&text) {
            Err(cll_pki::Error::EncryptedKey) => {}
            plain => return Ok(plain?),
        }
        let password = Zeroizing::new(password().map_err(KeyError::NoPassword)?);
        let decrypt = if text.contains(PROC_TYPE) { decrypt_traditional } else { decrypt_pkcs8 };
        let (label, key) = decrypt(&text, password.as_bytes())?;
        // One wrong password in 256 gives valid padding.
        der::AnyRef::from_der(&key).map_err(|_| KeyError::WrongPassword)?;
        Ok(PrivateKey::from_pem(&Zeroizing::new(pem::encode(label, &key)))?)
    };
    read().in_file(file)
}

fn decrypt_pkcs8(text: &str, password: &[u8]) -> Result<Decrypted, Error> {
    let blocks = pem::decode(text, "ENCRYPTED PRIVATE KEY", "encrypted key")?;
    let info = EncryptedPrivateKeyInfo::from_der(&blocks[0]).ok();
    let info = info.filter(|info| info.scheme.pbes2().is_some());
    let info = info.ok_or(KeyError::UnsupportedCipher)?;
    let key = info.scheme.decrypt(password, info.ciphertext.as_bytes());
    Ok(("PRIVATE KEY", key.map_err(|_| KeyError::WrongPassword)?.into()))
}

fn decrypt_traditional(text: &str, password: &[u8]) -> Result<Decrypted, Error> {
    let header = text.split_once(DEK_INFO).and_then(|(_, rest)| rest.split_whitespace().next());
    let header = header.ok_or(cll_pki::Error::DamagedPem)?;
    let (cipher, iv) = header.split_once(',').ok_or(cll_pki::Error::DamagedPem)?;
    let iv = hex::decode(iv).map_err(|_| cll_pki::Error::DamagedPem)?;
    let decrypt = match cipher {
        "AES-128-CBC" => decrypt_cbc::<aes::Aes128Dec>,
        "AES-192-CBC" => decrypt_cbc::<aes::Aes192Dec>,
        "AES-256-CBC" => decrypt_cbc::<aes::Aes256Dec>,
        "DES-EDE3-CBC" => decrypt_cbc::<des::TdesEde3>,
        _ => return Err(KeyError::UnsupportedCipher.into()),
    };
    let label =
        if text.contains("BEGIN EC PRIVATE") { "EC PRIVATE KEY" } else { "RSA PRIVATE KEY" };
    let bare = [PROC_TYPE, DEK_INFO, header]
        .iter()
        .fold(text.to_owned(), |text, part| text.replace(part, ""));
    let blocks = pem::decode(&bare, label, "EC or RSA key")?;
    Ok((label, decrypt(password, &iv, &blocks[0]).ok_or(KeyError::WrongPassword)?.into()))
}

/// The key is derived as by OpenSSL's `EVP_BytesToKey`, with MD5 and the start of the IV as salt.
fn decrypt_cbc<C>(password: &[u8], iv: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>>
where
    C: BlockCipher + BlockDecryptMut + KeyInit,
{
    let (salt, mut key) = (iv.get(..8)?, Zeroizing::new(Vec::with_capacity(32)));
    while key.len() < C::key_size() {
        let previous = &key[key.len().saturating_sub(Md5::output_size())..];
        let next = Md5::new().chain_update(previous).chain_update(password).chain_update(salt);
        key.extend(next.finalize());
    }
    let cipher = cbc::Decryptor::<C>::new_from_slices(&key[..C::key_size()], iv).ok()?;
    cipher.decrypt_padded_vec_mut::<Pkcs7>(ciphertext).ok()
}
