//! The CA's part in DHCP: its master keys, and which lease key belongs to which server.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cll_pki::{
    Authority, Certificate, KeyType, PrivateKey, PublicKey, Role, Template,
    dhcp::{ClientId, ClientKey, MasterKey},
    files,
};
use zeroize::Zeroizing;

use crate::{
    Error,
    error::{InFile, Kind},
    file_names::{DHCP_SECRET, DHCP_SERVERS},
    issue::Issued,
    trust::is_present,
};

/// What a DHCP client's handshake has room for: its certificate, a signature, the lease key's
/// certificate and the lease.
pub(crate) const MAX_LEASED_CREDENTIAL_LEN: usize = 1370;
const LEASE_LEN: usize = 90;
/// In bytes. Clients are measured against a server with a name this long.
pub(crate) const MAX_SERVER_NAME_LEN: usize = 64;

#[derive(Debug)]
pub(crate) struct DhcpKeys {
    folder: PathBuf,
    /// Newest first. Empty until DHCP is first needed.
    masters: Vec<MasterKey>,
    is_saved: bool,
}

impl DhcpKeys {
    pub(crate) fn load(folder: &Path) -> Result<Self, Error> {
        let masters = load_master_keys(&folder.join(DHCP_SECRET))?;
        Ok(Self { folder: folder.to_owned(), masters, is_saved: true })
    }

    pub(crate) fn add_master_key(&mut self) -> Result<[u8; 4], Error> {
        if self.masters.len() == MasterKey::MAX_PER_FILE {
            return Err(Kind::TooManyMasterKeys(self.folder.join(DHCP_SECRET)).into());
        }
        self.masters.insert(0, MasterKey::generate()?);
        self.is_saved = false;
        self.save(&[]).map(|()| self.masters[0].id())
    }

    pub(crate) fn retire_master_keys(&mut self) -> Result<usize, Error> {
        let retired = self.masters.len().saturating_sub(1);
        self.masters.truncate(1);
        self.is_saved &= retired == 0;
        self.save(&[]).map(|()| retired)
    }

    /// Never empty. Call [`save`](Self::save) before a key that is derived from them is handed out.
    pub(crate) fn master_keys(&mut self) -> Result<&[MasterKey], Error> {
        if self.masters.is_empty() {
            self.masters.push(MasterKey::generate()?);
            self.is_saved = false;
        }
        Ok(&self.masters)
    }

    /// The key that goes with the certificate of a DHCP client. [`save`](Self::save) comes before
    /// it is handed out.
    pub(crate) fn client_key(&mut self, host: &Certificate) -> Result<Option<ClientKey>, Error> {
        let client = ClientId::of(host).filter(|_| host.roles().contains(&Role::DhcpClient));
        client.map(|client| Ok(self.master_keys()?[0].client_key(&client))).transpose()
    }

    /// The CA's copy of the lease key's certificate, if the host with this key is a DHCP server.
    /// The host's certificate does not tell, and both keys must be renewed and revoked together.
    pub(crate) fn lease_certificate_of(&self, host: &PublicKey) -> Result<Option<PathBuf>, Error> {
        let file = self.server_file(host);
        Ok(is_present(&file)?.then_some(file))
    }

    fn server_file(&self, host: &PublicKey) -> PathBuf {
        self.folder.join(DHCP_SERVERS).join(hex::encode(host.fingerprint())).with_extension("crt")
    }

    /// Saves the master keys if they have changed, and the lease keys' certificates of `issued`.
    pub(crate) fn save(&mut self, issued: &[Issued]) -> Result<(), Error> {
        for Issued { certificate, lease_certificate, .. } in issued {
            if let Some(lease) = lease_certificate {
                fs::create_dir_all(self.folder.join(DHCP_SERVERS)).in_file(&self.folder)?;
                files::replace(&self.server_file(certificate.public_key()), lease.to_pem(), false)?;
            }
        }
        if !self.is_saved {
            files::replace(&self.folder.join(DHCP_SECRET), &*to_pem(&self.masters), true)?;
            self.is_saved = true;
        }
        Ok(())
    }
}

/// Empty if there is no such file.
pub(crate) fn load_master_keys(file: &Path) -> Result<Vec<MasterKey>, Error> {
    Ok(if is_present(file)? { MasterKey::load_all(file)? } else { Vec::new() })
}

pub(crate) fn to_pem(keys: &[MasterKey]) -> Zeroizing<String> {
    let blocks: Vec<_> = keys.iter().map(MasterKey::to_pem).collect();
    Zeroizing::new(blocks.iter().map(|block| block.as_str()).collect::<Vec<_>>().concat())
}

pub(crate) fn check_room_for_lease(ca: &Authority, client: &Certificate) -> Result<(), Error> {
    // The server may not exist yet, so measure a certificate for a key that is thrown away.
    let server = Template::dhcp_server(&"x".repeat(MAX_SERVER_NAME_LEN), "192.0.2.0/24".parse()?);
    let key = PrivateKey::generate(KeyType::Ed25519)?;
    let sample = ca.issue(&server, key.public_key(), SystemTime::now(), Duration::from_secs(1))?;
    // An ECDSA signature varies in length, and a date from 2050 on is longer.
    let lease_key_len = sample.der().len() + 6;
    let len =
        client.der().len() + client.public_key().max_signature_len() + lease_key_len + LEASE_LEN;
    if len > MAX_LEASED_CREDENTIAL_LEN {
        return Err(Kind::NoRoomForLease { name: client.name().to_owned(), len }.into());
    }
    Ok(())
}
