//! Certifying one host.

use std::{fs, net::IpAddr, path::Path, slice, time::Duration};

use cll_pki::{
    Certificate, KeyType, PrivateKey, PublicKey, Template,
    files::{self, NewFile, Staged},
};
use zeroize::Zeroizing;

use crate::{
    Ca, Error, Host,
    dhcp::{self, MAX_SERVER_NAME_LEN},
    error::{InFile, Kind},
    file_names::{CONFIG, DHCP_SECRET, HOST_CERTIFICATE, HOST_KEY, LEASE_CERTIFICATE, LEASE_KEY},
    initial_config,
    trust::is_present,
};

/// A certificate and what goes with it, not yet recorded or written.
pub(crate) struct Issued {
    pub(crate) certificate: Certificate,
    /// The certificate of a DHCP server's lease key.
    pub(crate) lease_certificate: Option<Certificate>,
    /// Which of its addresses are floating. A certificate does not tell, so this may be unknown.
    pub(crate) floating: Option<Vec<IpAddr>>,
    pub(crate) files: Files,
}

impl Issued {
    pub(crate) fn new(certificate: Certificate) -> Self {
        Self { certificate, lease_certificate: None, floating: None, files: Files::default() }
    }
}

/// Files for one folder, in the order in which they are to be written.
#[derive(Default)]
pub(crate) struct Files(Vec<File>);

struct File {
    name: String,
    text: Zeroizing<String>,
    is_secret: bool,
}

impl Files {
    pub(crate) fn public(&mut self, name: &str, text: String) -> &mut Self {
        self.0.push(File { name: name.to_owned(), text: text.into(), is_secret: false });
        self
    }

    pub(crate) fn secret(&mut self, name: &str, text: &str) -> &mut Self {
        self.0.push(File { name: name.to_owned(), text: text.to_owned().into(), is_secret: true });
        self
    }

    pub(crate) fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|file| file.name.as_str())
    }

    pub(crate) fn create(&self, folder: &Path) -> Result<(), Error> {
        Ok(files::create_all(folder, &self.as_new())?)
    }

    pub(crate) fn stage(&self, folder: &Path) -> Result<Staged, Error> {
        Ok(Staged::write(folder, &self.as_new())?)
    }

    fn as_new(&self) -> Vec<NewFile<'_>> {
        let new = |is_secret| if is_secret { NewFile::secret } else { NewFile::public };
        self.0.iter().map(|file| new(file.is_secret)(&file.name, &file.text)).collect()
    }
}

impl Ca {
    /// Certifies `host`, and writes a folder that is ready to run.
    pub fn issue(&mut self, host: &Host, folder: &Path) -> Result<Certificate, Error> {
        let mut issued = self.prepare(host)?;
        issued.files.append(self.trust.files());
        let conflicts = self.conflicts(&issued)?;
        self.deliver(&issued, folder)?;
        self.warnings.extend(host.warning().into_iter().chain(conflicts));
        Ok(issued.certificate)
    }

    /// Records `issued`, and writes its files unless any of them exists.
    pub(crate) fn deliver(&mut self, issued: &Issued, folder: &Path) -> Result<(), Error> {
        for path in issued.files.names().map(|name| folder.join(name)) {
            if is_present(&path)? {
                return Err(cll_pki::Error::Exists).in_file(&path);
            }
        }
        // Early, so that a folder which cannot be made leaves no record.
        fs::create_dir_all(folder).in_file(folder)?;
        self.record(slice::from_ref(issued))?;
        issued.files.create(folder)
    }

    /// Warnings about the other hosts in the records that have the name, MAC or an address of this.
    pub(crate) fn conflicts(&mut self, issued: &Issued) -> Result<Vec<String>, Error> {
        self.records.conflicts(issued, &self.trust).in_file(self.records.file())
    }

    /// Makes a new host's own files. Those of [`Trust::files`](crate::Trust::files) are missing.
    pub(crate) fn prepare(&mut self, host: &Host) -> Result<Issued, Error> {
        let (template, mut files) = (host.template()?, Files::default());
        let mut new_key = |name, key_type| {
            let key = PrivateKey::generate(key_type)?;
            files.secret(name, &key.to_pem());
            Ok::<_, Error>(key.public_key().clone())
        };
        let key = host.public_key.clone().map_or_else(|| new_key(HOST_KEY, host.key_type), Ok)?;
        let mut lease_certificate = None;
        if let Some(pool) = host.dhcp_pool {
            if host.name.len() > MAX_SERVER_NAME_LEN {
                return Err(Kind::ServerNameTooLong(host.name.clone()).into());
            }
            let lease_key = new_key(LEASE_KEY, KeyType::Ed25519)?;
            let server = Template::dhcp_server(&host.name, pool);
            let certificate = self.certify(&server, &lease_key, host.valid_for)?;
            files.public(LEASE_CERTIFICATE, certificate.to_pem());
            files.secret(DHCP_SECRET, &dhcp::to_pem(self.dhcp.master_keys()?));
            lease_certificate = Some(certificate);
        }
        let issued = self.certify_host(&template, &key, host.valid_for)?;
        files.append(issued.files).public(CONFIG, initial_config(&host.addresses));
        Ok(Issued { files, lease_certificate, floating: Some(host.floating.clone()), ..issued })
    }

    /// Makes `host.crt` and, for a DHCP client, the key that goes with it.
    pub(crate) fn certify_host(
        &mut self,
        template: &Template,
        key: &PublicKey,
        valid_for: Duration,
    ) -> Result<Issued, Error> {
        let mut issued = Issued::new(self.certify(template, key, valid_for)?);
        issued.files.public(HOST_CERTIFICATE, issued.certificate.to_pem());
        if let Some(key) = self.dhcp.client_key(&issued.certificate)? {
            dhcp::check_room_for_lease(&self.authority, &issued.certificate)?;
            issued.files.secret(DHCP_SECRET, &key.to_pem());
        }
        Ok(issued)
    }
}
