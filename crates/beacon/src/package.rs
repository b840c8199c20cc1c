use std::{fmt, fs::File, io::Read, ops::RangeInclusive, path::Path, time::SystemTime};

use cll_pki::{Certificate, Role, TrustBundle};

use crate::{
    Error, Schedule,
    beacon::RawBeacon,
    metadata::{self, Metadata, PackageId},
    time,
    wire::{self, Digest, Reader, VERSION},
};

const MAGIC: [u8; 7] = *b"CLLBPKG";
/// Room for the most fingerprints and the largest certificate.
const MAX_FILE_LEN: u64 = 33 << 20;

/// The fingerprints of a run of beacons, signed by the holder of the certificate that comes with
/// them. Whether that holder is trusted is for [`verify`](Self::verify) to say.
#[derive(Clone, PartialEq, Eq)]
pub struct Package {
    pub(crate) metadata: Metadata,
    pub(crate) id: PackageId,
    pub(crate) certificate: Certificate,
    pub(crate) signature: Vec<u8>,
    pub(crate) fingerprints: Vec<Digest>,
}

impl Package {
    /// Parses a package and checks its signature.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut fields = Reader(bytes);
        match fields.array::<8>() {
            Some([VERSION, magic @ ..]) if magic == MAGIC => {}
            Some([version, magic @ ..]) if magic == MAGIC => {
                return Err(Error::Version(version.into()));
            }
            _ => return Err(Error::NotPackage),
        }
        let package = Self::read(fields)?;
        let key = package.certificate.public_key();
        let signed = package.metadata.to_be_signed(&metadata::part_digests(&package.fingerprints));
        if !key.verifies(&signed, &package.signature) {
            return Err(Error::Damaged("its signature does not match"));
        }
        Ok(package)
    }

    fn read(mut fields: Reader<'_>) -> Result<Self, Error> {
        let wrong_length = || Error::Damaged("it is cut short or has bytes added");
        let certificate = Certificate::from_der(fields.length_prefixed().ok_or_else(wrong_length)?)
            .map_err(|_| Error::Damaged("its certificate cannot be read"))?;
        let metadata =
            Metadata::read(&mut fields).ok_or(Error::Damaged("its schedule cannot be read"))?;
        let signature = fields.length_prefixed().ok_or_else(wrong_length)?.to_vec();
        let fingerprints = fields.digests(metadata.count()).ok_or_else(wrong_length)?.to_vec();
        Ok(Self { metadata, id: metadata.id(), certificate, signature, fingerprints })
    }

    /// Reads a file of up to 33 MiB.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_LEN).read_to_end(&mut bytes))
            .map_err(|cause| Error::io("read it", cause))
            .and_then(|_| Self::from_bytes(&bytes))
            .map_err(|error| error.in_file(path))
    }

    /// The package as a file holds it.
    pub fn to_bytes(&self) -> Vec<u8> {
        [
            &[VERSION][..],
            &MAGIC,
            &wire::length_prefixed(self.certificate.der()),
            &self.metadata.to_bytes(),
            &wire::length_prefixed(&self.signature),
            self.fingerprints.as_flattened(),
        ]
        .concat()
    }

    /// Checks that a trusted CA made the signer a beacon server, and that the package has not run
    /// out. Returns when the signer's certificate chain expires.
    pub fn verify(&self, trust: &TrustBundle, now: SystemTime) -> Result<SystemTime, Error> {
        let trusted_until = trust.verify(&self.certificate, Role::Beacon, now)?;
        if now >= self.ends() {
            return Err(Error::Expired { ended: self.ends(), now });
        }
        Ok(trusted_until)
    }

    /// The signer's certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// The schedule that its beacons belong to.
    pub fn schedule(&self) -> Schedule {
        self.metadata.schedule
    }

    /// The indices of the beacons whose fingerprints the package holds.
    pub fn indices(&self) -> RangeInclusive<u32> {
        self.metadata.first..=self.metadata.last
    }

    /// When its first beacon is due.
    pub fn begins(&self) -> SystemTime {
        time::system_time(self.metadata.begins())
    }

    /// When its last beacon is replaced.
    pub fn ends(&self) -> SystemTime {
        time::system_time(self.metadata.ends())
    }

    /// Whether the beacon matches its fingerprint. This costs one hash.
    pub(crate) fn matches(&self, raw: &RawBeacon) -> bool {
        let at = raw.index.checked_sub(self.metadata.first);
        let expected = at.and_then(|at| self.fingerprints.get(at as usize));
        expected == Some(&metadata::fingerprint(&self.id, raw))
    }
}

impl fmt::Debug for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Package({:?} of {:?})", self.indices(), self.certificate.name())
    }
}
