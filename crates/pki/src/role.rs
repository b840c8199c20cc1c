use std::fmt;

/// What a CA allows a key to do. Each role is an extended key usage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Takes part in a LAN with the certificate's MAC and addresses.
    Host,
    /// Also forwards packets whose source is outside the LAN.
    Router,
    /// Signs the fingerprints of random beacons.
    Beacon,
    /// Sets the terms of an assignment, and signs receipts for what is handed in.
    Submission,
    /// Signs leases of the addresses in the certificate's pool. It goes with no other role.
    DhcpServer,
    /// A host that is entitled to a DHCP client key, which it gets anew with each renewal.
    DhcpClient,
    /// Serves joining and renewal for its CA, and so gets to see tokens.
    Issuer,
    /// Signs the site policy. It counts only if a root has granted it directly.
    Policy,
}

/// The DER contents of the OID `2.25.288440138592348799498851287420011178222.n`, below a UUID as
/// ITU-T X.667 allows without registration.
pub(crate) const fn cll_oid(n: u8) -> [u8; 21] {
    [
        0x69, 0x83, 0xb1, 0xff, 0xc6, 0xb3, 0xaa, 0x80, 0x9a, 0x9c, 0xab, 0x87, 0x8f, 0xfc, 0xd9,
        0x94, 0x8b, 0xb9, 0xd1, 0x6e, n,
    ]
}

impl Role {
    pub(crate) const ALL: [Self; 8] = [
        Self::Host,
        Self::Router,
        Self::Beacon,
        Self::Submission,
        Self::DhcpServer,
        Self::DhcpClient,
        Self::Issuer,
        Self::Policy,
    ];

    pub(crate) fn oid(self) -> &'static [u8] {
        match self {
            Self::Host => &const { cll_oid(1) },
            Self::Router => &const { cll_oid(2) },
            Self::Beacon => &const { cll_oid(3) },
            Self::Submission => &const { cll_oid(4) },
            Self::DhcpServer => &const { cll_oid(5) },
            Self::DhcpClient => &const { cll_oid(6) },
            Self::Issuer => &const { cll_oid(7) },
            Self::Policy => &const { cll_oid(8) },
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Host => "host",
            Self::Router => "router",
            Self::Beacon => "beacon",
            Self::Submission => "submission",
            Self::DhcpServer => "dhcp-server",
            Self::DhcpClient => "dhcp-client",
            Self::Issuer => "issuer",
            Self::Policy => "policy",
        })
    }
}
