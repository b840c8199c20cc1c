//! The names of the files in a CA's or a host's folder.

/// The bundle of trusted CAs.
pub const CA_CERTIFICATE: &str = "ca.crt";
/// The host's certificate.
pub const HOST_CERTIFICATE: &str = "host.crt";
/// The host's private key.
pub const HOST_KEY: &str = "host.key";
/// The revocation lists.
pub const REVOKED: &str = "revoked.crl";
/// A DHCP client's key, or in the folder of a CA or DHCP server the master keys.
pub const DHCP_SECRET: &str = "dhcp.secret";
/// The certificate of the key with which a DHCP server signs leases.
pub const LEASE_CERTIFICATE: &str = "dhcp.crt";
/// The key with which a DHCP server signs leases.
pub const LEASE_KEY: &str = "dhcp.key";
/// The host's settings.
pub const CONFIG: &str = "clld.toml";

/// The signed site policy.
pub const POLICY: &str = "policy.pem";

pub(crate) const POLICY_CERTIFICATE: &str = "policy.crt";
pub(crate) const POLICY_KEY: &str = "policy.key";
pub(crate) const CA_KEY: &str = "ca.key";
pub(crate) const HOST_PUBLIC_KEY: &str = "host.pub";
pub(crate) const RECORDS: &str = "records.db";
pub(crate) const DHCP_SERVERS: &str = "dhcp-servers";
