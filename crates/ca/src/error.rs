use std::{
    io,
    net::IpAddr,
    path::{Path, PathBuf},
};

use cll_pki::{FileError, Pool, VerifyError};

use crate::{
    address::AddressError,
    dhcp::{MAX_LEASED_CREDENTIAL_LEN, MAX_SERVER_NAME_LEN},
    key_file::KeyError,
    records::RecordsError,
    roster::{Problems, RosterError},
};

/// What went wrong. Its message names the file or value, the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Kind>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Kind {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Pki(#[from] cll_pki::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Untrusted(#[from] VerifyError),
    #[error(transparent)]
    Address(#[from] AddressError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Records(#[from] RecordsError),
    #[error(transparent)]
    Roster(#[from] RosterError),
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: Error },
    #[error("{}, line {line}: {cause}", file.display())]
    InRow { file: PathBuf, line: usize, cause: Error },
    #[error("nothing was issued, because of these rows:{0}")]
    Rows(Problems),

    #[error("a DHCP client cannot also have the IPv4 address {0}; choose one of the two")]
    DhcpClientWithAddress(IpAddr),
    #[error(
        "the pool {0} is not inside any network of the server; choose one that is, or add an --ip \
         in its network"
    )]
    PoolOutsideNetworks(Pool),
    #[error("a DHCP server's name has at most {MAX_SERVER_NAME_LEN} bytes; shorten {0:?}")]
    ServerNameTooLong(String),
    #[error(
        "with a lease, the handshake of {name:?} takes {len} bytes, but a frame has room for \
         {MAX_LEASED_CREDENTIAL_LEN}; use ed25519 or p256 for the host, and fewer addresses, and \
         under an RSA CA issue from an intermediate that `clld cert intermediate` makes"
    )]
    NoRoomForLease { name: String, len: usize },
    #[error("{} is full; finish the earlier changes with --finish", .0.display())]
    TooManyMasterKeys(PathBuf),

    #[error("{} exists already; remove the row, or choose another --out", .0.display())]
    FolderExists(PathBuf),
    #[error(
        "{} exists already, and its certificate differs from the row; revoke that one and move \
         the folder away, or correct the row",
        .0.display()
    )]
    RowChanged(PathBuf),
    #[error(
        "{0:?} is certified already, with another MAC, address or role; revoke it and issue it \
         with --name, or correct the row"
    )]
    RowDiffersFromRecords(String),
    #[error("{0:?} has been revoked; remove the row, or certify a new key with --name")]
    RowRevoked(String),

    #[error("{} is a file; give the host's folder", .0.display())]
    NotFolder(PathBuf),
    #[error("{} is a link or not a file; put a copy in its place", .0.display())]
    NotPlainFile(PathBuf),
    #[error("it is a lease key's certificate; put the host's there")]
    NotHost,
    #[error("it is not a lease key of {0:?}; move it away")]
    NotLeaseKeyOf(String),
    #[error(
        "{} is a DHCP server's, whose lease key must be renewed too; copy {} there as dhcp.crt",
        folder.display(),
        copy.display()
    )]
    LeaseKeyMissing { folder: PathBuf, copy: PathBuf },
    #[error(
        "the CA in {} did not sign it, and it names {issuer:?} as its issuer; if that CA is being \
         replaced, give it as --previous-ca",
        ca.display()
    )]
    OtherIssuer { ca: PathBuf, issuer: String },
    #[error(
        "its CA has been revoked, and that CA's records do not hold it, so a thief may have made \
         it; if it is genuine, add it with `clld cert import --ca {}`",
        .0.display()
    )]
    NotRecorded(PathBuf),

    #[error("it holds the certificates of several hosts; keep only the one to revoke")]
    SeveralHosts,
    #[error("no CA in {} certified {name:?} as a host; give the --ca that did", bundle.display())]
    NotCertified { bundle: PathBuf, name: String },
    #[error(
        "{0:?} is a CA, not a host; to revoke an intermediate, give its --name, or a file with its \
         certificate alone"
    )]
    OnlyAuthorities(String),
    #[error("{0:?} is not below this CA; give the --ca that certified it")]
    NotSubordinate(String),
    #[error(
        "this intermediate may not sign policies; sign with the root, or make the intermediate \
         with --policy"
    )]
    NoPolicyKey,
    #[error("only a root can allow a key to sign policies; give the root as --ca")]
    NotRoot,
    #[error(transparent)]
    Policy(#[from] cll_pki::PolicyError),
    #[error("an invitation lasts from 1s to 90d")]
    InvitationLifetime,
    #[error(
        "this is not a token; copy the 52 characters from `cll1` on that `clld cert invite` printed"
    )]
    Token,
}

#[doc(hidden)] // no part of the API
impl<T: Into<Kind>> From<T> for Error {
    fn from(kind: T) -> Self {
        Self(Box::new(kind.into()))
    }
}

pub(crate) trait InFile<T> {
    /// Names the file that the error is about.
    fn in_file(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Kind::InFile { path: path.to_owned(), cause: cause.into() }.into())
    }
}
